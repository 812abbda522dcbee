"""Where a project keeps its benchmarks, as far as that can be read without running it."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from pytest_autoresearch.model.kinds import PYTEST_CONFIG_NAMES
from pytest_autoresearch.model.testfiles import ASV_CONFIG_NAMES

_FIXTURES = frozenset({"benchmark", "codspeed_benchmark", "record_metric"})
_MARKED = re.compile(rb"""mark\.(codspeed_)?benchmark|getfixturevalue\(["'](codspeed_)?benchmark""")
# asv reads JSON5, which has comments, single quotes and bare keys.
_STRING_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|//.*|/\*[\s\S]*?\*/""")
_BENCHMARK_DIR = re.compile(r"""\bbenchmark_dir["']?\s*:\s*(["'])(.*?)\1""")

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def asv_suites(root: Path) -> list[Path]:
    """The folders below `root` that a configuration of asv's names, in `root` or one below."""
    found = set()
    for file in (f for n in ASV_CONFIG_NAMES for p in (n, f"[!.]*/{n}") for f in root.glob(p)):
        text = _STRING_OR_COMMENT.sub(r"\1", file.read_text("utf-8", "replace"))
        named = _BENCHMARK_DIR.search(text)
        found.add((file.parent / (named[2] if named else "benchmarks")).resolve())
    return sorted(folder for folder in found if folder.is_dir() and root in folder.parents)


def using_fixtures(root: Path, tracked: Iterable[str]) -> list[str]:
    """The files, of those below `root`, whose tests ask for a fixture that measures."""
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
