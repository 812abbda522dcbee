"""`bisect` and `history` on a repository, each giving the object of its `--json`."""

from collections.abc import Callable
from pathlib import Path

from msgspec import to_builtins

from pytest_autoresearch.git.branches import contains
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.past.bisection import Bisection, Kind
from pytest_autoresearch.past.comparing import open_comparisons
from pytest_autoresearch.past.steps import undecided
from pytest_autoresearch.past.survey import Surveyor
from pytest_autoresearch.run.compare import Choice, commit_of
from pytest_autoresearch.storage import Json

# The choice of benchmarks, how many comparisons run at once, on which cluster, and who is told.
How = tuple[Choice, int, str | None, Callable[[str], None]]


class _Graph:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo

    def line(self, good: str, bad: str) -> list[str]:
        return self._repo.run(
            "rev-list", "--first-parent", "--reverse", f"{good}..{bad}", "--"
        ).split()

    def parents(self, commit: str) -> list[str]:
        return self._repo.run("rev-parse", f"{commit}^@").split()

    def fork_point(self, one: str, other: str) -> str | None:
        return self._repo.ask("merge-base", one, other)

    def subject(self, commit: str) -> str:
        return self._repo.run("log", "-1", "--no-show-signature", "--format=%s", commit, "--")


def _ends(repo: Repo, older: str, newer: str) -> tuple[str, str]:
    first, last = commit_of(repo, older), commit_of(repo, newer)
    if first == last or not contains(repo, last, first):
        raise AutoresearchError(
            f"{older} does not come before {newer} in its history. Name the older commit first; "
            "in a shallow clone, run `git fetch --unshallow`."
        )
    return first, last


def bisect(folder: Path, good: str, bad: str, how: How) -> Json:
    repo = Repo(folder, may_be_bare=True)
    ends, graph = _ends(repo, good, bad), _Graph(repo)
    with open_comparisons(repo, folder, *how) as compare:
        glance = compare.glance if compare.settings.metric == TIME else None
        search = Bisection(graph, compare, compare.settings, how[1], glance)
        found = search.search(*ends)
        why = compare.explain(*found.between, {} if found.kind == Kind.NONE else found.rows)
    if found.kind == Kind.UNMEASURED:
        raise compare.why_nothing(how[0])
    commit = found.between[1] if found.kind == Kind.COMMIT else None
    return {
        "kind": found.kind,
        "commit": commit,
        "subject": commit and graph.subject(commit),
        "range": found.between,
        "ratio": found.ratio,
        "unit": compare.settings.unit,
        "benchmarks": to_builtins(found.rows),
        "why": to_builtins(why.causes),
        "notes": why.notes,
        "undecided": undecided(found.rows, compare.settings),
        "skipped": search.skipped,
        "comparisons": compare.count,
    }


def history(folder: Path, span: str, tags_only: bool, how: How) -> Json:
    repo = Repo(folder, may_be_bare=True)
    older, dots, newer = span.partition("..")
    if not (older and dots) or newer.startswith("."):
        raise AutoresearchError(f"{span} is not a range. Give one such as v1.0..HEAD or HEAD~200..")
    (first, last), graph = _ends(repo, older, newer or "HEAD"), _Graph(repo)
    commits = [first, *graph.line(first, last)]
    if tags_only:
        tagged = (
            set(repo.run("rev-list", "--no-walk", "--tags").split()) if repo.run("tag") else set()
        )
        commits = [commit for commit in commits if commit in tagged or commit in (first, last)]
    with open_comparisons(repo, folder, *how) as compare:
        compare.remember_in(repo)
        found = Surveyor(commits, compare, compare.settings).survey()
    if not found.first:
        raise compare.why_nothing(how[0])
    return {
        "steps": [
            {
                "commit": commits[step.stop],
                "benchmark": step.benchmark,
                "ratio": step.row.ratio,
                "interval": step.row.interval,
                "subject": graph.subject(commits[step.stop]),
                "since": commits[step.start],
                "span": step.stop - step.start,
            }
            for step in found.steps
        ],
        "commits": commits,
        "first": found.first,
        "unit": compare.settings.unit,
        "stride": found.stride,
        "unmeasured": [(commits[start], commits[stop]) for start, stop in found.unmeasured],
        "undecided": [
            {
                "since": commits[each.start],
                "commit": commits[each.stop],
                "benchmark": each.benchmark,
            }
            for each in found.undecided
        ],
        "comparisons": compare.count,
    }
