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
_METRIC_SETTINGS = ("metric", "direction", "unit", "score_pattern", "min_effect", "max_regression")


class Judge:
    def __init__(self, files: SessionFiles, session: Session, repo: Repo, start: str) -> None:
        self._files, self._session, self._repo, self._start = files, session, repo, start

    def planned(self, like: Run) -> Entry:
        """A measurement that has not been made."""
        segment = self._session.segments[like.segment]
        about = {"status": "planned", "metric": segment.metric, "unit": segment.unit}
        return about | dict.fromkeys(_FIGURES) | {"unconfirmed": False}

    def measure(self, tree: str, like: Run) -> Entry:
        """Judge by the metric that the run `like` was kept for."""
        draft = commit_tree(self._repo, tree, self._start, "Draft of a review branch\n")
        answer = self._ask(draft, like)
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

    def _ask(self, commit: str, like: Run) -> Answer:
        baselines = [run for run in self._session.runs if run.ours and run.is_baseline]
        in_force = next((run for run in reversed(baselines) if run.number < like.number), None)
        flags = [
            *(_metric_flags(in_force.entry) if in_force else ()),
            f"--autoresearch-base={self._start}",
            f"--autoresearch-candidate={commit}",
            "--autoresearch-dry-run",
        ]
        with Children() as children:
            return ask_referee(self._files, flags, children, baseline=in_force)


def _metric_flags(baseline: Entry) -> list[str]:
    """The configuration file may name another metric by now."""
    pinned = baseline.get("rules", {}).get("settings", {})
    settings = {name: pinned[name] for name in _METRIC_SETTINGS if name in pinned}
    if "benchmarks" in pinned:
        settings["benchmarks"] = shlex.join(pinned["benchmarks"])
    return [f"--override-ini=autoresearch_{name}={value}" for name, value in settings.items()]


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
