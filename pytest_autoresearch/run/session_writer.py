"""The one writer of the log and the branch, for as long as a merge queue is open."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from pytest_autoresearch.git.branches import contains
from pytest_autoresearch.git.runner import GitError
from pytest_autoresearch.journal import ideas, keeps, log, runtime
from pytest_autoresearch.journal.records import Attempt, Record, RunRecord
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.model.job import Job, Label
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.proposal import NO_CHANGE
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.run import baseline
from pytest_autoresearch.run.accept import accept
from pytest_autoresearch.run.aftermath import call_after_run
from pytest_autoresearch.run.context import Referee, RunContext
from pytest_autoresearch.text import one_line
from pytest_autoresearch.values import Result
from pytest_autoresearch.workspace import candidates, commits, following, settle


class SessionWriter:
    """Any thread may call it. `lock` makes several calls one step."""

    def __init__(
        self,
        start: RunContext,
        referee: Referee,
        branch: str,
        scratch: Path,
        say: Callable[[str], object],
    ) -> None:
        self.start, self.lock = start, threading.RLock()
        self._repo, self._files, self._is_dry = start.repo, start.files, start.flags.dry_run
        self._referee, self.branch, self._scratch, self._say = referee, branch, scratch, say
        self._children = Children()
        self._ended_by: BaseException | None = None
        # In a row, and caused by none of the candidates' files, so likely to meet the next too.
        self.blameless_refusals = 0
        self._read: tuple[object, Session] = (None, start.session)
        # Why the branch has not followed, and a commit of the user's that cannot be a baseline.
        self._obstacle = self._unfit = ""
        commits.remove_hook_copy(self._repo, scratch / "commit")

    def close(self) -> None:
        self._ended_by = self._ended_by or Refusal(Reason.INTERRUPTED, "The run was interrupted.")
        self._children.close()

    def require_open(self) -> None:
        if self._ended_by:
            raise self._ended_by

    @property
    def session(self) -> Session:
        """People add notes to the log meanwhile."""
        stamp, session = self._read
        facts = self._files.log.stat() if self._files.log.exists() else None
        if facts and (now := (facts.st_size, facts.st_mtime_ns)) != stamp:
            self._read = now, (session := Session(self._files.log))
        return session

    def tip(self, is_strict: bool = False) -> str:
        """What the next keep will be committed on: the branch, or the keeps that wait for it.

        If the user has moved the branch, that is first recorded as a baseline. Unless `is_strict`,
        a commit of theirs that cannot be one is passed over.
        """
        with self.lock:
            self.require_open()
            session = self.session
            head = self._repo.resolve(f"refs/heads/{self.branch}" if self.branch else "HEAD")
            if not head:
                raise AutoresearchError(f"The branch {self.branch} is gone.")
            if head == session.commit:
                self._obstacle = ""
                return head
            if waiting := keeps.waiting(self._repo.top, session):
                self._require_under(head, waiting[0].record.base)
                self.let_branch_follow()
                return waiting[-1].record.candidate
            if self._is_dry:
                return head
            if head != self._unfit:
                self._record_baseline(head, is_strict)
            return self.session.commit or head

    def waiting_keeps(self) -> str:
        """For the user, if there are any."""
        if not (waiting := keeps.waiting(self._repo.top, session := self.session)):
            return ""
        why = f"{self.branch} cannot follow: {self._obstacle}. " if self._obstacle else ""
        return why + keeps.how_to_merge(session, waiting)

    def accept(self, context: RunContext, job: Job, verdict: Verdict) -> RunRecord | Attempt:
        """A refusal is logged as an attempt."""
        with self.lock:
            outcome: RunRecord | Attempt
            try:
                outcome = self._accept(context, job, verdict)
                result, self.blameless_refusals = _result(outcome), 0
            except Refusal as refusal:
                self.require_open()
                message = f"The change was refused: {refusal}"
                attempt = Attempt(reason=refusal.reason, message=message, output=refusal.output)
                is_blameless = not refusal.files and refusal.reason != Reason.LIMIT_REACHED
                outcome = self.turn_down(context, attempt, is_blameless)
                result = Verdict.of(refusal).as_result()
            if verdict.status != Status.REFUSED:
                is_logged = isinstance(outcome, RunRecord) and not self._is_dry
                number = self.session.runs[-1].number if is_logged else None
                label = structs.replace(job.label, number=number)
                self._after_run(context, label, result, verdict)
            if verdict.status == Status.KEEP:
                self.let_branch_follow()
            return outcome

    def turn_down(self, context: RunContext, attempt: Attempt, is_blameless: bool) -> Attempt:
        """Log a proposal that does not become a run."""
        proposal = context.proposal
        assert proposal
        attempt = structs.replace(
            attempt,
            description=proposal.description,
            asi=proposal.asi,
            files=[change.path for change in self._repo.changes(proposal.base, proposal.commit)],
            iteration=proposal.iteration,
            agent=proposal.agent,
            proposal=proposal.commit,
        )
        with self.lock:
            self.blameless_refusals = self.blameless_refusals + 1 if is_blameless else 0
            return self.set_aside(attempt, None if attempt.reason == NO_CHANGE else proposal.commit)

    def set_aside(self, attempt: Attempt, commit: str | None) -> Attempt:
        """Log what gets no verdict, with its change under a ref."""
        if self._is_dry:
            return attempt
        with self.lock:
            if commit:
                ref = candidates.free_attempt_ref(self._repo, self.session.name)
                self._repo.run("update-ref", ref, commit)
                message = f"{attempt.message} Saved as {ref}."
                attempt = structs.replace(attempt, saved=[ref], message=message)
            self.append(attempt)
            ideas.add_idea(self._files.ideas, attempt.asi.get("next_action_hint", ""))
        return attempt

    def append(self, record: Record) -> None:
        with self.lock:
            log.append(self._files.log, record)

    def _accept(self, context: RunContext, job: Job, verdict: Verdict) -> RunRecord:
        if self._is_dry:
            record = accept(context, job, verdict, None, self._children)
            return structs.replace(record, candidate=job.candidate, commit=job.candidate[:7])
        if not self._files.log.exists():
            raise AutoresearchError("The session's log was removed meanwhile.")
        candidate = settle.InQueue(context.snapshot, job, self._scratch / "commit")
        try:
            return accept(context, job, verdict, candidate, self._children)
        except BaseException as error:
            # Nothing may be written over a half-done step, which the next start will finish.
            if isinstance(error, GitError) or runtime.intent_path(self._files).exists():
                self._ended_by = self._ended_by or error
            raise

    def let_branch_follow(self) -> None:
        with self.lock:
            session, earlier = self.session, self._obstacle
            if self._is_dry or not keeps.waiting(self._repo.top, session):
                return
            assert session.commit
            where = (session.name, self.branch, session.commit)
            self._obstacle = following.follow(self._repo, self._files, *where)
            if self._obstacle and not earlier:
                self._say(self.waiting_keeps())

    def _require_under(self, head: str, base: str) -> None:
        """Keeps that wait must not bring back what the user has taken off the branch."""
        if not contains(self._repo, head, base):
            ref = keeps.waiting_ref(self.session.name)
            raise AutoresearchError(
                f"Keeps wait on top of {base[:7]}, which {self.branch or 'HEAD'} does not have. "
                f"Take them in with `git cherry-pick {base[:7]}..{ref}`, or give them up with "
                f"`git update-ref -d {ref}`. Then start again."
            )

    def _record_baseline(self, head: str, is_strict: bool) -> None:
        self._say(f"Recording {head[:7]} as a baseline.")
        last, repo = self.session.commit, self._repo
        context = self.start.between(head, head, self.branch)
        context = replace(context, session=self.session, began=time.time())
        try:
            record, verdict = baseline.record(context, self._referee)
        except Refusal as refusal:
            self.require_open()
            if is_strict or not (last and contains(repo, head, last)):
                raise
            self._unfit = head
            self._say(f"{one_line(str(refusal))} Going on from the last keep.")
            return
        for note in record.notes:
            self._say(note)
        label = Label("baseline", record.run, record.description, dry_run=False)
        self._after_run(context, label, _result(record), verdict)

    def _after_run(
        self, context: RunContext, label: Label, result: Result, verdict: Verdict
    ) -> None:
        if "after_run" not in (*self.session.pinned.hooks, *verdict.gate.hooks):
            return
        if trouble := call_after_run(context, label, result, self._children, self._scratch):
            self._say(trouble)


def _result(record: RunRecord) -> Result:
    return record.as_result(record.status, record.reason, record.message)
