"""Fast-forward the user's branch to a keep of the merge queue: wholly, or not at all."""

from pathlib import Path

from msgspec import Struct

from pytest_autoresearch.git.branches import contains
from pytest_autoresearch.git.repo import ABSENT, GITLINK, SYMLINK, Change, Repo
from pytest_autoresearch.git.runner import GitError
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.keeps import waiting_ref
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.sides.stale_caches import drop_stale
from pytest_autoresearch.storage import from_json, to_json, write_atomically
from pytest_autoresearch.text import one_line, some
from pytest_autoresearch.workspace import candidates
from pytest_autoresearch.workspace.snapshot import in_the_way


class _Intent(Struct, frozen=True):
    """The user had edited no file that differs between these two."""

    before: str
    after: str


def follow(repo: Repo, files: SessionFiles, session_name: str, branch: str, keep: str) -> str:
    """Returns what stands in the way, if anything does. The keep then waits on a ref."""
    repo.run("update-ref", ref := waiting_ref(session_name), keep)
    if not (obstacle := _fast_forward(repo, files, branch, keep)):
        repo.run("update-ref", "-d", ref)
    return obstacle


def take_back_half_done(repo: Repo, files: SessionFiles) -> None:
    """git writes the files first and moves the branch last, and may be stopped in between."""
    if not (path := _intent_path(files)).exists():
        return
    intent = from_json(path.read_bytes(), _Intent)
    changes = repo.changes(intent.before, intent.after) if repo.head() == intent.before else []
    if written := [change for change in changes if _is_written_by_git(repo, change)]:
        try:
            candidates.revert(repo, written)
        except (GitError, OSError) as error:
            raise Refusal(
                Reason.GIT_STATE,
                f"git wrote only a part of a keep to {some(change.path for change in written)}, "
                f"and cannot take that back. {one_line(str(error))} Put that right, and run the "
                "same command again. It finishes this step first.",
            ) from None
    path.unlink()


def _fast_forward(repo: Repo, files: SessionFiles, branch: str, keep: str) -> str:
    take_back_half_done(repo, files)
    if not (before := repo.resolve(f"refs/heads/{branch}")):
        return f"{branch} is gone"
    if contains(repo, before, keep):
        return ""
    if not contains(repo, keep, before):
        return f"you have committed to {branch} meanwhile"
    try:
        if repo.branch() == branch:
            return _update_checkout(repo, files, before, keep)
        # This also refuses a branch that another work tree has checked out.
        alone = ("--no-write-fetch-head", "--no-recurse-submodules")
        repo.run("fetch", "-q", *alone, ".", f"{keep}:refs/heads/{branch}")
    except GitError as error:
        take_back_half_done(repo, files)
        return one_line(str(error), 400).removesuffix(".")
    return ""


def _update_checkout(repo: Repo, files: SessionFiles, before: str, keep: str) -> str:
    changes = repo.changes(before, keep)
    paths = {change.path for change in changes}
    edited = paths.intersection(repo.fields("diff", "-z", "--name-only", "--no-renames", before))
    tracked = {change.path for change in changes if change.old.mode != ABSENT}
    edited.update(filter(None, (in_the_way(repo, path, tracked) for path in paths - tracked)))
    if edited:
        return f"that would overwrite your {some(sorted(edited))}"
    write_atomically(_intent_path(files), to_json(_Intent(before, keep)))
    repo.run("merge", "-q", "--ff-only", "--no-autostash", "--no-overwrite-ignore", keep)
    drop_stale(repo.top, [*repo.paths("HEAD"), *paths])
    _intent_path(files).unlink()
    return ""


def _is_written_by_git(repo: Repo, change: Change) -> bool:
    """Whether it is gone, or holds the new content or its beginning. All else is the user's."""
    place = repo.top / change.path
    if GITLINK in (change.old.mode, change.new.mode):
        return False
    if not (place.is_symlink() or place.is_file()):
        return change.old.mode != ABSENT
    now = bytes(place.readlink()) if place.is_symlink() else place.read_bytes()
    old, new = (
        None if blob.mode == ABSENT else _as_checked_out(repo, change.path, *blob)
        for blob in (change.old, change.new)
    )
    return now != old and new is not None and new.startswith(now)


def _as_checked_out(repo: Repo, path: str, mode: str, sha: str) -> bytes:
    how = ("blob",) if mode == SYMLINK else ("--filters", f"--path={path}")
    return repo.raw("cat-file", *how, sha)


def _intent_path(files: SessionFiles) -> Path:
    return files.runtime / "following.json"
