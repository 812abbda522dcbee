"""One fresh worker for each side, led through the same tests in step."""

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from pytest_autoresearch.measure.launcher import Launcher, Origin, Worker
from pytest_autoresearch.measure.seeding import seeding
from pytest_autoresearch.measure.turns import Effort, LeftEarly, Pace, Turns
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.ids import function_of, module_of
from pytest_autoresearch.model.job import Selection
from pytest_autoresearch.model.options import COMMAND, SIDE
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import Timing
from pytest_autoresearch.process.memory import GrowthWatch
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.text import short, some
from pytest_autoresearch.worker.protocol import (
    Audit,
    Batch,
    ChangedLines,
    Collect,
    Collected,
    End,
    Finished,
    Growth,
    MakeCalls,
    Marker,
    Message,
    Outcome,
    Ready,
    Release,
    SampleMemory,
    Start,
)

_WORKER_ARGS = (
    *("--assert=plain", "--capture=no", "--no-header", "--no-summary", "-qq"),
    *("--tb=short", "--color=no"),
)
_MOST_ATTEMPTS = 5
BENCHMARK_FILES = ("bench*.py", "*_bench.py", "*_benchmark.py", "*_benchmarks.py")


@dataclass(frozen=True)
class TestRun:
    """One test on every side, with its timing if there was one."""

    replies: list[Finished]
    timing: Timing | None = None
    pace: Pace | None = None
    seconds: float = 0.0


@dataclass(frozen=True)
class PairSetup:
    """What the workers of one pair are started with."""

    seed: int
    is_first: bool = False
    origin: Origin | None = None
    changed: ChangedLines | None = None
    # Pairs that are alive at the same time differ in this.
    lane: int = 0
    # By side, another name than its own.
    aliases: Mapping[str, str] = field(default_factory=dict)


def own_ids(cases: Mapping[str, str], collected: Mapping[str, Marker]) -> dict[str, str]:
    """What a worker calls each test, given by id with its case.

    Parameters that come from a set are numbered otherwise in each process.
    """
    by_case: dict[tuple[str, str], list[str]] = {}
    for test, marker in collected.items():
        by_case.setdefault((function_of(test), marker.case), []).append(test)
    ids = {}
    for test, case in cases.items():
        alike = by_case.get((function_of(test), case), [])
        if len(alike) == 1:
            ids[test] = alike[0]
        elif test in collected:
            ids[test] = test
    return ids


class Pair:
    def __init__(self, launcher: Launcher, workers: list[Worker]) -> None:
        self._launcher = launcher
        self.workers = workers
        # For each side: the marker of each test, collection errors, and whether it is listening.
        self.collected: list[dict[str, Marker]] = []
        self.errors: list[str] = []
        self.left_out: list[str] = []
        self._listening: list[Worker] = []
        self._ids: list[dict[str, str]] = []
        # What each side has spent on imports and fixtures so far.
        self.setup_seconds = [0.0] * len(workers)
        self.import_seconds = [0.0] * len(workers)

    def collect(self, selection: Selection, pair_setup: PairSetup) -> None:
        for worker in self.workers:
            worker.may_be_blocked = pair_setup.is_first and len(self.workers) > 1
            worker.send(_order(worker, selection, pair_setup))
        for index, worker in enumerate(self.workers):
            if isinstance(reply := worker.receive(), Collected):
                self._listening.append(worker)
                self.setup_seconds[index] = self.import_seconds[index] = reply.seconds
                self.collected.append(reply.markers)
                self.left_out = reply.left_out
                self.errors.append("\n".join(reply.errors))
            else:
                self.collected.append({})
                self.errors.append(worker.last_words() or "pytest did not start.")

    def require(self, cases: Mapping[str, str]) -> None:
        """These are the tests that it will run, each with its case."""
        self._ids = [own_ids(cases, collected) for collected in self.collected]
        for worker, ids, errors in zip(self.workers, self._ids, self.errors, strict=True):
            if lost := [test for test in cases if test not in ids]:
                what = f"no longer collects {some(lost)} (ids must be alike in every process)"
                raise worker.failure(Reason.ERROR, what, errors)

    def run(self, start: Start, pace: Pace | None, effort: Effort) -> TestRun:
        began = time.monotonic()
        for _ in range(_MOST_ATTEMPTS):
            run = self._attempt(start, pace, effort)
            has_passed = all(reply.outcome == Outcome.PASSED for reply in run.replies)
            if not (has_passed and any(reply.was_cut_short for reply in run.replies)):
                break
        return replace(run, seconds=time.monotonic() - began)

    def _attempt(self, start: Start, pace: Pace | None, effort: Effort) -> TestRun:
        for worker, ids in zip(self.workers, self._ids, strict=True):
            worker.doing = f"running {short(start.test)}"
            worker.send(
                replace(start, test=ids[start.test], following=ids.get(start.following or ""))
            )
        replies = _sample_memory({worker: worker.receive() for worker in self.workers})
        offers = [reply for reply in replies.values() if isinstance(reply, Ready)]
        timing = None
        if len(offers) == len(self.workers):
            # The side that allows the fewest calls sets the limit for both.
            offer = min(offers, key=lambda offer: offer.most_calls or math.inf)
            try:
                turns = Turns(self.workers, offer, self._launcher.await_quiet, effort)
                timing, pace = turns.time(pace)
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


def _sample_memory(replies: dict[Worker, Message]) -> dict[Worker, Message]:
    """For the workers that ask for it, during one call. Returns what each says next."""
    with ExitStack() as cleanup:
        watches = {}
        for worker, reply in replies.items():
            if isinstance(reply, SampleMemory):
                watches[worker] = GrowthWatch(worker.process.pid)
                cleanup.callback(watches[worker].stop)
                worker.send(Growth())
        for worker, watch in watches.items():
            worker.receive()
            worker.send(Growth(*watch.stop()))
    return replies | {worker: worker.receive() for worker in watches}


def refuse_leaks(who: str, leaked: Mapping[str, str]) -> None:
    for module, file in leaked.items():
        raise Refusal(
            Reason.WRONG_CODE,
            f"The {who} imported {module} from {file}, which is outside its own copy of the "
            "project. Remove the absolute path that leads there (in a conftest, `pythonpath` or a "
            "link), or keep the package in a folder of its own name.",
        )


def _order(worker: Worker, selection: Selection, pair_setup: PairSetup) -> Collect:
    side, seed = worker.side, pair_setup.seed
    rules, ids = side.project.rules, selection.ids
    words = rules.settings.benchmarks
    ours = {"AUTORESEARCH_SEED": str(seed), SIDE: pair_setup.aliases.get(side.name, side.name)}
    if side.temporary and pair_setup.lane:
        side = replace(
            side, temporary=side.temporary.with_name(f"{side.temporary.name}{pair_setup.lane}")
        )
        os.makedirs(side.temporary or "", 0o711, exist_ok=True)
    present = [path for path in selection.paths if (side.rootdir / module_of(path)).exists()]
    (nothing := side.project.scratch / "nothing").mkdir(exist_ok=True)
    files = [os.path.basename(path) for path in selection.paths if path.endswith(".py")]
    return Collect(
        cwd=str(side.cwd),
        env=side.environment() | seeding(side) | ours | {"PWD": str(side.cwd)},
        args=[
            *side.pytest_args(f"worker{pair_setup.lane}"),
            *_WORKER_ARGS,
            *side.project.override("faulthandler", "faulthandler_timeout=0"),
            *side.project.override("logging", "log_cli=false"),
        ],
        side=side.name,
        errors=str(worker.errors),
        isolation=side.isolation(),
        seed=seed,
        is_first_pair=pair_setup.is_first,
        paths=[os.path.join(side.rootdir, path) for path in present] or [str(nothing)],
        options=selection.options,
        # Given a folder and a file in it, pytest drops the file unless it is named as a test.
        python_files=[*BENCHMARK_FILES, *files],
        changed=pair_setup.changed,
        ids=ids or [],
        named=[
            word
            for before, word in zip(["", *words], words, strict=False)
            if "::" in word and not word.startswith("-") and before != "--deselect"
        ],
        commands=[line for line in rules.settings.command if ids is None or COMMAND + line in ids],
        codspeed=rules.codspeed,
        run_began=side.project.began,
        asv_suites=_chosen_suites(side, present),
        metrics=rules.settings.needed_metrics,
    )


def _chosen_suites(side: Tree, paths: Sequence[str]) -> list[str]:
    """The rootdir stands for what pytest would collect, and so for none of asv's."""
    named = {side.rootdir / module_of(path) for path in paths} - {side.rootdir}
    return [
        str(suite)
        for suite in (side.top / folder for folder in side.project.rules.asv_suites)
        if any(path.is_relative_to(suite) or suite.is_relative_to(path) for path in named)
    ]


@contextmanager
def open_pair(
    launcher: Launcher, sides: Sequence[Tree], selection: Selection, pair_setup: PairSetup
) -> Iterator[Pair]:
    pair = Pair(
        launcher, launcher.start(sides, pair_setup.seed, pair_setup.origin, pair_setup.lane)
    )
    try:
        pair.collect(selection, pair_setup)
        yield pair
    finally:
        for worker in pair.workers:
            worker.close()


def collect_alone(
    launcher: Launcher, side: Tree, selection: Selection, may_fail: bool = False
) -> list[str]:
    with open_pair(launcher, [side], selection, PairSetup(seed=0)) as pair:
        if pair.errors[0] and not may_fail:
            raise pair.workers[0].failure(
                Reason.ERROR, "could not collect its tests", pair.errors[0]
            )
        pair.finish()
        return list(pair.collected[0])
