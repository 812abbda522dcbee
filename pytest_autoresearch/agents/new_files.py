"""Which of the files that an agent made belong to its attempt, beyond what a run would take."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from pytest_autoresearch.git.repo import ABSENT, SYMLINK, Change, Repo
from pytest_autoresearch.model import kinds
from pytest_autoresearch.model.kinds import PYTEST_CONFIG_NAMES
from pytest_autoresearch.workspace.snapshot import Snapshot

# Dotfiles, logs, backups, and what is named like a secret.
_PRIVATE = re.compile(
    r"(^|/)(\.|id_(rsa|dsa|ecdsa|ed25519)|(secrets?|credentials?)([./]|$))"
    r"|\.(env|pem|key|p12|pfx)$|\.(log|out|err)(\.\d+)?$|~$",
    re.IGNORECASE,
)


def needed(repo: Repo, taken: Snapshot, made: Iterable[str], modules: Iterable[str]) -> set[str]:
    """Those that a changed file names, or that lie among the test `modules`. The rest are notes."""
    sources = [
        repo.raw("cat-file", "blob", change.new.sha).decode(errors="replace")
        for change in taken.changes
        if change.new.mode not in (ABSENT, SYMLINK)
    ]
    among_tests = {
        folder
        for module in map(PurePosixPath, modules)
        for folder in module.parents[:-1]
        if folder == module.parent or folder.name.lower() in ("test", "tests")
    }
    return {
        path
        for path in made
        if _may_join(repo, path)
        and (
            among_tests.intersection(PurePosixPath(path).parents)
            or any(PurePosixPath(path).name in source for source in sources)
        )
    }


def _may_join(repo: Repo, path: str) -> bool:
    if path.endswith(("/", *kinds.BINARY_SUFFIXES)) or _PRIVATE.search(path):
        return False
    return not any(kinds.is_environment(repo.top / f) for f in PurePosixPath(path).parents[:-1])


def written_after(repo: Repo, paths: Iterable[str], moment: float) -> list[str]:
    found = []
    for path in paths:
        with suppress(OSError):
            # Unlike its mtime, this is also new for a file that was moved or copied here.
            if (repo.top / path).lstat().st_ctime > moment:
                found.append(path)
    return found


def _loose(repo: Repo, taken: Snapshot) -> list[Change]:
    """The added files that are in the candidate only because they are staged."""
    return [
        change
        for change in taken.changes
        if change.old.mode == ABSENT
        and not kinds.joins_experiment(repo.top, change.path)
        and PurePosixPath(change.path).name not in PYTEST_CONFIG_NAMES
    ]


def is_a_change(repo: Repo, taken: Snapshot) -> bool:
    """Loose files alone, such as an agent's notes, are not worth a measurement."""
    return len(taken.changes) > len(_loose(repo, taken))
