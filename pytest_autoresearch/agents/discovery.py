"""Find a project's benchmarks, also those that a plain `pytest` does not collect."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.kinds import PYTEST_CONFIG_NAMES
from pytest_autoresearch.process.children import Children

_FIXTURES = frozenset({"benchmark", "codspeed_benchmark", "record_metric"})
_MARKED = re.compile(rb"""mark\.(codspeed_)?benchmark|getfixturevalue\(["'](codspeed_)?benchmark""")
_COLLECT_SECONDS = 600.0

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def find_benchmarks(repo: Repo, root: Path, children: Children) -> tuple[list[str], list[str]]:
    """The files to name to pytest (none if it finds them all), and those it cannot collect."""
    found = _files_with_benchmarks(repo, root)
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


def _files_with_benchmarks(repo: Repo, root: Path) -> list[str]:
    prefix = repo.prefix(root)
    tracked = (path.removeprefix(prefix) for path in repo.paths("HEAD") if path.startswith(prefix))
    paths = [path for path in tracked if path.endswith(".py") and _is_ours(root, path)]
    # A project's own fixtures may stand between its tests and pytest-benchmark's.
    names: set[str] = set()
    tests: list[str] = []
    wanted = set(_FIXTURES)
    while wanted != names:
        names, tests = set(wanted), []
        for path in paths:
            for function in _requesting(root / path, names):
                if any("fixture" in ast.unparse(mark) for mark in function.decorator_list):
                    if any(argument.arg in names for argument in function.args.args):
                        wanted.add(function.name)
                elif function.name.startswith(("test", "bench")):
                    tests.append(path)
    return list(dict.fromkeys(tests))


def _is_ours(root: Path, path: str) -> bool:
    """Not part of a project nested in this one, which has a configuration of its own."""
    folders = PurePosixPath(path).parents[:-1]
    return not any((root / f / name).is_file() for f in folders for name in PYTEST_CONFIG_NAMES)


def _requesting(path: Path, fixtures: set[str]) -> Iterator[_Function]:
    source = path.read_bytes() if path.is_file() else b""
    if not any(name.encode() in source for name in fixtures):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(module):
        if isinstance(node, _Function):
            arguments = (*node.args.args, *node.args.kwonlyargs)
            if any(argument.arg in fixtures for argument in arguments) or _MARKED.search(source):
                yield node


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
