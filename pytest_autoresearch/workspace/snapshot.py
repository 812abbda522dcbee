"""Turn the working tree into git trees, touching neither it nor the user's index."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from pytest_autoresearch.git.repo import (
    ABSENT,
    GITLINK,
    SYMLINK,
    Blob,
    Change,
    Repo,
    nul_separated,
    scratch_index,
)
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.kinds import is_litter, is_session_path
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.text import some
from pytest_autoresearch.workspace import new_files


@dataclass(frozen=True)
class Snapshot:
    """The candidate, as git would commit it."""

    head: str
    branch: str | None
    tree: str
    changes: list[Change]
    # Where the bytes on disk (past a clean filter) or in the index are not those in `tree`.
    raw: dict[str, Blob]
    staged: dict[str, Blob]
    tracked: list[str]
    submodules: list[str]
    links: list[str]
    # Untracked files that are not part of the candidate.
    left_out: list[str]

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.changes]

    def as_commit(self, repo: Repo) -> str:
        return repo.commit(self.tree, self.head, "The working tree") if self.changes else self.head

    @property
    def fingerprint(self) -> str:
        """The same for two candidates that leave the same content in the same files."""
        content = repr([(change.path, *change.new) for change in self.changes])
        return hashlib.sha256(content.encode()).hexdigest()[:16]


def take(repo: Repo, is_users_own: Callable[[str], bool]) -> Snapshot:
    """Snapshot tracked files, and the untracked ones that belong to the experiment."""
    head, branch = repo.head(), repo.branch()
    with scratch_index() as env, scratch_index() as as_found:
        # With its mtime kept, git still looks into files edited in the second it was written.
        if (index := repo.git_path("index")).exists():
            shutil.copy2(index, env["GIT_INDEX_FILE"])
            shutil.copy2(env["GIT_INDEX_FILE"], as_found["GIT_INDEX_FILE"])
        with ThreadPoolExecutor(1) as pool:  # Each of the two goes through the whole tree.
            editing = pool.submit(_with_edits, repo, env)
            indexed, hidden, untracked = _list_files(repo, as_found)
        tree = editing.result()
        if hidden:
            for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
                repo.run(
                    "update-index", flag, "-z", "--stdin", stdin=nul_separated(hidden), env=env
                )
            tree = _with_edits(repo, env)
        changes = repo.changes(head, tree)

        newer = [path for path in untracked if not is_users_own(path)]
        edited = [change.path for change in changes if not is_session_path(change.path)]
        newer = _without_newly_unignored(repo, newer, changes)
        joining = new_files.joining(repo.top, newer, edited)
        session = {change.path: change.old for change in changes if is_session_path(change.path)}
        if joining or session:
            add = ("-c", "core.safecrlf=false", "update-index", "--add", "--replace")
            repo.run(*add, "-z", "--stdin", stdin=nul_separated(joining), env=env)
            repo.stage(session, env)
            tree = repo.run("write-tree", env=env)
            changes = repo.changes(head, tree)

    submodules = [path for path, facts in indexed.items() if facts[2:8] == GITLINK]
    _refuse_unsafe(repo, changes, hidden, submodules)
    staged = {c.path: Blob(*indexed[c.path].split()[1:3]) for c in changes if c.path in indexed}
    gone = {change.path for change in changes if change.new.mode == ABSENT}
    return Snapshot(
        head=head,
        branch=branch,
        tree=tree,
        changes=changes,
        raw=_unfiltered(repo, changes),
        staged={c.path: staged[c.path] for c in changes if staged.get(c.path, c.old) not in c[1:]},
        tracked=[path for path in (*indexed, *joining) if path not in gone],
        submodules=submodules,
        links=[path for path, facts in indexed.items() if facts[2:8] == SYMLINK],
        left_out=sorted(set(untracked) - set(joining)),
    )


def tracked_but_ignored(repo: Repo) -> list[str]:
    return repo.fields("ls-files", "-z", "-c", "-i", "--exclude-standard")


def on_disk(repo: Repo, paths: Collection[str]) -> dict[str, str]:
    """Store the exact bytes of those paths that are regular files, and return their ids."""
    files = [path for path in paths if _is_regular(repo.top / path)]
    if not files:
        return {}
    quoted = (p.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") for p in files)
    listing = os.fsencode("".join(f'"{path}"\n' for path in quoted))
    shas = repo.run("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing)
    return dict(zip(files, shas.split(), strict=True))


def _is_regular(path: Path) -> bool:
    return os.path.lexists(path) and stat.S_ISREG(path.lstat().st_mode)


def _with_edits(repo: Repo, env: dict[str, str]) -> str:
    repo.run("-c", "core.safecrlf=false", "add", "--update", env=env)
    return repo.run("write-tree", env=env)


def _list_files(repo: Repo, env: dict[str, str]) -> tuple[dict[str, str], list[str], list[str]]:
    indexed, hidden, untracked = {}, [], []
    for line in repo.fields("ls-files", "-z", "-v", "-s", "-o", "--exclude-standard", env=env):
        if line[0] == "?":
            if not is_litter(line[2:]) and not is_session_path(line[2:]):
                untracked.append(line[2:])
            continue
        facts, _, path = line.partition("\t")
        indexed[path] = facts
        if facts[-1] != "0":
            raise Refusal(Reason.GIT_STATE, f"{path} has an unresolved conflict. Resolve it first.")
        if facts[0] != "H" and os.path.lexists(repo.top / path):
            hidden.append(path)
    return indexed, hidden, untracked


def _without_newly_unignored(repo: Repo, new: list[str], changes: list[Change]) -> list[str]:
    """A file that HEAD ignores is the user's own, whatever the candidate does to .gitignore."""
    for change in changes:
        folder, _, name = change.path.rpartition("/")
        if name == ".gitignore" and change.old.mode != ABSENT:
            lines = repo.raw("cat-file", "blob", change.old.sha).decode("utf-8-sig", "replace")
            spec = GitIgnoreSpec.from_lines(filter(_is_pattern, lines.splitlines()))
            prefix = f"{folder}/" if folder else ""
            new = [
                path
                for path in new
                if not (path.startswith(prefix) and spec.match_file(path.removeprefix(prefix)))
            ]
    return new


def _is_pattern(line: str) -> bool:
    """git passes over a malformed line in silence."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


def _unfiltered(repo: Repo, changes: list[Change]) -> dict[str, Blob]:
    files = {c.path: c.new for c in changes if c.new.mode not in (ABSENT, SYMLINK)}
    shas = on_disk(repo, files)
    return {p: Blob(files[p].mode, sha) for p, sha in shas.items() if sha != files[p].sha}


def _refuse_unsafe(
    repo: Repo, changes: list[Change], hidden: list[str], submodules: list[str]
) -> None:
    changed = {change.path for change in changes}
    if concealed := sorted(changed.intersection(hidden)):
        raise Refusal(
            Reason.GIT_STATE,
            f"{some(concealed)} was edited but is marked assume-unchanged or skip-worktree. Undo "
            "the edit, or unmark it with `git update-index --no-assume-unchanged` or "
            "`--no-skip-worktree`.",
            files=concealed,
        )
    moved = [change.path for change in changes if GITLINK in (change.old.mode, change.new.mode)]
    if submodules and not moved:
        status = ("status", "--porcelain", "-z", "--ignore-submodules=untracked", "--")
        moved = [line[3:] for line in repo.fields(*status, *submodules)]
    if moved:
        raise Refusal(
            Reason.GIT_STATE,
            f"The submodule {some(moved)} has changes, which can be neither measured nor saved "
            "from here. Commit them, in the submodule and in this repository, or undo them.",
            files=moved,
        )
    present = {change.path for change in changes if change.new.mode != ABSENT}
    for change in changes:
        if change.new.mode == ABSENT and (obstacle := in_the_way(repo, change.path, present)):
            raise Refusal(
                Reason.GIT_STATE,
                f"{obstacle} is untracked, and a revert would have to put {change.path} in its "
                "place. `git add` it, move it away, or commit the removal yourself.",
                files=[change.path],
            )


def in_the_way(repo: Repo, path: str, replaceable: Collection[str]) -> str | None:
    """A file that writing `path` would destroy, other than the replaceable ones."""
    for parent in reversed(PurePosixPath(path).parents[:-1]):
        place = repo.top / parent
        if place.is_symlink() or place.is_file():
            return None if str(parent) in replaceable else str(parent)
    place = repo.top / path
    inside = place.rglob("*") if place.is_dir() and not place.is_symlink() else [place]
    for found in inside:
        name = found.relative_to(repo.top).as_posix()
        is_file = found.is_symlink() or found.is_file()
        if is_file and name not in replaceable and "/__pycache__/" not in f"/{name}":
            return name
    return None
