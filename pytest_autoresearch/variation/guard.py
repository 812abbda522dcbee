"""Stop a made-up call before it writes, starts a process or uses the network."""

import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType, FrameType, ModuleType
from typing import Any, NoReturn

from pytest_autoresearch.worker.answers.forked import detach_descriptors, is_side_effect
from pytest_autoresearch.worker.stores import attributes

# Python's audit hooks hear nothing of what these do.
_UNAUDITED_MODULES = {"_ctypes", "_dbm", "_gdbm", "_sqlite3", "_tkinter", "readline"}
_UNAUDITED_FUNCTIONS = {
    "os": ("mkfifo", "mknod"),
    "_posixsubprocess": ("fork_exec",),
    "_posixshmem": ("shm_open", "shm_unlink"),
    "_multiprocessing": ("sem_unlink",),
}
# The compiled code of these only computes, and leaves files to Python.
_HARMLESS = {
    *("numpy", "pandas", "scipy", "regex", "markupsafe", "pydantic_core", "charset_normalizer"),
    *("msgspec", "orjson", "simplejson", "ujson", "tomli", "yaml", "pytest_autoresearch"),
}
_DEPTH = 3


class Stop(BaseException):
    """Not an Exception, so that the project's code does not take it for a failure of its own."""


class Guard:
    """Once it is made, the process can do no more of those things, for good."""

    def __init__(self, tree: str, own_descriptors: Iterable[int] | None) -> None:
        self._tree = tree
        self.has_stopped = False
        self._seen: set[str] = set()
        # Libraries with compiled code, and by id all that is in the project's own compiled modules.
        self._packages: set[str] = set()
        self._compiled: set[int] = set()
        self._cleared: dict[int, object] = {}
        sys.dont_write_bytecode = True
        for module, names in _UNAUDITED_FUNCTIONS.items():
            with suppress(ImportError):
                vars(__import__(module)).update(dict.fromkeys(names, self._stop))
        if sys.platform != "win32":
            import resource

            if own_descriptors:  # What the project opened as it was imported leads nowhere now.
                detach_descriptors(own_descriptors)
            # The error that this limit causes, as in making a semaphore, is not the call's answer.
            signal.signal(signal.SIGXFSZ, self._note_stop)
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        sys.addaudithook(self._audit)

    def _note_stop(self, *_: object) -> None:
        self.has_stopped = True

    def _stop(self, *_: object, **__: object) -> NoReturn:
        self._note_stop()
        raise Stop

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if is_side_effect(event, arguments):
            self._stop()

    def watch(self) -> None:
        """Before a call, and after each import in it. Without compiled code it costs nothing."""
        if len(self._seen) != len(sys.modules):
            for name in sys.modules.keys() - self._seen:
                self._consider(name, sys.modules[name])
            self._seen, self._cleared = set(sys.modules), {}
        if self._packages or self._compiled:
            sys.setprofile(self._profile)

    def check(self, frame: FrameType) -> None:
        """By the names in a function, since Python tells of only some calls into compiled code."""
        code, package = frame.f_code, _caller(frame)
        if package in _HARMLESS or not (self._packages or self._compiled):
            return
        values = list(frame.f_locals.values())
        if id(code) not in self._cleared:
            values += (frame.f_globals.get(n, sys.modules.get(n)) for n in code.co_names)
        if package in self._packages or self._leads_to_compiled(values, code.co_names):
            self._stop()
        self._cleared[id(code)] = code

    def _consider(self, name: str, module: object) -> None:
        file, package = str(attributes(module).get("__file__")), _package(name)
        is_standard = name.partition(".")[0] in sys.stdlib_module_names
        if name in _UNAUDITED_MODULES:
            self._packages.add(package)
        elif is_standard or package in _HARMLESS or not file.endswith(tuple(EXTENSION_SUFFIXES)):
            return
        elif not file.startswith(self._tree + os.sep):
            self._packages.add(package)
        else:
            known = {*sys.stdlib_module_names, *_HARMLESS}
            members = filter(callable, attributes(module).values())
            self._compiled |= {id(module), *(id(m) for m in members if _home(m) not in known)}

    def _profile(self, frame: FrameType, event: str, called: object) -> None:
        if event == "call":
            self.check(frame)
        elif event == "c_call" and self._is_compiled(called) and _caller(frame) not in _HARMLESS:
            self._stop()

    def _leads_to_compiled(self, values: list[object], names: Iterable[str]) -> bool:
        for _ in range(_DEPTH):
            if any(map(self._is_compiled, values)):
                return True
            held = filter(None, map(attributes, values))
            values = [each[name] for each in held for name in names if name in each]
        return False

    def _is_compiled(self, value: Any) -> bool:
        if type(value) is BuiltinFunctionType and value.__self__ is not None:
            value = value.__self__
        classes = value.__mro__ if issubclass(type(value), type) else type(value).__mro__
        return any(
            id(each) in self._compiled or _home(each) in self._packages
            for each in (value, *classes[:-1])
        )


def _home(value: Any) -> str:
    """The package of a module, class or function, found without running its code."""
    if issubclass(type(value), ModuleType):
        return _package(attributes(value).get("__name__"))
    is_named = issubclass(type(value), type) or "function" in type(value).__name__
    return _package(getattr(value, "__module__", None) if is_named else None)


def _caller(frame: FrameType) -> str:
    return _package(frame.f_globals.get("__name__"))


def _package(module: object) -> str:
    """`_sqlite3` is a part of `sqlite3`."""
    return str(module).partition(".")[0].lstrip("_")
