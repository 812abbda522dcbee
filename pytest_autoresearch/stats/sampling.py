"""Ask a source for fresh pairs until the rule decides."""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev

from pytest_autoresearch.model.ids import function_of
from pytest_autoresearch.model.outcomes import KEPT_FOR, Reason
from pytest_autoresearch.model.samples import (
    OutOfTime,
    Plan,
    Request,
    Sample,
    Source,
    Timing,
    Wanted,
)
from pytest_autoresearch.model.settings import MEMORY, TIME, Settings
from pytest_autoresearch.stats import suspicion
from pytest_autoresearch.stats.evidence import SCORE, Pair, Series
from pytest_autoresearch.stats.resting import may_rest
from pytest_autoresearch.stats.rule import Decision, Reading, Rule
from pytest_autoresearch.stats.stopping import GainRule
from pytest_autoresearch.text import change

Recorded = Mapping[str, Mapping[str, float]]

SAMPLES_ALONE = 3
# Of a metric that the project reports, enough to tell its noise.
SEEDS_ALONE = 4
# Seconds a side for all stretches together, and at least for one.
_STRETCH_BUDGET, _STRETCH_SHARE = 1.0, 0.15
# However short `max_time` is, the two pairs that any figure needs get this long.
_LEAST_SECONDS = 5.0
# Where a pair is this quick, one more before the first look costs little and halves the interval.
_QUICK_PAIR_SECONDS = 0.3
_PLAIN_CHANGE = 0.1
# Most candidates lose within so many pairs, each of which may end the run.
_EARLY_PAIRS = 3


@dataclass
class Findings:
    rule: Rule
    plan: Plan
    seed: int
    evidence: dict[str, Series] = field(default_factory=dict)
    timings: dict[str, list[Timing]] = field(default_factory=lambda: defaultdict(list))
    newly_loaded: set[str] = field(default_factory=set)
    pairs: int = 0
    # None where nothing was compared.
    decision: Decision | None = None
    out_of_time: bool = False
    # Benchmarks that were judged on their totals, because the median hid rare slow calls.
    by_totals: set[str] = field(default_factory=set)
    # By benchmark, the stores that were emptied before each call.
    forgotten: dict[str, list[str]] = field(default_factory=dict)
    # As in the plan, once that work is timed with the calls.
    put_off: dict[str, list[str]] = field(default_factory=dict)
    # Seconds before the first repeat, in each pair that ran all benchmarks on compiled modules.
    setups: list[Pair] = field(default_factory=list)
    # The spread to expect of a time, by benchmark and for the score.
    spreads: Mapping[str, float] = field(default_factory=dict)

    @property
    def scored(self) -> list[str]:
        series, guards = self.evidence.get(self.rule.metric), self.plan.guards
        return [source for source in (series.sources if series else ()) if source not in guards]

    @property
    def spread_over_seeds(self) -> float:
        """The standard deviation of the candidate's score, for a metric of the project's own."""
        series = self.evidence[self.rule.metric]
        if series.logarithmic or len(series.rounds) < 2:
            return 0.0
        return stdev(candidate for _, candidate in series.score_pairs(self.scored))

    def add_setup(self, sample: Sample) -> None:
        if len(sample.setup) == 2 and len(sample.timings) == len(self.plan.first.timings):
            timings = sample.timings.values()
            base, candidate = (
                seconds + sum(timing.first[side] - timing.typical[side] for timing in timings)
                for side, seconds in enumerate(sample.setup)
            )
            self.setups.append((base, candidate))

    def add(self, sample: Sample, recorded: Recorded | None = None) -> None:
        """Without a second side, the base is a recorded value, or the candidate itself."""
        self.pairs += 1
        self.add_setup(sample)
        self.newly_loaded |= sample.newly_loaded
        for test, timing in sample.timings.items():
            self.timings[test].append(timing)
        for metric, found in sample.values.items():
            known = (recorded or {}).get(metric, {})
            pairs = {
                source: (known.get(source, values[0]), values[-1])
                for source, values in found.items()
                if all(map(math.isfinite, values))
            }
            if pairs:
                if metric not in self.evidence:
                    weights = {each.id: each.weight for each in self.plan.benchmarks}
                    self.evidence[metric] = Series(
                        metric in (TIME, MEMORY),
                        [],
                        weights,
                        self.spreads if metric == TIME else None,
                        self.rule.noise if metric == self.rule.metric else None,
                    )
                self.evidence[metric].rounds.append(pairs)


def seeds_from(seed: int) -> Iterator[int]:
    """Those of a job's pairs, in their order."""
    chance = random.Random(seed)
    yield seed
    while True:
        yield chance.randrange(1, 2**31)


def _is_quick(plan: Plan) -> bool:
    return sum(each.seconds for each in plan.benchmarks) < _QUICK_PAIR_SECONDS


def _first_look(rule: Rule, plan: Plan, spreads: Mapping[str, float]) -> int:
    """It depends on what a pair costs, and not on what one showed, unless no noise could."""
    if rule.metric != TIME:
        return rule.first_look
    timings = [each.typical for each in plan.first.timings.values()]
    moved = fmean([math.log(each[-1] / each[0]) for each in timings] or [0.0])
    if _is_quick(plan) and abs(moved) < max(_PLAIN_CHANGE, 10 * spreads.get(SCORE, math.inf)):
        return rule.first_look + 1
    return rule.first_look - 1 if SCORE in spreads else rule.first_look


class Sampler:
    """Samples one source once, through `measure`, `compare` or `compare_with`."""

    def __init__(
        self,
        source: Source,
        settings: Settings,
        rule: Rule,
        seed: int,
        clock: Callable[[], float],
        progress: Callable[[str], None],
        spreads: Mapping[str, float],
        seconds: float,
        watches: bool = True,
    ) -> None:
        """The first pair gets `seconds`. Unless it `watches`, `discards_early` is next."""
        self.source, self._settings = source, settings
        self._clock, self._progress = clock, progress
        self._seeds = itertools.islice(seeds_from(seed), 1, None)
        self._began = clock()
        self._totals: dict[str, Pair] = {}
        progress("measuring")
        first_seed = seed if watches else next(self._seeds)
        plan = source.discover(first_seed, max(seconds, _LEAST_SECONDS), watches)
        self._rule = replace(rule, limits=plan.limits, first_look=_first_look(rule, plan, spreads))
        self.findings = Findings(self._rule, plan, seed, spreads=spreads)
        self._deadline = self._began + (settings.max_time or rule.patience(clock() - self._began))

    def discards_early(self) -> bool:
        """Until it looks like a gain. A pair then watches the calls, and `compare` goes on."""
        findings, rule, plan = self.findings, self._rule, self.findings.plan
        assert isinstance(rule, GainRule)
        findings.add(plan.first)
        wanted, most = plan.wanted, rule.max_pairs - 1
        # By the wall clock, one pair in many is far off.
        fewest = 2 if any(timing.by_wall for timing in plan.first.timings.values()) else 1
        with suppress(OutOfTime):
            while findings.scored:
                is_early, judged = findings.pairs < _EARLY_PAIRS, (findings.evidence, plan.guards)
                if rule.looks_like_a_gain(*judged, times=3 if is_early else 1):
                    break
                if fewest <= findings.pairs <= _EARLY_PAIRS:
                    findings.decision = rule.early_discard(*judged)
                if findings.pairs in rule.looks and not findings.decision:
                    found = rule.assess(*judged, final=False)
                    wanted = wanted if isinstance(found, Decision) else found
                    findings.decision = found if isinstance(found, Decision) else None
                if findings.decision:
                    assert not findings.decision.improved
                    return True
                if findings.pairs >= most or self._clock() > self._deadline:
                    break
                # Lanes can share out one slow pair, which may be enough.
                early = _EARLY_PAIRS if _is_quick(plan) else findings.pairs + 1
                until = min(early if is_early else self._next_look(), most)
                self._take_pairs(wanted, until)
        self._tell_progress(plan.wanted)
        left = self._deadline - self._clock() if self._settings.max_time else math.inf
        findings.plan = self.source.discover(findings.seed, max(left, _LEAST_SECONDS))
        if findings.plan.wanted != plan.wanted:
            self.findings = Findings(rule, findings.plan, findings.seed, spreads=findings.spreads)
        return False

    def measure(self, least: int) -> Findings:
        """The present value of one tree."""
        findings, plan, metric = self.findings, self.findings.plan, self._rule.metric
        findings.add(plan.first)
        most = SEEDS_ALONE if self._settings.is_reported else SAMPLES_ALONE
        while findings.pairs < min(most, self._rule.max_pairs):
            (sample,) = self._samples(plan.wanted, [set()])
            findings.add(sample)
            if findings.pairs >= least and sample.values[metric] == plan.first.values[metric]:
                break
        return findings

    def compare_with(self, recorded: Recorded) -> Findings:
        """Hold one sample of the candidate against values that had the same seed."""
        findings = self.findings
        findings.add(findings.plan.first, recorded)
        decision = self._rule.assess(findings.evidence, findings.plan.guards, final=True)
        assert isinstance(decision, Decision)
        findings.decision = decision
        return findings

    def compare(self) -> Findings:
        findings = self.findings
        findings.add(findings.plan.first)
        if not findings.scored:
            return findings
        # A guard's metric may have come with the candidate.
        guards = tuple(each for each in self._rule.guards if findings.plan.wanted[each.metric])
        findings.rule = self._rule = replace(self._rule, guards=guards)
        decision = self._decide()
        while self._rule.needs_totals(decision) and (doubted := self._contradicted_by_totals()):
            findings.by_totals |= doubted
            decision = self._decide_afresh()
        findings.decision = decision
        return findings

    def compare_forgetting(self, stores: dict[str, list[str]]) -> bool:
        """Decide again, with these emptied before each call. Only a keep replaces the figures."""
        findings = self.findings
        evidence, pairs, findings.forgotten = findings.evidence, findings.pairs, stores
        decision = None
        try:
            decision = self._decide_afresh()
        finally:
            if decision and decision.reason in KEPT_FOR:
                findings.decision = decision
            else:
                findings.evidence, findings.pairs = evidence, pairs
        return findings.decision is decision

    def compare_with_work_put_off(self) -> None:
        """Decide again, with it. A pass keeps its figures, which are those of the calls."""
        findings = self.findings
        before = findings.evidence, findings.pairs
        findings.put_off, decision = findings.plan.put_off, None
        try:
            decision = self._decide_afresh()
        finally:
            is_gain = isinstance(self._rule, GainRule)
            if decision and (is_gain or decision.reason == Reason.GUARD or not decision.is_settled):
                findings.decision = decision
            else:
                (findings.evidence, findings.pairs), findings.put_off = before, {}

    def sample_setup(self) -> None:
        """One more pair, for its set-up alone."""
        self._progress("measuring the set-up")
        (sample,) = self._samples({TIME: self.findings.plan.wanted[TIME]}, [set()])
        self.findings.add_setup(sample)

    def _decide_afresh(self) -> Decision:
        self.findings.evidence, self.findings.pairs = {}, 0
        self._deadline += self._clock() - self._began
        return self._decide()

    def _decide(self) -> Decision:
        findings, rule = self.findings, self._rule
        wanted, was_cut = findings.plan.wanted, False
        while True:
            # One pair has no spread to judge by, so time cannot run out before the second.
            findings.out_of_time = findings.pairs > 1 and (
                was_cut or self._clock() > self._deadline
            )
            final = findings.out_of_time or findings.pairs >= rule.max_pairs
            if final or findings.pairs in rule.looks or self._repeats_exactly():
                found = rule.assess(findings.evidence, findings.plan.guards, final)
                if not isinstance(found, Decision):
                    wanted = found
                elif final or findings.pairs >= rule.looks[0] or not rule.needs_proof(found):
                    return found
            try:
                self._take_pairs(wanted, self._next_look())
            except OutOfTime:
                if findings.pairs < 2:
                    raise
                was_cut = True

    def _next_look(self) -> int:
        return next(look for look in self._rule.looks if look > self.findings.pairs)

    def _tell_progress(self, wanted: Wanted) -> None:
        findings, still_open = self.findings, len(set().union(*wanted.values()))
        told = f"measuring pair {findings.pairs + 1}, {still_open} open"
        if findings.pairs:
            score = findings.evidence[self._rule.metric].score(findings.scored)
            told += f", {change(score.ratio) if score.ratio else f'{score.difference:+.4g}'} so far"
        self._progress(told)

    def _take_pairs(self, wanted: Wanted, look: int) -> None:
        """As many as the source takes at once, but none past the next look."""
        findings, rule = self.findings, self._rule
        if rule.metric == TIME and TIME in wanted and 1 < findings.pairs < rule.first_look:
            series = findings.evidence[TIME]
            series.resting |= (resting := may_rest(findings.plan.benchmarks, series, rule))
            wanted = wanted | {TIME: wanted[TIME] - resting or wanted[TIME]}
        self._tell_progress(wanted)
        count = min(look - findings.pairs, findings.plan.lanes)
        seconds = self._deadline - self._clock()
        if findings.pairs < 2:
            seconds = max(seconds, self._began + _LEAST_SECONDS - self._clock())
            # Two pairs settle an exact metric, and are all that a tight limit has room for.
            if rule.metric != TIME or seconds < 2 * (self._clock() - self._began):
                count = 1
        early = sorted(self._early_stretch()) if findings.pairs + count == rule.first_look else []
        stretched = [findings.by_totals.union(early[lane::count]) for lane in range(count)]
        for sample in self._samples(wanted, stretched, seconds):
            for test in findings.by_totals.intersection(sample.timings):
                scale, totals = self._settings.scale(TIME), sample.timings[test].mean
                sample.values[TIME][test] = tuple(seconds / scale for seconds in totals)
            findings.add(sample)

    def _samples(
        self, wanted: Wanted, stretched: Sequence[set[str]], seconds: float = math.inf
    ) -> list[Sample]:
        """One for each set of benchmarks to stretch."""
        share = max(_STRETCH_BUDGET / (len(set().union(*stretched)) or 1), _STRETCH_SHARE)
        changes = (self.findings.forgotten, self.findings.put_off)
        requests = [
            Request(next(self._seeds), wanted, dict.fromkeys(tests, share), *changes)
            for tests in stretched
        ]
        samples = self.source.samples(requests, seconds)
        for sample, tests in zip(samples, stretched, strict=True):
            for test in tests.intersection(sample.timings):
                base, candidate = sample.timings[test].mean
                self._totals[test] = (base, candidate)
        return samples

    def _repeats_exactly(self) -> bool:
        findings = self.findings
        rounds = (
            findings.evidence[m].rounds for m, sources in findings.plan.wanted.items() if sources
        )
        return findings.pairs == 2 and all(each[0] == each[-1] for each in rounds)

    def _to_stretch(self) -> tuple[set[str], set[str]]:
        """The benchmarks that a keep would rest on, and the others that a stretch repeats."""
        findings, series = self.findings, self.findings.evidence[TIME]
        left = findings.timings.keys() - findings.by_totals
        claiming = self._rule.claimed_gains(series, findings.scored) & left
        others = (
            t for t in left - claiming if 2 * findings.timings[t][0].mean[-1] < _STRETCH_SHARE
        )
        return claiming, set(others)

    def _first_to_stretch(self, begun: Collection[str] = ()) -> set[str]:
        """A few cases of each test, by preference of those that gained."""
        chosen, done = set[str](), set(map(function_of, begun))
        for tests in self._to_stretch():
            chosen |= self._spot_checks({test for test in tests if function_of(test) not in done})
            done |= set(map(function_of, chosen))
        return chosen

    def _spot_checks(self, tests: set[str]) -> set[str]:
        """Of each test's cases, the one that gained most, and the quickest of the others."""
        series, by_function = self.findings.evidence[TIME], defaultdict(list)
        for test in sorted(tests, key=lambda test: series.estimate(test).difference):
            by_function[function_of(test)].append(test)
        chosen = set()
        for best, *others in by_function.values():
            chosen |= {
                best,
                min(others or [best], key=lambda test: series.estimate(test).candidate),
            }
        return chosen

    def _early_stretch(self) -> set[str]:
        """Where totals will be needed, the last pairs before the first look double as a stretch."""
        findings, rule = self.findings, self._rule
        if rule.metric != TIME or not findings.pairs:
            return set()
        score = findings.evidence[TIME].score(findings.scored)
        return self._first_to_stretch() if rule.foresees_totals(score) else set()

    def _contradicted_by_totals(self) -> set[str]:
        """The benchmarks whose totals, over two stretches, do not bear out their typical call."""
        if self._rule.metric != TIME:
            return set()
        series, (claiming, others) = self.findings.evidence[TIME], self._to_stretch()

        def stretch(tests: set[str]) -> None:
            if tests:
                self._progress("checking the totals")
                self._samples({TIME: tests}, [tests])

        def is_doubtful(test: str) -> bool:
            typical, (base, candidate) = series.estimate(test), self._totals[test]
            limit = Reading.of(typical, self._rule, limit=self._rule.limits.get(test)).max_loss
            matters = test in claiming or math.log(candidate / base) > limit + typical.spread
            return matters and suspicion.totals_disagree(typical, (base, candidate))

        def doubtful(tests: set[str]) -> set[str]:
            return set(filter(is_doubtful, tests))

        checked = (claiming | others).intersection(self._totals)
        checked |= self._first_to_stretch(checked)
        stretch(checked - set(self._totals))
        # Doubt about one case falls on the test's others.
        suspect = set(map(function_of, doubtful(checked)))
        checked |= {test for test in claiming | others if function_of(test) in suspect}
        stretch(checked - set(self._totals))
        stretch(doubted := doubtful(checked))
        return doubtful(doubted)
