"""`autoresearch restore N`."""

from __future__ import annotations

import argparse
from typing import Any

from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.process import locks
from pytest_autoresearch.text import one_line, some


def register(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "restore", description="put a run's change back into the working tree"
    )
    parser.add_argument("run", metavar="N", type=_name, help="a run's number, or attempt-N")
    parser.set_defaults(handler=_restore)


def _name(text: str) -> str:
    name = text.strip().lower().rpartition("/")[2]
    if not name.removeprefix("attempt-").isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a run's number nor attempt-N")
    return name


def _restore_attempt(files: SessionFiles, name: str) -> int:
    from pytest_autoresearch.git.repo import Repo
    from pytest_autoresearch.workspace import candidates

    repo, ref = Repo(files.root), candidates.ref_for(Session(files.log).name, name)
    if not (commit := repo.resolve(ref)) or not (base := repo.ask("merge-base", "HEAD", commit)):
        raise AutoresearchError(
            f"There is no {name}. `git for-each-ref refs/autoresearch` lists them."
        )
    with locks.hold(runtime.lock_path(files), "autoresearch restore"):
        restored = candidates.restore(repo, ref, base, commit)
    print(
        f"Restored {name}: {one_line(some(restored, 10))}" if restored else f"{name} is in already."
    )
    return 0


def _restore(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.git.repo import Repo
    from pytest_autoresearch.workspace import candidates

    if not options.run.isdecimal():
        return _restore_attempt(files, options.run)
    run = Session(files.log).run(int(options.run))
    if not run.ours or run.is_baseline:
        kind = "a baseline" if run.ours else "from another tool"
        raise AutoresearchError(f"Run {run.number} is {kind}, so it has no saved change.")
    repo = Repo(files.root)
    base, candidate = repo.resolve(run.record.base), repo.resolve(run.record.candidate)
    if not base or not candidate:
        raise AutoresearchError(
            f"Run {run.number}'s change is not in this clone. Fetch it from the one that ran it: "
            "git fetch REMOTE 'refs/autoresearch/*:refs/autoresearch/*'"
        )
    with locks.hold(runtime.lock_path(files), "autoresearch restore"):
        ref = candidates.ref_for(run.record.session, run.number)
        restored = candidates.restore(repo, ref, base, candidate)
    if restored:
        print(f"Restored run {run.number}: {one_line(some(restored, 10))}")
    else:
        print(f"The working tree already has run {run.number}'s change.")
    return 0
