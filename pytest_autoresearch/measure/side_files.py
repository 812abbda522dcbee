"""Files in which one run of the code may have left its result for the next."""

import os
import re
import sys
from collections.abc import Mapping, Sequence

from pytest_autoresearch.git.runner import run_git
from pytest_autoresearch.measure.rounds import Round
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.sides.gate_writes import OutsideWrites
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.text import some
from pytest_autoresearch.worker.answers.files import stamps
from pytest_autoresearch.worker.isolation import is_under
from pytest_autoresearch.worker.protocol import Use

Uses = Mapping[str, Use]

_SYSTEM = ("/etc", "/lib", "/nix", "/opt", "/usr", "/Library", "/System")
# These keep machine code by a digest of its source, so a changed kernel has a file of its own.
_OF_A_COMPILER = re.compile(r"[\\/][._]?(cupy|jax|pytensor|taichi|torch|triton|warp)[^\\/]*[\\/]")
_READS = (Use.READ, Use.READ_BY_A_PROGRAM)
_WRITES = (Use.OWN, Use.WRITTEN, Use.WRITTEN_BY_A_PROGRAM)


def check(sides: Sequence[Tree], found: Round, since: int) -> list[CheckResult]:
    """`since` is when the first benchmark began, in nanoseconds."""
    stale, results = _made_by_a_run(sides[0], found), []
    if len(sides) == 1:
        return []
    if stale:
        evidence = (
            f"The benchmarks read {some(stale)}, which a run of the tests made, so a change to "
            "how that is made was not measured. Make it anew in `tmp_path`. If it is an input, "
            "`touch` it."
        )
        results.append(CheckResult(Check.LIMITS, Outcome.NOT_DONE, evidence, _tests(stale)))
    if not sides[0].project.rules.settings.allow_caching and (
        alone := _of_the_candidate(sides, found, since)
    ):
        evidence = (
            f"Only the candidate uses {some(alone)}, which is not in its commit, and may hold "
            "what an earlier call worked out. `git add` it if it is data. If a cache is the goal, "
            "set autoresearch_allow_caching."
        )
        results.append(CheckResult(Check.CACHING, Outcome.NOT_DONE, evidence, _tests(alone)))
    return results


def _tests(by_path: Mapping[str, list[str]]) -> list[str]:
    return sorted({test for tests in by_path.values() for test in tests})


def _made_by_a_run(side: Tree, found: Round) -> dict[str, list[str]]:
    """Outside the copies, what one version of the project has made is there for any other."""
    made, stale = OutsideWrites(side.project.scratch), dict[str, list[str]]()
    for test, run in found.runs.items():
        base, candidate = run.replies[0].touched, run.replies[-1].touched
        for path in base | candidate:
            uses = {base.get(path), candidate.get(path)}
            if uses == {Use.WRITTEN_EARLIER} or (base.get(path) == Use.READ and made.has(path)):
                stale.setdefault(path, []).append(test)
            if not uses.isdisjoint((Use.WRITTEN, Use.WRITTEN_EARLIER)):
                made.add(path)
    made.save()
    return stale


def _of_the_candidate(sides: Sequence[Tree], found: Round, since: int) -> dict[str, list[str]]:
    # Programs that are no Python open files unheard.
    starts_any = any(run.replies[-1].starts_processes for run in found.runs.values())
    left = [_left_in(side, since) if starts_any else {} for side in sides]
    alone: dict[str, list[str]] = {}
    for test, run in found.runs.items():
        base, candidate = (
            (files if run.replies[-1].starts_processes else {}) | reply.touched
            for files, reply in zip(left, run.replies, strict=True)
        )
        own, others = _alone(sides[1], candidate, base), _alone(sides[0], base, candidate)
        written = [path for path in own if candidate[path] in _WRITES]
        if len(written) <= sum(base[path] in _WRITES for path in others):
            own = [path for path in own if path not in written]  # Their names may be random.
        for path in own:
            alone.setdefault(path, []).append(test)
    return alone


def _left_in(side: Tree, since: int) -> dict[str, Use]:
    folders = [str(folder) for folder in (side.top, side.temporary) if folder]
    paths = (path for path, (changed, _) in stamps(folders) if changed >= since)
    return {path.removeprefix(f"{side.top}{os.sep}"): Use.OWN for path in paths}


def _alone(side: Tree, own: Uses, other: Uses) -> list[str]:
    """The files that only this side used, unless git, its build or the system gave them."""
    names = set(map(os.path.basename, other))  # Each side has its own temporary folder.
    paths = [p for p in own if os.path.basename(p) not in names and (side.top / p).is_file()]
    # Whether an import reads the source depends on who has written the bytecode by then.
    paths = [p for p in paths if not (p.endswith(".py") and own[p] in _READS)]
    inside = [path for path in paths if not os.path.isabs(path)]
    listing = run_git(side.top, "ls-files", "-zo", "--", *inside) if inside else b""
    untracked = [
        path
        for path in filter(None, os.fsdecode(listing).split("\0"))
        if path in side.inputs or (side.top / path).stat().st_ctime_ns > side.built_at
    ]
    outside = (path for path in paths if os.path.isabs(path) and not _OF_A_COMPILER.search(path))
    given = (*_SYSTEM, sys.prefix, sys.base_prefix, *side.packages)
    return [*untracked, *(path for path in outside if not any(is_under(path, g) for g in given))]
