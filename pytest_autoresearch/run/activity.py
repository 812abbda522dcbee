"""What the merge queue is doing with each change, kept beside its lock for the views."""

import threading
from contextlib import suppress

from pytest_autoresearch.model.job import Job
from pytest_autoresearch.model.proposal import Proposal
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.process.locks import Holder
from pytest_autoresearch.run.executors import Executor
from pytest_autoresearch.storage import Json


class Activity:
    """A dry run holds no lock, and tells nobody."""

    def __init__(self, executor: Executor, holder: Holder | None) -> None:
        self._executor, self._holder, self._lock = executor, holder, threading.Lock()
        self._changes: dict[int, Json] = {}
        self._publish()

    def tell(self, proposal: Proposal, phase: str) -> None:
        facts = {"iteration": proposal.iteration, "description": proposal.description}
        with self._lock:
            self._changes[id(proposal)] = facts | {"phase": phase}
            self._publish()

    def forget(self, proposal: Proposal) -> None:
        with self._lock:
            self._changes.pop(id(proposal), None)
            self._publish()

    def judge(self, proposal: Proposal, job: Job, why: str = "") -> Verdict:
        self.tell(proposal, f"{why}waiting for a referee")
        return self._executor.judge(job, lambda phase: self.tell(proposal, why + phase))

    def judge_baseline(self, job: Job) -> Verdict:
        baseline = Proposal(job.base, job.candidate, f"The baseline, {job.candidate[:7]}")
        try:
            return self.judge(baseline, job)
        finally:
            self.forget(baseline)

    def _publish(self) -> None:
        # No verdict is given up for the sake of a view.
        with suppress(OSError):
            if self._holder:
                self._holder.update(changes=list(self._changes.values()))
