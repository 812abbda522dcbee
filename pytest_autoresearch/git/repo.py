"""A repository, reached through git's own commands alone."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from pytest_autoresearch.git.runner import HOOK_VARIABLES, GitError, run_git
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason

# A ref need not be a file, so git is asked for each.
_UNFINISHED_REFS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
# git has no command that tells of these, but it knows where they are.
_UNFINISHED_FOLDERS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "sequencer": "cherry-pick",
}
# Nearly every run asks for each of these, so the first command finds them all.
_USUAL_PATHS = ("objects", "index", "shallow", "info/exclude", *_UNFINISHED_FOLDERS)
# Saved candidates need an author even where the user has configured none.
_OWN_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "pytest-autoresearch"), ("EMAIL", "autoresearch@localhost"))
}
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
ABSENT = "000000"
GITLINK = "160000"
SYMLINK = "120000"


class Blob(NamedTuple):
    mode: str
    sha: str


class Change(NamedTuple):
    """One path that differs between two trees. A side that lacks it has the mode ABSENT."""

    path: str
    old: Blob
    new: Blob


class Repo:
    """The repository around a folder. Paths are relative to `top`, with forward slashes."""

    def __init__(self, folder: Path, may_be_bare: bool = False) -> None:
        self.inside_commit_hook = "GIT_INDEX_FILE" in os.environ
        # The tests that we start would be misled as well.
        for name in HOOK_VARIABLES:
            os.environ.pop(name, None)
        if not folder.is_dir():
            raise Refusal(Reason.GIT_STATE, f"{folder} is not a folder.")
        self.top = folder
        self._env: dict[str, str] = {}
        # A run asks for the candidate's at several steps.
        self._known_changes = lru_cache(4)(self._changes)
        asked = [arg for name in _USUAL_PATHS for arg in ("--git-path", name)]
        try:
            self.is_bare = may_be_bare and self.run("rev-parse", "--is-bare-repository") == "true"
            top = "--absolute-git-dir" if self.is_bare else "--show-toplevel"
            found = self.run("rev-parse", top, "--absolute-git-dir", "--show-object-format", *asked)
        except GitError as error:
            if any((above / ".git").exists() for above in (folder, *folder.parents)):
                raise  # git says what it has against this repository, and the remedy.
            raise Refusal(
                Reason.GIT_STATE,
                f"{folder} is not in a git work tree ({error.stderr}). "
                "Run `git init` and commit the project first.",
            ) from None
        top, git_dir, self.object_format, *paths = found.split("\n")
        self.top, self.git_dir = Path(top).resolve(), Path(git_dir)
        self._git_paths = dict(
            zip(_USUAL_PATHS, map(folder.resolve().joinpath, paths), strict=True)
        )

    def git_path(self, name: str) -> Path:
        """Where git keeps a file of its own, such as `index`."""
        if name not in self._git_paths:
            found = self.run("rev-parse", "--git-path", name)
            self._git_paths[name] = self.top / found
        return self._git_paths[name].resolve()

    @property
    def objects(self) -> Path:
        return self.git_path("objects")

    def write_objects_to(self, folder: Path) -> None:
        """From now on, for a run that may not write into the repository."""
        (folder / "info").mkdir(parents=True)
        (folder / "info" / "alternates").write_bytes(os.fsencode(self.objects) + b"\n")
        self._env["GIT_OBJECT_DIRECTORY"] = str(folder)
        self._git_paths["objects"] = folder

    def raw(
        self, *args: str, stdin: bytes | None = None, env: Mapping[str, str] | None = None
    ) -> bytes:
        return run_git(self.top, *args, stdin=stdin, env={**self._env, **(env or {})})

    def run(
        self, *args: str, stdin: bytes | None = None, env: Mapping[str, str] | None = None
    ) -> str:
        return os.fsdecode(self.raw(*args, stdin=stdin, env=env)).removesuffix("\n")

    def fields(
        self, *args: str, stdin: bytes | None = None, env: Mapping[str, str] | None = None
    ) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.raw(*args, stdin=stdin, env=env)).split("\0")[:-1]

    def ask(self, *args: str) -> str | None:
        """The output of a command that fails to say no."""
        try:
            return self.run(*args)
        except GitError:
            return None

    def resolve(self, name: str, kind: str = "commit") -> str | None:
        return self.ask("rev-parse", "--verify", "-q", "--end-of-options", f"{name}^{{{kind}}}")

    def head(self) -> str:
        if commit := self.resolve("HEAD"):
            return commit
        raise Refusal(
            Reason.GIT_STATE, "The repository has no commit yet. Commit the project first."
        )

    def branch(self) -> str | None:
        ref = self.ask("symbolic-ref", "-q", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    def tree_of(self, commit: str) -> str:
        return self.run("rev-parse", f"{commit}^{{tree}}")

    def relative(self, path: Path) -> str:
        """The repository path of a file or folder; the top itself is the empty string."""
        return "/".join(path.resolve().relative_to(self.top).parts)

    def prefix(self, folder: Path) -> str:
        """What the paths in a folder begin with."""
        return f"{self.relative(folder)}/".lstrip("/")

    def paths(self, tree: str) -> list[str]:
        return self.fields("ls-tree", "-r", "-z", "--name-only", tree)

    def read(self, commit: str, path: str) -> bytes:
        return self.raw("cat-file", "blob", f"{commit}:{path}")

    def changes(self, old: str, new: str) -> list[Change]:
        if old == new:
            return []
        is_lasting = _OBJECT_ID.fullmatch(old) and _OBJECT_ID.fullmatch(new)
        return list((self._known_changes if is_lasting else self._changes)(old, new))

    def _changes(self, old: str, new: str) -> list[Change]:
        options = ("-r", "-z", "--no-renames", "--ignore-submodules=none")
        fields = self.fields("diff-tree", *options, old, new)
        found = []
        for facts, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_sha, new_sha, _ = facts[1:].split()
            found.append(Change(path, Blob(old_mode, old_sha), Blob(new_mode, new_sha)))
        return found

    def edit_tree(self, tree: str, blobs: Mapping[str, Blob]) -> str:
        """A tree like the given one, with some paths replaced or (mode ABSENT) removed."""
        if not blobs:
            return self.tree_of(tree)
        with scratch_index() as env:
            self.run("read-tree", tree, env=env)
            self.stage(blobs, env)
            return self.run("write-tree", env=env)

    def stage(self, blobs: Mapping[str, Blob], env: Mapping[str, str] | None = None) -> None:
        # Removals first, so that a file can take the place of a folder.
        ordered = sorted(blobs.items(), key=lambda item: item[1].mode != ABSENT)
        lines = (f"{blob.mode} {blob.sha}\t{path}" for path, blob in ordered)
        self.run("update-index", "-z", "--index-info", stdin=nul_separated(lines), env=env)

    def refresh_index(self) -> None:
        """After `stage`, git's plumbing takes the files for modified until it has looked again."""
        self.ask("update-index", "-q", "--refresh")

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        """A commit that no ref points to, made past the user's hooks, signing and identity."""
        return self.run(
            *("commit-tree", "--no-gpg-sign", *(("-p", parent) if parent else ()), tree),
            stdin=message.encode(errors="replace"),
            env=_OWN_IDENTITY,
        )

    def save(self, ref: str, tree: str, parent: str, message: str) -> str:
        commit = self.commit(tree, parent, message)
        self.run("update-ref", ref, commit)
        return commit

    def checkouts(self) -> list[str]:
        """The tops of all of the repository's work trees."""
        listed = self.run("worktree", "list", "--porcelain").split("\n\n")
        entries = (entry.splitlines() for entry in listed if entry)
        tops = [lines[0].removeprefix("worktree ") for lines in entries if "bare" not in lines]
        return [os.path.realpath(top) for top in tops]

    def ignored(self) -> list[str]:
        """Ignored files; a folder that is ignored whole is listed once, with a trailing slash."""
        return self.fields("ls-files", "-z", "-o", "-i", "--exclude-standard", "--directory")

    def require_settled(self) -> None:
        """Refuse while git is in the middle of something."""
        names = "".join(f"{name}\n" for name in _UNFINISHED_REFS).encode()
        refs = self.run("cat-file", "--batch-check=%(objecttype)", stdin=names).split("\n")
        *folders, index = (self._git_paths[name] for name in (*_UNFINISHED_FOLDERS, "index"))
        operations = [
            *compress(_UNFINISHED_REFS.values(), (kind == "commit" for kind in refs)),
            *compress(_UNFINISHED_FOLDERS.values(), map(Path.exists, folders)),
        ]
        if operations:
            # A rebase merges and picks on its way.
            operation = "rebase" if "rebase" in operations else operations[0]
            raise Refusal(
                Reason.GIT_STATE,
                f"A {operation} is in progress. Finish it, or run `git {operation} --abort`.",
            )
        if (lock := index.with_name(f"{index.name}.lock")).exists():
            raise Refusal(
                Reason.GIT_STATE,
                f"{lock} exists: another git command is running. Wait for it, "
                "or remove that file if none is.",
            )

    def hide_from_status(self, patterns: Iterable[str]) -> None:
        exclude = self.git_path("info/exclude")
        present = exclude.read_bytes().splitlines() if exclude.exists() else []
        if missing := [line for line in map(str.encode, patterns) if line not in present]:
            exclude.parent.mkdir(exist_ok=True)
            with exclude.open("ab") as lines:
                lines.write(b"\n".join([b"", *missing, b""]))


def nul_separated(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\0" for line in lines))


@contextmanager
def scratch_index() -> Iterator[dict[str, str]]:
    """The environment for commands that must leave the user's index alone."""
    with tempfile.TemporaryDirectory(prefix="autoresearch-") as folder:
        yield {"GIT_INDEX_FILE": str(Path(folder, "index"))}
