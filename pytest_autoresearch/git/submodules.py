"""Find, for each submodule of a tree, the repository that holds its commit."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from pytest_autoresearch.git.repo import GITLINK, Repo
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.outcomes import Reason


class Submodule(NamedTuple):
    path: str
    commit: str
    # None where the user has not checked it out.
    repo: Repo | None


def submodules(repo: Repo, tree: str, prefix: str = "") -> Iterator[Submodule]:
    """Nested ones too, each after the one that holds it."""
    for line in repo.fields("ls-tree", "-r", "-d", "-z", tree):
        facts, _, path = line.partition("\t")
        if not facts.startswith(GITLINK):
            continue
        folder, commit = repo.top / path, facts.split()[2]
        inner = Repo(folder) if (folder / ".git").exists() else None
        if inner and not inner.resolve(commit):
            fetch = shlex.join(["git", "-C", str(folder), "fetch", "origin", commit])
            raise Refusal(
                Reason.GIT_STATE,
                f"The submodule {prefix}{path} lacks the commit {commit[:7]}, which one side "
                f"needs. Fetch it with `{fetch}`",
            )
        yield Submodule(prefix + path, commit, inner)
        if inner:
            yield from submodules(inner, commit, f"{prefix}{path}/")


def require_moved_ones(repo: Repo, base: list[Submodule], candidate: list[Submodule]) -> None:
    """One that is not checked out may stay empty on both sides, unless it is part of the change."""
    then = {each.path: each.commit for each in base}
    for path, commit, inner in candidate:
        if inner or then.get(path) == commit:
            continue
        fetch = shlex.join(["git", "submodule", "update", "--init", "--recursive", "--", path])
        where = ", in a clone that is not bare" if repo.is_bare else ""
        raise Refusal(
            Reason.GIT_STATE,
            f"The sides differ in the submodule {path}, which is not checked out. "
            f"Fetch it with `{fetch}`{where}",
        )
