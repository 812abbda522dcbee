"""What can be read from Python source without running it."""

import ast
import re
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pytest_autoresearch.model.ids import function_of

_ASSERTION = re.compile(r"assert|(raises|warns|fail)$")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def parsed(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def asserting(rootdir: Path, tests: Iterable[str]) -> set[str]:
    """The tests that assert something, themselves or in a helper or fixture of their module."""

    @cache
    def module(name: str) -> ast.Module | None:
        file = rootdir / name
        return parsed(file.read_bytes()) if name.endswith(".py") and file.is_file() else None

    @cache
    def asserts(function: str) -> bool:
        name, *path = function.split("::")
        if not (top := module(name)):
            return False
        own: list[ast.AST] = [top]
        for part in path:
            own = [n for owner in own for n in ast.iter_child_nodes(owner) if _name(n) == part]
        helpers = {node.name: node for node in ast.walk(top) if isinstance(node, _Function)}
        return _asserts(own, helpers)

    return {test for test in tests if asserts(function_of(test))}


def assertions_by_line(source: bytes) -> dict[int, str]:
    module = parsed(source)
    return {
        line: text
        for node in (ast.walk(module) if module else ())
        if isinstance(node, ast.Assert | ast.Call) and _is_assertion(node)
        for text in [ast.unparse(node)]
        for line in range(node.lineno, (node.end_lineno or 0) + 1)
    }


def _is_assertion(node: ast.AST) -> bool:
    called = _name(node.func) if isinstance(node, ast.Call) else ""
    return isinstance(node, ast.Assert) or bool(_ASSERTION.match(called))


def _asserts(functions: list[ast.AST], helpers: dict[str, _Function]) -> bool:
    for node in (node for function in functions for node in ast.walk(function)):
        if _is_assertion(node):
            return True
        if not isinstance(node, _Function) and _name(node) in helpers:
            functions.append(helpers.pop(_name(node)))
    return False


def _name(node: ast.AST) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
            return name
    return node.name if isinstance(node, _Function | ast.ClassDef) else ""
