"""The branch that a session's commits go to."""

import datetime
import itertools

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.text import slug

PREFIX = "autoresearch/"


def exists(repo: Repo, branch: str) -> bool:
    return repo.resolve(f"refs/heads/{branch}") is not None


def name_for(repo: Repo, goal: str) -> str:
    """`autoresearch/<slug>-<date>`, with a number after it if another branch has that name."""
    first = f"{PREFIX}{slug(goal) or 'session'}-{datetime.date.today():%Y%m%d}"
    names = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name == repo.branch() or not exists(repo, name))


def enter(repo: Repo, branch: str) -> None:
    create = () if exists(repo, branch) else ("--create",)
    repo.run("switch", "--quiet", "--no-overwrite-ignore", *create, branch)


def abandon(repo: Repo, branch: str, previous: str | None) -> None:
    """Go back from a branch that was just made. Git refuses to delete it if it has commits."""
    repo.run("switch", "--quiet", previous or "--detach")
    repo.run("branch", "--delete", branch)
