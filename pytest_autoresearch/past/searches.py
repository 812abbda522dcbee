"""`bisect` and `history` on a repository, each giving the object of its `--json`."""

from pathlib import Path

from msgspec import to_builtins

from pytest_autoresearch.git.branches import contains
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.settings import TIME
from pytest_autoresearch.past.bisection import Bisection, Kind
from pytest_autoresearch.past.measured_pairs import Comparisons, SearchOptions, open_comparisons
from pytest_autoresearch.past.steps import drift, undecided, unexplained
from pytest_autoresearch.past.survey import Step, Surveyor
from pytest_autoresearch.run.compare import Choice, commit_of
from pytest_autoresearch.storage import Json

_FIGURES = ("base", "candidate", "ratio", "interval")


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


def bisect(folder: Path, good: str, bad: str, options: SearchOptions) -> Json:
    repo = Repo(folder, may_be_bare=True)
    ends, graph = _ends(repo, good, bad), _Graph(repo)
    with open_comparisons(repo, folder, options) as compare:
        compare_roughly = compare.compare_roughly if compare.settings.metric == TIME else None
        search = Bisection(graph, compare, compare.settings, options.jobs, compare_roughly)
        found = search.search(*ends)
        why = compare.explain(*found.between, {} if found.kind == Kind.NONE else found.rows)
    if found.kind == Kind.UNMEASURED:
        raise _no_ends(compare, options.choice, dict(zip((good, bad), ends, strict=True)))
    at_ends = [compare.runnable[end] for end in ends]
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
        "notes": [*compare.notes[ends], *why.notes],
        "undecided": undecided(found.rows, compare.settings),
        "whole": to_builtins(found.whole),
        "unexplained": unexplained(found.whole, found.rows, compare.settings),
        "uncompared": sorted(at_ends[0] ^ at_ends[1]),
        "skipped": search.skipped,
        "comparisons": compare.count,
    }


def _no_ends(compare: Comparisons, choice: Choice, ends: dict[str, str]) -> AutoresearchError:
    error = compare.why_nothing(choice)
    broken = [name for name, commit in ends.items() if not compare.runnable[commit]]
    if len(broken) == 1:
        return AutoresearchError(
            f"{broken[0]} can run none of the benchmarks. Name a commit near it that can, or take "
            f"other benchmarks with --benchmarks-from.\n{error}"
        )
    return error


def _tags(repo: Repo, first: str, last: str) -> dict[str, str]:
    """By commit, a tag of each from `first` to `last`."""
    between = {first, *repo.run("rev-list", f"{first}..{last}", "--").split()}
    listing = repo.run(
        "for-each-ref", "--format=%(refname:short) %(objectname) %(*objectname)", "refs/tags"
    )
    named = {words[-1]: words[0] for words in map(str.split, listing.splitlines())}
    return {commit: name for commit, name in named.items() if commit in between}


def history(
    folder: Path, span: str, tags_only: bool, options: SearchOptions, outputs: list[Path]
) -> Json:
    repo = Repo(folder, may_be_bare=True)
    older, dots, newer = span.partition("..")
    if not (older and dots) or newer.startswith("."):
        raise AutoresearchError(f"{span} is not a range. Give one such as v1.0..HEAD or HEAD~200..")
    (first, last), graph = _ends(repo, older, newer or "HEAD"), _Graph(repo)
    places = {commit: place for place, commit in enumerate([first, *graph.line(first, last)])}
    tags = _tags(repo, first, last) if tags_only else None
    commits = [each for each in places if tags is None or each in tags or each in (first, last)]
    with open_comparisons(repo, folder, options) as compare:
        compare.remember_in(repo, options.scheduler, outputs)
        found = Surveyor(commits, compare, compare.settings, compare.runnable).survey()
    if not found.first:
        raise compare.why_nothing(options.choice)
    newest = commits[(len(commits) - 2) // found.stride * found.stride], last

    def figures(step: Step) -> Json:
        where = {"since": commits[step.start], "commit": commits[step.stop]}
        measured = {key: getattr(step.row, key) for key in _FIGURES}
        return {"benchmark": step.benchmark, **where, **measured}

    def drift_of(whole: Step) -> float | None:
        steps = [step.row for step in found.steps if step.benchmark == whole.benchmark]
        return drift(whole.row, steps, compare.settings)

    return {
        "ends": [figures(whole) | {"drift": drift_of(whole)} for whole in found.ends],
        "stretches": list(map(figures, found.stretches)),
        "steps": [
            {
                **figures(step),
                "subject": graph.subject(commits[step.stop]),
                "span": places[commits[step.stop]] - places[commits[step.start]],
            }
            for step in found.steps
        ],
        "commits": commits,
        "tags": tags,
        "first": found.first,
        "unit": compare.settings.unit,
        "direction": compare.settings.direction,
        "stride": found.stride,
        "unmeasured": [(commits[start], commits[stop]) for start, stop in found.unmeasured],
        "notes": [f"In {newest[0][:7]}..{last[:7]}: {note}" for note in compare.notes[newest]],
        "gaps": [
            {"since": commits[start], "commit": commits[stop], "benchmark": test}
            for start, stop, test in found.gaps
        ],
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
