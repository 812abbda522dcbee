"""`autoresearch profile`."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import structs

from pytest_autoresearch.cli.compare_command import add_choice_options, measuring
from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.files import UNLISTED, SessionFiles
from pytest_autoresearch.journal.records import Profile
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.text import one_line

_SUFFIXES = (".json", ".html", ".htm")


def register(commands: argparse._SubParsersAction[Any]) -> None:
    summary = "show where the benchmarks spend their time or memory"
    parser = commands.add_parser("profile", description=summary)
    option = parser.add_argument
    add_choice_options(option)
    option("--lines", action="store_true", help="also list the hot lines")
    option("--callers", action="store_true", help="also list who calls each function")
    text = "write speedscope's FILE.json, or a flame graph as FILE.html"
    option("-o", "--output", metavar="FILE", type=Path, help=text)
    parser.set_defaults(handler=_profile)


def _profile(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.run.profile_runs import profile_working_tree
    from pytest_autoresearch.views import flame_graph, profile_text

    output: Path | None = options.output
    if output and (output.is_dir() or output.suffix.lower() not in _SUFFIXES):
        raise AutoresearchError(
            f"-o {output}: give the name of a file that ends in .json, for speedscope, or .html."
        )
    with measuring(options) as (choice, progress):
        found = profile_working_tree(files, choice, progress)
    if not any(choice):
        _remember(files, found)
    if options.json:
        slim = {name: structs.replace(each, graph=None) for name, each in found.profiles.items()}
        print(json.dumps(log.as_json(structs.replace(found, profiles=slim, timestamp=log.now()))))
    else:
        print(profile_text.render(found, options.lines, options.callers))
    if output:
        is_json = output.suffix.lower() == ".json"
        write_atomically(output, (flame_graph.speedscope if is_json else flame_graph.page)(found))
        print(f"Wrote {one_line(str(output))}", file=sys.stderr if options.json else sys.stdout)
    return 0


def _remember(files: SessionFiles, found: Profile) -> None:
    from pytest_autoresearch.agents import hot_spots, start
    from pytest_autoresearch.git.repo import Repo

    # In an agent's sandbox, nothing can be remembered.
    with suppress(OSError, Refusal):
        session = Session(files.log)
        if session.runs and not start.pending_changes(repo := Repo(files.root), session):
            repo.hide_from_status(UNLISTED)
            hot_spots.remember(files, found, repo.head())
