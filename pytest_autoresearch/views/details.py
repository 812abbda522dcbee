"""All that is known about single runs: their notes, benchmarks and diffs."""

import re
from collections.abc import Sequence

from msgspec import to_builtins

from pytest_autoresearch.git.position import is_commit_id
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Run
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.storage import Json
from pytest_autoresearch.views.facts import run_details, run_facts

# Every line of a diff has a prefix, so a bare commit id can only be the start of the next diff.
_HEADING = re.compile(rb"^[0-9a-f]{40,64}\n", re.MULTILINE)
_NOT_FETCHED = (
    "The change is not in this clone. Fetch it from the one that ran it: "
    "git fetch REMOTE 'refs/autoresearch/*:refs/autoresearch/*'"
)


def details(files: SessionFiles, runs: Sequence[Run]) -> list[Json]:
    """For each run its facts, with either a `diff` or the reason for `no_diff`."""
    pairs = {run: pair for run in runs if (pair := _commits(run))}
    try:
        found = _diffs(Repo(files.root), list(pairs.values())) if pairs else []
    except Refusal:
        # A log can be read anywhere, also outside its repository.
        found = [None] * len(pairs)
    patches = dict(zip(pairs, found, strict=True))
    return [
        run_facts(run)
        | run_details(run)
        | {"benchmarks": to_builtins(run.record.benchmarks), "diff": patches.get(run) or None}
        | {"no_diff": None if patches.get(run) else _why_none(run, patches.get(run))}
        for run in runs
    ]


def _commits(run: Run) -> tuple[str, str] | None:
    base, candidate, commit = run.record.base, run.record.candidate, run.record.commit
    if run.ours and is_commit_id(base) and is_commit_id(candidate):
        return base, candidate
    # Other tools name the commit of a keep. That of their first run was made before the session.
    if not run.ours and run.kept and run.previous is not None and is_commit_id(commit):
        return f"{commit}^", commit
    return None


def _why_none(run: Run, patch: str | None) -> str:
    if run.is_baseline:
        return "A baseline changes nothing."
    if not run.ours:
        return "Another tool logged this run, and its change is not in this repository."
    return _NOT_FETCHED if patch is None else "The run changed no file."


def _diffs(repo: Repo, pairs: Sequence[tuple[str, str]]) -> list[str | None]:
    """Of each (old, new) pair, from one git process. None where this clone lacks a commit."""
    names = "".join(f"{name}^{{commit}}\n" for pair in pairs for name in pair)
    found = repo.run("cat-file", "--batch-check=%(objectname)", stdin=names.encode()).splitlines()
    requests = {
        index: f"{new} {old}\n"
        for index, (old, new) in enumerate(zip(found[::2], found[1::2], strict=True))
        if old.isalnum() and new.isalnum()
    }
    output = repo.raw(
        *("-c", "core.quotePath=false", "diff-tree", "--stdin", "--always", "-p", "-M"),
        stdin="".join(requests.values()).encode(),
    )
    patches = dict(zip(requests, _HEADING.split(output)[1:], strict=True))
    return [
        patches[index].decode(errors="replace") if index in patches else None
        for index in range(len(pairs))
    ]
