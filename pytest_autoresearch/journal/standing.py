"""A session as it stands today: its log, read in the light of what git says."""

from itertools import pairwise
from pathlib import Path, PurePosixPath

from pytest_autoresearch.git import position
from pytest_autoresearch.journal import keeps
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import GitFacts, Run, Session
from pytest_autoresearch.model.kinds import PYTEST_CONFIG_NAMES, is_session_path
from pytest_autoresearch.model.testfiles import looks_like_a_test


def read_session(files: SessionFiles) -> Session:
    """For whatever shows or acts on a best value or a total."""
    session = Session(files.log)
    traced = keeps.trace(files.root, session).items()
    undone = {number: keep.missed_by for number, keep in traced if keep.is_undone}
    joined = set()
    for earlier, later in pairwise(session.comparable):
        first = later.runs[0]
        before = [r for r in earlier.runs if r.kept and undone.get(r.number) != first.number]
        if before and _is_same_code(files.root, before[-1], first):
            joined.add(later.index)
    return Session(files.log, GitFacts(undone, joined)) if undone or joined else session


def _is_same_code(folder: Path, one: Run, other: Run) -> bool:
    """A new segment usually comes with a new benchmark or setting."""
    changed = position.changed_paths(folder, one.record.candidate, other.record.candidate)
    return changed is not None and all(
        looks_like_a_test(path)
        or is_session_path(path)
        or PurePosixPath(path).name in PYTEST_CONFIG_NAMES
        for path in changed
    )
