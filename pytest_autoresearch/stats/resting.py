"""The few long benchmarks of a large suite, which cost most of a pair and hardly move its score."""

from collections.abc import Sequence
from statistics import fmean

from pytest_autoresearch.model.samples import Benchmark
from pytest_autoresearch.stats.evidence import Series
from pytest_autoresearch.stats.rule import Reading, Rule

_TIMES_THE_MEAN, _LEAST_SECONDS = 3, 0.1
# Their pairs are used again in the score, whose error that understates by a few percent at most.
_MOST_OF_THE_WEIGHT = 0.1


def may_rest(benchmarks: Sequence[Benchmark], series: Series, rule: Rule) -> set[str]:
    """Those that two pairs have shown to be safe, and that no keep would rest on."""
    least = max(_TIMES_THE_MEAN * fmean(each.seconds for each in benchmarks), _LEAST_SECONDS)
    room = _MOST_OF_THE_WEIGHT * sum(each.weight for each in benchmarks if not each.is_guard)
    resting = set()
    for each in sorted(benchmarks, key=lambda each: -each.seconds):
        if each.seconds > least and each.weight <= room and len(series.pairs(each.id)) > 1:
            found = Reading.of(series.estimate(each.id), rule, limit=each.max_regression)
            if not (each.is_guard or found.may_regress or -found.loss > found.clear_gain):
                resting.add(each.id)
                room -= each.weight
    return resting
