"""Imports run one way, and each outside tool has one way in."""

import ast
from pathlib import Path

import pytest

import pytest_autoresearch

PACKAGE = Path(pytest_autoresearch.__file__).parent
# Each may import those before it.
LAYERS = """
    errors text values hookspecs flags reaper plugin processes verdict settings journal repo inside
    measure views client experiment ship agents cli __main__
""".split()  # noqa: SIM905
# The plugin loads these only once the flag is given.
LATE = {("plugin", "inside"), ("plugin", "experiment")}


def imports():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)


def internal():
    prefix = "pytest_autoresearch."
    return {(part, name.split(".")[1]) for part, name in imports() if name.startswith(prefix)}


def test_imports_run_one_way():
    upward = {(a, b) for a, b in internal() if LAYERS.index(b) > LAYERS.index(a)}
    assert upward == LATE


def test_commands_reach_the_referee_only_as_a_process():
    users = {part for part, used in internal() if used in ("experiment", "measure", "inside")}
    assert users == {"plugin", "experiment", "measure", "inside"}


@pytest.mark.parametrize(
    ("library", "allowed"), [("git", {"repo"}), ("numpy", set()), ("scipy", set())]
)
def test_a_library_is_imported_only_where_it_belongs(library, allowed):
    assert {part for part, name in imports() if name.split(".")[0] == library} == allowed


def test_the_verdict_is_pure():
    used = {name.split(".")[0] for part, name in imports() if part == "verdict"}
    assert not used & {"os", "pathlib", "random", "subprocess", "sys", "time"}
    assert {used for part, used in internal() if part == "verdict"} == {"verdict"}
