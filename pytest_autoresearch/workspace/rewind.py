"""Take back a branch and working tree that an agent has had, saving whatever that undoes."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pytest_autoresearch.git.repo import ABSENT, GITLINK, Blob, Repo, nul_separated
from pytest_autoresearch.model.kinds import (
    PYTEST_CONFIG_NAMES,
    is_litter,
    is_session_path,
    joins_experiment,
)
from pytest_autoresearch.workspace import candidates, snapshot

_LOCK_PATIENCE = 3.0
_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Reclaimed(NamedTuple):
    # What had been done to the repository, each in a few words.
    deeds: list[str]
    saved: list[str]
    # Whether the files on disk are still "the base plus an edit", and so worth judging.
    builds_on_base: bool


def free_ref(repo: Repo, session: str) -> str:
    """A ref for something that is not a run. None is used twice, so none is overwritten."""
    prefix = candidates.ref_for(session, "attempt-")
    names = repo.run("for-each-ref", "--format=%(refname)", f"{prefix}*").split()
    taken = [name.removeprefix(prefix) for name in names]
    return f"{prefix}{max(map(int, filter(str.isdecimal, taken)), default=0) + 1}"


def reclaim(repo: Repo, session: str, branch: str, base: str) -> Reclaimed:
    """Put HEAD on `branch` at `base`. The files and the index stay as they are."""
    _drop_abandoned_locks(repo, branch)
    head, tip = repo.resolve("HEAD"), repo.resolve(f"refs/heads/{branch}")
    saved = []
    for commit in dict.fromkeys((head, tip)):
        if commit and commit != base:
            saved.append(free_ref(repo, session))
            repo.run("update-ref", saved[-1], commit)

    deeds = []
    for marker, operation in _UNFINISHED.items():
        if (repo.git_dir / marker).exists():
            repo.run(operation, "--quit")
            deeds.append(f"left a `git {operation}` unfinished")
    descends = bool(head) and repo.ask("merge-base", "--is-ancestor", base, "HEAD") is not None
    builds_on_base = descends and not deeds
    if (current := repo.branch()) != branch:
        deeds.append(f"switched to {current or 'a detached HEAD'}")
    if head != base and descends:
        deeds.append("committed")
    elif tip != base:
        deeds.append(f"moved {branch}")
    if tip != base:
        repo.run("update-ref", "-m", "autoresearch loop", f"refs/heads/{branch}", base)
    if current != branch:
        repo.run("symbolic-ref", "HEAD", f"refs/heads/{branch}")
    return Reclaimed(deeds, saved, builds_on_base)


def tidy_index(repo: Repo, was_there: Callable[[str], bool]) -> None:
    """Leave in the index only the agent's own work: `git add -A` also takes the user's files."""
    # Conflicts are staged with their markers. A new configuration file is staged because, left
    # out of the candidate, it would go on changing the rules of every later run.
    joining = [line.partition("\t")[2] for line in repo.fields("ls-files", "-z", "--unmerged")]
    joining += [
        path
        for path in _untracked(repo)
        if path.rpartition("/")[2] in PYTEST_CONFIG_NAMES
        and not (was_there(path) or is_session_path(path) or is_litter(path))
        and joins_experiment(repo.top, f"{path}.py")
    ]
    if joining:
        stage_new(repo, joining)
    foreign = {
        path: old
        for path, old, new in repo.changes("HEAD", repo.run("write-tree"))
        if is_session_path(path)
        or (old.mode == ABSENT and (was_there(path) or is_litter(path) or new.mode == GITLINK))
    }
    # `git add --intent-to-add` leaves no trace in a written tree.
    announced = repo.fields("diff-files", "-z", "--name-only", "--diff-filter=A")
    nothing = Blob(ABSENT, "0" * len(repo.head()))
    foreign |= {path: nothing for path in announced if was_there(path) or is_litter(path)}
    if foreign:
        repo.stage(foreign)


def stage_new(repo: Repo, paths: Iterable[str]) -> None:
    add = ("-c", "core.safecrlf=false", "update-index", "--add", "--remove", "--replace")
    repo.run(*add, "-z", "--stdin", stdin=nul_separated(paths))


def outside_git(repo: Repo) -> list[str]:
    """Untracked and ignored files; a folder that is ignored whole ends in a slash."""
    return [*_untracked(repo), *repo.ignored()]


def save_files(repo: Repo, session: str, paths: Iterable[Path], message: str) -> str:
    """Save files that no snapshot takes, such as the session's own. Returns the ref."""
    names = [f"{repo.relative(path.parent)}/{path.name}".lstrip("/") for path in paths]
    blobs = {name: Blob("100644", sha) for name, sha in snapshot.on_disk(repo, names).items()}
    ref = free_ref(repo, session)
    repo.save(ref, repo.edit_tree("HEAD", blobs), repo.head(), message)
    return ref


def last_touched(repo: Repo, base: str) -> float:
    """When HEAD last moved, or a file that differs from `base` was last written."""
    differing = repo.fields("diff", "-z", "--name-only", "--no-renames", base, "--")
    differing += [path for path in _untracked(repo) if joins_experiment(repo.top, path)]
    places = [repo.top / path for path in differing if not is_session_path(path)]
    times = [0.0]
    for place in (*places, repo.git_dir / "HEAD", repo.git_dir / "logs" / "HEAD"):
        with suppress(OSError):
            times.append(place.lstat().st_mtime)
    return max(times)


def _untracked(repo: Repo) -> list[str]:
    return repo.fields("ls-files", "-z", "-o", "--exclude-standard")


def _drop_abandoned_locks(repo: Repo, branch: str) -> None:
    """An agent that is killed inside a git command leaves these, and they block every other."""
    names = ("index.lock", "HEAD.lock", f"refs/heads/{branch}.lock")
    places = repo.run("rev-parse", *(arg for name in names for arg in ("--git-path", name)))
    locks = [repo.top / place for place in places.split("\n")]
    give_up = time.monotonic() + _LOCK_PATIENCE
    while (locks := [lock for lock in locks if lock.exists()]) and time.monotonic() < give_up:
        time.sleep(0.05)
    for lock in locks:
        lock.unlink(missing_ok=True)
