"""Find a project's benchmarks, also those that a plain `pytest` does not collect."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.run import benchmark_files

_COLLECT_SECONDS = 600.0


def find_benchmarks(repo: Repo, root: Path, children: Children) -> tuple[list[str], list[str]]:
    """The files to name to pytest (none if it finds them all), and those it cannot collect."""
    prefix = repo.prefix(root)
    tracked = (path.removeprefix(prefix) for path in repo.paths("HEAD") if path.startswith(prefix))
    found = benchmark_files.using_fixtures(root, tracked)
    collected = _collected(root, [], children) if found else set()
    beyond = [path for path in found if path not in collected]
    if not beyond:
        return [], []
    usable = _collected(root, beyond, children)
    if not usable and len(beyond) > 1:
        # One broken conftest.py stops the collection of all.
        usable = {path for path in beyond if _collected(root, [path], children)}
    chosen = [path for path in found if path in collected | usable] if usable else []
    return chosen, [path for path in beyond if path not in usable]


def _collected(root: Path, paths: Sequence[str], children: Children) -> set[str]:
    """The files in which pytest finds tests."""
    files: set[str] = set()
    listing = ("--collect-only", "--verbosity=-1", "--continue-on-collection-errors")
    children.run(
        [sys.executable, "-m", "pytest", *listing, *(f"./{path}" for path in paths)],
        cwd=root,
        env=os.environ,
        timeout=_COLLECT_SECONDS,
        on_line=lambda line: files.update(line.split("::")[:-1][:1]),
    )
    return files.intersection(paths) if paths else files
