"""One fresh worker for each side, led through the same tests in step."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pytest_autoresearch.errors import Refusal
from pytest_autoresearch.measure.launcher import Launcher, Worker
from pytest_autoresearch.measure.project import Tree
from pytest_autoresearch.measure.turns import LeftEarly, Pace, Timing, Turns

_WORKER_ARGS = (
    *("--assert=plain", "--capture=no", "--no-header", "--no-summary", "-qq"),
    *("--tb=short", "--color=no"),
)
_BENCHMARK_FILES = ("bench*.py", "*_bench.py", "*_benchmark.py", "*_benchmarks.py")


@dataclass(frozen=True)
class Selection:
    """Which tests to collect: paths relative to rootdir, and pytest's options such as `keyword`."""

    paths: Sequence[str]
    options: Mapping[str, object] = field(default_factory=dict)
    # If set, only these; their files are the paths.
    ids: Sequence[str] | None = None

    @classmethod
    def of(cls, ids: Collection[str]) -> "Selection":
        return cls(list(dict.fromkeys(test.partition("::")[0] for test in ids)), ids=list(ids))

    def among(self, collected: Collection[str]) -> list[str]:
        """Where an id is spelt otherwise in a side, as a long path is, all that test's cases."""
        if self.ids is None:
            return list(collected)
        ids = set(self.ids)
        respelt = {function_of(test) for test in ids.difference(collected)}
        return [test for test in collected if test in ids or function_of(test) in respelt]


def function_of(test: str) -> str:
    file, colons, name = test.partition("::")
    # xdist's `loadgroup` appends the group after an @.
    return file + colons + name.partition("[")[0].partition("@")[0]


@dataclass(frozen=True)
class Played:
    """One test on every side: each worker's `finished` reply, and the timing if there was one."""

    replies: list[dict[str, Any]]
    timing: Timing | None


class Pair:
    def __init__(self, launcher: Launcher, workers: list[Worker]) -> None:
        self._launcher = launcher
        self.workers = workers
        # For each side: the marker of each test, collection errors, and whether it is listening.
        self.collected: list[dict[str, object]] = []
        self.errors: list[str] = []
        self._listening: list[Worker] = []

    def collect(self, selection: Selection, seed: int, first: bool) -> None:
        for worker in self.workers:
            side = worker.side
            paths = [side.rootdir / path for path in selection.paths]
            present = [p for p in paths if p.exists() or "::" in str(p)]
            (side.project.scratch / "nothing").mkdir(exist_ok=True)
            worker.send(
                side=side.name,
                cwd=str(side.cwd),
                env=side.environment() | {"AUTORESEARCH_SEED": str(seed), "PWD": str(side.cwd)},
                errors=str(worker.errors),
                isolation=side.isolation(),
                seed=seed,
                first=first,
                args=[
                    *side.pytest_args("worker"),
                    *_WORKER_ARGS,
                    *side.project.override("faulthandler", "faulthandler_timeout=0"),
                    *side.project.override("logging", "log_cli=false"),
                ],
                paths=present or [side.project.scratch / "nothing"],
                selection=selection.options,
                # Given a folder and a file in it, pytest drops the file unless named as a test.
                python_files=[*_BENCHMARK_FILES, *(p.name for p in paths if p.suffix == ".py")],
            )
        for worker in self.workers:
            reply = worker.receive()
            self.collected.append(reply.get("collected", {}))
            if "collected" in reply:
                self._listening.append(worker)
                self.errors.append("\n".join(reply["errors"]))
            else:
                self.errors.append(worker.failure("error", "").output or "pytest did not start.")

    def play(
        self, test: str, following: str | None, mode: str, pace: Pace | None, stretch: float
    ) -> Played:
        for worker in self.workers:
            worker.doing = f"running {test}"
            worker.send(do="start", id=test, next=following, mode=mode)
        replies = {worker: worker.receive() for worker in self.workers}
        timing = None
        if all("ready" in reply for reply in replies.values()):
            # The side that allows the fewest calls sets the limit for both.
            offer = min((r["ready"] for r in replies.values()), key=lambda o: o[0] or float("inf"))
            try:
                timing = Turns(self.workers, offer, self._launcher.await_quiet).time(pace, stretch)
            except LeftEarly as early:
                replies |= early.replies
        inside = [worker for worker, reply in replies.items() if "ready" in reply]
        if len(inside) < len(self.workers):
            # The test goes on to check the call's result, so there has to be one.
            for worker in inside:
                worker.send(do="batch", calls=1)
                replies[worker] = worker.receive()
            inside = [worker for worker in inside if "batch" in replies[worker]]
        for worker in inside:
            worker.send(do="release")
        replies |= {worker: worker.receive() for worker in inside}
        for worker, reply in replies.items():
            if "finished" not in reply:
                raise worker.failure("error", f"ended pytest while {worker.doing}")
        return Played([replies[worker] for worker in self.workers], timing)

    def finish(self) -> list[dict[str, Any]]:
        """Let the workers tear down, and refuse if one ran code that is not its side's."""
        for worker in self._listening:
            worker.doing = "finishing"
            worker.send(do="end")
        reports = []
        for worker in self._listening:
            if not (report := worker.receive()["report"]):
                raise worker.failure("error", "failed in a pytest_autoresearch_metrics hook")
            for module, file in report["leaked"].items():
                raise Refusal(
                    "wrong_code",
                    f"The {worker.side.name} imported {module} from {file}, which is outside its "
                    "own copy of the project. Remove the absolute path that leads there (in a "
                    "conftest, `pythonpath` or a link), or keep the package in a folder of its "
                    "own name.",
                )
            reports.append(report)
        for worker in self._listening:
            worker.await_exit()
        return reports


@contextmanager
def open_pair(
    launcher: Launcher, sides: Sequence[Tree], selection: Selection, seed: int, first: bool = False
) -> Iterator[Pair]:
    pair = Pair(launcher, launcher.start(sides, seed))
    try:
        pair.collect(selection, seed, first)
        yield pair
    finally:
        for worker in pair.workers:
            worker.close()
