"""A plain test as a benchmark. Each call is a run of the test, with fresh function fixtures."""

import functools
import inspect
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any, TypeVar

import pytest

from pytest_autoresearch.worker import pytest_internals
from pytest_autoresearch.worker.calls import Call, now
from pytest_autoresearch.worker.protocol import Batch

T = TypeVar("T")


class DidNotPass(Exception):
    """pytest's report says why."""


class WholeTest(Call):
    """Also a plugin, for as long as its test is being measured."""

    def __init__(self, item: pytest.Item) -> None:
        super().__init__(item.runtest)
        self._item = item
        self.takes_single_turns = True
        self.may_be_blank = False  # Its assertions are its answer.
        marker = item.get_closest_marker("benchmark")
        self.pauses_gc = bool(marker and marker.kwargs.get("disable_gc"))
        self._stand_in: Callable[..., Any] = self.target
        self._has_passed = True
        self._in_pytest = 0.0

    def batch(self, calls: int) -> Batch:
        self._in_pytest = 0.0
        return replace(super().batch(calls), outside=self._in_pytest)

    def _turn(self, action: Callable[[tuple[Any, ...], dict[str, Any]], T]) -> T:
        found: list[T] = []
        item, began, inside = self._item, now(), 0.0

        def stand_in(*args: Any, **kwargs: Any) -> Any:
            nonlocal inside
            entered = now()
            if self.setup_seconds is None:
                self.setup_seconds = entered - began
            with self._observed(args, kwargs):
                found.append(action(args, kwargs))
            inside += now() - entered
            return self.result

        self._stand_in = stand_in
        # With its parent next, only the test's own fixtures are torn down.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        pytest_internals.forget_instance(item)
        self._in_pytest += now() - began - inside
        if not (found and self._has_passed):
            raise DidNotPass
        return found[-1]

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        # An async test is timed along with the plugin that runs it.
        is_plain = isinstance(item, pytest.Function) and not inspect.iscoroutinefunction(item.obj)
        name = "obj" if is_plain else "runtest"
        self.target = getattr(item, name)
        places: list[tuple[object, str]] = [(item, name)]
        if is_plain and (case := pytest_internals.unittest_case(item)):
            places.append((case, item.name))  # pytest-django calls the case itself.
        stand_in = functools.wraps(self.target)(self._stand_in)
        for owner, attribute in places:
            setattr(owner, attribute, stand_in)
        try:
            return (yield)
        finally:
            setattr(item, name, self.target)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_passed = self._has_passed and not (report.failed or report.skipped)
