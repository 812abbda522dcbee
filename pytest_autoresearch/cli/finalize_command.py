"""`autoresearch finalize`."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session


def register(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser("finalize", help="turn the kept runs into review branches")
    parser.add_argument(
        "--group",
        metavar="RUNS[:TITLE]",
        action="append",
        default=[],
        help="put these runs on one branch, as in '2,5:Speed up the lexer'; repeatable",
    )
    parser.add_argument(
        "--onto", metavar="REF", help="build and measure the branches on this commit"
    )
    parser.add_argument("--dry-run", action="store_true", help="only show the groups")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(handler=_finalize)


def _finalize(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.finalize.branches import finalize
    from pytest_autoresearch.finalize.groups import Group
    from pytest_autoresearch.finalize.measuring import exit_code
    from pytest_autoresearch.finalize.wording import render_result
    from pytest_autoresearch.process.children import terminate_as_interrupt

    def progress(step: str) -> None:
        # Whoever asks for JSON may be reading both streams as one.
        if not options.json or sys.stderr.isatty():
            print(step, file=sys.stderr, flush=True)

    wanted = [Group.parse(text) for text in options.group]
    session = Session(files.log)
    with terminate_as_interrupt():
        result = finalize(
            files, session, wanted, onto=options.onto, dry_run=options.dry_run, progress=progress
        )
    print(json.dumps(result) if options.json else render_result(result))
    return exit_code(result)
