"""Make a process import the project from one tree alone, and prove afterwards that it did."""

import os
import sys
import sysconfig
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from pytest_autoresearch.worker.protocol import Audit, Isolation

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


def is_under(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


@cache
def _standard_library() -> str:
    return os.path.realpath(sysconfig.get_path("stdlib"))


def is_installed(path: str) -> bool:
    """Part of a Python environment, even one that lies inside the checkout."""
    is_package = not _PACKAGE_FOLDERS.isdisjoint(path.split(os.sep))
    return is_package or is_under(path, _standard_library())


def checkout_of(path: str, checkouts: Iterable[str]) -> str | None:
    """The innermost checkout that has this real path as a file of its own."""
    checkout = max((top for top in checkouts if is_under(path, top)), key=len, default=None)
    if checkout is None or is_installed(path):
        return None
    # pip clones editable requirements into the environment, which may lie in the checkout.
    environment = os.path.realpath(sys.prefix)
    return None if is_under(path, environment) and not is_under(checkout, environment) else checkout


def roots_among(import_path: Iterable[str], checkouts: Sequence[str]) -> list[str]:
    """The folders of the repository that are on an import path."""
    return [
        "".join(f"{part}/" for part in Path(real).relative_to(top).parts)
        for real in map(os.path.realpath, import_path)
        if (top := checkout_of(real, checkouts))
    ]


class _Masked:
    """An editable install's finder, which must not serve the project from another tree."""

    def __init__(self, finder: Any, tree: str, names: Collection[str]) -> None:
        self._finder = finder
        self._tree = tree
        self._names = names

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = self._finder.find_spec(name, path, target)
        if spec is None or name.partition(".")[0] not in self._names:
            return spec
        return spec if is_under(os.path.realpath(spec.origin or os.sep), self._tree) else None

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
            own = [entry for entry in sys.path if is_under(os.path.realpath(entry), self._tree)]
            if PathFinder.find_spec(name, own) is None:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return None


def moved(entry: str, isolation: Isolation) -> str:
    """Where a folder of any checkout is in the tree to run."""
    real = os.path.realpath(entry)
    checkout = checkout_of(real, [isolation.tree, *isolation.checkouts])
    if checkout is None or checkout == isolation.tree:
        return entry
    return isolation.tree + real[len(checkout) :]


def enter(isolation: Isolation) -> None:
    tree, names = isolation.tree, set(isolation.names)
    sys.path[:] = dict.fromkeys([*isolation.roots, *(moved(each, isolation) for each in sys.path)])
    finders: list[Any] = []
    for finder in sys.meta_path:
        if finder is PathFinder:
            finders.append(_NoStandIns(tree, names))
        is_editable = "editable" in getattr(finder, "__module__", "")
        finders.append(_Masked(finder, tree, names) if is_editable else finder)
    sys.meta_path[:] = finders


def audit(isolation: Isolation) -> Audit:
    files = {}
    for name, module in list(sys.modules.items()):
        # Not `getattr`: lazy modules import on any access.
        with suppress(AttributeError):
            files[name] = object.__getattribute__(module, "__dict__").get("__file__")
    return audit_files(files, isolation)


def audit_files(files: Mapping[str, object], isolation: Isolation) -> Audit:
    """`files` are by the name of their module."""
    tree, names = isolation.tree, set(isolation.names)
    own, leaked, packages = [], {}, set()
    for name, file in files.items():
        package = name.partition(".")[0]
        if not isinstance(file, str) or package in ("pytest_autoresearch", "__main__"):
            continue
        if is_installed(file):
            packages.add(package)
            # Vendoring shims register other distributions' modules under the project's name.
            if package in names and os.sep + package in file:
                leaked[name] = file
            continue
        real = os.path.realpath(file)
        if is_under(real, tree):
            own.append(real[len(tree) + 1 :].replace(os.sep, "/"))
        elif any(is_under(real, shared) for shared in isolation.linked):
            continue
        elif package in names or checkout_of(real, isolation.checkouts):
            leaked[name] = file
    return Audit(own, leaked, sorted(packages))
