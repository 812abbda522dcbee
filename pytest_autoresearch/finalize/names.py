"""Titles for groups, and branch names that are free."""

from collections.abc import Collection, Sequence
from itertools import count

from pytest_autoresearch.journal.session import Run
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.text import one_line, slug
from pytest_autoresearch.views.facts import run_facts

NAMESPACE = "autoresearch-review"


def default_title(runs: Sequence[Run]) -> str:
    """The hypothesis of the run that changed the metric most."""
    main = max(runs, key=lambda run: abs(run_facts(run)["change"] or 0))
    rest = f", and {len(runs) - 1} more" if len(runs) > 1 else ""
    return (one_line(main.record.description, 72) or f"run {main.number}") + rest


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
