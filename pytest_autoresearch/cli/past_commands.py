"""`autoresearch bisect GOOD BAD` and `autoresearch history RANGE`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_autoresearch.cli.agent_commands import add_executor_options
from pytest_autoresearch.cli.compare_command import add_choice_options, measuring
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.storage import write_atomically

if TYPE_CHECKING:
    from pytest_autoresearch.past.measured_pairs import SearchOptions


def register(commands: argparse._SubParsersAction[Any]) -> None:
    bisect = commands.add_parser("bisect", description="find the commit that made it slower")
    bisect.add_argument("good", metavar="GOOD")
    bisect.add_argument("bad", metavar="BAD")
    bisect.set_defaults(handler=_bisect)
    history = commands.add_parser("history", description="find each benchmark's steps in a range")
    history.add_argument("range", metavar="RANGE", help="such as v1.0..HEAD")
    history.add_argument("--tags", action="store_true", help="only the tagged commits")
    history.add_argument("-o", dest="output", metavar="FILE.html", type=Path, help="draw it")
    history.set_defaults(handler=_history)
    for parser in (bisect, history):
        add_choice_options(parser.add_argument)
        add_executor_options(parser.add_argument, "make up to N comparisons at once")


@contextmanager
def _searching(options: argparse.Namespace) -> Iterator[SearchOptions]:
    from pytest_autoresearch.past.measured_pairs import SearchOptions

    with measuring(options) as (choice, progress):
        yield SearchOptions(choice, options.jobs or 1, options.scheduler, progress)


def _bisect(_files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.past.searches import bisect
    from pytest_autoresearch.views.past import render_bisect

    with _searching(options) as search:
        found = bisect(options.folder.resolve(), options.good, options.bad, search)
    print(json.dumps(found) if options.json else render_bisect(found))
    return 0


def _history(_files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.past.searches import history
    from pytest_autoresearch.views.past import history_page, render_history

    output: Path | None = options.output
    if output and (output.is_dir() or output.suffix.lower() not in (".html", ".htm")):
        raise AutoresearchError(f"-o {output}: give the name of a file that ends in .html.")
    outputs = [output.resolve()] if output else []
    try:
        with _searching(options) as search:
            found = history(options.folder.resolve(), options.range, options.tags, search, outputs)
    except KeyboardInterrupt:
        print("autoresearch: what was measured is kept. Run again to go on.", file=sys.stderr)
        raise
    if output:
        write_atomically(output, history_page(found))
    print(json.dumps(found) if options.json else render_history(found))
    return 0
