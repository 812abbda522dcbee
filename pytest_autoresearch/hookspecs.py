"""Hooks for a conftest or a plugin. Their values are in `values`. PYTEST_DONT_REWRITE"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from collections.abc import Mapping

    from pytest_autoresearch.values import Result, Run, Side

_hookspec = pluggy.HookspecMarker("pytest")


@_hookspec
def pytest_autoresearch_before_run(run: Run) -> None:
    """Called in the gate, after collection and before the first test."""


@_hookspec
def pytest_autoresearch_check(run: Run) -> str | None:
    """Called once the tests have passed. Return a message to fail the gate (`checks`)."""


@_hookspec
def pytest_autoresearch_metrics(side: Side) -> Mapping[str, float] | None:
    """Called in each worker, on each side, after its benchmarks. Return further metrics."""


@_hookspec
def pytest_autoresearch_veto(run: Run, result: Result) -> str | None:
    """Called before a candidate is kept. Return a message to discard it instead (`vetoed`)."""


@_hookspec
def pytest_autoresearch_after_run(run: Run, result: Result) -> None:
    """Called last, when the tree and the log are as they will stay."""
