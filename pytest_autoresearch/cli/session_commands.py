"""The commands that add to a session, hand it over for review, or end it."""

from __future__ import annotations

import argparse
import json
import sys
import time
from contextlib import suppress
from itertools import count
from typing import Any

from pytest_autoresearch.cli import view_commands
from pytest_autoresearch.journal import log, runtime
from pytest_autoresearch.journal.files import UNLISTED, SessionFiles
from pytest_autoresearch.journal.ideas import add_idea
from pytest_autoresearch.journal.records import Note
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.process import locks
from pytest_autoresearch.text import one_line


def register(commands: argparse._SubParsersAction[Any]) -> None:
    view_commands.register(commands)
    _register_finalize(commands)

    note = commands.add_parser("note", description="add what was learned to a run")
    note.add_argument("run", metavar="N", type=int)
    note.add_argument("notes", metavar="KEY=VALUE", nargs="+")
    note.set_defaults(handler=_note)

    idea = commands.add_parser("idea", description="add an idea to the backlog")
    idea.add_argument("words", metavar="TEXT", nargs="+")
    idea.set_defaults(handler=_idea)

    clear = commands.add_parser("clear", description="end the session and archive its log")
    clear.set_defaults(handler=_clear)


def _note(files: SessionFiles, options: argparse.Namespace) -> int:
    session = Session(files.log)
    run = session.run(options.run)
    asi: dict[str, str | int] = {}
    for note in options.notes:
        key, equals, value = note.partition("=")
        if not (equals and key.strip()):
            raise AutoresearchError(
                f"{note!r} is not KEY=VALUE. For example: "
                f'autoresearch note {run.number} learned="the regex is not the hot spot"'
            )
        asi[key.strip()] = value
    if revisited := str(asi.get("revisits_run", "")).strip():
        if not revisited.isdecimal():
            raise AutoresearchError(f"revisits_run takes a run's number, not {revisited!r}.")
        asi["revisits_run"] = session.run(int(revisited)).number
    log.append(files.log, Note(about=run.number, asi=asi))
    print(f"Noted on run {run.number}: {one_line(', '.join(asi))}")
    return 0


def _idea(files: SessionFiles, options: argparse.Namespace) -> int:
    if not (idea := " ".join(options.words).strip()):
        raise AutoresearchError('The idea is empty. For example: autoresearch idea "use a set"')
    done = "Added to" if add_idea(files.ideas, idea) else "Already in"
    print(f"{done} {files.ideas.relative_to(files.root)}")
    return 0


def _clear(files: SessionFiles, _options: argparse.Namespace) -> int:
    from pytest_autoresearch import storage
    from pytest_autoresearch.git.repo import Repo

    # The log is not read, so that one too large or too damaged for that can still be cleared.
    if not files.log.exists():
        print("There is no session to clear.")
        return 0
    runtime.require_no_loop(files)
    with suppress(Refusal):
        Repo(files.root).hide_from_status(UNLISTED)
    with locks.hold(runtime.lock_path(files), "autoresearch clear"):
        if runtime.intent_path(files).exists():
            raise AutoresearchError(
                "A run was cut short during its commit or revert. "
                "Run `pytest --autoresearch` to finish that step, then clear."
            )
        stamp = time.strftime("%Y%m%d-%H%M%S")
        names = (files.archive / f"log-{stamp}-{number}.jsonl" for number in count(1))
        archived = next(name for name in names if not name.exists())
        files.archive.mkdir(parents=True, exist_ok=True)
        storage.replace(files.log, archived)
    print(f"Archived the log as {archived.relative_to(files.root)}. Commits and saved runs stay.")
    return 0


def _register_finalize(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser("finalize", description="turn the kept runs into review branches")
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
    parser.add_argument(
        "--everything", action="store_true", help="also ship the hunks that earn no gain"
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
            files,
            session,
            wanted,
            onto=options.onto,
            trims=not options.everything,
            dry_run=options.dry_run,
            progress=progress,
        )
    print(json.dumps(result) if options.json else render_result(result))
    return exit_code(result)
