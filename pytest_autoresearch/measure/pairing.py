"""One fresh worker for each side, led through the same tests in step."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pytest_autoresearch.measure.launcher import Launcher, Worker
from pytest_autoresearch.measure.turns import LeftEarly, Pace, Turns
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Selection, module_of
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import Timing
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.worker.protocol import (
    Audit,
    Batch,
    ChangedLines,
    Collect,
    Collected,
    End,
    Finished,
    MakeCalls,
    Marker,
    Ready,
    Release,
    Start,
)

_WORKER_ARGS = (
    *("--assert=plain", "--capture=no", "--no-header", "--no-summary", "-qq"),
    *("--tb=short", "--color=no"),
)
BENCHMARK_FILES = ("bench*.py", "*_bench.py", "*_benchmark.py", "*_benchmarks.py")


@dataclass(frozen=True)
class TestRun:
    """One test on every side, with its timing if there was one."""

    replies: list[Finished]
    timing: Timing | None = None
    pace: Pace | None = None


class Pair:
    def __init__(self, launcher: Launcher, workers: list[Worker]) -> None:
        self._launcher = launcher
        self.workers = workers
        # For each side: the marker of each test, collection errors, and whether it is listening.
        self.collected: list[dict[str, Marker]] = []
        self.errors: list[str] = []
        self._listening: list[Worker] = []
        # What each side has spent on imports and fixtures so far.
        self.setup_seconds = [0.0] * len(workers)

    def collect(
        self, selection: Selection, seed: int, is_first: bool, changed: ChangedLines | None
    ) -> None:
        for worker in self.workers:
            worker.send(_order(worker, selection, seed, is_first, changed))
        for index, worker in enumerate(self.workers):
            if isinstance(reply := worker.receive(), Collected):
                self._listening.append(worker)
                self.setup_seconds[index] = reply.seconds
                self.collected.append(reply.markers)
                self.errors.append("\n".join(reply.errors))
            else:
                self.collected.append({})
                self.errors.append(worker.last_words() or "pytest did not start.")

    def run(self, start: Start, pace: Pace | None, stretch: float) -> TestRun:
        for worker in self.workers:
            worker.doing = f"running {start.test}"
            worker.send(start)
        replies = {worker: worker.receive() for worker in self.workers}
        offers = [reply for reply in replies.values() if isinstance(reply, Ready)]
        timing = None
        if len(offers) == len(self.workers):
            # The side that allows the fewest calls sets the limit for both.
            offer = min(offers, key=lambda offer: offer.most_calls or math.inf)
            try:
                turns = Turns(self.workers, offer, self._launcher.await_quiet)
                timing, pace = turns.time(pace, stretch)
            except LeftEarly as early:
                replies |= early.replies
        inside = [worker for worker, reply in replies.items() if isinstance(reply, Ready)]
        if len(inside) < len(self.workers):
            # The test goes on to check the call's result, so there has to be one.
            for worker in inside:
                worker.send(MakeCalls(1))
                replies[worker] = worker.receive()
            inside = [worker for worker in inside if isinstance(replies[worker], Batch)]
        for worker in inside:
            worker.send(Release())
        replies |= {worker: worker.receive() for worker in inside}
        finished = []
        for worker, reply in replies.items():
            if not isinstance(reply, Finished):
                raise worker.failure(Reason.ERROR, f"ended pytest while {worker.doing}")
            finished.append(reply)
        for index, reply in enumerate(finished):
            self.setup_seconds[index] += reply.setup_seconds
        return TestRun(finished, timing, pace)

    def finish(self) -> list[Audit]:
        """Let the workers tear down, and refuse if one ran code that is not its side's."""
        for worker in self._listening:
            worker.doing = "finishing"
            worker.send(End())
        audits = []
        for worker in self._listening:
            if not isinstance(audit := worker.receive(), Audit):
                raise worker.failure(Reason.ERROR, "failed in a pytest_autoresearch_metrics hook")
            refuse_leaks(worker.side.name, audit.leaked)
            audits.append(audit)
        for worker in self._listening:
            worker.await_exit()
        return audits


def refuse_leaks(who: str, leaked: Mapping[str, str]) -> None:
    for module, file in leaked.items():
        raise Refusal(
            Reason.WRONG_CODE,
            f"The {who} imported {module} from {file}, which is outside its own copy of the "
            "project. Remove the absolute path that leads there (in a conftest, `pythonpath` or a "
            "link), or keep the package in a folder of its own name.",
        )


def _order(
    worker: Worker, selection: Selection, seed: int, is_first: bool, changed: ChangedLines | None
) -> Collect:
    side = worker.side
    present = [path for path in selection.paths if (side.rootdir / module_of(path)).exists()]
    (nothing := side.project.scratch / "nothing").mkdir(exist_ok=True)
    files = [os.path.basename(path) for path in selection.paths if path.endswith(".py")]
    return Collect(
        cwd=str(side.cwd),
        env=side.environment() | {"AUTORESEARCH_SEED": str(seed), "PWD": str(side.cwd)},
        args=[
            *side.pytest_args("worker"),
            *_WORKER_ARGS,
            *side.project.override("faulthandler", "faulthandler_timeout=0"),
            *side.project.override("logging", "log_cli=false"),
        ],
        side=side.name,
        errors=str(worker.errors),
        isolation=side.isolation(),
        seed=seed,
        is_first_pair=is_first,
        paths=[os.path.join(side.rootdir, path) for path in present] or [str(nothing)],
        options=selection.options,
        # Given a folder and a file in it, pytest drops the file unless it is named as a test.
        python_files=[*BENCHMARK_FILES, *files],
        changed=changed,
    )


@contextmanager
def open_pair(
    launcher: Launcher,
    sides: Sequence[Tree],
    selection: Selection,
    seed: int,
    is_first: bool = False,
    afresh: bool = False,
    changed: ChangedLines | None = None,
) -> Iterator[Pair]:
    pair = Pair(launcher, launcher.start(sides, seed, afresh))
    try:
        pair.collect(selection, seed, is_first, changed)
        yield pair
    finally:
        for worker in pair.workers:
            worker.close()


def collect_alone(
    launcher: Launcher, side: Tree, selection: Selection, may_fail: bool = False
) -> list[str]:
    with open_pair(launcher, [side], selection, seed=0) as pair:
        if pair.errors[0] and not may_fail:
            raise pair.workers[0].failure(
                Reason.ERROR, "could not collect its tests", pair.errors[0]
            )
        pair.finish()
        return list(pair.collected[0])
