"""A repository, reached through git's own commands alone."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason

# What git hands down to its hooks, and would point every command at the wrong place.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
# Saved candidates need an author even where the user has configured none.
_OWN_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "pytest-autoresearch"), ("EMAIL", "autoresearch@localhost"))
}
ABSENT = "000000"
GITLINK = "160000"
SYMLINK = "120000"


class GitError(Refusal):
    def __init__(self, command: str, stderr: str) -> None:
        super().__init__(Reason.GIT_STATE, f"`git {command}` failed: {stderr.strip()}")
        self.stderr = stderr.strip()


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
        for name in _HOOK_VARIABLES:
            os.environ.pop(name, None)
        try:
            import git
        except ImportError:
            raise Refusal(Reason.GIT_STATE, "git was not found. Install it, on PATH.") from None
        if not folder.is_dir():
            raise Refusal(Reason.GIT_STATE, f"{folder} is not a folder.")
        self._git: Any = git.Git(folder)
        self._env = {"GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0"}
        try:
            self.is_bare = may_be_bare and self.run("rev-parse", "--is-bare-repository") == "true"
            top = "--absolute-git-dir" if self.is_bare else "--show-toplevel"
            places = self.run("rev-parse", top, "--absolute-git-dir").split("\n")
        except GitError as error:
            if any((above / ".git").exists() for above in (folder, *folder.parents)):
                raise  # git says what it has against this repository, and the remedy.
            raise Refusal(
                Reason.GIT_STATE,
                f"{folder} is not in a git work tree ({error.stderr}). "
                "Run `git init` and commit the project first.",
            ) from None
        self.top, self.git_dir = Path(places[0]).resolve(), Path(places[1])
        self._git = git.Git(self.top)

    @property
    def objects(self) -> Path:
        return (self.top / self.run("rev-parse", "--git-path", "objects")).resolve()

    def write_objects_to(self, folder: Path) -> None:
        """From now on, for a run that may not write into the repository."""
        (folder / "info").mkdir(parents=True)
        (folder / "info" / "alternates").write_bytes(os.fsencode(self.objects) + b"\n")
        self._env["GIT_OBJECT_DIRECTORY"] = str(folder)

    def raw(
        self, *args: str, stdin: bytes | None = None, env: Mapping[str, str] | None = None
    ) -> bytes:
        """Run a git command that takes paths literally, and return its output."""
        with tempfile.TemporaryFile() as source:
            source.write(stdin or b"")
            source.seek(0)
            code, output, errors = self._git.execute(
                [self._git.GIT_PYTHON_GIT_EXECUTABLE, *args],
                istream=source,
                env={**self._env, **(env or {})},
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
                # Out of reach of signals meant for us, git finishes and leaves no lock behind.
                start_new_session=True,
            )
        if code:
            raise GitError(next(arg for arg in args if arg[0] != "-" and "=" not in arg), errors)
        return bytes(output)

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

    def start(self, *args: str, env: Mapping[str, str]) -> Any:
        """Start a command that runs the user's hooks, so it keeps the terminal and environment."""
        return self._git.execute(
            [self._git.GIT_PYTHON_GIT_EXECUTABLE, *args],
            istream=subprocess.DEVNULL,
            env=env,
            as_process=True,
        )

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
        for marker, operation in _UNFINISHED.items():
            if (self.git_dir / marker).exists():
                raise Refusal(
                    Reason.GIT_STATE,
                    f"A {operation} is in progress. Finish it, or run `git {operation} --abort`.",
                )
        if (lock := self.git_dir / "index.lock").exists():
            raise Refusal(
                Reason.GIT_STATE,
                f"{lock} exists: another git command is running. Wait for it, "
                "or remove that file if none is.",
            )

    def hide_from_status(self, patterns: Iterable[str]) -> None:
        exclude = self.top / self.run("rev-parse", "--git-path", "info/exclude")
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
