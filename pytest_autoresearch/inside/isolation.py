"""Make a process import the project from one tree alone, and prove afterwards that it did."""

import os
import sys
import sysconfig
from collections.abc import Collection, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, TypedDict


class Isolation(TypedDict):
    checkout: str  # The top of the user's work tree.
    tree: str  # The top of the tree to run: a side, or the checkout itself.
    roots: list[str]  # Import roots inside `tree`.
    names: list[str]  # The project's top-level modules and packages.
    linked: list[str]  # Places in the checkout that both sides share on purpose.


def is_under(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


@cache
def _standard_library() -> str:
    return os.path.realpath(sysconfig.get_path("stdlib"))


def is_installed(path: str) -> bool:
    """Part of a Python environment, even one that lies inside the checkout."""
    return "-packages" + os.sep in path + os.sep or is_under(path, _standard_library())


def stable_id(nodeid: str, tree: str) -> str:
    """A test's id as it is in any tree, although a parameter may be a path into this one."""
    name, bracket, case = nodeid.partition("[")
    for spelling in (tree, tree.encode("unicode_escape").decode()):
        case = case.replace(spelling, ".")
    return name + bracket + case


class _Masked:
    """An editable install's finder, made blind to the project: it knows only the checkout."""

    def __init__(self, finder: Any, names: Collection[str]) -> None:
        self._finder = finder
        self._names = names

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.partition(".")[0] in self._names:
            return None
        return self._finder.find_spec(name, path, target)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)


class _NoStandIns:
    """What this tree lacks must not be served by an installed copy of the project."""

    def __init__(self, tree: str, names: Collection[str]) -> None:
        self._tree = tree
        self._names = names

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name in self._names:
            own = [entry for entry in sys.path if is_under(os.path.abspath(entry), self._tree)]
            if PathFinder.find_spec(name, own) is None:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return None


def enter(isolation: Isolation) -> None:
    checkout, tree, names = isolation["checkout"], isolation["tree"], set(isolation["names"])
    if tree == checkout:
        sys.path[:] = dict.fromkeys([*isolation["roots"], *sys.path])
        return

    def moved(entry: str) -> str:
        real = os.path.realpath(entry)
        inside = is_under(real, checkout) and not is_installed(real) and not is_under(real, tree)
        return tree + real[len(checkout) :] if inside else entry

    sys.path[:] = dict.fromkeys([*isolation["roots"], *map(moved, sys.path)])
    finders: list[Any] = []
    for finder in sys.meta_path:
        if finder is PathFinder:
            finders.append(_NoStandIns(tree, names))
        is_editable = "editable" in getattr(finder, "__module__", "")
        finders.append(_Masked(finder, names) if is_editable else finder)
    sys.meta_path[:] = finders


def audit(isolation: Isolation) -> tuple[list[str], dict[str, str]]:
    """The files loaded from this tree, and by module those of the project loaded from elsewhere."""
    checkout, tree, names = isolation["checkout"], isolation["tree"], set(isolation["names"])
    own, leaked = [], {}
    for name, module in list(sys.modules.items()):
        try:
            # Not `getattr`: lazy modules import on any access.
            file = object.__getattribute__(module, "__dict__").get("__file__")
        except AttributeError:
            continue
        package = name.partition(".")[0]
        if not isinstance(file, str) or package in ("pytest_autoresearch", "__main__"):
            continue
        if is_installed(file):
            # Vendoring shims register other distributions' modules under the project's name.
            if package in names and os.sep + package in file:
                leaked[name] = file
            continue
        real = os.path.realpath(file)
        if is_under(real, tree):
            own.append(real[len(tree) + 1 :].replace(os.sep, "/"))
        elif any(is_under(real, shared) for shared in isolation["linked"]):
            continue
        elif package in names or is_under(real, checkout):
            leaked[name] = file
    return own, leaked
