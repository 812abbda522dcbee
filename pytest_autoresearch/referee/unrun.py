"""The lines that a candidate changed, and those of them that nothing ran."""

import re
from collections.abc import Iterable, Mapping, Sequence

from pytest_autoresearch.git.repo import ABSENT, SYMLINK, Change, Repo
from pytest_autoresearch.model.job import Rules
from pytest_autoresearch.model.testfiles import is_test_module
from pytest_autoresearch.text import some
from pytest_autoresearch.worker.protocol import ChangedLines, UnrunLines

_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_MOST_FILES = 50
# Tracing about doubles the time that it covers, and a keep takes longer than its baseline.
_SHARE_OF_BASELINE, _SHORTEST_RUN_SECONDS = 0.2, 2.5


def python_sources(changes: Iterable[Change], rules: Rules) -> list[Change]:
    return [
        change
        for change in changes
        if change.path.endswith(".py")
        and change.new.mode not in (ABSENT, SYMLINK)
        and not is_test_module(change.path, rules.test_names)
    ]


def changed_lines(repo: Repo, changes: Iterable[Change], rules: Rules) -> ChangedLines | None:
    sources = python_sources(changes, rules)
    if not 0 < len(sources) <= _MOST_FILES:
        return None
    seconds = max(rules.pinned.seconds if rules.pinned else 0, _SHORTEST_RUN_SECONDS)
    lines = {change.path: [n for hunk in hunks(repo, change) for n in hunk] for change in sources}
    return ChangedLines(lines, _SHARE_OF_BASELINE * seconds)


def hunks(repo: Repo, change: Change) -> list[range]:
    """The new file's lines. Where some were only deleted, an empty range at the line before."""
    if change.old.mode == ABSENT:
        return [range(1, repo.raw("cat-file", "blob", change.new.sha).count(b"\n") + 2)]
    plain = ("--unified=0", "--inter-hunk-context=0", "--no-ext-diff", "--no-color", "--text")
    found = _HUNK.findall(repo.raw("diff", *plain, change.old.sha, change.new.sha))
    return [range(int(start), int(start) + int(size or 1)) for start, size in found]


def run_by_none(reports: Sequence[UnrunLines]) -> UnrunLines:
    """What several processes found, each of which ran some of the tests."""
    lines = {
        path: sorted(set(first).intersection(*(each.lines.get(path, ()) for each in reports)))
        for path, first in (reports[0].lines.items() if reports else ())
    }
    lines = {path: found for path, found in lines.items() if found}
    return UnrunLines(lines, not lines or all(each.is_certain for each in reports))


def sentence(unrun: UnrunLines) -> str:
    if not unrun.is_certain:
        return "Which changed lines ran was not checked, as that would have slowed the run."
    lines = spelt(unrun.lines)
    return lines and f"No test or benchmark ran these changed lines: {lines}."


def spelt(lines: Mapping[str, list[int]]) -> str:
    spans = []
    for path, numbers in lines.items():
        starts = [number for number in numbers if number - 1 not in numbers]
        ends = [number for number in numbers if number + 1 not in numbers]
        for start, end in zip(starts, ends, strict=True):
            spans.append(f"{path}:{start}" if start == end else f"{path}:{start}-{end}")
    return some(spans, 10)
