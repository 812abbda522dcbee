"""All that a benchmarked call is given: arguments, a bound object, and a lambda's variables."""

import dis
import functools
import io
import itertools
import sys
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, cast

from pytest_autoresearch.model.answers import SKIPPED
from pytest_autoresearch.model.testfiles import is_conftest
from pytest_autoresearch.worker.calls import Call
from pytest_autoresearch.worker.stores import closed_over

_TAKEN_NAMES = ("result", "args", "kwargs", "partial", "stdout", "stderr", "files")


class Given:
    def __init__(
        self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any], test_file: str
    ) -> None:
        self._args, self._kwargs, self._fixture = args, kwargs, call.fixture
        self._target = call.target
        self._partial: list[object] = []
        if isinstance(partial := call.target, functools.partial):
            self._target, self._partial = partial.func, [*partial.args, *partial.keywords.values()]
        # What a function of the project closes over is its own private business.
        self._tests_function: FunctionType | None = None
        if isinstance(self._target, FunctionType):
            file = self._target.__code__.co_filename
            if file == test_file or is_conftest(file):
                self._tests_function = self._target

    def roots(self) -> dict[str, object]:
        """As an answer has them."""
        # Whether a function is a method or a partial is the project's own business.
        bound = {"partial": self._partial or SKIPPED, "self": SKIPPED}
        return {"args": self._args, "kwargs": self._kwargs, **bound, **self._variables()}

    def flush_files(self) -> None:
        """So that what the call wrote to an open file is there to be read."""
        for value in self.by_name().values():
            if issubclass(type(value), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
                with suppress(OSError, ValueError):
                    cast(io.IOBase, value).flush()

    def by_name(self) -> dict[str, object]:
        """Each value by itself."""
        positional = enumerate((*self._partial, *self._args))
        return {f"args[{n}]": value for n, value in positional} | self._kwargs | self._variables()

    def receivers(self) -> set[str]:
        """The variables of a test's lambda whose methods it calls."""
        steps = dis.get_instructions(self._tests_function) if self._tests_function else ()
        pairs = itertools.pairwise(steps)
        return {load.argval for load, step in pairs if _calls_a_method(load, step)}

    def constants(self) -> list[object]:
        """Those that a test's lambda may pass on."""
        found = self._tests_function.__code__.co_consts if self._tests_function else ()
        return [value for value in found if value is not None]

    def _variables(self) -> dict[str, object]:
        found: dict[str, object] = {}
        if function := self._tests_function:
            names = [name for name in function.__code__.co_names if name in function.__globals__]
            found = {name: function.__globals__[name] for name in names} | dict(
                closed_over(function)
            )
        elif (owner := getattr(self._target, "__self__", None)) is not None:
            found["self"] = owner
        elif not hasattr(self._target, "__name__"):  # A callable object, and no kind of function.
            found["self"] = self._target
        return {
            f"{name}_" if name in _TAKEN_NAMES else name: value
            for name, value in found.items()
            if value is not self._fixture and not _is_code(value)
        }


def _calls_a_method(load: dis.Instruction, step: dis.Instruction) -> bool:
    if load.opname not in ("LOAD_DEREF", "LOAD_GLOBAL"):
        return False
    if sys.version_info < (3, 12):
        return step.opname == "LOAD_METHOD"
    return step.opname == "LOAD_ATTR" and bool((step.arg or 0) & 1)


def _is_code(value: object) -> bool:
    return issubclass(type(value), type | ModuleType | FunctionType)
