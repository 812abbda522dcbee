"""What each branch will hold, and the proof that together they make the session's final tree."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import NamedTuple

from pytest_autoresearch.finalize.groups import Group, group_runs
from pytest_autoresearch.finalize.history import History
from pytest_autoresearch.git.branches import merge_blobs
from pytest_autoresearch.git.repo import ABSENT, Blob, Change, Repo
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.text import one_line, some
from pytest_autoresearch.workspace import landing


@dataclass(frozen=True)
class Part:
    group: Group
    tree: str
    files: list[str]
    # Files in which the user's own edits could not be told apart from the runs'.
    mixed: list[str]


@dataclass(frozen=True)
class Plan:
    parts: list[Part]
    # The start, plus all parts.
    whole: str
    # Files with changes of the user's that no part holds.
    left_out: list[str]
    # Runs of which nothing remains in the final tree.
    undone: list[int]


class _Shares(NamedTuple):
    """A changed file as the runs alone, and the user alone, would have left it."""

    start: Blob
    runs: Blob
    user: Blob
    mixed: bool = False


def make_plan(repo: Repo, history: History, wanted: Sequence[Group]) -> Plan:
    by_runs = _by_path(change for changes in history.kept.values() for change in changes)
    by_user = _by_path(history.own)
    shares = {
        net.path: _share_out(repo, net, by_runs.get(net.path, []), by_user.get(net.path, []))
        for net in repo.changes(history.start, history.final)
    }
    touched = {run: {change.path for change in changes} for run, changes in history.kept.items()}
    parts = []
    undone: list[int] = []
    for group in group_runs(touched, wanted):
        paths = sorted({path for run in group.runs for path in touched[run]} & shares.keys())
        if paths := [path for path in paths if shares[path].runs != shares[path].start]:
            tree = repo.edit_tree(history.start, {path: shares[path].runs for path in paths})
            parts.append(Part(group, tree, paths, [path for path in paths if shares[path].mixed]))
        else:
            undone += group.runs
    if not parts:
        raise AutoresearchError("Later commits undid every kept run: there is nothing to finalize.")
    left_out = {path: share for path, share in shares.items() if share.user != share.start}
    whole = _add_up(repo, history, parts, left_out)
    final = {change.path: change.new for change in repo.changes(history.start, history.final)}
    tests = {path: final[path] for path in history.own_tests if path in left_out}
    return Plan(
        _with_tests(repo, history.start, parts, tests),
        repo.edit_tree(whole, tests),
        sorted(left_out.keys() - tests.keys()),
        sorted([*undone, *history.reverted]),
    )


def _with_tests(repo: Repo, start: str, parts: list[Part], tests: dict[str, Blob]) -> list[Part]:
    """Each of the user's test files goes with the one change that it covers, or else by itself."""
    homes: dict[int | None, dict[str, Blob]] = {}
    for path, blob in tests.items():
        text = b"" if blob.mode == ABSENT else repo.raw("cat-file", "blob", blob.sha)
        words = set(re.findall(r"[^\W_]+|\w+", path)) | set(
            re.findall(r"\w+", text.decode(errors="replace"))
        )
        covered = [n for n, part in enumerate(parts) if path in part.files]
        covered = covered or [
            number
            for number, part in enumerate(parts)
            if len(parts) == 1 or any(PurePosixPath(file).stem in words for file in part.files)
        ]
        homes.setdefault(covered[0] if len(covered) == 1 else None, {})[path] = blob
    parts = [
        replace(part, tree=repo.edit_tree(part.tree, own), files=sorted({*part.files, *own}))
        for number, part in enumerate(parts)
        for own in [homes.get(number, {})]
    ]
    if alone := homes.get(None):
        title = f"Add tests in {some((PurePosixPath(path).name for path in sorted(alone)), 20)}"
        parts.append(
            Part(Group((), one_line(title, 72)), repo.edit_tree(start, alone), sorted(alone), [])
        )
    return parts


def moved_onto(repo: Repo, plan: Plan, start: str, onto: str) -> Plan:
    """Parts that are there already are left out."""
    try:
        parts = [
            replace(part, tree=landing.moved(repo, start, part.tree, onto)) for part in plan.parts
        ]
        whole = landing.moved(repo, start, plan.whole, onto)
    except landing.Conflict as conflict:
        raise AutoresearchError(
            f"The changes to {some(conflict.paths)} conflict with {onto[:7]}, so no branch was "
            "made. Rebase the session's branch onto it, and run finalize again."
        ) from None
    if not (parts := [part for part in parts if part.tree != repo.tree_of(onto)]):
        raise AutoresearchError(f"{onto[:7]} has every kept change: there is nothing to finalize.")
    return replace(plan, parts=parts, whole=whole)


def _by_path(changes: Iterable[Change]) -> dict[str, list[Change]]:
    steps: dict[str, list[Change]] = {}
    for change in changes:
        steps.setdefault(change.path, []).append(change)
    return steps


def _share_out(repo: Repo, net: Change, by_runs: list[Change], by_user: list[Change]) -> _Shares:
    runs, user = _replay(repo, net.old, by_runs), _replay(repo, net.old, by_user)
    if runs and user and merge_blobs(repo, net.old, runs, user) == net.new:
        return _Shares(net.old, runs, user)
    # The user changed or undid what a run wrote: ship the file as it ended up.
    return _Shares(net.old, net.new, net.old, mixed=True)


def _replay(repo: Repo, blob: Blob, steps: list[Change]) -> Blob | None:
    for step in steps:
        if not (merged := merge_blobs(repo, step.old, blob, step.new)):
            return None
        blob = merged
    return blob


def _add_up(repo: Repo, history: History, parts: list[Part], left_out: dict[str, _Shares]) -> str:
    """The tree of all parts, once that and the user's changes are seen to give the final tree."""
    blobs = {c.path: c.new for part in parts for c in repo.changes(history.start, part.tree)}
    whole = repo.edit_tree(history.start, blobs)
    for path, share in left_out.items():
        merged = merge_blobs(repo, share.start, blobs.get(path, share.start), share.user)
        blobs[path] = merged or share.user
    if differences := repo.changes(repo.edit_tree(history.start, blobs), history.final):
        raise AutoresearchError(
            f"The groups do not add up to {history.final[:7]}: they differ from it in "
            f"{some(change.path for change in differences)}. No branch was made; "
            "review the session's own branch instead."
        )
    return whole
