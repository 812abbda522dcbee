"""Compare two answers, each a map from paths to leaves."""

import math
import re
import statistics
from collections.abc import Mapping

Leaves = Mapping[str, str | float]

WRAPPED = re.compile(r"(type|len|unseen|digest|sum|repr|cycle)\((.*)\)", re.DOTALL)
STEP = re.compile(r"[.\[{]")
# A look gives these only where it needs them, so one side may lack them.
OPTIONAL = frozenset({"unseen", "digest", "sum", "repr", "cycle"})
NOISE_SHARE = 1e-3
WIDTH = 60
CONTEXT = 20


def differences(base: Leaves, candidate: Leaves, tolerance: float) -> list[str]:
    """The base's paths at which the candidate differs, in walk order.

    A path that only the candidate has is never one of them. An added item or key shows in a
    length, and an added attribute is allowed. So the paths that differ between two runs of
    the base cover its unstable keys too, provided the same run is passed as `base`.
    """
    noise = tolerance * NOISE_SHARE * _typical_size(base)
    differing = []
    for path, expected in base.items():
        found = candidate.get(path)
        if found == expected:
            continue
        if found is None:
            differs = _is_lacking(path, candidate)
        elif isinstance(expected, float) and isinstance(found, float):
            differs = not math.isclose(expected, found, rel_tol=tolerance, abs_tol=noise)
        else:
            differs = True
        if differs:
            differing.append(path)
    return differing


def describe(path: str, base: Leaves, candidate: Leaves) -> str:
    """For example `result[3].kind: 'Literal' != 'Name'`, with the base's value first."""
    if path not in candidate:
        # Where a piece of a text is missing, the whole text says more.
        owner = _nearest_owner(_unwrap(path)[1], candidate)
        if owner in base and owner in candidate:
            path = owner
    expected, found = _shown(path, base), _shown(path, candidate)
    start = 0
    if max(len(expected), len(found)) > WIDTH:
        start = max(0, _common_length(expected, found) - CONTEXT)
    if len(path) > 2 * WIDTH:
        path = f"{path[:WIDTH]}...{path[-WIDTH:]}"
    return f"{path}: {_excerpt(expected, start)} != {_excerpt(found, start)}"


def _typical_size(leaves: Leaves) -> float:
    """When terms cancel, what is left is rounding error in proportion to the terms."""
    sizes = [abs(leaf) for leaf in leaves.values() if isinstance(leaf, float) and leaf]
    return max(1.0, statistics.median_low(sizes)) if sizes else 1.0


def _unwrap(path: str) -> tuple[str, str]:
    wrapped = WRAPPED.fullmatch(path)
    return (wrapped[1], wrapped[2]) if wrapped else ("", path)


def _has(path: str, leaves: Leaves) -> bool:
    return path in leaves or f"type({path})" in leaves


def _is_lacking(path: str, leaves: Leaves) -> bool:
    """Whether a path is absent from the value itself, and not just from the look at it."""
    wrapper, inner = _unwrap(path)
    if wrapper in OPTIONAL:
        return False
    if wrapper != "len" and _has(inner, leaves):
        return True
    return f"unseen({_nearest_owner(inner, leaves)})" not in leaves


def _nearest_owner(path: str, leaves: Leaves) -> str:
    """The longest start of the path that the look reached."""
    ends = [step.start() for step in STEP.finditer(path)] + [len(path)]
    for end in reversed(ends):
        if _has(path[:end], leaves) or f"unseen({path[:end]})" in leaves:
            return path[:end]
    return ""


def _shown(path: str, leaves: Leaves) -> str:
    if path in leaves:
        return str(leaves[path])
    # One side has a plain value where the other has a container or an object.
    wrapper, inner = _unwrap(path)
    if wrapper == "type" and inner in leaves:
        return str(leaves[inner])
    if f"type({path})" in leaves:
        return f"<{leaves[f'type({path})']}>"
    return "(missing)"


def _common_length(one: str, other: str) -> int:
    shorter = min(len(one), len(other))
    return next((index for index in range(shorter) if one[index] != other[index]), shorter)


def _excerpt(text: str, start: int) -> str:
    before = "..." if start else ""
    after = "..." if len(text) > start + WIDTH else ""
    return before + text[start : start + WIDTH] + after
