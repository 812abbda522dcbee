"""What a run starts from, and the jobs and log records that follow from it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Judged, RunRecord, fields_of
from pytest_autoresearch.journal.session import Session, confidence
from pytest_autoresearch.model.job import GatePlace, Job, Kind, Label, Rules, new_seed
from pytest_autoresearch.model.proposal import Proposal
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.run.configuration import Configuration
from pytest_autoresearch.run.flags import Flags
from pytest_autoresearch.text import some
from pytest_autoresearch.workspace.snapshot import Snapshot

_MOST_FAILED = 10
Referee = Callable[[Job], Verdict]
# What a run reports, and the verdict behind that.
Ending = tuple[Judged, Verdict]


@dataclass(frozen=True)
class RunContext:
    configuration: Configuration
    flags: Flags
    repo: Repo
    files: SessionFiles
    session: Session
    snapshot: Snapshot
    # The settings that the session's header holds, or will.
    defaults: dict[str, str]
    draft: Job
    asi: dict[str, Any]
    began: float
    # For its record.
    notes: list[str] = field(default_factory=list)
    # For the merge queue, whose candidates are commits, and which leaves the working tree alone.
    is_queued: bool = False
    proposal: Proposal | None = None

    @property
    def rules(self) -> Rules:
        return self.draft.rules

    @property
    def has_baseline(self) -> bool:
        """Whether the session's rules apply. They need not in a dry run."""
        if self.is_queued and not self.flags.dry_run:
            return True  # Also for a loser, whose base need not be the last keep.
        return self.session.commit == self.snapshot.head

    def between(self, base: str, candidate: str, branch: str) -> "RunContext":
        """As if `base` were checked out, and the working tree held `candidate`."""
        repo, taken = self.repo, replace(self.snapshot, raw={}, staged={})
        taken = replace(
            taken,
            head=base,
            branch=branch or None,
            tree=repo.tree_of(candidate),
            changes=repo.changes(base, candidate),
            tracked=repo.paths(candidate),
        )
        return replace(self, snapshot=taken)

    def job(self, kind: type[Kind], base: str, candidate: str, label: Label, **more: Any) -> Kind:
        place = GatePlace.COPY if self.is_queued else GatePlace.CHECKOUT
        given = {"base": base, "candidate": candidate, "gate": place, "label": label}
        return self.draft.as_kind(kind, **given, seed=new_seed(), **more)

    def label(self, kind: str, paths: list[str]) -> Label:
        dry_run, note = self.flags.dry_run, self.flags.note
        if self.proposal:
            note = self.proposal.description
        elif kind == "baseline" and self.snapshot.changes:
            note = None  # That is about the pending change.
        is_logged_run = kind in ("baseline", "experiment") and not dry_run
        number = self.session.next_number if is_logged_run else None
        return Label(kind, number, note or some(paths) or kind, dry_run)

    def run_record(self, session_name: str, job: Job, verdict: Verdict) -> RunRecord:
        taken, session, segment = self.snapshot, self.session, self.session.segment
        record = RunRecord(
            **fields_of(verdict),
            run=session.next_number,
            commit=taken.head[:7],
            description=job.label.description,
            timestamp=log.now(),
            segment=segment.index,
            asi=self.asi,
            session=session_name,
            branch=taken.branch,
            base=job.base,
            candidate=taken.head,
            files=taken.paths if job.label.kind == "experiment" else [],
            failed=verdict.failed[:_MOST_FAILED],
            proposal=self.proposal.commit if self.proposal else None,
            iteration=self.proposal.iteration if self.proposal else None,
            agent=self.proposal.agent if self.proposal else None,
            duration=round(time.time() - self.began, 1),
        )
        found = confidence([*segment.runs, segment.next_run(record, record.run)], segment.direction)
        return structs.replace(
            record, confidence=found and round(found, 2), notes=[*self.notes, *record.notes]
        )
