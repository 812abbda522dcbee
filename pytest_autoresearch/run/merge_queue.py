"""The one writer of the log and the branch, for candidates that come from many places at once.

Each is first judged on the newest keep. A winner then joins a train, and is judged again on top of
the winners ahead of it, all at once. It lands only on the very tree that it was judged on.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from msgspec import Struct, structs

from pytest_autoresearch.git import branches
from pytest_autoresearch.journal import ideas, log
from pytest_autoresearch.journal.records import Attempt, Profile, Record, RunRecord
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.model.job import (
    ComparisonJob,
    GatePlace,
    Job,
    Label,
    ProfileJob,
    Selection,
)
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.run import experiment
from pytest_autoresearch.run.executors import Executor, NoVerdict
from pytest_autoresearch.run.limits import require_iterations_left
from pytest_autoresearch.run.situation import Situation
from pytest_autoresearch.text import one_line, some
from pytest_autoresearch.workspace import candidates, landing, rewind, settle

CONFLICT = "conflict"
_NO_CHANGE = "no_change"
Outcome = RunRecord | Attempt


class Proposal(Struct, frozen=True):
    """The change from `base` to `commit`."""

    base: str
    commit: str
    description: str = ""
    asi: dict[str, Any] = {}
    iteration: int | None = None


@dataclass(eq=False)
class Trial:
    """A proposal on top of one commit."""

    proposal: Proposal
    base: str
    base_tree: str
    # The base itself, where there is an obstacle.
    candidate: str
    tree: str
    began: float
    obstacle: Attempt | None = None
    job: Job | None = None
    verdict: Verdict | None = None

    @property
    def wins(self) -> bool:
        return self.verdict is not None and self.verdict.status == Status.KEEP


class MergeQueue:
    def __init__(
        self, start: Situation, executor: Executor, branch: str, say: Callable[[str], object]
    ) -> None:
        self._start, self._repo, self._files = start, start.repo, start.files
        self._executor, self._branch, self._say = executor, branch, say
        self._turn = threading.Condition()
        self._train: list[Trial] = []
        self._session, self._read_at = start.session, (0, 0)
        self._is_behind = self._is_closed = False

    @property
    def session(self) -> Session:
        """People add notes to the log meanwhile."""
        with self._turn:
            facts = self._files.log.stat() if self._files.log.exists() else None
            if facts and (facts.st_size, facts.st_mtime_ns) != self._read_at:
                self._read_at = (facts.st_size, facts.st_mtime_ns)
                self._session = Session(self._files.log)
            return self._session

    @property
    def tip(self) -> str:
        """The newest keep, wherever the user's checkout stands."""
        return self.session.commit or self._start.snapshot.head

    def close(self) -> None:
        """Whatever has no verdict yet ends in an error, and is not logged."""
        self._is_closed = True
        self._executor.close()

    def _require_open(self) -> None:
        if self._is_closed:
            raise Refusal(Reason.INTERRUPTED, "The run was interrupted.")

    def submit(self, proposal: Proposal) -> Outcome:
        return self.settle(self.screen(proposal, self.tip))

    def screen(self, proposal: Proposal, onto: str) -> Trial:
        """Judge it, and write nothing."""
        return self._judged(self._placed(proposal, onto))

    def settle(self, trial: Trial) -> Outcome:
        while trial.wins:
            trial, outcome = self._ride(trial)
            if outcome:
                return outcome
        with self._turn:
            return self._record(trial)

    def _ride(self, winner: Trial) -> tuple[Trial, Outcome | None]:
        with self._turn:
            car = self._placed(
                winner.proposal, self._train[-1].candidate if self._train else self.tip
            )
            if car.base_tree == winner.base_tree:
                car.job, car.verdict = winner.job, winner.verdict
            self._train.append(car)
        try:
            if not car.verdict:
                self._judged(car)
            with self._turn:
                self._turn.wait_for(lambda: car not in self._train or self._train[0] is car)
                if car not in self._train or car.base_tree != self._repo.tree_of(self.tip):
                    return winner, None  # One ahead of it did not land.
                outcome = self._record(car)
                if not (car.wins or car.obstacle):
                    self._train.clear()
                return car, outcome
        finally:
            with self._turn:
                if car in self._train:
                    self._train.remove(car)
                self._turn.notify_all()

    def _placed(self, proposal: Proposal, onto: str) -> Trial:
        repo = self._repo
        base_tree = repo.tree_of(onto)
        trial = Trial(proposal, onto, base_tree, onto, base_tree, time.time())
        try:
            tree = landing.moved(repo, proposal.base, proposal.commit, onto)
        except landing.Conflict as conflict:
            message = f"The change to {some(conflict.paths)} conflicts with a keep that came first."
            return replace(trial, obstacle=Attempt(reason=CONFLICT, message=message))
        if tree == base_tree:
            return replace(
                trial, obstacle=Attempt(reason=_NO_CHANGE, message="That change is in already.")
            )
        return replace(trial, candidate=repo.commit(tree, onto, _subject(proposal)), tree=tree)

    def _situation(self, trial: Trial) -> Situation:
        changes = self._repo.changes(trial.base, trial.candidate)
        taken = replace(self._start.snapshot, head=trial.base, branch=self._branch, changes=changes)
        return replace(
            self._start,
            session=self.session,
            snapshot=taken,
            asi=trial.proposal.asi,
            began=trial.began,
        )

    def _judged(self, trial: Trial) -> Trial:
        if trial.obstacle:
            return trial
        situation = self._situation(trial)
        if situation.session.recorded:
            job = experiment.make_job(situation, trial.candidate)
        else:
            label = situation.label("experiment", situation.snapshot.paths)
            job = situation.job(ComparisonJob, trial.base, trial.candidate, label)
            job = structs.replace(job, tests_from=trial.candidate)
        label = structs.replace(
            job.label, description=trial.proposal.description or job.label.description
        )
        trial.job = structs.replace(job, gate=GatePlace.COPY, label=label)
        try:
            trial.verdict = self._executor.judge(trial.job)
        except NoVerdict as error:
            message, _, output = str(error).partition("\n")
            trial.obstacle = Attempt(reason="no_verdict", message=message, output=output)
            trial.verdict = None
        self._require_open()
        return trial

    def outcome_of(self, trial: Trial) -> Outcome:
        """As it would be logged."""
        proposal, verdict, attempt = trial.proposal, trial.verdict, trial.obstacle
        if verdict and verdict.status == Status.REFUSED:
            message = f"The referee refused the change: {verdict.message}"
            attempt = Attempt(reason=str(verdict.reason), message=message, output=verdict.output)
        if attempt or not (trial.job and verdict):
            files = [change.path for change in self._repo.changes(proposal.base, proposal.commit)]
            told = {"description": proposal.description, "asi": proposal.asi, "files": files}
            return structs.replace(
                attempt or Attempt(), **told, iteration=proposal.iteration, proposal=proposal.commit
            )
        record = experiment.record_of(self._situation(trial), trial.job, verdict)
        commits = {"candidate": trial.candidate, "commit": trial.candidate[:7]}
        return structs.replace(
            record, **commits, iteration=proposal.iteration, proposal=proposal.commit
        )

    def _record(self, trial: Trial) -> Outcome:
        self._require_open()
        if self.session.name != self._start.session.name or not self._files.log.exists():
            raise AutoresearchError("The session was cleared meanwhile.")
        try:
            # Losers are logged sooner than winners, so a run of them is no reason to refuse one.
            require_iterations_left(self._situation(trial))
        except Refusal as refusal:
            trial.verdict = Verdict.of(refusal)
        outcome = self.outcome_of(trial)
        if isinstance(outcome, Attempt):
            is_in = outcome.reason == _NO_CHANGE
            return self.set_aside(outcome, None if is_in else trial.proposal.commit)
        repo, ref = self._repo, candidates.ref_for(outcome.session, str(outcome.run))
        if outcome.status == Status.KEEP:
            commit = branches.commit_tree(
                repo, trial.tree, self.tip, settle.commit_message(outcome)
            )
            outcome = structs.replace(outcome, base=self.tip, candidate=commit, commit=commit[:7])
        if earlier := repo.resolve(ref):  # A kill came between the ref and its line.
            repo.run(
                "update-ref", candidates.ref_for(outcome.session, f"unlogged-{earlier}"), earlier
            )
        repo.run("update-ref", ref, outcome.candidate)
        self.append(outcome)
        if outcome.status == Status.KEEP:
            self.let_checkout_follow()
        else:
            ideas.add_idea(self._files.ideas, outcome.asi.get("next_action_hint", ""))
        return outcome

    def set_aside(self, attempt: Attempt, commit: str | None) -> Attempt:
        """Log what gets no verdict, with its change under a ref."""
        with self._turn:
            if commit:
                self._repo.run(
                    "update-ref", ref := rewind.free_ref(self._repo, self.session.name), commit
                )
                message = f"{attempt.message} Saved as {ref}."
                attempt = structs.replace(attempt, saved=[ref], message=message)
            self.append(attempt)
            ideas.add_idea(self._files.ideas, attempt.asi.get("next_action_hint", ""))
        return attempt

    def append(self, record: Record) -> None:
        with self._turn:
            log.append(self._files.log, record)

    def let_checkout_follow(self) -> None:
        with self._turn:
            ref = candidates.ref_for(self.session.name, "kept")
            self._repo.run("update-ref", ref, self.tip)
            was_behind, self._is_behind = (
                self._is_behind,
                not landing.follow(self._repo, self._branch, self.tip),
            )
        if self._is_behind and not was_behind:
            self._say(self.waiting_keeps())

    def waiting_keeps(self) -> str:
        if not self._is_behind:
            return ""
        ref = candidates.ref_for(self.session.name, "kept")
        return (
            f"The keeps wait on {ref}, since {self._branch} cannot follow without touching your "
            f"own edits or commits. Commit or stash those, and run `git merge {ref}`."
        )

    def profile(self) -> Profile:
        """Of the newest keep."""
        tip, selection = self.tip, Selection.of(self.session.pinned.benchmarks)
        job = self._start.job(ProfileJob, tip, tip, Label())
        verdict = self._executor.judge(
            structs.replace(job, gate=GatePlace.NOWHERE, selection=selection)
        )
        return Profile.of(verdict, tip)


def _subject(proposal: Proposal) -> str:
    return f"perf(autoresearch): {one_line(proposal.description, 200)}"
