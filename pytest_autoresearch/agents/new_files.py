"""Which of the files that an agent made belong to its attempt, beyond what a run would take."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from pytest_autoresearch.journal.files import PYTEST_CONFIG_NAMES
from pytest_autoresearch.repo import kinds
from pytest_autoresearch.repo.git import ABSENT, SYMLINK, Change, Repo
from pytest_autoresearch.repo.snapshot import Snapshot

# Dotfiles, logs, backups, and what is named like a secret.
_PRIVATE = re.compile(
    r"(^|/)(\.|id_(rsa|dsa|ecdsa|ed25519)|(secrets?|credentials?)([./]|$))"
    r"|\.(env|pem|key|p12|pfx)$|\.(log|out|err)(\.\d+)?$|~$",
    re.IGNORECASE,
)


def may_join(repo: Repo, path: str) -> bool:
    """Whether the loop may put a new file into git unasked."""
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


def loose(repo: Repo, taken: Snapshot) -> list[Change]:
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
    return len(taken.changes) > len(loose(repo, taken))


def scratch(repo: Repo, taken: Snapshot, prefix: str, editable: list[str]) -> list[Change]:
    """The loose files that lie outside what may be edited, and that no changed file names."""
    scope, added = GitIgnoreSpec.from_lines(editable or ["*"]), loose(repo, taken)
    sources = [
        repo.raw("cat-file", "blob", change.new.sha).decode(errors="replace")
        for change in set(taken.changes).difference(added)
        if change.new.mode not in (ABSENT, SYMLINK)
    ]
    return [
        change
        for change in added
        if not (change.path.startswith(prefix) and scope.match_file(change.path[len(prefix) :]))
        and not any(PurePosixPath(change.path).name in source for source in sources)
    ]
