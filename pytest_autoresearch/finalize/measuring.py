"""Have the referee gate a tree and measure it against a commit, in copies, logging nothing."""

from msgspec import structs, to_builtins

from pytest_autoresearch.git.repo import ABSENT, Blob
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Run, Session
from pytest_autoresearch.model import settings
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.ids import function_of, module_of
from pytest_autoresearch.model.job import ComparisonJob, Policy
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.settings import MEMORY, TIME
from pytest_autoresearch.model.testfiles import is_test_module, looks_like_a_test
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee.judge import judge
from pytest_autoresearch.referee.other_inputs import LONGER_FOR_A_BRANCH
from pytest_autoresearch.referee.resources import Resources
from pytest_autoresearch.run.configuration import read_configuration
from pytest_autoresearch.run.jobs import draft_job, make_inputs
from pytest_autoresearch.run.recent_runs import counterexamples
from pytest_autoresearch.storage import Json
from pytest_autoresearch.views import checked
from pytest_autoresearch.workspace import snapshot

_FIGURES = ("ratio", "interval", "delta", "delta_interval")
MEASUREMENT_KEYS = (
    *("status", "metric", "unit", *_FIGURES, "message", "unconfirmed", "notes"),
    *("benchmarks", "tests_passed", "checks", "checked"),
)
_CONDITIONS = ("guards", "checks")
_NOT_BROKEN = (Status.PASS, Status.UNDECIDED)
# The exit code that a status leads to. The lowest holds, as a failure matters most.
_EXIT_CODES = {"fails": 1, "depends": 1, "regression": 10, "undecided": 11, "unmeasured": 11}

# A guard or a check: the setting's name, and one line of it.
Condition = tuple[str, str]


def planned(session: Session, like: Run) -> Json:
    """A measurement that has not been made."""
    segment = session.segments[like.segment]
    about = {"status": "planned", "metric": segment.metric, "unit": segment.unit}
    return (
        about
        | dict.fromkeys((*_FIGURES, "message"))
        | {"unconfirmed": False, "notes": [], "benchmarks": {}, "tests_passed": None}
        | {"checks": [], "checked": ""}
    )


def exit_code(result: Json) -> int:
    statuses = {each["status"] for each in (*result["branches"], result["whole"])}
    return min((_EXIT_CODES[each] for each in statuses & _EXIT_CODES.keys()), default=0)


class BranchMeter:
    def __init__(
        self, files: SessionFiles, session: Session, resources: Resources, start: str, final: str
    ) -> None:
        self._final, self._lent = final, set[str]()
        self._files, self._session, self._resources, self._start = files, session, resources, start
        self._inputs = make_inputs(
            resources.repo, files, snapshot.take(resources.repo, lambda _: True)
        )
        self._baselines = [run for run in session.runs if run.ours and run.is_baseline]
        # Whether the starting commit can serve a condition. Those of its own baseline it can.
        own = (run.record.rules for run in self._baselines if run.record.candidate == start)
        self._served = {each: True for pins in filter(None, own) for each in _conditions(pins)}

    @property
    def skipped(self) -> list[str]:
        """The guards and checks that were not applied."""
        return [line for (_, line), served in self._served.items() if not served]

    def measure(self, tree: str, like: Run) -> Json:
        """Judge by the settings under which the run `like` was kept."""
        verdict = self._judge_where_served(self._draft(tree, like), self._pins(like))
        figures = {key: getattr(verdict.measurement, key) for key in (*_FIGURES, "unconfirmed")}
        told: Json = {
            "status": _status(verdict),
            "message": verdict.message,
            "notes": verdict.notes,
            "checks": to_builtins(verdict.checks),
            "checked": checked.of_one([each for each in verdict.checks if not _goes_unsaid(each)]),
        }
        told["benchmarks"] = to_builtins(verdict.measurement.benchmarks)
        told["tests_passed"] = sum(verdict.gate.passed.values())
        return planned(self._session, like) | figures | told

    def is_cheap(self, like: Run) -> bool:
        """A training is not run again for each hunk."""
        pins = self._pins(like)
        is_reported = pins.settings.get("metric", TIME) not in (TIME, MEMORY)
        return not (is_reported and (pins.settings.get("command") or pins.scripts))

    def holds_its_gain(self, whole: str, tree: str, like: Run) -> Verdict | None:
        """The verdict on a tree against the `whole` branch, if it passes and is no slower."""
        pins = self._pins(like)
        own = settings.parse(_typed(pins))
        least = own.min_effect
        limit = structs.replace(least, value=2 * least.value)
        stricter = {
            "max_regression": str(limit),
            "other_inputs": own.other_inputs / LONGER_FOR_A_BRANCH,
        }
        pins = structs.replace(pins, settings=pins.settings | stricter)
        served = [each for each in _conditions(pins) if self._served.get(each, True)]
        verdict = self._judge(self._draft(tree, like), pins, served, self._draft(whole, like))
        found = verdict.measurement
        rise = (found.ratio or 1) - 1 if least.relative else found.delta or 0.0
        loss = rise if own.direction == "lower" else -rise
        return (
            verdict
            if verdict.status == Status.PASS and found.pairs and loss <= least.value
            else None
        )

    def lends_benchmarks(self, tree: str) -> str | None:
        """The commit whose benchmarks measured it, where it lacks them."""
        return self._final if tree in self._lent else None

    def _pins(self, like: Run) -> Pins:
        earlier = (run for run in reversed(self._baselines) if run.number < like.number)
        return next((run.record.rules for run in earlier if run.record.rules), Pins())

    def _draft(self, tree: str, like: Run) -> str:
        """With the session's benchmarks, and the tests' files that they may need."""
        repo, pins = self._resources.repo, self._pins(like)
        root = repo.prefix(self._files.root)
        modules = {root + module_of(test) for test in pins.benchmarks}
        differing = repo.changes(tree, self._final)
        lacking = {
            path: new
            for path, old, new in differing
            if path in modules and self._lacks(old, path, pins)
        }
        if lacking:
            self._lent.add(tree)
            lacking |= {
                path: new
                for path, old, new in differing
                if old.mode == ABSENT and looks_like_a_test(path) and not is_test_module(path)
            }
        return repo.commit(repo.edit_tree(tree, lacking), self._start, "Draft of a review branch")

    def _lacks(self, module: Blob, path: str, pins: Pins) -> bool:
        text = (
            b""
            if module.mode == ABSENT
            else self._resources.repo.raw("cat-file", "blob", module.sha)
        )
        own = (function_of(test) for test in pins.benchmarks if path.endswith(module_of(test)))
        return any(test.rpartition("::")[2].encode() not in text for test in own)

    def _judge_where_served(self, commit: str, pins: Pins) -> Verdict:
        applied = [each for each in _conditions(pins) if self._served.get(each, True)]
        verdict = self._judge(commit, pins, applied)
        if verdict.status in _NOT_BROKEN:
            return verdict
        # One that was added later may need a script or a metric that came with it.
        for each in applied:
            if each not in self._served:
                self._served[each] = self._judge(self._start, pins, [each]).status in _NOT_BROKEN
        served = [each for each in applied if self._served[each]]
        return verdict if served == applied else self._judge(commit, pins, served)

    def _judge(
        self, commit: str, pins: Pins, conditions: list[Condition], base: str = ""
    ) -> Verdict:
        configuration = read_configuration(self._files.root / pins.folder, pins.args)
        # The configuration file may say something else by now.
        pinned = _typed(pins)
        pinned |= {
            name: [line for kind, line in conditions if kind == name] for name in _CONDITIONS
        }
        chosen = configuration.settings(self._session.defaults, pinned)
        repo = self._resources.repo
        draft = draft_job(configuration, chosen, repo.top, repo.paths(commit), self._session.pinned)
        sides = {"base": base or self._start, "candidate": commit, "tests_from": commit}
        given = {"inputs": self._inputs, "counterexamples": counterexamples(self._session)}
        job = draft.as_kind(ComparisonJob, **sides, **given, policy=Policy.FINALIZE)
        verdict = judge(job, self._resources)
        if gate := self._resources.gate:
            gate.call_after_run(verdict.as_result())
            gate.close()
        return verdict


def _goes_unsaid(result: CheckResult) -> bool:
    """A reviewer takes the first for granted, and sees the second in the table."""
    return result.outcome == Outcome.PASSED and result.check in (Check.NAMES, Check.LIMITS)


def _typed(pins: Pins) -> dict[str, settings.Typed]:
    given = pins.settings.items()
    return {name: v if isinstance(v, list) else str(v) for name, v in given if v is not None}


def _conditions(pins: Pins) -> list[Condition]:
    return [(name, line) for name in _CONDITIONS for line in pins.settings.get(name, ())]


def _status(verdict: Verdict) -> str:
    match verdict.status:
        case Status.REFUSED if verdict.reason == Reason.NO_BENCHMARKS:
            return "unmeasured"
        case Status.REFUSED:
            raise AutoresearchError(f"No branch was made. {verdict.message}")
        case Status.PASS if not verdict.measurement.pairs:
            return "unmeasured"
        case Status.PASS:
            return "improved" if verdict.measurement.improved else "no_effect"
        case Status.REGRESSION:
            return "regression"
        case Status.UNDECIDED:
            return "undecided"
    return "fails"
