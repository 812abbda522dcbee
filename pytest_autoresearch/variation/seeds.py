"""Which recorded calls to start from, and in what order."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from pytest_autoresearch.model.cases import Case
from pytest_autoresearch.variation import edits
from pytest_autoresearch.variation.changes import Changes
from pytest_autoresearch.variation.messages import FindMatches
from pytest_autoresearch.variation.runners import Runner

_MOST_SEEDS, _MOST_SEARCHED, _MOST_MATCHED = 2_000, 600, 200
# Of those that were not seen to run the change, where others were.
_MOST_FAR = 50
_CONTEXT = 8


class Seed(NamedTuple):
    case: Case
    # As `path:qualified name`, the functions that it ran when it was recorded.
    reached: frozenset[str]


def in_order(seeds: Iterable[Seed], changes: Changes, since: Collection[str]) -> list[Case]:
    """`since` are the functions that have changed after the recording, and may call others now."""
    files = {name.rpartition(":")[0] for name in changes.functions}
    tiers: list[dict[object, list[Seed]]] = [defaultdict(list) for _ in range(4)]
    for case, reached in sorted(seeds, key=lambda seed: (_size(seed.case), seed.case.lines)):
        if changed := reached & changes.functions:
            tier = 0
        elif not reached.isdisjoint(since):
            tier = 1
        elif changes.is_beyond_functions:
            tier = 2 if any(name.rpartition(":")[0] in files for name in reached) else 3
        else:
            continue
        tiers[tier][case.functions[-1], changed].append(Seed(case, reached))
    # Short and direct calls come first, but a function's later ones give way to another's first.
    ranked = (
        (number, turn * _size(case) * len(reached), case.lines, case)
        for number, tier in enumerate(tiers)
        for cases in tier.values()
        for turn, (case, reached) in enumerate(cases, 1)
    )
    near = sum(len(cases) for tier in tiers[:2] for cases in tier.values())
    most = min(near + _MOST_FAR, _MOST_SEEDS) if near else _MOST_SEEDS
    return [each[-1] for each in sorted(ranked, key=lambda each: each[:-1])[:most]]


def _size(case: Case) -> int:
    return sum(map(len, case.lines))


def matched_by(patterns: list[str], cases: Sequence[Case], runner: Runner) -> list[Case]:
    """Lines tell nothing of a changed pattern. These have a text that it matches, cut to that."""
    if not patterns:
        return []
    # The first are those that run a function which uses it.
    texts = {
        v: c for c in cases[:_MOST_SEARCHED][::-1] for v in edits.values_in(c) if isinstance(v, str)
    }
    ordered = sorted(texts, key=lambda text: (len(text), text))
    pieces: dict[str, str] = {}
    for place, start, stop in runner.matches(FindMatches(patterns, ordered)):
        text = ordered[place]
        pieces.setdefault(text[start:stop], text)
        pieces.setdefault(text[max(0, start - _CONTEXT) : stop + _CONTEXT], text)
    chosen = list(pieces.items())[:: len(pieces) // _MOST_MATCHED + 1]
    return [edits.with_text(texts[text], text, piece) for piece, text in chosen]
