"""An agent's clone. Nothing in it leads back to the user's files, refs or stash."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from pytest_autoresearch.git import copies
from pytest_autoresearch.git.repo import ABSENT, Blob, GitError, Repo, nul_separated
from pytest_autoresearch.git.submodules import submodules
from pytest_autoresearch.model import kinds
from pytest_autoresearch.sides import inputs
from pytest_autoresearch.workspace import new_files


class Clone:
    """We read and write its files through an index of our own, and never trust its `.git`."""

    def __init__(self, repo: Repo, folder: Path, is_held_out: Callable[[str], bool]) -> None:
        self._repo, self._folder, self._is_held_out = repo, folder, is_held_out
        self.top = folder / "tree" / repo.top.name
        self._index, self._given = folder / "index", folder / "given"
        self._placed: dict[str, int] = {}

    def reset(self, commit: str, given: list[str]) -> None:
        """`given` are the untracked files that it gets copies of."""
        repo, spares = self._repo, self._folder / "spares"
        tree = self._visible(commit)
        if self.top.is_symlink() or self.top.is_file():
            self.top.unlink()
        inputs.take_back(self.top, self._placed, spares, again=False)
        copies.remove(self.top / ".git")
        copies.check_out(repo, tree, self.top, self._index, sweep=True)
        for path, inner_commit, inner in submodules(repo, commit):
            if inner:
                (index := self._folder / "inner-index").unlink(missing_ok=True)
                copies.check_out(inner, inner_commit, self.top / path, index, sweep=True)
        chosen = inputs.SortedInputs([path for path in given if not self._is_held_out(path)], [])
        self._placed = chosen.place(repo.top, self.top, spares, again=False)
        copies.remove(spares)
        self._given.write_bytes(nul_separated(chosen.copied))
        self._make_repository(commit, tree)

    def change(self, base: str, message: str) -> str | None:
        """A commit on `base` with what the files hold now. None if they are as they were."""
        repo, tree = self._repo, self._visible(base)
        if self.top.is_symlink() or not self.top.is_dir():
            return None
        index = shutil.copy2(self._index, self._folder / "index-now")
        env = {
            "GIT_INDEX_FILE": str(index),
            "GIT_WORK_TREE": str(self.top),
            "GIT_DIR": str(repo.git_dir),
        }
        there = ("-C", str(self.top), "-c", "core.fsmonitor=false", "-c", "core.safecrlf=false")
        repo.run(*there, "add", "--update", env=env)
        given = set(os.fsdecode(self._given.read_bytes()).split("\0"))
        edited = [c.path for c in repo.changes(tree, repo.run("write-tree", env=env))]
        untracked = repo.fields(*there, "ls-files", "-z", "-o", "--exclude-standard", env=env)
        staged = self._staged(there, env).difference(repo.paths(base))
        new = [
            path
            for path in staged.union(untracked) - given
            if not (kinds.is_litter(path) or kinds.is_session_path(path))
        ]
        joining = new_files.joining(self.top, new, edited, staged)
        repo.run(
            *there,
            "update-index",
            "--add",
            "--replace",
            "-z",
            "--stdin",
            stdin=nul_separated(joining),
            env=env,
        )
        changes = repo.changes(tree, repo.run("write-tree", env=env))
        blobs = {c.path: c.new for c in changes if not kinds.is_session_path(c.path)}
        return repo.commit(repo.edit_tree(base, blobs), base, message) if blobs else None

    def _staged(self, there: tuple[str, ...], env: dict[str, str]) -> set[str]:
        """The files in the agent's own index, read without its configuration."""
        theirs = env | {"GIT_INDEX_FILE": str(self.top / ".git" / "index")}
        try:
            listed = self._repo.fields(*there, "ls-files", "-z", env=theirs)
        except GitError:  # The agent has broken it.
            return set()
        return {path for path in listed if (self.top / path).is_file()}

    def _visible(self, commit: str) -> str:
        nothing = Blob(ABSENT, "0" * len(commit))
        hidden = filter(self._is_held_out, self._repo.paths(commit))
        return self._repo.edit_tree(commit, dict.fromkeys(hidden, nothing))

    def _make_repository(self, commit: str, tree: str) -> None:
        repo = self._repo
        object_format = repo.run("rev-parse", "--show-object-format")
        repo.run("init", "-q", "--template=", f"--object-format={object_format}", str(self.top))
        clone = Repo(self.top)
        if tree == repo.tree_of(commit):
            # Borrowed objects are only ever read.
            (clone.objects / "info" / "alternates").write_bytes(os.fsencode(repo.objects) + b"\n")
            shallow = repo.top / repo.run("rev-parse", "--git-path", "shallow")
            if shallow.is_file():
                shutil.copy(shallow, clone.git_dir)
        else:
            # The history would show what is held out.
            pack = repo.raw("pack-objects", "-q", "--revs", "--stdout", stdin=f"{tree}\n".encode())
            clone.run("index-pack", "--stdin", stdin=pack)
            commit = clone.commit(tree, None, "The project as it stands")
        clone.run("update-ref", "HEAD", commit)
        clone.run("read-tree", "HEAD")
        clone.hide_from_status(["**/.auto/"])
