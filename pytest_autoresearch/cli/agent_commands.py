"""The commands that set up a session for an agent, and run one unattended."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys
import time
from contextlib import suppress
from typing import Any

from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.text import as_number, printable

_LOOP_OPTIONS: tuple[str, ...] = ("agent", "iterations", "agent_timeout", "max_time", "target")
_LOOP_OPTIONS += ("jobs", "scheduler", "max_cost", "cost_pattern")
_MOST_JOBS = 256


def register(commands: argparse._SubParsersAction[Any]) -> None:
    def add(name: str, handler: object, summary: str) -> Any:
        parser = commands.add_parser(name, description=summary)
        parser.set_defaults(handler=handler)
        return parser.add_argument

    option = add("init", _init, "start a session: branch, baseline and .auto/prompt.md")
    option("goal", metavar="GOAL", help="what should improve, in words")
    option("--benchmarks", metavar="ARGS", help="pytest arguments that select the benchmarks")
    option(
        "--command",
        metavar="CMD",
        dest="commands",
        action="append",
        default=[],
        help="a program to time, or that prints the metric (repeatable)",
    )
    option(
        "--record", metavar="CMD", default="", help="write benchmarks from the calls that it makes"
    )
    option("--test-suite", action="store_true", help="time the tests, and let fixtures change")
    for flag, value in (("--deselect", "TEST"), ("--ignore", "PATH")):
        text = "leave this out of the gate, as pytest does (repeatable)"
        option(flag, metavar=value, action="append", default=[], help=text)
    option("--metric", metavar="NAME", help="time (default), peak_memory, or one you report")
    option("--direction", type=str.lower, choices=("lower", "higher"), help="which way is better")
    option(
        "--set",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        type=_setting,
        help="any other setting for this session, such as editable=src/ (repeatable)",
    )

    add("brief", _brief, "print all that a fresh agent needs to go on")

    option = add("loop", _loop, "run an agent again and again, and judge each change")
    how = "gets the brief on standard input, or as {prompt}; repeat it for several, taken in turn"
    option("--agent", metavar="CMD", action="append", help=how)
    option("--iterations", metavar="N", type=_count, help="end after N (default 200)")
    option("--agent-timeout", metavar="S", type=_seconds, help="seconds an agent (default 1800)")
    option("--max-time", metavar="S", type=_seconds, help="seconds in all")
    option("--target", metavar="X", help="end at this value of the metric, such as 1.5ms")
    add_executor_options(option, "run N agents at once (default 1)")
    option("--max-cost", metavar="USD", type=_dollars, help="end when the agents have cost this")
    option("--cost-pattern", metavar="REGEX", type=_pattern, help="group 1 is an agent's cost")
    option("--resume", action="store_true", help="go on with a killed loop, under its options")

    option = add("steer", _steer, "queue a message for the loop's next iteration")
    option("text", metavar="TEXT", nargs="+")
    add("stop", _stop, "end the loop after its current iteration")
    option = add("watchdog", _watchdog, "restart a loop that is dead or hung")
    option("--resident", action="store_true", help="stay, and look once every interval")
    option(
        "--interval",
        metavar="S",
        type=_seconds,
        default=60.0,
        help="a loop is hung when its heartbeat is three intervals old (default 60)",
    )

    option = add("skill", _skill, "install the agent skills into the project")
    option("--force", action="store_true", help="replace skills that differ")
    option = add("mcp", _mcp, "serve the session as MCP tools on standard input and output")
    option(
        "--call-seconds", metavar="S", type=_seconds, help="a longer call is polled (default 45)"
    )


def add_executor_options(option: Any, meaning_of_jobs: str) -> None:
    option("--jobs", metavar="N", type=_jobs, help=meaning_of_jobs)
    option("--scheduler", metavar="ADDRESS", help="judge on the workers of this Dask scheduler")


def _jobs(text: str) -> int:
    if (jobs := _count(text)) > _MOST_JOBS:
        raise argparse.ArgumentTypeError(f"{jobs} is more than {_MOST_JOBS}")
    return jobs


def _dollars(text: str) -> float:
    usd = as_number(text.strip().removeprefix("$"))
    if usd is None or usd <= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount above 0")
    return usd


def _pattern(text: str) -> str:
    with suppress(re.error):
        if re.compile(text).groups:
            return text
    raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression with a group")


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip().lower().removeprefix("autoresearch_"), value


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _seconds(text: str) -> float:
    seconds = as_number(text)
    if seconds is None or seconds <= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return seconds


def _say(text: str) -> None:
    # Work that takes all night must not end because its reader has gone.
    with suppress(OSError):
        print(f"{printable(text)}\n", end="", flush=True)


def _existing_session(files: SessionFiles) -> Session:
    session = Session(files.log)
    if not session.has_begun:
        raise AutoresearchError(
            f"There is no session in {files.root}. Start one with `autoresearch init GOAL`."
        )
    return session


def _init(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.agents.facts import own_command, run_command
    from pytest_autoresearch.agents.start import initialise
    from pytest_autoresearch.model.settings import SUITE_COMMAND
    from pytest_autoresearch.process.children import Children, terminate_as_interrupt

    named = {name: getattr(options, name) for name in ("benchmarks", "metric", "direction")}
    settings: dict[str, str] = {}
    for name, value in [*options.set, *(("command", line) for line in options.commands)]:
        # Settings that are lists take one item a line.
        settings[name] = f"{settings[name]}\n{value}" if name in settings else value
    settings |= {name: value for name, value in named.items() if value}
    left_out = [f"--deselect={test}" for test in options.deselect]
    left_out += [f"--ignore={path}" for path in options.ignore]
    if options.test_suite:
        command = " ".join([SUITE_COMMAND, *map(shlex.quote, left_out)])
        settings = {"command": command, **settings, "test_suite": "true"}
    with terminate_as_interrupt(), Children() as children:
        session = initialise(
            files, options.goal, settings, children, _say, left_out, options.record
        )
    _say(
        f"Add your constraints to {files.prompt.relative_to(files.root)}. Then run "
        f"`{own_command(files.root)} loop --agent CMD`, or edit and run "
        f"`{run_command(session, os.path.relpath(files.root))}`."
    )
    return 0


def _brief(files: SessionFiles, _options: argparse.Namespace) -> int:
    from pytest_autoresearch.agents import brief, hot_spots, mailbox, prompt
    from pytest_autoresearch.process.children import Children, terminate_as_interrupt
    from pytest_autoresearch.views.concerns import misread

    session = _existing_session(files)
    for warning in misread(files):
        print(f"warning: {warning}", file=sys.stderr)
    with suppress(PermissionError):
        prompt.refresh(files)
    if hot_spots.is_renewable(files, session):
        with terminate_as_interrupt(), Children() as children:
            hot_spots.bring_up_to_date(files, children, session.commit or "")
    print(brief.build(files, mailbox.waiting(files).values()), end="")
    return 0


def _loop(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.agents.loop import run_loop
    from pytest_autoresearch.agents.loop_state import Options

    given = {name: value for name in _LOOP_OPTIONS if (value := getattr(options, name)) is not None}
    if options.resume and given:
        raise AutoresearchError(
            "--resume goes on under the loop's own options, and takes no others."
        )
    if not options.resume and "agent" not in given:
        raise AutoresearchError("Name the agent's command with --agent CMD.")
    run_loop(files, None if options.resume else Options(**given), _say)
    return 0


def _steer(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.agents import mailbox

    _existing_session(files)
    mailbox.send(files, " ".join(options.text))
    idle = "" if runtime.living_loop(files) else " No loop is running now."
    print(f"Queued for the next iteration.{idle}")
    return 0


def _stop(files: SessionFiles, _options: argparse.Namespace) -> int:
    from pytest_autoresearch.agents import loop_state, mailbox

    state = loop_state.State.load(files)
    if loop := runtime.living_loop(files):
        mailbox.stop_request(files).touch()
        print(f"The loop (process {loop['pid']}) will end after its current iteration.")
    elif state and not state.ended:
        mailbox.stop_request(files).touch()
        print("The loop had been killed. No watchdog will restart it now.")
    else:
        print("No loop is running.")
    return 0


def _watchdog(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.agents.watchdog import check

    while True:
        try:
            # Silent when all is well, since cron mails whatever is printed.
            if done := check(files, options.interval):
                _say(done)
        except AutoresearchError as error:
            if not options.resident:
                raise
            _say(str(error))
        if not options.resident:
            return 0
        time.sleep(options.interval)


def _skill(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.agents.skill_files import install

    for path in install(files.root, options.force):
        print(f"Installed {path.relative_to(files.root)}")
    return 0


def _mcp(files: SessionFiles, options: argparse.Namespace) -> int:
    try:
        from pytest_autoresearch.agents.mcp_server import CALL_SECONDS, serve
    except ModuleNotFoundError as error:
        raise AutoresearchError(
            f"The MCP server needs version 2 of the MCP SDK ({error}). "
            "Install it with: pip install 'pytest-autoresearch[mcp]'"
        ) from None
    serve(files, options.call_seconds or CALL_SECONDS)
    return 0
