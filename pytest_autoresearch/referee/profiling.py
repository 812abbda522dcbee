"""Where the benchmarks spend their time in the project's own code."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import collect_alone
from pytest_autoresearch.measure.tests import TestSource
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.ids import module_of
from pytest_autoresearch.model.job import Selection
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.verdict import HotSpot
from pytest_autoresearch.referee.protected import Protected
from pytest_autoresearch.sides.tree import Tree

_MOST_FUNCTIONS = 50


def hot_spots(
    launcher: Launcher,
    side: Tree,
    selection: Selection,
    protect: Callable[[Iterable[str]], Protected],
) -> list[HotSpot]:
    tests = selection.among(collect_alone(launcher, side, selection))
    profiles = [rows for rows in TestSource(launcher, [side], selection).profiles(tests) if rows]
    if not profiles:
        message = "There is no benchmark to profile. Set autoresearch_benchmarks to their files."
        if side.project.rules.settings.command:
            message = "A command cannot be profiled. Run it under `python -m cProfile` instead."
        raise Refusal(Reason.NO_BENCHMARKS, message)

    protected = protect(map(module_of, tests))
    calls: Counter[tuple[str, str, int]] = Counter()
    own, total = calls.copy(), calls.copy()
    for file, line, name, *figures in (row for rows in profiles for row in rows):
        if Path(file).is_relative_to(side.rootdir):
            path = Path(file).relative_to(side.rootdir).as_posix()
            if not protected.covers(side.project.rules.root + path):
                for sums, figure in zip((calls, own, total), figures, strict=True):
                    sums[name, path, line] += figure
    return [
        HotSpot(*key, calls[key], *(round(sums[key] / len(profiles), 4) for sums in (own, total)))
        for key, _ in own.most_common(_MOST_FUNCTIONS)
    ]
