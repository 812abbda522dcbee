"""An agent's clone. Nothing in it leads back to the user's files, refs or stash."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from pytest_autoresearch.git import copies
from pytest_autoresearch.git.repo import ABSENT, Blob, Repo, nul_separated
from pytest_autoresearch.git.runner import GitError, run_git
from pytest_autoresearch.git.submodules import submodules
from pytest_autoresearch.model import kinds
from pytest_autoresearch.sides import inputs
from pytest_autoresearch.sides.inputs import Placed, UntrackedFiles
from pytest_autoresearch.workspace import new_files


class Clone:
    """We read and write its files through an index of our own, and never trust its `.git`."""

    def __init__(self, repo: Repo, folder: Path, is_held_out: Callable[[str], bool]) -> None:
        self._repo, self._folder, self._is_held_out = repo, folder, is_held_out
        self.top = folder / "tree" / repo.top.name
        # The second lists the paths in the clone that are the user's, and never the agent's work.
        self._index, self._given = folder / "index", folder / "given"
        self._placed = Placed()

    def reset(self, commit: str, untracked: UntrackedFiles | None = None) -> Placed:
        repo, tree = self._repo, self._visible(commit)
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._given.unlink(missing_ok=True)
        if self.top.is_symlink() or self.top.is_file():
            self.top.unlink()
        inputs.take_back(self.top, self._folder, self._placed.mtimes)
        copies.check_out(repo, tree, self.top, self._index)
        for path, inner_commit, inner in submodules(repo, commit):
            if inner:
                (index := self._folder / "inner-index").unlink(missing_ok=True)
                copies.check_out(inner, inner_commit, self.top / path, index)
        if tree == repo.tree_of(commit):
            copies.add_repository(repo, self.top, self._index, commit)
        else:  # The history would show what is held out.
            copies.add_repository_without_history(repo, self.top, self._index, tree)
        self._placed = untracked.place(self.top, self._folder) if untracked else Placed()
        given = [*self._placed.mtimes, *self._placed.replaced, *self._placed.environments]
        if self._placed.replaced:
            replaced = nul_separated(set(self._placed.replaced).intersection(repo.paths(tree)))
            run_git(self.top, "update-index", "--skip-worktree", "-z", "--stdin", stdin=replaced)
        self._given.write_bytes(nul_separated(path.rstrip("/") for path in given))
        return self._placed

    def change(self, base: str, message: str) -> str | None:
        """A commit on `base` with what the files hold. None if they are as they were, or lost."""
        try:
            blobs = {} if self.is_lost() else self._changed_files(base)
        except (OSError, GitError):
            if not self.is_lost():
                raise
        # What is left of a clone that is being deleted would read as a change.
        if self.is_lost() or not blobs:
            return None
        return self._repo.commit(self._repo.edit_tree(base, blobs), base, message)

    def is_lost(self) -> bool:
        """Whether it was deleted since its reset, as with the whole cache."""
        is_there = self.top.is_dir() and not self.top.is_symlink()
        return not (is_there and self._index.is_file() and self._given.is_file())

    def _changed_files(self, base: str) -> dict[str, Blob]:
        repo, tree = self._repo, self._visible(base)
        given = set(os.fsdecode(self._given.read_bytes()).split("\0")[:-1])

        def is_agents(path: str) -> bool:
            above = (parent.as_posix() for parent in Path(path).parents)
            return not (path in given or kinds.is_session_path(path)) and given.isdisjoint(above)

        index = shutil.copy2(self._index, self._folder / "index-now")
        env = {
            "GIT_INDEX_FILE": str(index),
            "GIT_WORK_TREE": str(self.top),
            "GIT_DIR": str(repo.git_dir),
        }
        there = ("-C", str(self.top), "-c", "core.fsmonitor=false", "-c", "core.safecrlf=false")
        repo.run(*there, "add", "--update", env=env)
        edited = [change.path for change in repo.changes(tree, repo.run("write-tree", env=env))]
        untracked = repo.fields(*there, "ls-files", "-z", "-o", "--exclude-standard", env=env)
        staged = self._staged(there, env).difference(repo.paths(base))
        new = [p for p in staged.union(untracked) if is_agents(p) and not kinds.is_litter(p)]
        joining = nul_separated(new_files.joining(self.top, new, filter(is_agents, edited), staged))
        add = ("update-index", "--add", "--replace", "-z", "--stdin")
        repo.run(*there, *add, stdin=joining, env=env)
        changes = repo.changes(tree, repo.run("write-tree", env=env))
        return {change.path: change.new for change in changes if is_agents(change.path)}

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
