"""What the recorders share: names for functions, and a clock. Also the simplest of them."""

import cProfile
import os
import re
import sysconfig
from collections import defaultdict
from functools import cache
from types import CodeType
from typing import Any

from pytest_autoresearch.worker.calls import queue_clock
from pytest_autoresearch.worker.isolation import is_installed, is_under
from pytest_autoresearch.worker.protocol import Batch, Home, Recorded

_OUR_PACKAGE = os.path.realpath(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
_FROZEN = re.compile(r"<frozen (.+)>")
# It holds a file open, and a suite may have thousands of benchmarks.
shared_queue_clock = cache(queue_clock)


@cache
def home_of(file: str, tree: str) -> tuple[Home, str]:
    """Whose a file is, and a name for it that says nothing of this machine."""
    if frozen := _FROZEN.fullmatch(file):
        return Home.LIBRARY, frozen[1].replace(".", "/") + ".py"
    if file.startswith("<"):
        return Home.LIBRARY, file
    real = os.path.realpath(file)
    if is_under(real, _OUR_PACKAGE):
        return Home.HARNESS, ""
    if is_under(real, tree) and not is_installed(real):
        return Home.PROJECT, os.path.relpath(real, tree).replace(os.sep, "/")
    standard = re.escape(os.path.realpath(sysconfig.get_path("stdlib")))
    *folders, name = re.split(rf"(?:(?:site|dist)-packages|^{standard})[/\\]", real)
    return Home.LIBRARY, name.replace(os.sep, "/") if folders else os.path.basename(name)


class Recorder:
    """Records what runs inside `with`, which may be entered many times."""

    def __init__(self, tree: str, seconds: float) -> None:
        self._tree, self._seconds = tree, seconds
        # The function that makes the benchmarked call. None where a whole program is recorded.
        self.root: CodeType | None = None
        # The name of what is called, if that is no Python function.
        self.compiled_target = ""
        self._functions: dict[tuple[Home, str, int, str], int] = {}
        # By id, as hashing a code object is slow. Holding it keeps its id from being used again.
        self._known: dict[int, tuple[int, Home, CodeType]] = {}
        # Generated code does not tell whose it is.
        ours = Batch.__init__.__code__
        self._known[id(ours)] = (self._number((Home.HARNESS, "", 0, "")), Home.HARNESS, ours)
        self._stacks = defaultdict[tuple[int, ...], float](float)
        self._lines = defaultdict[tuple[int, ...], float](float)
        self._calls = defaultdict[tuple[int, ...], float](float)

    def __enter__(self) -> None:
        raise NotImplementedError

    def __exit__(self, *_: object) -> None:
        raise NotImplementedError

    def results(self, runs: int) -> list[Recorded]:
        """`runs` is the number of calls that were recorded."""
        return [self._recorded(runs)]

    def _recorded(self, runs: int, **facts: Any) -> Recorded:
        stacks, lines, calls = (
            list(amounts.items()) for amounts in (self._stacks, self._lines, self._calls)
        )
        return Recorded(list(self._functions), stacks, lines, calls, runs, **facts)

    def _python(self, code: CodeType) -> tuple[int, Home, CodeType]:
        if not (known := self._known.get(id(code))):
            home, file = home_of(code.co_filename, self._tree)
            number = self._number((home, file, code.co_firstlineno, code.co_qualname))
            known = self._known[id(code)] = (number, home, code)
        return known

    def _built_in(self, name: str) -> int:
        return self._number((Home.BUILT_IN, "", 0, name))

    def _number(self, function: tuple[Home, str, int, str]) -> int:
        return self._functions.setdefault(function, len(self._functions))

    def _add_stack(self, leaf_first: list[int], amount: float) -> None:
        if not leaf_first and self.compiled_target:
            leaf_first = [self._built_in(self.compiled_target)]
        if leaf_first:
            self._stacks[tuple(reversed(leaf_first))] += amount


class Counter(Recorder):
    """Who calls which Python function, and how often."""

    def __init__(self, tree: str, seconds: float) -> None:
        super().__init__(tree, seconds)
        # So a callback's caller is the Python function, as in the sampler's stacks.
        self._profiler = cProfile.Profile(builtins=False)

    def __enter__(self) -> None:
        self._profiler.enable()

    def __exit__(self, *_: object) -> None:
        self._profiler.disable()

    def results(self, runs: int) -> list[Recorded]:
        for row in self._profiler.getstats():
            if (function := self._number_of(row.code)) is None:
                continue
            self._calls[(function,)] += row.callcount
            for inner in row.calls or ():
                if (callee := self._number_of(inner.code)) is not None:
                    self._calls[function, callee] += inner.callcount
        return [self._recorded(runs)]

    def _number_of(self, code: CodeType | str) -> int | None:
        if isinstance(code, str):
            return None
        number, home, _ = self._python(code)
        return None if home == Home.HARNESS else number
