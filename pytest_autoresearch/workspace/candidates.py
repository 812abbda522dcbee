"""Save candidates under refs, take them out of the working tree, and put them back."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import PurePosixPath

from pytest_autoresearch.git.branches import merge_blobs
from pytest_autoresearch.git.repo import (
    ABSENT,
    Blob,
    Change,
    Repo,
    nul_separated,
    scratch_index,
)
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.sides.stale_caches import drop_stale
from pytest_autoresearch.text import some
from pytest_autoresearch.workspace.snapshot import Snapshot, in_the_way, on_disk

RAW = "-raw"
STAGED = "-staged"


def ref_for(session: str, name: int | str) -> str:
    return f"refs/autoresearch/{session}/{name}"


def free_attempt_ref(repo: Repo, session: str) -> str:
    """For a change that is no run. None is used twice, so none is overwritten."""
    prefix = ref_for(session, "attempt-")
    names = repo.run("for-each-ref", "--format=%(refname)", f"{prefix}*").split()
    taken = [name.removeprefix(prefix) for name in names]
    return f"{prefix}{max(map(int, filter(str.isdecimal, taken)), default=0) + 1}"


def save(repo: Repo, ref: str, snapshot: Snapshot, message: str) -> str:
    """Put every byte of a candidate under `ref` and its two companions. Returns the commit."""
    for ending, blobs in ((RAW, snapshot.raw), (STAGED, snapshot.staged)):
        if blobs:
            repo.save(ref + ending, repo.edit_tree(snapshot.tree, blobs), snapshot.head, message)
    return repo.save(ref, snapshot.tree, snapshot.head, message)


def forget(repo: Repo, ref: str) -> None:
    deletions = "".join(f"delete {ref}{ending}\n" for ending in ("", RAW, STAGED))
    repo.run("update-ref", "--stdin", stdin=deletions.encode())


def revert(repo: Repo, changes: list[Change], spare: Collection[str] = ()) -> None:
    """Undo changes in the index and on disk. `spare` paths are unstaged but not removed."""
    repo.stage({change.path: change.old for change in changes})
    _remove(repo, [c.path for c in changes if c.old.mode == ABSENT and c.path not in spare])
    restored = [change.path for change in changes if change.old.mode != ABSENT]
    repo.run("checkout-index", "-f", "-u", "-z", "--stdin", stdin=nul_separated(restored))
    drop_stale(repo.top, [*repo.paths("HEAD"), *restored])


def edited_since(repo: Repo, changes: list[Change], ref: str) -> list[str]:
    """The paths that now hold neither the base's content nor the saved candidate's."""
    now = _as_git_sees(repo, [change.path for change in changes])
    exact = {c.path: c.new.sha for c in repo.changes(ref, repo.resolve(ref + RAW) or ref)}
    disk = on_disk(repo, exact)
    return [
        path
        for path, old, new in changes
        if path in now
        and now[path] != old
        and (now[path] != new or disk.get(path) != exact.get(path))
    ]


def restore(repo: Repo, ref: str, base: str, candidate: str) -> list[str]:
    """Put a saved change into the working tree, merged with what was committed since."""
    repo.require_settled()
    changes = repo.changes(base, candidate)
    target = {change.path: change.new for change in changes}
    head = {c.path: c.new for c in repo.changes(base, "HEAD") if c.path in target}
    for change in changes:
        if change.path in head:
            target[change.path] = _merge(repo, change, head[change.path])
    now = _as_git_sees(repo, target)
    pending = {}
    for path, old, _ in changes:
        wanted, committed = target[path], head.get(path, old)
        if _same(now.get(path), wanted):
            continue
        obstacle = None if wanted.mode == ABSENT else in_the_way(repo, path, target)
        if obstacle or not _same(now.get(path), committed):
            raise Refusal(
                Reason.TREE_CHANGED,
                f"{obstacle or path} has newer edits, which restoring would overwrite. "
                "Commit, stash or undo them first.",
            )
        pending[path] = wanted

    _remove(repo, [path for path, blob in pending.items() if blob.mode == ABSENT])
    written = {path: blob for path, blob in pending.items() if blob.mode != ABSENT}
    with scratch_index() as env:
        repo.stage(written, env)
        repo.run("checkout-index", "-f", "-a", env=env)
    for path, _, exact in repo.changes(candidate, repo.resolve(ref + RAW) or candidate):
        if path in written and path not in head:
            (repo.top / path).write_bytes(repo.raw("cat-file", "blob", exact.sha))
    # Whatever its kind, a file that was part of the candidate must be part of it again.
    if added := [c.path for c in changes if c.old.mode == ABSENT and c.path not in head]:
        repo.stage({path: target[path] for path in added})
        repo.refresh_index()
    drop_stale(repo.top, [*repo.paths("HEAD"), *written])
    return sorted(pending)


def _same(found: Blob | None, expected: Blob) -> bool:
    return found == expected or (found is None and expected.mode == ABSENT)


def _as_git_sees(repo: Repo, paths: Collection[str]) -> dict[str, Blob]:
    files = [
        path
        for path in paths
        if ((repo.top / path).is_symlink() or (repo.top / path).is_file())
        and not any((repo.top / parent).is_symlink() for parent in PurePosixPath(path).parents)
    ]
    with scratch_index() as env:
        repo.run("read-tree", "HEAD", env=env)
        add = ("-c", "core.safecrlf=false", "update-index", "--add", "--replace")
        repo.run(*add, "-z", "--stdin", stdin=nul_separated(files), env=env)
        lines = (line.partition("\t") for line in repo.fields("ls-files", "-s", "-z", env=env))
        wanted = set(files)
        return {path: Blob(*facts.split()[:2]) for facts, _, path in lines if path in wanted}


def _merge(repo: Repo, change: Change, head: Blob) -> Blob:
    if merged := merge_blobs(repo, change.old, head, change.new):
        return merged
    raise Refusal(
        Reason.TREE_CHANGED,
        f"The change to {some([change.path])} conflicts with commits made since, so nothing was "
        "restored. `autoresearch show` prints its diff, to apply by hand.",
    )


def _remove(repo: Repo, paths: Collection[str]) -> None:
    for path in paths:
        place = repo.top / path
        if place.is_symlink() or place.is_file():
            place.unlink()
        if place.suffix == ".py":
            for compiled in (place.parent / "__pycache__").glob("*.pyc"):
                if compiled.name.startswith(f"{place.stem}."):
                    compiled.unlink()
        # An empty folder would still import, as a namespace package.
        with suppress(OSError):
            (place.parent / "__pycache__").rmdir()
        with suppress(OSError):
            for parent in PurePosixPath(path).parents[:-1]:
                os.rmdir(repo.top / parent)
