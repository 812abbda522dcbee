"""Commit exactly one tree, the way the user's git would: with its hooks and its signing."""

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from pytest_autoresearch.repo.git import Change, Repo, scratch_index


def commit(
    repo: Repo,
    tree: str,
    changes: list[Change],
    message: str,
    watched: Callable[[int], AbstractContextManager[object]],
) -> str | None:
    """Commit through a private index. Returns what git said if it failed."""
    with scratch_index() as env:
        index = Path(env["GIT_INDEX_FILE"])
        # Starting from the real index spares git reading every file again.
        if (repo.git_dir / "index").exists():
            shutil.copy2(repo.git_dir / "index", index)
        repo.run("read-tree", "--reset", tree, env=env)
        repo.stage({change.path: change.new for change in changes}, env)
        text = index.with_name("message")
        text.write_text(message, encoding="utf-8", errors="replace")
        running = repo.start("commit", "--quiet", "--cleanup=whitespace", f"--file={text}", env=env)
        with watched(running.proc.pid):
            output, errors = running.proc.communicate()
        said: str = (output + errors)[-4000:].decode(errors="replace").strip()
        return (said or "git gave no reason.") if running.proc.returncode else None


def find(repo: Repo, base: str, trailer: str) -> tuple[str, str, str] | None:
    """The id, first parent and tree of the first commit since `base` whose message has a line."""
    listing = ("log", "--reverse", "--no-show-signature", "--format=%H %T %P", "--fixed-strings")
    for line in repo.run(*listing, f"--grep={trailer}", f"{base}..HEAD", "--").splitlines():
        sha, tree, parent, *_ = line.split()
        return sha, parent, tree
    return None
