"""Where the benchmarks spend their time. The last profile is kept, so a brief runs nothing."""

from pathlib import Path

from msgspec import structs

from pytest_autoresearch.agents.pytest_run import run_pytest
from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Profile
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.text import one_line


def measure(files: SessionFiles, children: Children, timeout: float = float("inf")) -> Profile:
    """Profile the working tree. A failure has a `message` in place of `functions`."""
    record, finished = run_pytest(files, ["--autoresearch-profile"], children, timeout)
    if record is None:
        return Profile(message=f"pytest ended with {finished.how}.", output=finished.tail)
    return (
        record
        if isinstance(record, Profile)
        else Profile(message=record.message, output=record.output)
    )


def remember(files: SessionFiles, profile: Profile, commit: str) -> None:
    write_atomically(_path(files), log.encode(structs.replace(profile, commit=commit)))


def recall(files: SessionFiles) -> Profile | None:
    stored = log.parse(_path(files).read_bytes()) if _path(files).is_file() else None
    return stored if isinstance(stored, Profile) else None


def bring_up_to_date(
    files: SessionFiles, children: Children, commit: str, timeout: float = float("inf")
) -> None:
    """Profile a clean tree, once for each commit."""
    if (recall(files) or Profile()).commit != commit:
        remember(files, measure(files, children, timeout), commit)


def lines(profile: Profile) -> list[str]:
    return [
        f"{spot.own:6.1%} own, {spot.total:6.1%} with callees  "
        + one_line(f"{spot.file}:{spot.line} {spot.name}", 200)
        for spot in profile.functions or ()
    ]


def _path(files: SessionFiles) -> Path:
    return files.runtime / "profile.json"
