"""Collect the benchmarks of an asv suite as tests that use the `benchmark` fixture."""

import glob
import inspect
import itertools
import os
import pickle
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any

import pytest

_METRIC = pytest.StashKey[str]()
# By `setup_cache` function, the folder that it ran in and what it returned.
_CACHES = pytest.StashKey[dict[object, tuple[Path, bytes]]]()
_NAME = re.compile(r"(time|timeraw|mem|peakmem|track)_.+|(Time|Timeraw|Mem|PeakMem|Track)[A-Z_].+")
_TIMED = {"time": "time", "peakmem": "peak_memory"}
# What a parameter's id may be: short, and alike in every process.
_PLAIN = re.compile(r"[^<{\n]{0,60}")


def is_left_out(item: pytest.Item, metrics: Collection[str]) -> bool:
    return _METRIC in item.stash and item.stash[_METRIC] not in metrics


class Suites:
    """A plugin. pytest imports the modules, and asks here about each name in them."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = folders

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[_CACHES] = {}
        patterns = (os.path.join(glob.escape(folder), "*.py") for folder in self._folders)
        config.getini("python_files").extend(patterns)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Collector, name: str, obj: object
    ) -> pytest.Collector | list[pytest.Function] | None:
        is_in_suite = any(map(collector.path.is_relative_to, self._folders))
        if not (is_in_suite and isinstance(collector, pytest.Module)) or name.startswith("_"):
            return None
        if inspect.isclass(obj) and not inspect.isabstract(obj) and _methods(obj):
            return _Class.from_parent(collector, name=name)
        return list(_items(collector, collector.obj, None, name)) if _kind(name, obj) else None


class _Class(pytest.Collector):
    def collect(self) -> Iterator[pytest.Function]:
        assert isinstance(self.parent, pytest.Module)
        owner = getattr(module := self.parent.obj, self.name)
        for name in _methods(owner):
            yield from _items(self, module, owner, name)


def _methods(owner: type) -> list[str]:
    return [name for name, member in inspect.getmembers(owner) if _kind(name, member)]


def _kind(name: str, function: object) -> str:
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return ""
    found = _NAME.fullmatch(getattr(function, "benchmark_name", name).rpartition(".")[2])
    is_skipped = getattr(function, "skip_benchmark", False)
    return (found[1] or found[2]).lower() if found and not is_skipped else ""


class _Benchmark:
    """One function, with an instance of its own if it is a method."""

    def __init__(self, module: object, owner: type | None, name: str) -> None:
        owners = [owner(), module] if owner else [module]
        self.function = getattr(owners[0], name)
        self._sources = [self.function, *owners]

    def attribute(self, name: str, default: Any = None) -> Any:
        found = (getattr(source, name, None) for source in self._sources)
        return next((value for value in found if value is not None), default)

    def hooks(self, name: str) -> list[Callable[..., object]]:
        """In any letter case, the function's first."""
        found = (getattr(s, key) for s in self._sources for key in dir(s) if key.lower() == name)
        return [hook for hook in found if hook is not None]

    def set_up(self, *args: object) -> None:
        for hook in reversed(self.hooks("setup")):
            hook(*args)

    def tear_down(self, *args: object) -> None:
        for hook in self.hooks("teardown"):
            hook(*args)

    def cases(self) -> list[tuple[str, tuple[object, ...]]]:
        """Each set of parameters, with what it adds to the id."""
        params, names = list(self.attribute("params", ())), list(self.attribute("param_names", ()))
        if params and not isinstance(params[0], tuple | list):
            params = [params]
        columns = [
            list(zip(_labels(values, names[n] if names[n:] else "param"), values, strict=True))
            for n, values in enumerate(map(list, params))
        ]
        skipped, cases = self.attribute("skip_params", ()), []
        for case in itertools.product(*columns):
            if (values := tuple(value for _, value in case)) not in skipped:
                cases.append((f"[{'-'.join(label for label, _ in case)}]" if case else "", values))
        return cases


def _labels(values: Sequence[object], name: str) -> list[str]:
    """A value that has no plain spelling of its own is numbered, as pytest does."""
    texts = [
        v if isinstance(v, str) else str(getattr(v, "__name__", "") or repr(v)) for v in values
    ]
    counts = Counter(texts)
    return [
        text
        if counts[text] == 1 and _PLAIN.fullmatch(text) and text.isprintable()
        else f"{name}{n}"
        for n, text in enumerate(texts)
    ]


def _items(
    parent: pytest.Collector, module: object, owner: type | None, name: str
) -> Iterator[pytest.Function]:
    def anew() -> _Benchmark:
        return _Benchmark(module, owner, name)

    benchmark = anew()
    kind = _kind(name, benchmark.function)
    metric = name if kind == "track" else _TIMED.get(kind, "")
    marks = [m for each in (benchmark.function, owner) for m in getattr(each, "pytestmark", ())]
    for suffix, values in benchmark.cases():
        test = _test(anew, values, metric if kind == "track" else None)
        item = pytest.Function.from_parent(parent, name=name + suffix, callobj=test)
        item.own_markers += marks
        item.stash[_METRIC] = metric
        yield item


def _test(
    anew: Callable[[], _Benchmark], values: tuple[object, ...], tracked: str | None
) -> Callable[..., None]:
    def test(request: pytest.FixtureRequest, record_metric: Callable[[str, Any], None]) -> None:
        # asv does not turn warnings into errors, as the project's tests may.
        with warnings.catch_warnings(action="ignore"), ExitStack() as cleanup:
            folder, cached = _cache(request, anew())
            cleanup.enter_context(chdir(folder))
            benchmark, args = anew(), values if cached is None else (cached, *values)
            try:
                benchmark.set_up(*args)
            except NotImplementedError as error:
                pytest.skip(repr(error))
            cleanup.callback(benchmark.tear_down, *args)
            try:
                if tracked:
                    record_metric(tracked, benchmark.function(*args))
                else:
                    _time(request.getfixturevalue("benchmark"), benchmark, args)
            except NotImplementedError as error:
                if type(error).__name__ != "SkipNotImplemented":
                    raise
                pytest.skip(repr(error))

    return test


def _cache(request: pytest.FixtureRequest, benchmark: _Benchmark) -> tuple[Path, object]:
    """The folder to run in, and a copy of what `setup_cache` returned."""
    caches, make = request.config.stash[_CACHES], benchmark.attribute("setup_cache")
    if (key := getattr(make, "__func__", make)) not in caches:
        folder = request.getfixturevalue("tmp_path_factory").mktemp("asv")
        with chdir(folder):
            for hook in filter(_needs_no_argument, benchmark.hooks("setup")[::-1] if make else ()):
                hook()
            caches[key] = folder, pickle.dumps(make and make())
    return caches[key][0], pickle.loads(caches[key][1])


def _needs_no_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return True


def _time(fixture: Any, benchmark: _Benchmark, args: tuple[object, ...]) -> None:
    number = int(benchmark.attribute("number", 0))  # `setup` may have set it.
    if not (number and (benchmark.hooks("setup") or benchmark.hooks("teardown"))):
        fixture(benchmark.function, *args)
        return
    calls = itertools.count()

    def renew() -> None:
        """One set-up is good for `number` calls."""
        if (made := next(calls)) and not made % number:
            benchmark.tear_down(*args)
            benchmark.set_up(*args)

    fixture.pedantic(benchmark.function, args, setup=renew, rounds=sys.maxsize)
