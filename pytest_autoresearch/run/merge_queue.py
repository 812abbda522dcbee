"""Land candidates that come from many places at once, one after another.

Each is first judged on the newest keep. A winner then gets in line, and is judged again on top of
the winners ahead of it, all at the same time. It lands only on the very tree that it was judged on.
"""

import threading
import time
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from pytest_autoresearch.journal.records import Attempt, Profile, RunRecord
from pytest_autoresearch.model.job import Job
from pytest_autoresearch.model.outcomes import Status
from pytest_autoresearch.model.proposal import COMMITTING, CONFLICT, NO_CHANGE, NO_VERDICT
from pytest_autoresearch.model.proposal import Proposal as Proposal
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee.pinning import digests
from pytest_autoresearch.run import experiment
from pytest_autoresearch.run.accept import record_of
from pytest_autoresearch.run.activity import Activity
from pytest_autoresearch.run.context import RunContext
from pytest_autoresearch.run.executors import Executor, NoVerdict
from pytest_autoresearch.run.jobs import without_gate
from pytest_autoresearch.run.profile_runs import profile
from pytest_autoresearch.run.session_writer import SessionWriter
from pytest_autoresearch.text import count, one_line, some
from pytest_autoresearch.workspace import landing

Outcome = RunRecord | Attempt


@dataclass(eq=False)
class Trial:
    """A proposal on top of one commit. It has either a `verdict` or an `obstacle` in the end."""

    proposal: Proposal
    base: str
    # The base itself, where the proposal does not apply to it.
    candidate: str
    began: float
    obstacle: Attempt | None = None
    job: Job | None = None
    verdict: Verdict | None = None

    @property
    def wins(self) -> bool:
        return self.verdict is not None and self.verdict.status == Status.KEEP


class MergeQueue:
    def __init__(self, writer: SessionWriter, executor: Executor, activity: Activity) -> None:
        self._activity = activity
        self.writer, self._executor, self._repo = writer, executor, writer.start.repo
        # The winners that are about to land, each with the record that it is expected to get.
        self._line: dict[Trial, RunRecord] = {}
        self._line_moved = threading.Condition()

    def close(self) -> None:
        """Whatever has no verdict yet ends in an error, and is not logged."""
        self.writer.close()
        self._executor.close()

    def submit(self, proposal: Proposal) -> Outcome:
        return self.conclude(self.screen(proposal, self.writer.tip()))

    def screen(self, proposal: Proposal, onto: str) -> Trial:
        """Judge it, and write nothing."""
        self._judge(trial := self._apply(proposal, onto), ahead=[])
        self._activity.tell(proposal, f"{'won' if trial.wins else 'lost'}, waiting for its turn")
        return trial

    def conclude(self, trial: Trial) -> Outcome:
        """Log a loser at once, and a winner when it has been through the line."""
        try:
            while trial.wins and not self.writer.start.flags.dry_run:
                if outcome := self._land(trial):
                    return outcome
            return self._record(trial)
        finally:
            self._activity.forget(trial.proposal)

    def profile(self, commit: str) -> Profile:
        start, benchmarks = self.writer.start, self.writer.session.pinned.benchmarks
        try:
            draft = without_gate(start.draft, start.configuration, benchmarks)
            return profile(draft, commit, self._executor.judge)[0]
        except NoVerdict:
            self.writer.require_open()
            return Profile()

    def _land(self, winner: Trial) -> Outcome | None:
        """None if what it was judged on did not land, so that it has to get in line again."""
        assert winner.job
        assert winner.verdict
        expected = record_of(self._context(winner), winner.job, winner.verdict)
        with self.writer.lock:
            tip = self.writer.tip()
            with self._line_moved:
                ahead = [record for each, record in self._line.items() if not each.obstacle]
                trial = self._apply(winner.proposal, ahead[-1].candidate if ahead else tip)
                self._line[trial] = structs.replace(expected, candidate=trial.candidate)
        try:
            if not trial.obstacle and self._is_same_code(trial.base, winner.base):
                trial.job, trial.verdict = winner.job, winner.verdict
            else:
                onto = f"{count(len(ahead), 'change')} ahead" if ahead else "the newest keep"
                self._judge(trial, ahead, f"judged again on {onto}: ")
            self._activity.tell(trial.proposal, "waiting for the changes ahead")
            with self._line_moved:
                self._line_moved.wait_for(lambda: trial not in list(self._line)[1:])
            return self._record_at_the_front(trial)
        finally:
            with self._line_moved:
                self._line.pop(trial, None)
                self._line_moved.notify_all()

    def _record_at_the_front(self, trial: Trial) -> Outcome | None:
        with self.writer.lock:
            tip = self.writer.tip()
            if trial not in self._line or not self._is_same_code(trial.base, tip):
                return None
            trial.base = tip
            outcome = self._record(trial)
            with self._line_moved:
                del self._line[trial]
                # Those behind it counted on its change.
                if not trial.obstacle and self.writer.session.commit == tip:
                    self._line.clear()
            return outcome

    def _is_same_code(self, commit: str, other: str) -> bool:
        return commit == other or self._repo.tree_of(commit) == self._repo.tree_of(other)

    def _apply(self, proposal: Proposal, onto: str) -> Trial:
        repo, trial = self._repo, Trial(proposal, onto, onto, time.time())
        try:
            tree = landing.moved(repo, proposal.base, proposal.commit, onto)
        except landing.Conflict as conflict:
            message = (
                f"The change to {some(conflict.paths)} conflicts with a commit that came first."
            )
            return replace(trial, obstacle=Attempt(reason=CONFLICT, message=message))
        if tree == repo.tree_of(onto):
            obstacle = Attempt(reason=NO_CHANGE, message="That change is in already.")
            return replace(trial, obstacle=obstacle)
        subject = one_line(proposal.description, 200) or "A candidate"
        return replace(trial, candidate=repo.commit(tree, onto, subject))

    def _context(self, trial: Trial) -> RunContext:
        start, proposal = self.writer.start, trial.proposal
        # The copies get the scripts as they are now.
        paths = map(self._repo.relative, start.files.scripts())
        rules = structs.replace(start.rules, scripts=digests(self._repo.top, paths))
        facts: dict[str, Any] = {"proposal": proposal, "asi": proposal.asi, "began": trial.began}
        context = start.between(trial.base, trial.candidate, self.writer.branch)
        draft = structs.replace(start.draft, rules=rules)
        return replace(context, session=self.writer.session, draft=draft, **facts)

    def _judge(self, trial: Trial, ahead: list[RunRecord], why: str = "") -> None:
        if trial.obstacle:
            return
        context = self._context(trial)
        if ahead:
            # Their losses add up with its own, and the tests that they add are protected.
            context = replace(context, session=context.session.followed_by(ahead))
        job = experiment.make_job(context, trial.candidate)
        # Nothing was measured yet on a base that has still to land.
        trial.job = structs.replace(job, recorded=None) if ahead else job
        try:
            trial.verdict = self._activity.judge(trial.proposal, trial.job, why)
        except NoVerdict as error:
            message, _, output = str(error).partition("\n")
            trial.obstacle = Attempt(reason=NO_VERDICT, message=message, output=output)
        self.writer.require_open()

    def _record(self, trial: Trial) -> Outcome:
        with self.writer.lock:
            self.writer.require_open()
            self._activity.tell(trial.proposal, COMMITTING if trial.wins else "logging")
            context = self._context(trial)
            if obstacle := trial.obstacle:
                return self.writer.turn_down(context, obstacle, obstacle.reason == NO_VERDICT)
            assert trial.job
            assert trial.verdict
            job = structs.replace(trial.job, base=trial.base)
            return self.writer.accept(context, job, trial.verdict)
