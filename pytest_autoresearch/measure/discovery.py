"""The first pair: which benchmarks both sides can run, and which collide with their twin."""

import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from pytest_autoresearch.measure import lanes, side_files
from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.measure.pairing import Pair, PairSetup, TestRun, open_pair, own_ids
from pytest_autoresearch.measure.rounds import Order, Round, Rounds
from pytest_autoresearch.measure.turns import SIDE_SECONDS
from pytest_autoresearch.model import checks, settings
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.ids import function_of, is_command, module_of
from pytest_autoresearch.model.job import Selection
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.samples import CANDIDATE, Benchmark, Plan, Sample
from pytest_autoresearch.text import short, some
from pytest_autoresearch.worker.protocol import Marker, Mode, Outcome, Start, Use
from pytest_autoresearch.worker.unfinished import MOST_ITEMS

_NAMES_AN_EXCEPTION = re.compile(r"[\w.]+(: |$)|assert ")
_ASV_KINDS = (
    "Of asv's benchmarks, time_* count where the metric or a guard is time, peakmem_* where it is "
    "peak_memory, and track_* where it is the function's name. mem_* and timeraw_* are not run."
)


@dataclass
class _Listing:
    """For each side, the benchmarks that it collected and the errors that it met."""

    markers: list[dict[str, Marker]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, *pairs: Pair) -> "_Listing":
        markers = [found for pair in pairs for found in pair.collected]
        return cls(
            markers, [errors for pair in pairs for errors in pair.errors], pairs[-1].left_out
        )


class Discovery:
    """The `excused` sides may fail. What they cannot run is new, or removed."""

    def __init__(
        self, launcher: Launcher, rounds: Rounds, selection: Selection, excused: Collection[str]
    ) -> None:
        self._launcher, self._rounds, self._sides = launcher, rounds, rounds.sides
        self._selection, self._excused = selection, excused
        self._plan, self._markers = Plan(Sample()), dict[str, Marker]()
        # By test, what showed that the sides collide.
        self._collisions: dict[str, str] = {}
        self._is_timing = False

    def run(self, start: Start, seed: int) -> tuple[Plan, Round]:
        rounds, pair_setup = self._rounds, PairSetup(seed, is_first=True)
        self._is_timing = start.mode != Mode.ONCE
        found, collision = Round(), ""
        if not rounds.is_exclusive:
            try:
                found = self._together(start, pair_setup)
            except Failure as failure:
                if len(self._sides) == 1:
                    raise
                # If it is the candidate's own, it will come again.
                rounds.is_exclusive, collision = True, str(failure)
        if rounds.is_exclusive:
            self._choose(self._list_apart(pair_setup))
            self._collisions = dict.fromkeys(self._markers if collision else (), collision)
        again = [test for test in self._markers if test not in found.runs]
        if again or rounds.is_exclusive:
            found.add(rounds.apart(Order(dict.fromkeys(again, start), pair_setup), self._excused))
        for test, marker in self._markers.items():
            if not self._admit(test, found.runs[test], marker):
                del found.runs[test]
        rounds.exclusive.update(test for test in again if test in found.runs)
        self._tell_of_sharing(found)
        self._plan.checks.extend(side_files.check(self._sides, found, rounds.began))
        return self._plan, found

    def _together(self, start: Start, pair_setup: PairSetup) -> Round:
        """Without the tests that ask to be alone, or may have met their twin."""
        has_twin, began = len(self._sides) > 1, time.monotonic()
        with open_pair(self._launcher, self._sides, self._selection, pair_setup) as pair:
            self._rounds.start_seconds, listing = time.monotonic() - began, _Listing.of(pair)
            if not (has_twin and any(listing.errors)):
                return self._run_listed(pair, listing, start, pair_setup)
        if sum(map(bool, self._list_apart(pair_setup).errors)) < sum(map(bool, listing.errors)):
            raise Failure(Reason.ERROR, _cause(max(listing.errors)))
        with open_pair(self._launcher, self._sides, self._selection, pair_setup) as pair:
            return self._run_listed(pair, _Listing.of(pair), start, pair_setup)

    def _run_listed(
        self, pair: Pair, listing: _Listing, start: Start, pair_setup: PairSetup
    ) -> Round:
        self._choose(listing)
        has_twin = len(self._sides) > 1
        tests = [t for t, marker in self._markers.items() if not (has_twin and marker.is_exclusive)]
        excused = [side.name for side in self._sides] if has_twin else self._excused
        found = self._run_in(pair, Order(dict.fromkeys(tests, start), pair_setup), excused)
        for test in tests if has_twin else ():
            if sign := _sign_of_collision(found.runs[test]):
                self._collisions[test] = sign
                del found.runs[test]
        return found

    def _run_in(self, pair: Pair, order: Order, excused: Collection[str]) -> Round:
        """Other pairs help with what the baseline has shown to be self-contained."""
        rounds, size, found = self._rounds, len(order.starts), Round()
        first, *others = rounds.shards(order.only(rounds.self_contained), rounds.lanes) or [order]
        if not others:
            with self._launcher.leases.take(1) as cpus:
                return rounds.in_pair(pair, order, size, next(iter(cpus), None), excused)
        tasks: list[Callable[[int, int], Round]] = [
            lambda _, cpu: rounds.in_pair(pair, first, size, cpu, excused),
            *(partial(rounds.in_new_pair, shard, size, excused=excused) for shard in others),
        ]
        for part in lanes.run(self._launcher, tasks):
            found.add(part)
        # The candidate may have changed that.
        found.runs = {test: run for test, run in found.runs.items() if _is_self_contained(run)}
        if (rest := order.only(order.starts.keys() - found.runs.keys())).starts:
            with self._launcher.leases.take(1) as cpus:
                found.add(rounds.in_new_pair(rest, size, 0, next(iter(cpus), None), excused))
        return found

    def _list_apart(self, pair_setup: PairSetup) -> _Listing:
        pairs = []
        for side in self._sides:
            with open_pair(self._launcher, [side], self._selection, pair_setup) as pair:
                pair.finish()
                pairs.append(pair)
        return _Listing.of(*pairs)

    def _choose(self, listing: _Listing) -> None:
        plan = self._plan = Plan(Sample())
        for side, errors in zip(self._sides, listing.errors, strict=True):
            if errors and side.name not in self._excused:
                message = f"The {side.name} could not collect the benchmarks."
                raise Failure(Reason.ERROR, message, errors, side.name)
            if errors:
                cause = _cause(errors).rstrip(".")
                plan.notes.append(f"The {side.name} could not collect all tests: {cause}.")
        if listing.left_out and self._selection.ids is None:
            names = some(dict.fromkeys(map(function_of, listing.left_out)))
            plan.notes.append(f"Left out: {names}. {_ASV_KINDS}")
        on_base, on_candidate = listing.markers[0], listing.markers[-1]
        tests = self._selection.among(on_candidate)
        found = set(map(function_of, tests))
        if lost := [test for test in self._selection.ids or () if function_of(test) not in found]:
            cause = "as not collected in a copy"
            self._not_measured(lost, f"Left out, {cause}: {some(lost)}. Deselect it.")
        self._rounds.cases = {test: marker.case for test, marker in on_candidate.items()}
        ids_on_base = own_ids(self._rounds.cases, on_base)
        plan.new.extend(test for test in tests if test not in ids_on_base)
        if self._sides[-1].name in self._excused:
            matched = set(ids_on_base.values())
            plan.removed.extend(test for test in on_base if test not in matched)
        self._markers = {test: on_candidate[test] for test in tests if test in ids_on_base}

    def _admit(self, test: str, run: TestRun, marker: Marker) -> bool:
        plan, base, candidate, name = self._plan, run.replies[0], run.replies[-1], short(test)
        limit = _max_regression(test, marker)
        if candidate.outcome == base.outcome == Outcome.PASSED:
            if change := self._change_of_kind(run):
                message = f"{name} answers otherwise than the base: {change}"
                if CANDIDATE not in self._excused and not base.is_async:
                    raise Failure(Reason.ANSWERS, message, candidate.output)
                failed = (checks.Check.ANSWERS, checks.Outcome.FAILED)
                plan.checks.append(checks.CheckResult(*failed, message, [test]))
            elif candidate.exit_code:
                said = f": {_cause(candidate.output)}" if candidate.output else "."
                plan.notes.append(f"{name} ends with exit code {candidate.exit_code}{said}")
            is_held_out = self._sides[0].project.rules.settings.is_held_out(module_of(test))
            facts = (marker.is_guard or is_held_out, candidate.description, marker.weight, limit)
            is_alone = (
                marker.is_exclusive or test in self._collisions or not _is_self_contained(run)
            )
            if (
                not (run.timing or candidate.metrics or candidate.found)
                and self._is_timing
                and not is_command(test)
            ):
                where = [
                    side.name
                    for side, reply in zip(self._sides, run.replies, strict=True)
                    if not reply.setup_seconds  # Known only once the call has begun.
                ]
                is_unused = len(where) == len(self._sides)
                on_one = "" if is_unused else f" on the {' or '.join(where)}"
                evidence = f"{name} was not measured, as it never called `benchmark`{on_one}."
                self._not_measured([test], evidence, waived=is_unused)
            self._tell_of_unseen_work(test, run)
            plan.benchmarks.append(Benchmark(test, *facts, not is_alone, _seconds(run)))
            return True
        if candidate.outcome == Outcome.PASSED:
            plan.new.append(test)
        elif base.outcome == Outcome.PASSED and CANDIDATE in self._excused:
            plan.removed.append(test)
        elif base.outcome == Outcome.PASSED:
            evidence = f"{name} was not measured, as only the candidate skips it."
            self._not_measured([test], f"{evidence} Have it run, or delete it.")
        elif candidate.outcome == Outcome.SKIPPED:
            self._not_measured([test], "", waived=True)
        else:
            cause = _cause(candidate.output)
            self._not_measured([test], f"{name} was left out, as it fails on both sides: {cause}")
        return False

    def _tell_of_unseen_work(self, test: str, run: TestRun) -> None:
        base, candidate, name = run.replies[0], run.replies[-1], short(test)
        if base.is_endless or candidate.is_endless:
            evidence = (
                f"{name} returns an iterator that was cut at {MOST_ITEMS:,} items, so not all of "
                "its work was timed. Have the benchmark take the items that it needs, as with "
                "`list(itertools.islice(...))`."
            )
            self._not_measured([test], evidence)
        is_traced = settings.MEMORY in self._sides[0].project.rules.settings.needed_metrics
        if base is not candidate and (left := candidate.steps_left) != 0:
            # Its time can be counted with the call's, and its memory cannot.
            if left is None or (is_traced and left > 1.1 * (base.steps_left or 0) + 100):
                evidence = (
                    f"{name} stores an iterator or a future whose work cannot be measured, and "
                    "may be more than on the base. Have the benchmark finish it, or say what "
                    "counts with `@pytest.mark.autoresearch(answer=KEY)`."
                )
                self._not_measured([test], evidence)
            elif run.timing:
                self._plan.put_off[test] = []
        has_moved = candidate.starts_processes and not base.starts_processes
        if is_traced and has_moved and not is_command(test):
            evidence = (
                f"Only the candidate starts a process in {name}, whose memory is only sampled and "
                "may be missed. To compare it, time a command."
            )
            self._not_measured([test], evidence)

    def _not_measured(self, tests: list[str], evidence: str, waived: bool = False) -> None:
        not_done = (checks.Check.LIMITS, checks.Outcome.NOT_DONE)
        self._plan.checks.append(checks.CheckResult(*not_done, evidence, tests, waived))

    def _change_of_kind(self, run: TestRun) -> str:
        base, candidate = run.replies[0], run.replies[-1]
        if candidate.is_async and not base.is_async:
            return "it now returns a coroutine, which leaves the work undone for its callers."
        if base.is_async and not candidate.is_async:
            return "it no longer returns a coroutine."
        if candidate.exit_code and not base.exit_code:
            return f"it now ends with exit code {candidate.exit_code}."
        return ""

    def _tell_of_sharing(self, found: Round) -> None:
        rounds, notes = self._rounds, self._plan.notes
        if apart := [test for test in found.runs if test in rounds.exclusive]:
            signs = [self._collisions[test] for test in apart if test in self._collisions]
            why = f" Together they collide: {signs[0].rstrip('.')}." if signs else ""
            notes.append(f"One side was alive at a time, which is noisier, in {some(apart)}.{why}")
        given, is_pinned = self._sides[0].inputs, bool(self._sides[0].project.rules.pinned)
        read = {
            path: None
            for run in found.runs.values()
            for path, use in run.replies[0].touched.items()
            if use == Use.OWN_READ and path in given
        }
        if read and not is_pinned:
            notes.append(
                f"The benchmarks read the untracked {some(read)}, which every side gets as it was "
                "before the run. If the project makes it, a change to that is not measured."
            )


def _is_self_contained(run: TestRun) -> bool:
    """A metric that a test works out itself may well be a time by the wall clock."""
    is_timed_by_cpu = run.pace is not None and not run.pace.waits
    passed = (reply for reply in run.replies if reply.outcome == Outcome.PASSED)
    return is_timed_by_cpu and sum(reply.is_self_contained for reply in passed) == len(run.replies)


def _seconds(run: TestRun) -> float:
    """What a later pair will take, which makes fewer calls of a long benchmark, and no looks."""
    if not run.pace:
        return run.seconds
    setup = max(reply.setup_seconds for reply in run.replies)
    calls = run.pace.seconds * (2 if run.pace.needs_repeats else 1) + SIDE_SECONDS / 2
    return 2 * (setup + calls + run.pace.outside)


def _sign_of_collision(run: TestRun) -> str:
    base, candidate = run.replies
    if base.outcome == candidate.outcome == Outcome.SKIPPED:
        return ""
    for reply in run.replies:
        if reply.outcome != Outcome.PASSED or (
            reply.exit_code and base.exit_code != candidate.exit_code
        ):
            return _cause(reply.output) or "one side fails"
    for path in sorted(base.touched.keys() & candidate.touched.keys()):
        if Use.WRITTEN in (base.touched[path], candidate.touched[path]):
            return f"both use {path}"
    return ""


def _max_regression(test: str, marker: Marker) -> settings.Amount | None:
    mistake = marker.mistake
    try:
        limit = settings.threshold(marker.max_regression.strip()) if marker.max_regression else None
    except ValueError:
        mistake = f"max_regression={marker.max_regression!r}"
    if mistake:
        raise Refusal(
            Reason.BAD_SETTING,
            f'{short(test)} has an autoresearch marker with {mistake}. It takes `role="guard"`, '
            '`answer=False` or `answer=KEY_FUNCTION`, `exclusive=True`, `max_regression="30%"` '
            "and a positive `weight`.",
        )
    return limit


def _cause(report: str) -> str:
    """The line of pytest's report that names the exception."""
    lines = report.strip().splitlines() or [""]
    marked = (line.removeprefix("E ").strip() for line in lines if line.startswith("E "))
    named = [line for line in marked if _NAMES_AN_EXCEPTION.match(line)]
    return (named or lines)[-1].removeprefix("E ").strip()[:300]
