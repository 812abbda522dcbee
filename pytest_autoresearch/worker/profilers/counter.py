"""Count who calls which Python function."""

import cProfile
from types import CodeType

from pytest_autoresearch.worker.profilers.recorder import Recorder
from pytest_autoresearch.worker.protocol import Home, Recorded


class Counter(Recorder):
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
