"""Build commits and new branches without touching the working tree, the index or a present ref."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from pytest_autoresearch.git.repo import ABSENT, GITLINK, SYMLINK, Blob, Repo
from pytest_autoresearch.git.runner import GitError


def contains(repo: Repo, commit: str, ancestor: str) -> bool:
    return repo.ask("merge-base", "--is-ancestor", ancestor, commit) is not None


def branch_names(repo: Repo) -> list[str]:
    return repo.run("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/").splitlines()


def merge_blobs(repo: Repo, base: Blob, ours: Blob, theirs: Blob) -> Blob | None:
    """The three-way merge of one file, or None on a conflict."""
    if ours == base:
        return theirs
    if theirs in (base, ours):
        return ours
    versions = {"ours": ours, "base": base, "theirs": theirs}
    if any(blob.mode in (ABSENT, GITLINK, SYMLINK) for blob in versions.values()):
        return None
    with tempfile.TemporaryDirectory(prefix="autoresearch-") as folder:
        for name, blob in versions.items():
            Path(folder, name).write_bytes(repo.raw("cat-file", "blob", blob.sha))
        try:
            merged = repo.raw("merge-file", "-p", *(str(Path(folder, name)) for name in versions))
        except GitError:
            return None
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    return Blob(mode, repo.run("hash-object", "-w", "--stdin", stdin=merged))


def commit_tree(repo: Repo, tree: str, parent: str, message: str) -> str:
    """A commit in the user's name that no ref points to yet."""
    # Unlike `git commit`, `commit-tree` does not read this setting itself.
    signed = repo.ask("config", "--type=bool", "commit.gpgSign") == "true"
    signing = "--gpg-sign" if signed else "--no-gpg-sign"
    return repo.run("commit-tree", signing, "-p", parent, tree, stdin=message.encode())


def create_branches(repo: Repo, commits: Mapping[str, str]) -> None:
    """All of them or none, and none if one exists already."""
    creations = "".join(f"create refs/heads/{name} {commit}\n" for name, commit in commits.items())
    repo.run("update-ref", "-m", "autoresearch finalize", "--stdin", stdin=creations.encode())
