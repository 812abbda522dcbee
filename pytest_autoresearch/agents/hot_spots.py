"""The profile of the newest keep, which is made once and stored for every brief."""

from pathlib import Path

from msgspec import structs

from pytest_autoresearch.agents.pytest_run import run_pytest
from pytest_autoresearch.journal import log, runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Profile
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.settings import MEMORY, TIME
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.storage import is_writable, write_atomically


def remember(files: SessionFiles, profile: Profile, commit: str) -> None:
    """Without the benchmarks' names, since some may be held out."""
    stored = structs.replace(profile, commit=commit, profiles={}, notes=[], line=b"")
    write_atomically(_path(files), log.encode(stored))


def recall(files: SessionFiles) -> Profile | None:
    stored = log.parse(_path(files).read_bytes()) if _path(files).is_file() else None
    return stored if isinstance(stored, Profile) else None


def is_of(files: SessionFiles, commit: str) -> bool:
    return (recall(files) or Profile()).commit == commit


def is_affordable(session: Session) -> bool:
    """A profile takes several runs, and says little about a training's loss."""
    baseline, metric = session.last_baseline, session.segment.metric
    is_exact_test = session.pinned.benchmarks and not (baseline and baseline.record.spread)
    return metric in (TIME, MEMORY) or bool(is_exact_test)


def is_renewable(files: SessionFiles, session: Session) -> bool:
    """Whether the stored profile is out of date, with no loop to see to that."""
    return (
        session.commit not in (None, (recall(files) or Profile()).commit)
        and not runtime.living_loop(files)
        and is_writable(files.runtime)
    )


def bring_up_to_date(files: SessionFiles, children: Children, commit: str) -> None:
    """A commit that cannot be profiled is not tried again."""
    if is_of(files, commit) or not is_affordable(Session(files.log)):
        return
    flags = ["--autoresearch-profile", f"--autoresearch-candidate={commit}"]
    record, _ = run_pytest(files, flags, children)
    if not (record and record.reason in (Reason.LOCKED, Reason.INTERRUPTED)):
        remember(files, record if isinstance(record, Profile) else Profile(), commit)


def _path(files: SessionFiles) -> Path:
    return files.runtime / "profile.json"
