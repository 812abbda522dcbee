"""What git says has become of each keep, after rebases, cherry-picks, reverts and resets."""

import re
from collections.abc import Collection, Iterable
from enum import StrEnum, auto
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pytest_autoresearch.git import position
from pytest_autoresearch.git.position import Logged, is_commit_id
from pytest_autoresearch.journal.session import Run, Session
from pytest_autoresearch.text import count

_TRAILER = re.compile(r"^Autoresearch-Run: (\d+) of (\S+)", re.MULTILINE)
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{7,64})")
_MOST_PATCHES = 300


class Fate(StrEnum):
    PRESENT = auto()
    # On the session's `kept` ref, which its branch has yet to follow.
    WAITING = auto()
    REVERTED = auto()
    # Its commit is gone, and so is its change.
    DROPPED = auto()
    # Its commit is gone, but its change may have been squashed into another.
    UNKNOWN = auto()


class Keep(NamedTuple):
    fate: Fate
    # Its commit of today, and how far that lies below the tip.
    commit: Logged | None = None
    depth: int = 0
    # Of one that was reverted or dropped: the first baseline that was measured without it.
    missed_by: int | None = None

    @property
    def is_undone(self) -> bool:
        return self.fate in (Fate.REVERTED, Fate.DROPPED)


def waiting_ref(session_name: str) -> str:
    return f"refs/autoresearch/{session_name}/kept"


def trace(folder: Path, session: Session, tip: str | None = None) -> dict[int, Keep]:
    """By run. Without a `tip`, in the history of HEAD and of the session's branch."""
    keeps = [run for run in session.runs if run.kept and run.ours and not run.is_baseline]
    if not keeps:
        return {}
    tips = [tip] if tip else [f"refs/heads/{session.branch}", "HEAD"]
    history = position.recent_commits(folder, tips)
    depths = {each.commit: depth for depth, each in enumerate(history)}
    commits = _by_id_or_trailer(keeps, history)
    unmerged = _never_merged(folder, session, set(commits))
    if history and (lost := [run for run in keeps if run.number not in {*commits, *unmerged}]):
        # A commit that is one run's is not also that of an earlier one with the same change.
        claimed = set(commits.values())
        commits |= _by_patch(folder, lost, [each for each in history if each not in claimed])
    reverts = _reverts(keeps, commits, history)
    lost = [run for run in keeps if run.number not in {*commits, *unmerged}]
    dropped = _dropped(folder, lost, tips) if history else set()
    dropped |= _never_squashed(folder, lost, tips, depths.keys(), commits.values())
    baselines = [run for run in session.runs if run.is_baseline and run.ours]

    def is_after(baseline: Run, revert: Logged) -> bool:
        if (depth := depths.get(baseline.record.candidate)) is None:  # It has been rebased away.
            return baseline.timestamp > revert.written * 1000
        return depth <= depths[revert.commit]

    found = {}
    for number in (run.number for run in keeps):
        commit, later = commits.get(number), [run for run in baselines if run.number > number]
        depth = depths[commit.commit] if commit else 0
        if revert := reverts.get(number):
            missed_by = next((run.number for run in later if is_after(run, revert)), None)
            found[number] = Keep(Fate.REVERTED, commit, depth, missed_by)
        elif commit:
            found[number] = Keep(Fate.PRESENT, commit, depth)
        elif number in dropped:
            without = (run.number for run in later if _lacks(folder, run, session.run(number)))
            found[number] = Keep(Fate.DROPPED, missed_by=next(without, None))
        else:
            found[number] = Keep(Fate.WAITING if number in unmerged else Fate.UNKNOWN)
    return found


def waiting(folder: Path, session: Session) -> list[Run]:
    """The merge queue's last keeps that the branch has not followed, oldest first."""
    if not _never_merged(folder, session, set()):
        return []
    fates = trace(folder, session).items()
    return [session.run(number) for number, keep in fates if keep.fate == Fate.WAITING]


def how_to_merge(session: Session, keeps: list[Run]) -> str:
    ref, them = waiting_ref(session.name), "them" if keeps[1:] else "it"
    return (
        f"{count(len(keeps), 'keep')} not yet in your checkout. Commit or stash your edits, and "
        f"run `git merge {ref}`. To give {them} up, delete that ref with `git update-ref -d`."
    )


def _never_merged(folder: Path, session: Session, merged: set[int]) -> list[int]:
    last, branch = session.recorded, session.branch
    if not (last and last.record.proposal and branch):
        return []
    commits = position.never_on_branch(folder, waiting_ref(session.name), branch)
    newest_first = (run for run in reversed(session.runs) if run.kept and run.ours)

    def is_waiting(run: Run) -> bool:
        return run.record.candidate in commits and run.number not in merged

    return [run.number for run in takewhile(is_waiting, newest_first)]


def _by_id_or_trailer(keeps: list[Run], history: list[Logged]) -> dict[int, Logged]:
    by_id = {each.commit: each for each in history}
    by_trailer = {found: each for each in history for found in _TRAILER.findall(each.message)[-1:]}
    found = {
        run.number: by_id.get(run.record.candidate)
        or by_trailer.get((str(run.number), run.record.session))
        for run in keeps
    }
    return {number: commit for number, commit in found.items() if commit}


def _by_patch(folder: Path, lost: list[Run], history: list[Logged]) -> dict[int, Logged]:
    saved = {run.record.candidate: run.number for run in lost if is_commit_id(run.record.candidate)}
    recent = history[:_MOST_PATCHES]
    digests = position.patch_ids(folder, [*saved, *(each.commit for each in recent)])
    by_digest = {digests.get(each.commit): each for each in recent if each.commit in digests}
    matches = {number: by_digest.get(digests.get(commit)) for commit, number in saved.items()}
    return {number: logged for number, logged in matches.items() if logged}


def _reverts(
    keeps: list[Run], commits: dict[int, Logged], history: list[Logged]
) -> dict[int, Logged]:
    """A revert names a commit that a later rebase may have replaced, and may be reverted itself."""
    runs = {run.record.candidate: run.number for run in keeps}
    runs |= {logged.commit: number for number, logged in commits.items()}
    reverts: dict[int, Logged] = {}
    for each in reversed(history):
        for named in _REVERTS.findall(each.message):
            number = next((n for commit, n in runs.items() if commit.startswith(named)), None)
            if number is not None:
                runs[each.commit] = number
                if reverts.pop(number, None) is None:
                    reverts[number] = each
    return reverts


def _origins(lost: list[Run]) -> dict[str, str]:
    """By each one's commit, the one that its unbroken chain of lost keeps was made on."""
    origins: dict[str, str] = {}
    for run in lost:
        origins[run.record.candidate] = origins.get(run.record.base, run.record.base)
    return origins


def _dropped(folder: Path, lost: list[Run], tips: list[str]) -> set[int]:
    """Those whose files are as they were before them, or before the lost keeps under them."""
    origins = _origins(lost)
    bases = {run.number: {run.record.base, origins[run.record.candidate]} for run in lost}
    commits = {base for each in bases.values() for base in each if is_commit_id(base)}
    paths = {path for run in lost for path in run.record.files}
    blobs = position.blob_ids(folder, [*commits, *tips], paths)
    now = next((blobs[tip] for tip in tips if tip in blobs), {})
    return {
        run.number
        for run in lost
        for base in bases[run.number] & blobs.keys()
        if run.record.files and all(blobs[base].get(p) == now.get(p) for p in run.record.files)
    }


def _never_squashed(
    folder: Path,
    lost: list[Run],
    tips: list[str],
    history: Collection[str],
    keeps: Iterable[Logged],
) -> set[int]:
    """Those that were made on today's history, into which no commit has brought their files."""
    origins = _origins(lost)
    lost = [run for run in lost if origins[run.record.candidate] in history]
    paths, others = {path for run in lost for path in run.record.files}, {k.commit for k in keeps}
    commits = [run.record.candidate for run in lost if is_commit_id(run.record.candidate)]
    blobs, found = position.blob_ids(folder, commits, paths), set()
    for index, run in enumerate(lost):
        # A squash of several has the files of the last.
        versions = {
            facts.split()[-1]
            for later in lost[index:]
            for path, facts in blobs.get(later.record.candidate, {}).items()
            if path in run.record.files
        }
        since = origins[run.record.candidate]
        written = position.blobs_written(folder, tips, since, run.record.files) if versions else {}
        if versions and all(versions.isdisjoint(written[each]) for each in written.keys() - others):
            found.add(run.number)
    return found


def _lacks(folder: Path, baseline: Run, keep: Run) -> bool:
    tip = baseline.record.candidate
    return is_commit_id(tip) and keep.record.candidate not in {
        each.commit for each in position.recent_commits(folder, [tip])
    }
