"""`autoresearch restore N`."""

from __future__ import annotations

import argparse
from typing import Any

from pytest_autoresearch.errors import AutoresearchError
from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.text import one_line, some


def register(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser("restore", help="put a run's change back into the working tree")
    parser.add_argument("run", metavar="N", type=int)
    parser.set_defaults(handler=_restore)


def _restore(files: SessionFiles, options: argparse.Namespace) -> int:
    from pytest_autoresearch.repo import candidates
    from pytest_autoresearch.repo.git import Repo

    run = Session(files.log).run(options.run)
    if not run.ours or run.is_baseline:
        kind = "a baseline" if run.ours else "from another tool"
        raise AutoresearchError(f"Run {run.number} is {kind}, so it has no saved change.")
    repo = Repo(files.root)
    base, candidate = repo.resolve(str(run.entry["base"])), repo.resolve(run.entry["candidate"])
    if not base or not candidate:
        raise AutoresearchError(
            f"Run {run.number}'s change is not in this clone. Fetch it from the one that ran it: "
            "git fetch REMOTE 'refs/autoresearch/*:refs/autoresearch/*'"
        )
    with runtime.hold(runtime.lock_path(files), "autoresearch restore"):
        ref = candidates.ref_for(run.entry["session"], run.number)
        restored = candidates.restore(repo, ref, base, candidate)
    if restored:
        print(f"Restored run {run.number}: {one_line(some(restored, 10))}")
    else:
        print(f"The working tree already has run {run.number}'s change.")
    return 0
