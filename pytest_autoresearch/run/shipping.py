"""Pack what a machine with none of our files needs to judge a job, and unpack it there."""

import functools
import importlib.metadata
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from pytest_autoresearch.git.repo import ABSENT, Repo
from pytest_autoresearch.git.runner import run_git
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.job import Job
from pytest_autoresearch.sides.imports import imported_by
from pytest_autoresearch.sides.inputs import is_withheld
from pytest_autoresearch.sides.listing import listing, walk

_MOST_BYTES = 2**30
_LFS_POINTER = "^version https://git-lfs.github.com/spec/"


@dataclass(frozen=True)
class Commits:
    """Without their history."""

    pack: bytes
    # By the id of a Git LFS pointer, the file that it stands for.
    large_files: dict[str, bytes]


@dataclass(frozen=True, eq=False)
class Project:
    object_format: str
    commits: Commits
    # By path, its mode and content.
    untracked: dict[str, tuple[int, bytes]]


def objects_of(repo: Repo, commits: list[str]) -> set[str]:
    listing = ("rev-list", "--objects", "--no-walk", "--no-object-names")
    return set(repo.run(*listing, *commits, "--").split())


def pack_commits(repo: Repo, commits: list[str], shipped: set[str]) -> Commits:
    objects = objects_of(repo, commits) - shipped
    names = "".join(f"{name}\n" for name in objects).encode()
    large_files: dict[str, bytes] = {}
    found = repo.ask("grep", "-l", "-z", "-I", "--basic-regexp", "-e", _LFS_POINTER, *commits, "--")
    for name in (found or "").split("\0")[:-1]:
        pointer = repo.run("rev-parse", name)
        if pointer in objects and pointer not in large_files:
            large_files[pointer] = repo.raw("cat-file", "--filters", name)
            _require_room(sum(map(len, large_files.values())), name.partition(":")[2])
    return Commits(repo.raw("pack-objects", "-q", "--stdout", stdin=names), large_files)


def pack_project(repo: Repo, job: Job) -> tuple[Project, list[str]]:
    """The job's base and inputs. Also returns the secrets that were left out."""
    if ".gitmodules" in repo.paths(job.base):
        raise AutoresearchError("Submodules do not travel to a cluster. Leave out --scheduler.")
    top, untracked, withheld, size = repo.top, {}, [], 0
    listed = listing(top, job.inputs.untracked, bool(job.rules.settings.build)).files
    inputs = (name for path in listed for name, _ in walk(top, path.rstrip("/")))
    for path in (*inputs, *job.inputs.session_files):
        if is_withheld(top, path, job.rules):
            withheld.append(path)
        elif (top / path).exists():
            facts = (top / path).stat()
            _require_room(size := size + facts.st_size, path)
            content = b"" if stat.S_ISDIR(facts.st_mode) else (top / path).read_bytes()
            untracked[path] = (facts.st_mode, content)
    return Project(repo.object_format, pack_commits(repo, [job.base], set()), untracked), withheld


def _require_room(size: int, path: str) -> None:
    if size > _MOST_BYTES:
        raise AutoresearchError(
            f"With {path}, the untracked or the Git LFS files come to over 1 GiB, which is more "
            "than travels to a cluster. Move away what the tests do not need."
        )


def unpack_project(project: Project, top: Path) -> None:
    top.mkdir()
    run_git(top, "init", "-q", f"--object-format={project.object_format}")
    unpack_commits(project.commits, top)
    for path, (mode, content) in project.untracked.items():
        (target := top / path).parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISDIR(mode):
            target.mkdir(exist_ok=True)
        else:
            target.write_bytes(content)
            target.chmod(stat.S_IMODE(mode))


def unpack_commits(commits: Commits, top: Path) -> None:
    run_git(top, "index-pack", "--stdin", stdin=commits.pack)
    # git then checks out the file in its pointer's place, and needs no LFS server.
    for pointer, content in commits.large_files.items():
        blob = run_git(top, "hash-object", "-w", "--no-filters", "--stdin", stdin=content)
        if (name := os.fsdecode(blob).strip()) != pointer:
            run_git(top, "replace", "--force", pointer, name)


@functools.cache
def installed_modules() -> set[str]:
    return set(filter(str.isidentifier, importlib.metadata.packages_distributions()))


def imports(repo: Repo, job: Job, of_all_files: bool) -> set[str]:
    """The modules from outside the project that the candidate, or only its change, imports."""
    paths = repo.paths(job.candidate)
    changed = [c.path for c in repo.changes(job.base, job.candidate) if c.new.mode != ABSENT]
    names = imported_by(repo, job.candidate, None if of_all_files else changed)
    own = {part.removesuffix(".py") for path in paths for part in path.split("/")}
    return names - own
