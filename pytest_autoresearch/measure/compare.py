"""Compare two trees, or measure one, and return a value. Nothing here knows of git or the log."""

import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pytest_autoresearch.measure.meter import Meter, Sample
from pytest_autoresearch.settings import MEMORY, TIME
from pytest_autoresearch.verdict import suspicion
from pytest_autoresearch.verdict.evidence import Estimate, Pair, Series
from pytest_autoresearch.verdict.rule import Open, Rule, Verdict, assess

Progress = Callable[[str], None]

SAMPLES_ALONE = 3
# The default time limit: this long, or this many times the first pair.
_SECONDS, _FIRST_PAIRS = 60.0, 12
# The pairs after which a new parent brings a new hash seed and address layout.
_NEW_PARENT_AFTER = (2, 6, 13, 28, 60)
# Seconds a side for all stretches together, and at least for one.
_STRETCH_BUDGET, _STRETCH_SHARE = 1.0, 0.15


@dataclass
class Outcome:
    rule: Rule
    meter: Meter
    seed: int
    evidence: dict[str, Series] = field(default_factory=dict)
    pairs: int = 0
    verdict: Verdict | None = None
    out_of_time: bool = False
    # Benchmarks that were judged on their totals, because rare slow calls belied the median.
    by_totals: set[str] = field(default_factory=set)

    @property
    def scored(self) -> list[str]:
        series = self.evidence.get(self.rule.metric)
        return [s for s in (series.sources if series else ()) if s not in self.meter.unscored]

    def add(self, sample: Sample, base: Mapping[str, Mapping[str, float]] | None = None) -> None:
        """Without a second side, the base is a recorded value, or the candidate itself."""
        self.pairs += 1
        for metric, found in sample.values.items():
            recorded = (base or {}).get(metric, {})
            pairs = {
                source: (recorded.get(source, values[0]), values[-1])
                for source, values in found.items()
                if all(map(math.isfinite, values))
            }
            if pairs:
                self.evidence.setdefault(metric, Series(metric in (TIME, MEMORY))).rounds.append(
                    pairs
                )


def new_seed() -> int:
    return random.SystemRandom().randrange(1, 2**31)


def measure(meter: Meter, rule: Rule, progress: Progress) -> Outcome:
    """The present value of one tree."""
    outcome = Outcome(rule, meter, new_seed())
    progress("measuring")
    first = meter.first_sample(outcome.seed)
    outcome.add(first)
    while outcome.pairs < min(SAMPLES_ALONE, rule.max_pairs):
        sample = meter.sample(meter.sources, new_seed(), {})
        outcome.add(sample)
        if sample.values[rule.metric] == first.values[rule.metric]:
            break
    return outcome


def compare_with_record(
    meter: Meter, rule: Rule, seed: int, recorded: Mapping[str, Mapping[str, float]]
) -> Outcome:
    """One sample of the candidate, with the seed that the recorded values had."""
    outcome = Outcome(rule, meter, seed)
    outcome.add(meter.first_sample(seed), recorded)
    verdict = assess(rule, outcome.evidence, meter.unscored, final=True)
    assert isinstance(verdict, Verdict)
    outcome.verdict = verdict
    return outcome


class Comparison:
    """Fresh pairs until the rule decides. Without anything to score, there is no verdict."""

    def __init__(self, meter: Meter, rule: Rule, progress: Progress) -> None:
        self._meter = meter
        self._rule = rule
        self._progress = progress
        self._launcher = meter.tools.launcher
        self._settings = meter.tools.settings
        self._outcome = Outcome(rule, meter, new_seed())
        self._first_calls: dict[str, list[Pair]] = defaultdict(list)
        self._seconds: dict[str, list[Pair]] = defaultdict(list)
        self._totals: dict[str, Pair] = {}
        self._deadline = math.inf

    def run(self) -> Outcome:
        outcome, began = self._outcome, time.monotonic()
        self._progress("measuring pair 1")
        if self._rule.max_pairs > 1:
            self._launcher.prepare_successor()
        self._add(self._meter.first_sample(outcome.seed), {})
        if not outcome.scored or not all(self._meter.sources.values()):
            return outcome
        allowed = max(_SECONDS, _FIRST_PAIRS * (time.monotonic() - began))
        self._deadline = began + (self._settings.max_time or allowed)
        verdict = self._decide()
        if self._rule.metric == TIME and not self._rule.is_comparison:
            while verdict.reason in ("improved", "neutral") and (belied := self._belied()):
                outcome.by_totals |= belied
                outcome.evidence, outcome.pairs = {}, 0
                self._deadline += time.monotonic() - began
                verdict = self._decide()
            if not self._settings.allow_caching and (cached := self._cached()):
                verdict = Verdict("cached", cached)
        outcome.verdict = verdict
        return outcome

    def _decide(self) -> Verdict:
        outcome, rule = self._outcome, self._rule
        wanted: Open = self._meter.sources
        while True:
            # One pair has no spread to judge by, so time cannot run out before the second.
            outcome.out_of_time = outcome.pairs > 1 and time.monotonic() > self._deadline
            final = outcome.out_of_time or outcome.pairs >= rule.max_pairs
            if final or outcome.pairs in rule.looks or self._repeats_exactly():
                found = assess(rule, outcome.evidence, self._meter.unscored, final)
                if isinstance(found, Verdict):
                    return found
                wanted = found
            sources = len(set().union(*wanted.values()))
            self._progress(f"measuring pair {outcome.pairs + 1}, {sources} open")
            self._renew_parent()
            stretches = self._stretches(outcome.by_totals | self._early_stretch())
            self._add(self._meter.sample(wanted, new_seed(), stretches), stretches)

    def _renew_parent(self) -> None:
        # A metric that repeats exactly is decided on two pairs, which must not share a hash seed.
        pairs = self._outcome.pairs + (self._rule.metric != TIME)
        if pairs in _NEW_PARENT_AFTER and self._meter.tests:
            self._launcher.replace_parent()
        elif pairs + 2 in _NEW_PARENT_AFTER and self._meter.tests:
            self._launcher.prepare_successor()

    def _repeats_exactly(self) -> bool:
        if self._outcome.pairs != 2:
            return False
        evidence = self._outcome.evidence
        return all(evidence[m].rounds[0] == evidence[m].rounds[-1] for m in self._meter.sources)

    def _add(self, sample: Sample, stretches: Mapping[str, float]) -> None:
        for test, timing in sample.timings.items():
            if timing.repeated:
                self._first_calls[test].append((timing.first[0], timing.first[1]))
                self._seconds[test].append((timing.typical[0], timing.typical[1]))
            if test in stretches:
                self._totals[test] = (timing.mean[0], timing.mean[1])
            if test in self._outcome.by_totals:
                scale = self._settings.scale(TIME)
                sample.values[TIME][test] = tuple(seconds / scale for seconds in timing.mean)
        self._outcome.add(sample)

    def _stretches(self, tests: set[str]) -> dict[str, float]:
        return dict.fromkeys(tests, max(_STRETCH_BUDGET / (len(tests) or 1), _STRETCH_SHARE))

    def _claiming(self) -> set[str]:
        """The benchmarks that a keep would rest on."""
        series = self._outcome.evidence[TIME]
        gains = {test: -series.estimate(test).difference for test in self._outcome.scored}
        if self._rule.accept_neutral:
            return set(gains)
        return {test for test, gain in gains.items() if gain > max(gains.values()) / 8}

    def _early_stretch(self) -> set[str]:
        """Where a keep is in sight, the last pair before the first look doubles as the stretch."""
        outcome, rule = self._outcome, self._rule
        if rule.metric != TIME or rule.is_comparison or outcome.pairs != rule.looks[0] - 1:
            return set()
        if outcome.pairs < 2:
            return set()
        score = outcome.evidence[TIME].score(outcome.scored)
        return self._claiming() if score.difference + score.margin(0.05) < -0.02 else set()

    def _belied(self) -> set[str]:
        """The benchmarks whose totals, over two stretches, do not bear out their typical call."""
        series = self._outcome.evidence[TIME]

        def stretch(tests: set[str]) -> None:
            if tests:
                self._progress("checking the totals")
                sample = self._meter.sample({TIME: tests}, new_seed(), self._stretches(tests))
                self._totals |= {t: (m.mean[0], m.mean[1]) for t, m in sample.timings.items()}

        def doubtful(tests: set[str]) -> set[str]:
            return {
                t for t in tests if suspicion.totals_disagree(series.estimate(t), self._totals[t])
            }

        claiming = self._claiming() - self._outcome.by_totals
        stretch(claiming - set(self._totals))
        stretch(doubted := doubtful(claiming))
        return doubtful(doubted)

    def _cached(self) -> tuple[str, ...]:
        collapsed = {}
        for test, first_calls in self._first_calls.items():
            repeats = Estimate.of(self._seconds[test], logarithmic=True)
            if suspicion.only_repeats_collapse(repeats, first_calls):
                collapsed[test] = repeats.base
        short = [
            test for test, seconds in collapsed.items() if seconds < suspicion.SHORT_CALL_SECONDS
        ]
        steps = self._meter.probe(short, "steps") if short else {}
        return tuple(t for t in collapsed if t not in steps or suspicion.remembers(*steps[t]))
