"""Where the kept runs are in today's history, after rebases, cherry-picks and reverts."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from pytest_autoresearch.git.position import Logged, is_commit_id, patch_ids, recent_commits
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Run, Session

_TRAILER = re.compile(r"^Autoresearch-Run: (\d+) of (\S+)", re.MULTILINE)
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{7,64})")
_MOST_PATCHES = 300


@dataclass
class Whereabouts:
    # By run, its commit of today; and for those that were undone, the commit that did it.
    commits: dict[int, Logged] = field(default_factory=dict)
    reverts: dict[int, str] = field(default_factory=dict)
    # By commit, how far it lies below the tip.
    depths: dict[str, int] = field(default_factory=dict)


def locate(folder: Path, session: Session, tip: str = "HEAD") -> Whereabouts:
    keeps = [run for run in session.runs if run.kept and run.ours and not run.is_baseline]
    history = recent_commits(folder, [tip]) if keeps else []
    by_id = {each.commit: each for each in history}
    by_trailer = {found: each for each in history for found in _TRAILER.findall(each.message)[-1:]}
    found = Whereabouts(depths={each.commit: depth for depth, each in enumerate(history)})
    for run in keeps:
        trailer = (str(run.number), run.record.session)
        if logged := by_id.get(run.record.candidate) or by_trailer.get(trailer):
            found.commits[run.number] = logged
    if history and (lost := [run for run in keeps if run.number not in found.commits]):
        found.commits |= _by_patch(folder, lost, history)
    # A revert names a commit that a later rebase may have replaced, and may be reverted itself.
    runs = {run.record.candidate: run.number for run in keeps}
    runs |= {logged.commit: number for number, logged in found.commits.items()}
    for each in reversed(history):
        for named in _REVERTS.findall(each.message):
            number = next((n for commit, n in runs.items() if commit.startswith(named)), None)
            if number is not None:
                runs[each.commit] = number
                if found.reverts.pop(number, None) is None:
                    found.reverts[number] = each.commit
    return found


def _by_patch(folder: Path, lost: list[Run], history: list[Logged]) -> dict[int, Logged]:
    saved = {run.record.candidate: run.number for run in lost if is_commit_id(run.record.candidate)}
    recent = history[:_MOST_PATCHES]
    digests = patch_ids(folder, [*saved, *(each.commit for each in recent)])
    by_digest = {digests.get(each.commit): each for each in recent if each.commit in digests}
    matches = {number: by_digest.get(digests.get(commit)) for commit, number in saved.items()}
    return {number: logged for number, logged in matches.items() if logged}


def mark_reverts(files: SessionFiles, session: Session) -> Session:
    """For views. Until a baseline has seen a revert, the later values still hold the lost gain."""
    found = locate(files.root, session)
    for number, revert in found.reverts.items():
        session.run(number).is_reverted = True
        for run in (run for run in session.runs if run.number >= number):
            if found.depths.get(run.record.candidate, len(found.depths)) <= found.depths[revert]:
                break
            run.is_outdated = True
    return session


def read_session(files: SessionFiles) -> Session:
    return mark_reverts(files, Session(files.log))
