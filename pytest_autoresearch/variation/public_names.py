"""The names under which a project's users reach its functions, classes and objects."""

import enum
import functools
import os
import sys
from collections.abc import Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from pytest_autoresearch.model.testfiles import looks_like_a_test
from pytest_autoresearch.worker.isolation import is_installed
from pytest_autoresearch.worker.stores import attributes, closed_over

_MOST_DECORATORS = 10


class Name(NamedTuple):
    module: str
    dotted: str


class Role(enum.Enum):
    FUNCTION = enum.auto()
    # These take their object or class first.
    METHOD = enum.auto()
    GETTER = enum.auto()
    SETTER = enum.auto()


class Entry(NamedTuple):
    """A way into the project's code."""

    callee: Any
    role: Role
    # A method's name, and the class that defines it. For a function, what its module holds.
    member: str
    owner: object


def own_path(file: str, tree: str) -> str | None:
    """Where a file of the project's code, and not of its tests, is in the tree."""
    if not file.startswith(tree + os.sep) or is_installed(file):
        return None
    path = file[len(tree) + 1 :].replace(os.sep, "/")
    return None if looks_like_a_test(path) else path


class PublicNames:
    def __init__(self, tree: str) -> None:
        self._tree = tree
        self._modules: dict[str, ModuleType] = {}
        self._module_count = 0
        # Both by id. Holding a value keeps that from being used again.
        self._names: dict[int, tuple[object, Name]] = {}
        self._entries: dict[int, list[Entry]] = {}

    def is_own(self, value: object) -> bool:
        """Of a function or a class, whether the project defines it."""
        return getattr(value, "__module__", None) in self._modules

    def name_of(self, value: object) -> Name | None:
        found = self._names.get(id(value))
        return found[1] if found else None

    def entry_of(self, frame: FrameType) -> Entry | None:
        entries = self._entries.get(id(frame.f_code), [])
        # The functions that one decorator made share their code.
        alike = (
            entry
            for entry in entries
            if all(frame.f_locals.get(n) is held for n, held in closed_over(entry.callee))
        )
        return next(alike, None)

    def is_entry(self, code: object) -> bool:
        return id(code) in self._entries

    def refresh(self) -> None:
        """Take in the modules that were imported since the last time."""
        if self._module_count == len(sys.modules):
            return
        self._module_count = len(sys.modules)
        new = {
            name: module
            for name, module in list(sys.modules.items())
            if name not in self._modules
            and own_path(str(attributes(module).get("__file__")), self._tree)
        }
        self._modules |= new
        for name in sorted(new, key=lambda name: (name.count("."), name)):
            for member, value in list(vars(new[name]).items()):
                if issubclass(type(value), type) and value.__module__ == name:
                    self._add_methods(value)
                if "._" not in f".{name}.{member}" and self._offers(new[name], member, value):
                    self._add_name(value, Name(name, f"{name}.{member}"))

    def _offers(self, module: ModuleType, member: str, value: Any) -> bool:
        """What a module only happens to import may be gone on the other side."""
        functions = list(_functions_in(value))
        is_class = issubclass(type(value), type)
        defined = functions[-1] if functions else value if is_class else type(value)
        is_exported = "__path__" in vars(module) or member in vars(module).get("__all__", ())
        return self.is_own(defined) and (is_exported or defined.__module__ == module.__name__)

    def _add_name(self, value: Any, name: Name) -> None:
        if id(value) in self._names:
            return None
        self._names[id(value)] = value, name
        if not issubclass(type(value), type):
            return self._add_entries(value, Role.FUNCTION, "", value)
        for member, held in vars(value).items():
            if not member.startswith("_") and self.is_own(type(held)):
                self._add_name(held, Name(name.module, f"{name.dotted}.{member}"))
        return None

    def _add_methods(self, cls: type) -> None:
        for member, held in vars(cls).items():
            if member.startswith("_") and not member.endswith("__"):
                continue
            if issubclass(type(held), property):
                self._add_entries(held.fget, Role.GETTER, member, cls)
                self._add_entries(held.fset, Role.SETTER, member, cls)
            elif issubclass(type(held), functools.cached_property):
                self._add_entries(held.func, Role.GETTER, member, cls)
            else:
                is_static = type(held) is staticmethod and member != "__new__"
                self._add_entries(held, Role.FUNCTION if is_static else Role.METHOD, member, cls)

    def _add_entries(self, value: object, role: Role, member: str, owner: object) -> None:
        for function in _functions_in(value):
            file = function.__code__.co_filename
            # A dataclass's methods are in no file.
            if file.startswith("<") or own_path(file, self._tree):
                entry = Entry(function, role, member, owner)
                self._entries.setdefault(id(function.__code__), []).append(entry)


def _functions_in(value: Any) -> Iterator[FunctionType]:
    """A function, and what it decorates."""
    for _ in range(_MOST_DECORATORS):
        if type(value) is FunctionType:
            yield value
        is_method = type(value) in (staticmethod, classmethod)
        value = value.__func__ if is_method else attributes(value).get("__wrapped__")
        if value is None:
            return
