"""Compare two answers, each a map from paths to leaves."""

import math
import re
import statistics
from collections.abc import Mapping

Leaves = Mapping[str, str | float]

WRAPPED = re.compile(r"(type|len|unseen|digest|sum|repr|cycle|raises|computed)\((.*)\)", re.DOTALL)
STEP = re.compile(r"[.\[{]")
# A look gives these only where it needs them, so one side may lack them.
OPTIONAL = frozenset({"unseen", "digest", "sum", "repr", "cycle", "raises", "computed"})
NOISE_SHARE = 1e-3
# Rounding leaves nothing this much smaller than the terms, so such a value was meant.
SMALLEST_REMAINDER = 1e-20
WIDTH = 60
CONTEXT = 20


def differences(base: Leaves, candidate: Leaves, tolerance: float) -> list[str]:
    """The base's paths at which the candidate differs, in walk order.

    A path that only the candidate has is never one of them. An added item or key shows in a
    length, and an added attribute is allowed. So the paths that differ between two runs of
    the base cover its unstable keys too, provided the same run is passed as `base`.
    """
    typical = _typical_size(base)
    differing = []
    for path, expected in base.items():
        found = _leaf(path, candidate)
        if found == expected or path.startswith("default("):
            continue
        if found is None:
            differs = _is_lacking(path, candidate)
        elif isinstance(expected, float) and isinstance(found, float):
            smallest = min(abs(each) for each in (expected, found) if each)
            may_be_remainder = smallest >= SMALLEST_REMAINDER * typical
            noise = tolerance * NOISE_SHARE * typical if may_be_remainder else 0.0
            differs = not math.isclose(expected, found, rel_tol=tolerance, abs_tol=noise)
        else:
            differs = True
        if differs:
            differing.append(path)
    return differing


def taken_for_rounding(base: Leaves, candidate: Leaves, tolerance: float) -> list[str]:
    """The paths of floats that are the same only because both are near zero."""
    differing = set(differences(base, candidate, tolerance))
    return [
        path
        for path, expected in base.items()
        if isinstance(expected, float)
        and isinstance(found := candidate.get(path), float)
        and not math.isclose(expected, found, rel_tol=tolerance)
        and path not in differing
    ]


def newly_computed(base: Leaves, candidate: Leaves) -> list[str]:
    """The paths that the base stores, and that a property of the candidate works out later."""
    computed = (path for path in candidate if path.startswith("computed(") and path not in base)
    return [inner for _, inner in map(_unwrap, computed) if _has(inner, base)]


def _leaf(path: str, leaves: Leaves) -> str | float | None:
    return leaves[path] if path in leaves else leaves.get(f"default({path})")


def describe(path: str, base: Leaves, candidate: Leaves) -> str:
    """For example `result[3].kind: 'Literal' != 'Name'`, with the base's value first."""
    if _leaf(path, candidate) is None:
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
    if (leaf := _leaf(path, leaves)) is not None:
        return str(leaf)
    wrapper, inner = _unwrap(path)
    if raised := leaves.get(f"raises({inner})"):
        return f"(raises {raised})"
    # One side has a plain value where the other has a container or an object.
    if wrapper == "type" and (leaf := _leaf(inner, leaves)) is not None:
        return str(leaf)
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
