"""Parse the command line, find the project, and turn errors into one message."""

import argparse
import errno
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pytest_autoresearch.cli import (
    agent_commands,
    compare_command,
    past_commands,
    profile_command,
    restore_command,
    session_commands,
    try_command,
)
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.text import printable
from pytest_autoresearch.worker.streams import write_utf8

ERROR = 4
INTERRUPTED = 2
_INTRODUCTION = """\
Begin with `autoresearch init GOAL`. Then edit, and have each change judged
with `pytest --autoresearch`. `autoresearch COMMAND --help` tells more."""
_TASKS = {
    "Start here": "init status finalize",
    "Tune by hand": "profile try restore note idea clear",
    "See a session": "log show watch dashboard report",
    "Find a slowdown": "compare bisect history",
    "Run agents": "loop steer stop watchdog brief skill mcp",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AutoresearchError(f"{message}. See `{self.prog} --help`.")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="autoresearch",
        usage="%(prog)s [-C DIR] COMMAND ...",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(
        prog=parser.prog, dest="command", metavar="COMMAND", required=True, help=argparse.SUPPRESS
    )
    # Each sets `handler(files, options) -> int` as a default of the parsers it adds.
    for group in (
        session_commands,
        restore_command,
        compare_command,
        past_commands,
        profile_command,
        try_command,
        agent_commands,
    ):
        group.register(commands)
    parser.description = _INTRODUCTION
    for task, names in _TASKS.items():
        parser.description += f"\n\n{task}:" + "".join(
            f"\n    {name:<11}{commands.choices[name].description}" for name in names.split()
        )
    for accepting in (parser, *commands.choices.values()):
        accepting.add_argument(
            "-C",
            dest="folder",
            metavar="DIR",
            type=Path,
            default=Path() if accepting is parser else argparse.SUPPRESS,
            help="work on the project that holds DIR",
        )
    return parser


def _is_closed_pipe(error: OSError) -> bool:
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return on_windows or isinstance(error, BrokenPipeError)


def main(argv: Sequence[str] | None = None) -> int:
    write_utf8()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = make_parser().parse_args(argv)
        if not options.folder.is_dir():
            raise AutoresearchError(f"-C {options.folder}: there is no such folder.")
        code: int = options.handler(SessionFiles.find(options.folder), options)
        sys.stdout.flush()
    except (AutoresearchError, OSError) as error:
        if isinstance(error, OSError) and _is_closed_pipe(error):
            # The reader, such as `head`, has seen enough; keep the final flush from failing too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        output = error.output if isinstance(error, Refusal) else ""
        print(printable(f"autoresearch: {error}\n{output}".strip()), file=sys.stderr)
        return ERROR
    except KeyboardInterrupt:
        return INTERRUPTED
    return code
