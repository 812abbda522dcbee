"""The places in which a project's code can keep something from one call to the next."""

import functools
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pytest_autoresearch.model.testfiles import is_conftest, is_test_module
from pytest_autoresearch.worker.isolation import is_under

LRU_CACHE = type(functools.cache(int))
_DEPTH = 4
_MOST_ENTRIES_ENTERED = 20
_MOST_OBJECTS = 50_000


def attributes(value: object) -> dict[str, Any]:
    """Not `vars`: lazy objects compute on any access."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return found if isinstance(found, dict) else {}


def project_modules(tree: str) -> dict[str, ModuleType]:
    """Those that are no tests."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if isinstance(file := attributes(module).get("__file__"), str)
        and is_under(file, tree)
        and not (is_test_module(file) or is_conftest(file))
    }


class Stores:
    """Each is known by the name under which it was first reached."""

    def __init__(self, modules: dict[str, ModuleType], roots: dict[str, object]) -> None:
        self.caches: dict[str, Any] = {}
        self.dicts: dict[str, dict[Any, Any]] = {}
        self.namespaces: dict[str, dict[str, Any]] = {}
        self._modules, self._code = modules, list[CodeType]()
        self._visited: set[int] = set()
        self._scalars: set[object] = set()
        for name, value in roots.items():
            self._visit(name, value, _DEPTH)

    def constants(self) -> set[object]:
        """The numbers and texts that are spelt out in the code, or that it has a name for."""
        found = [value for namespace in self.namespaces.values() for value in namespace.values()]
        found += self._scalars
        pending: list[object] = [*self._code]
        while pending:
            found.append(value := pending.pop())
            if isinstance(value, CodeType | tuple | frozenset):
                pending += value.co_consts if isinstance(value, CodeType) else value
        return {value for value in found if type(value) in (str, bytes, int, float)}

    def _visit(self, name: str, value: Any, depth: int) -> None:
        if type(value) in (str, bytes, int, float):
            self._scalars.add(value)
            return
        if id(value) in self._visited or len(self._visited) > _MOST_OBJECTS:
            return
        if issubclass(type(value), ModuleType) and self._modules.get(name) is not value:
            return  # It is visited under its own name, if it is the project's.
        self._visited.add(id(value))
        if issubclass(type(value), dict):
            self.dicts[name] = value
        elif type(value) is LRU_CACHE:
            self.caches[name] = value
        if depth:
            for part, inner in self._parts(name, value):
                if not str(part).startswith("__") or part == "__wrapped__":
                    self._visit(f"{name}.{part}", inner, depth - 1)

    def _parts(self, name: str, value: Any) -> Iterator[tuple[str, object]]:
        kind = type(value)
        if issubclass(kind, type):
            if vars(value).get("__module__") in self._modules:
                yield from list(vars(value).items())
        elif kind in (staticmethod, classmethod):
            yield "function", value.__func__
        elif kind is property:
            yield "getter", value.fget
        elif kind is FunctionType:
            if value.__module__ in self._modules:
                self._code.append(value.__code__)
                yield from _held_by(value)
        elif kind is dict and len(value) <= _MOST_ENTRIES_ENTERED:
            inner = [(key, held) for key, held in value.items() if type(key) is str]
            yield from ((key, held) for key, held in inner if issubclass(type(held), dict))
        elif attributes(value):
            self.namespaces[name] = attributes(value)
            yield from list(attributes(value).items())


def closed_over(function: FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            yield name, cell.cell_contents


def _held_by(function: FunctionType) -> Iterator[tuple[str, object]]:
    yield from closed_over(function)
    yield from ((f"default{n}", value) for n, value in enumerate(function.__defaults__ or ()))
    yield from {**(function.__kwdefaults__ or {}), **function.__dict__}.items()
