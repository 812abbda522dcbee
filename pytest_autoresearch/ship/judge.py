"""Have the referee gate a tree and measure it against a commit, in copies, logging nothing."""

import shlex

from pytest_autoresearch.client import Answer, ask_referee
from pytest_autoresearch.errors import AutoresearchError
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import Run, Session
from pytest_autoresearch.processes import Children, describe_exit
from pytest_autoresearch.repo.branches import commit_tree
from pytest_autoresearch.repo.git import Repo

_FIGURES = ("ratio", "interval", "delta", "delta_interval", "message")
_PINNED = (
    *("metric", "direction", "unit", "score_pattern", "min_effect", "max_regression"),
    *("allow_caching", "benchmarks", "build", "protected"),
)
_CONDITIONS = ("guards", "checks")

# A guard or a check: the setting's name, and one line of it.
Condition = tuple[str, str]


class Judge:
    def __init__(self, files: SessionFiles, session: Session, repo: Repo, start: str) -> None:
        self._files, self._session, self._repo, self._start = files, session, repo, start
        self._baselines = [run for run in session.runs if run.ours and run.is_baseline]
        # Whether the starting commit can serve a condition. Those of its own baseline it can.
        own = (run for run in self._baselines if run.entry["candidate"] == start)
        self._served = {each: True for run in own for each in _conditions(run)}

    @property
    def skipped(self) -> list[str]:
        """The guards and checks that were not applied."""
        return [line for (_, line), served in self._served.items() if not served]

    def planned(self, like: Run) -> Entry:
        """A measurement that has not been made."""
        segment = self._session.segments[like.segment]
        about = {"status": "planned", "metric": segment.metric, "unit": segment.unit}
        return about | dict.fromkeys(_FIGURES) | {"unconfirmed": False}

    def measure(self, tree: str, like: Run) -> Entry:
        """Judge by the settings under which the run `like` was kept."""
        draft = commit_tree(self._repo, tree, self._start, "Draft of a review branch\n")
        answer = self._judge(draft, like)
        if (entry := answer.entry) is None:
            raise AutoresearchError(
                f"No branch was made: pytest ended with {describe_exit(answer.code)} "
                f"before it could measure.\n{answer.tail}"
            )
        return (
            self.planned(like)
            | {"status": _status(entry), "unconfirmed": bool(entry.get("unconfirmed"))}
            | {key: entry.get(key) for key in _FIGURES}
        )

    def _judge(self, commit: str, like: Run) -> Answer:
        in_force = next((r for r in reversed(self._baselines) if r.number < like.number), None)
        applied = [each for each in _conditions(in_force) if self._served.get(each, True)]
        answer = self._ask(commit, in_force, applied)
        if _passes(answer):
            return answer
        # One that was added later may need a script or a metric that came with it.
        for each in applied:
            if each not in self._served:
                self._served[each] = _passes(self._ask(self._start, in_force, [each]))
        served = [each for each in applied if self._served[each]]
        return answer if served == applied else self._ask(commit, in_force, served)

    def _ask(self, commit: str, in_force: Run | None, conditions: list[Condition]) -> Answer:
        flags = [
            *_overrides(_pinned(in_force), conditions),
            f"--autoresearch-base={self._start}",
            f"--autoresearch-candidate={commit}",
            "--autoresearch-dry-run",
        ]
        with Children() as children:
            return ask_referee(self._files, flags, children, baseline=in_force)


def _pinned(baseline: Run | None) -> Entry:
    return dict(baseline.entry.get("rules", {}).get("settings", {})) if baseline else {}


def _conditions(baseline: Run | None) -> list[Condition]:
    return [(name, line) for name in _CONDITIONS for line in _pinned(baseline).get(name, ())]


def _overrides(pinned: Entry, conditions: list[Condition]) -> list[str]:
    """The configuration file may say something else by now."""
    settings = {name: pinned[name] for name in _PINNED if name in pinned}
    for name in filter(pinned.__contains__, _CONDITIONS):
        settings[name] = [line for kind, line in conditions if kind == name]
    flags = []
    for name, value in settings.items():
        join = shlex.join if name == "benchmarks" else "\n".join
        text = join(value) if isinstance(value, list) else str(value)
        # An empty value would let what `init` chose through; a blank one does not.
        flags.append(f"--override-ini=autoresearch_{name}={text or ' '}")
    return flags


def _passes(answer: Answer) -> bool:
    return answer.entry is not None and answer.entry["status"] == "pass"


def _status(entry: Entry) -> str:
    match entry["status"]:
        # The user may have committed the benchmarks only during the session.
        case "refused" if entry["reason"] == "no_benchmarks":
            return "unmeasured"
        case "refused":
            raise AutoresearchError(f"No branch was made. {entry['message']}")
        case "pass":
            return "improved" if entry.get("improved") else "no_effect"
        case "regression":
            return "regression"
    return "fails"
