"""Titles for groups, and branch names that are free."""

import posixpath
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import PurePosixPath

from pytest_autoresearch.journal.session import Run
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.model.testfiles import looks_like_a_test
from pytest_autoresearch.text import one_line, slug
from pytest_autoresearch.views.facts import run_facts

NAMESPACE = "autoresearch-review"
_WIDTH = 72


def default_title(runs: Sequence[Run], metric: str) -> str:
    """The runs' hypotheses, the largest gain first. Where those are too long, what they improve."""
    ordered = sorted(runs, key=lambda run: -abs(run_facts(run)["change"] or 0))
    told = "; ".join(dict.fromkeys(one_line(run.record.description) for run in ordered))
    if told and (len(runs) == 1 or len(told) <= _WIDTH):
        return one_line(told, _WIDTH)
    files = [path for run in ordered for path in run.record.files if not looks_like_a_test(path)]
    modules = ", ".join(
        dict.fromkeys(PurePosixPath(path).with_suffix("").as_posix() for path in files)
    )
    what = (
        modules
        if 0 < len(modules) < _WIDTH - 20
        else (files and posixpath.commonpath(files)) or "the project"
    )
    return one_line(f"Speed up {what}" if metric == TIME else f"Improve {metric} in {what}", _WIDTH)


def free_names(objective: str, titles: Sequence[str], taken: Collection[str]) -> list[str]:
    """Numbered names in a folder of branches that nothing uses yet."""
    # Some file systems do not tell letter case apart, and refs are files.
    folders = {"/".join(name.lower().split("/")[:2]) for name in taken}
    if NAMESPACE in folders:
        raise AutoresearchError(
            f"The branch {NAMESPACE} is in the way of the new branches' names. "
            f"Rename it: git branch -m {NAMESPACE} NEW-NAME"
        )
    stem = f"{NAMESPACE}/{slug(objective) or 'session'}"
    choices = (stem if attempt == 1 else f"{stem}-{attempt}" for attempt in count(1))
    folder = next(choice for choice in choices if choice not in folders)
    return [
        f"{folder}/{number:02}-{slug(title) or 'change'}" for number, title in enumerate(titles, 1)
    ]
