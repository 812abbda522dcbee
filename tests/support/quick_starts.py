"""Spare a run the processes and interpreter starts that its test is not about.

Git, pytest, the gate and the workers stay real. The fixtures `every_pair` and `in_full` turn
parts of this off, and a test that names an interpreter goes without any of it.
"""

import copy
import functools
import gc
import math
import os
import runpy
import signal
import sys
import traceback
from contextlib import redirect_stderr
from dataclasses import replace

from msgspec import structs

from pytest_autoresearch import passwords
from pytest_autoresearch.measure import rounds, turns
from pytest_autoresearch.measure.launcher import Launcher, Origin
from pytest_autoresearch.measure.tests import TestSource
from pytest_autoresearch.measure.warm import WarmParent
from pytest_autoresearch.past import measured_pairs
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.referee import gate_process, other_inputs, profiled_workers
from pytest_autoresearch.run import ci_gate, executors, queueing
from pytest_autoresearch.run.why import Why
from pytest_autoresearch.worker import benchmark_internals, benchmarks
from pytest_autoresearch.worker.parent import fork_from_here

_MEASURING = {"bisect", "compare", "finalize", "history", "loop", "profile", "show", "try"}


def apply():
    if "OTHER_INPUTS" not in os.environ:
        other_inputs.check = lambda *_: []
    if "EXPLAIN_LOSSES" not in os.environ:
        ci_gate.explain_losses = measured_pairs.explain_losses = lambda *_: Why([], [])
    benchmark_internals.skip_start_up()
    if "EVERY_PAIR" not in os.environ:
        turns.SIDE_SECONDS, turns.STRETCH_SECONDS = 0.006, 0.02
        turns.MORE_ROUNDS_IF_WAITING, turns.STRETCH_CALLS = 1, 10
        rounds._MOST_ROUNDS = turns.ROUNDS
        benchmarks._scramble_heap = lambda _: []
        _repeat_clear_samples()
    if "IN_FULL" in os.environ:
        return
    gate_process._POLL_SECONDS = 0.015
    _profile_briefly()
    _keep_one_parent()
    if sys.argv[0] == "pytest_autoresearch":
        _fork_each_run()
    if _MEASURING.intersection(sys.argv[1:2]):
        _judge_in_this_process()


def _fork_each_run():
    """The `python -m pytest` that a command starts is still its child, with the same streams."""
    start = Children.start

    def start_or_fork(self, command, **options):
        if command[:3] == [sys.executable, "-m", "pytest"]:
            options["preexec_fn"] = functools.partial(_be_pytest, command[3:], dict(options["env"]))
        return start(self, command, **options)

    Children.start = start_or_fork


def _be_pytest(arguments, env):
    """In place of the `exec`, so it never returns."""
    code = 1
    try:
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        os.environ.clear()
        os.environ.update(env)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        gc.enable()
        passwords._masks, passwords._alone = {}, set()
        sys.stdout, sys.stderr = (open(n, "w", 1, closefd=False) for n in (1, 2))  # noqa: SIM115
        sys.argv[1:], sys.path[:0] = arguments, [os.getcwd()]
        runpy.run_module("pytest", run_name="__main__")
    except SystemExit as exit:
        code = int(exit.code)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _profile_briefly():
    profiled_workers._TOGETHER = replace(profiled_workers._TOGETHER, in_all=0.15)
    profiled_workers._BY_BENCHMARK = replace(profiled_workers._BY_BENCHMARK, most=0.4)


def _keep_one_parent():
    """Another parent is another Python, which only brings another hash seed."""
    Launcher.renews_parents = property(lambda _: False, lambda *_: None)
    afresh = Launcher.afresh
    Launcher.afresh = lambda self: Origin(self._parent, afresh(self).hash_seed)


def _repeat_clear_samples():
    """Where a pair has left no doubt, further ones of its kind would say the same."""
    discover, take = TestSource.discover, TestSource.samples

    def discover_and_note(self, seed, seconds=math.inf, watches=True):
        if plan := vars(self).pop("watched_early", None):
            return plan
        plan = discover(self, seed, seconds)
        if not watches:
            self.watched_early = plan
        self.first, self.clear = copy.deepcopy(plan.first), {}
        self.is_plain = all(benchmark.is_self_contained for benchmark in plan.benchmarks)
        return plan

    def sample(self, request, *limit):
        kind = repr((request.wanted, bool(request.stretches), request.forget, request.put_off))
        if request.probe:
            return take(self, [request], *limit)[0]
        is_timed = "time" in self.first.values
        is_like_the_first = not (request.forget or request.put_off)
        if (self.is_plain or not is_timed) and is_like_the_first and _is_clear(self.first):
            return structs.replace(_again(self.first), setup=[0.0] * len(self._sides))
        if kind not in self.clear:
            (found,) = take(self, [request], *limit)
            is_exact = found.values == self.first.values
            if not (is_exact or _is_clear(found)) or _spread(found.setup) > 0.02:
                return found
            self.clear[kind] = found
        return _again(self.clear[kind])

    TestSource.discover = discover_and_note
    TestSource.samples = lambda self, requests, *limit: [sample(self, r, *limit) for r in requests]


def _again(sample):
    """Without what was timed only once, as a repeat of that would confirm its noise."""
    timings = {test: structs.replace(each, after=()) for test, each in sample.timings.items()}
    return structs.replace(copy.deepcopy(sample), timings=timings)


def _spread(values):
    return max(values) - min(values)


def _is_clear(sample):
    """Its times are far apart, and all else is counted: what the tests draw is no whole number."""

    def is_clear(metric, sides):
        if metric == "time":
            return len(sides) == 1 or max(sides) > 2.5 * min(sides)
        return metric != "peak_memory" and all(value % 1 == 0 for value in sides)

    found = [(metric, sides) for metric, by in sample.values.items() for sides in by.values()]
    return bool(found) and all(is_clear(*each) for each in found)


def _judge_in_this_process():
    """With a warm parent that is forked from here, as `pytest --autoresearch` has."""
    from referee_in_process import OneAtATime

    queueing.LocalExecutor, executors.can_fork = OneAtATime, lambda: False
    # It would complain of a question that the command's exit left unanswered.
    with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
        forked = fork_from_here()
    launch, parents = Launcher.__init__, []

    def with_that_parent(self, children, project, warm):
        if forked and not warm:
            parents[:] = parents or [WarmParent(forked, children)]
            warm = parents[0]
            warm._children = children
        launch(self, children, project, warm)

    Launcher.__init__ = with_that_parent
