"""What views ask of history. They also work outside a repository, where the answer is empty."""

import os
import re
from pathlib import Path
from typing import NamedTuple, TypeGuard

from pytest_autoresearch.git.runner import run_git
from pytest_autoresearch.model.errors import Refusal

_COMMIT_ID = re.compile(r"[0-9a-fA-F]{7,64}")


class Position(NamedTuple):
    commit: str
    branch: str | None


def is_commit_id(value: object) -> TypeGuard[str]:
    """Whether a value from a log may be handed to git."""
    return isinstance(value, str) and bool(_COMMIT_ID.fullmatch(value))


def position(folder: Path) -> Position | None:
    """None outside a repository, and before its first commit."""
    answer = _ask(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
    if answer is None:
        return None
    commit, ref = answer.split("\n")[:2]
    return Position(commit, None if ref == "HEAD" else ref.removeprefix("refs/heads/"))


def distance(folder: Path, commit: str) -> tuple[int, int] | None:
    """How many commits HEAD is behind and ahead of another. None if this clone lacks that one."""
    answer = _ask(folder, "rev-list", "--left-right", "--count", f"{commit}...HEAD", "--")
    if answer is None:
        return None
    behind, ahead = answer.split()
    return int(behind), int(ahead)


class Logged(NamedTuple):
    commit: str
    parent: str
    message: str
    # Its author's time in seconds, which a rebase leaves alone.
    written: int


def recent_commits(folder: Path, tips: list[str], most: int = 3000) -> list[Logged]:
    """Each before its parents. A tip that does not exist is passed over."""
    listing = ("log", "-z", "--topo-order", "--no-show-signature", "--ignore-missing", f"-n{most}")
    answer = _ask(folder, *listing, "--format=%at %H %P%n%B", *tips, "--") or ""
    found = []
    for record in answer.split("\0")[:-1]:
        facts, _, message = record.partition("\n")
        written, commit, parent, *_ = (*facts.split(), "")
        found.append(Logged(commit, parent, message, int(written)))
    return found


def never_on_branch(folder: Path, ref: str, branch: str) -> set[str]:
    """The commits of a ref that a branch does not have, and by its reflog has never had."""
    name = f"refs/heads/{branch}"
    earlier = (_ask(folder, "rev-list", "--walk-reflogs", name, "--") or "").split()
    asked = "".join([f"{ref}\n", *(f"^{commit}\n" for commit in (name, *earlier))])
    return set((_ask(folder, "rev-list", "--ignore-missing", "--stdin", stdin=asked) or "").split())


def blob_ids(folder: Path, commits: list[str], paths: set[str]) -> dict[str, dict[str, str]]:
    """For each of the commits that exists, those of the paths that it has."""
    found = {}
    for commit in commits if paths else ():
        listing = _ask(folder, "ls-tree", "-r", "-z", "--full-tree", commit, "--", *paths)
        if listing is not None:
            entries = (entry.partition("\t") for entry in listing.split("\0")[:-1])
            found[commit] = {path: facts for facts, _, path in entries}
    return found


def blobs_written(
    folder: Path, tips: list[str], since: str, paths: list[str]
) -> dict[str, set[str]]:
    """By commit after `since`, the contents that it gave to these paths."""
    listing = (
        "log",
        "--ignore-missing",
        "--no-show-signature",
        "--raw",
        "--no-abbrev",
        "--format=%H",
    )
    top = (_ask(folder, "rev-parse", "--show-toplevel") or str(folder)).rstrip("\n")
    found: dict[str, set[str]] = {}
    written: set[str] = set()
    for line in (_ask(Path(top), *listing, *tips, f"^{since}", "--", *paths) or "").split("\n"):
        if line.startswith(":"):
            written.add(line.split()[3])
        elif line:
            written = found.setdefault(line, set())
    return found


def changed_paths(folder: Path, old: str, new: str) -> list[str] | None:
    if not (is_commit_id(old) and is_commit_id(new)):
        return None
    listing = _ask(folder, "diff-tree", "-r", "-z", "--name-only", old, new, "--")
    return None if listing is None else listing.split("\0")[:-1]


def patch_ids(folder: Path, commits: list[str]) -> dict[str, str]:
    """By commit, a digest of its change that survives a move to another place in history."""
    listing = ("log", "--no-walk", "--ignore-missing", "--stdin", "-p", "-U0", "--no-ext-diff")
    patches = _ask(
        folder, *listing, "--no-color", "--format=commit %H", stdin="\n".join(commits) + "\n"
    )
    pairs = (
        line.split()
        for line in (_ask(folder, "patch-id", "--stable", stdin=patches or "") or "").splitlines()
    )
    return {commit: digest for digest, commit in pairs}


def _ask(folder: Path, *args: str, stdin: str = "") -> str | None:
    try:
        return os.fsdecode(run_git(folder, *args, stdin=os.fsencode(stdin)))
    except (OSError, ValueError, Refusal):
        return None
