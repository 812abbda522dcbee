"""`autoresearch compare BASE CANDIDATE`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.text import one_line

if TYPE_CHECKING:
    from pytest_autoresearch.referee.resources import Progress
    from pytest_autoresearch.run.compare import Choice


def register(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "compare", description="measure any two commits against each other"
    )
    option = parser.add_argument
    option("base", metavar="BASE")
    option("candidate", metavar="CANDIDATE")
    add_choice_options(option)
    add_why_option(option)
    parser.set_defaults(handler=_compare)


def add_choice_options(option: Any) -> None:
    option(
        "-k", dest="keyword", metavar="EXPR", help="only the benchmarks that match, as in pytest"
    )
    option("--benchmarks", metavar="ARGS", help="pytest arguments that select the benchmarks")
    option("--benchmarks-from", metavar="REF", help="take benchmarks and settings from this commit")
    option("--json", action="store_true", help="print JSON")


def add_why_option(option: Any) -> None:
    option("--why", action="store_true", help="name the functions whose time changed most")


@contextmanager
def measuring(options: argparse.Namespace) -> Iterator[tuple[Choice, Progress]]:
    """The benchmarks that were asked for, and a line on standard error that shows progress."""
    from pytest_autoresearch.process.children import terminate_as_interrupt
    from pytest_autoresearch.run.compare import Choice
    from pytest_autoresearch.views.progress import ProgressLine

    progress = ProgressLine(sys.stderr)
    try:
        with terminate_as_interrupt():
            yield (
                Choice(options.benchmarks_from, options.benchmarks, options.keyword),
                progress.show,
            )
    finally:
        progress.clear()


def _compare(_files: SessionFiles, options: argparse.Namespace) -> int:
    from msgspec import structs

    from pytest_autoresearch.run.compare import compare
    from pytest_autoresearch.views import run_report

    sides = (options.base, options.candidate)
    with measuring(options) as how:
        record, settings = compare(options.folder.resolve(), *sides, *how, why=options.why)
    if options.json:
        print(json.dumps(log.as_json(structs.replace(record, timestamp=log.now()))))
    else:
        named = f"The base is {options.base} ({record.base[:7]}), "
        named += f"and the candidate is {options.candidate} ({record.commit})."
        told = (settings.metric, settings.unit, [one_line(named)])
        run_report.show(record, run_report.Context(*told, score=record.metric))
    return 0
