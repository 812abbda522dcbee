"""`bisect` and `history`, by seeded simulation through the real sampling loop."""

import itertools
import math
import random
from collections import defaultdict

import pytest
from sources import FakeSource, judged

from pytest_autoresearch.model import settings
from pytest_autoresearch.model.job import Policy, Search
from pytest_autoresearch.model.verdict import Row
from pytest_autoresearch.past.bisection import Bisection
from pytest_autoresearch.past.steps import drift, has_moved, unexplained
from pytest_autoresearch.past.survey import Step, Surveyor

SETTINGS = settings.parse({})


class Line:
    """Commits named by their number. Each pair of processes has a bias of 2%."""

    def __init__(self, steps, broken=(), seed=1):
        self._steps, self._broken, self._chance = steps, broken, random.Random(seed)
        self.compared, self.roughly_compared = {}, []

    def line(self, good, bad):
        return list(map(str, range(int(good) + 1, int(bad) + 1)))

    def parents(self, commit):
        return [str(int(commit) - 1)]

    def compare(self, pairs, _only):
        for pair in set(pairs) - self.compared.keys():
            self.compared[pair] = self._rows(*map(int, pair))
        return [self.compared[pair] for pair in pairs]

    def runs(self, commit):
        return int(commit) not in self._broken

    def compare_roughly(self, pairs, expected):
        found = [self._rows(*map(int, pair), expected) for pair in pairs]
        self.roughly_compared += found
        return found

    def _rows(self, base, candidate, expected=()):
        if base in self._broken or candidate in self._broken:
            return {}
        ratio = math.prod(step for at, step in self._steps.items() if base < at <= candidate)
        chance = random.Random(f"{self._chance.getstate()[1][1]} {base} {candidate}")
        source = FakeSource(time={"b": lambda _: (100, 100 * ratio * chance.gauss(1, 0.02))})
        return judged(source, Policy.COMPARE, search=Search(dict(expected))).measurement.benchmarks


def bisected(line):
    found = Bisection(line, line.compare, SETTINGS, compare_roughly=line.compare_roughly).search(
        "0", "256"
    )
    return found.kind, *found.between


def test_a_step_of_a_tenth_among_256_commits_is_found_in_few_comparisons():
    right, pairs = 0, []
    for seed, at in enumerate(random.Random(1).sample(range(1, 257), 40)):
        line = Line({at: 1.1}, seed=seed)
        right += bisected(line) == ("commit", str(at - 1), str(at))
        assert len(line.compared) + len(line.roughly_compared) <= 12
        pairs += [rows["b"].pairs for rows in line.roughly_compared]
    assert right >= 38
    assert sum(pairs) < 2.5 * len(pairs)


@pytest.mark.parametrize(("step", "first", "takes_more"), [(1.1, 1.11, True), (2, 1, False)])
def test_a_rough_comparison_trusts_one_pair_only_where_the_step_is_large(step, first, takes_more):
    ratios = itertools.chain([first], itertools.repeat(1))
    source = FakeSource(time={"b": lambda _: (100, 100 * next(ratios))})
    verdict = judged(source, Policy.COMPARE, search=Search({"b": Row(ratio=step)}))
    assert verdict.status == "pass"
    assert (verdict.measurement.pairs > 1) == takes_more


def test_a_wrong_rough_comparison_costs_time_and_not_the_answer():
    line = Line({200: 1.2})
    line.compare_roughly = lambda pairs, expected: [expected for _ in pairs]
    assert bisected(line) == ("commit", "199", "200")


@pytest.mark.parametrize("ratio", [1.1, 1 / 1.1])
def test_a_search_follows_one_noisy_benchmark_of_many_either_way(ratio):
    chance = random.Random(1)
    times = {f"b{n}": lambda _: (100, 100 * chance.gauss(1, 0.002)) for n in range(30)}
    times["noisy"] = lambda _: (100, 100 * ratio * chance.gauss(1, 0.05))
    verdict = judged(FakeSource(time=times), Policy.COMPARE, search=Search())
    rows = verdict.measurement.benchmarks
    assert [test for test, row in rows.items() if has_moved(row, SETTINGS)] == ["noisy"]


def test_a_stretch_that_is_too_noisy_to_decide_is_not_passed_as_flat():
    rows = {"b": Row(ratio=1.2, interval=(0.9, 1.6), base=100, candidate=120)}
    found = Surveyor(["0", "1"], lambda pairs, _: [rows for _ in pairs], SETTINGS).survey()
    assert (found.steps, found.undecided) == ([], [Step(0, 1, "b", rows["b"])])


@pytest.mark.parametrize(
    ("steps", "broken", "expected"),
    [
        ({}, (), ("none", "0", "256")),
        ({9: 0.5}, (), ("none", "0", "256")),
        (dict.fromkeys((30, 90, 150, 220), 1.1), (), ("spread", "0", "256")),
        ({40: 1.5}, range(100, 140), ("commit", "39", "40")),
        ({128: 1.5}, range(126, 131), ("hidden", "125", "131")),
        ({9: 1.5}, (0,), ("unmeasured", "0", "256")),
    ],
)
def test_no_commit_is_named_unless_one_did_it(steps, broken, expected):
    assert bisected(Line(steps, broken)) == expected


def surveyed(line, length):
    found = Surveyor(list(map(str, range(length + 1))), line.compare, SETTINGS).survey()
    return [(step.start, step.stop) for step in found.steps], found.unmeasured


@pytest.mark.parametrize("seed", range(5))
def test_three_steps_in_500_commits_are_found_although_two_cancel_out(seed):
    first, third = random.Random(seed).randrange(1, 200), random.Random(seed).randrange(370, 500)
    line = Line({first: 1.1, first + 100: 1 / 1.1, third: 1.1}, seed=seed)
    assert surveyed(line, 500) == ([(at - 1, at) for at in (first, first + 100, third)], [])
    assert len(line.compared) <= 60


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (dict.fromkeys(range(1, 11), 1.025), pytest.approx(1.28, rel=0.06)),
        (dict.fromkeys(range(1, 11), 0.975) | {4: 2}, pytest.approx(0.8, rel=0.08)),
        ({4: 2}, None),
        ({}, None),
    ],
)
def test_the_ends_are_compared_and_show_a_drift_that_no_step_does(steps, expected):
    found = Surveyor(list(map(str, range(11))), Line(steps).compare, SETTINGS).survey()
    (whole,) = found.ends
    assert (whole.start, whole.stop, len(found.stretches)) == (0, 10, 10)
    assert whole.row.ratio == pytest.approx(math.prod(steps.values()), rel=0.06)
    assert drift(whole.row, [step.row for step in found.steps], SETTINGS) == expected


def test_a_survey_steps_around_what_cannot_be_measured_and_says_where():
    assert surveyed(Line({21: 1.5}, broken=(0, 16, 20)), 64) == ([(19, 21)], [(0, 8)])


def test_a_benchmark_that_is_broken_for_a_while_is_followed_across_that():
    whole, broken, runnable = Line({}), Line({17: 3}, broken=range(15, 18)), defaultdict(set)
    late = Line({}, broken=range(20))

    def compare(pairs, _):
        lines = {"whole": whole, "broken": broken, "late": late}
        for commit in itertools.chain(*pairs):
            runnable[commit] |= {t for t, line in lines.items() if line.runs(commit)}
        return [
            {t: rows["b"] for t, line in lines.items() for rows in line.compare([pair], _) if rows}
            for pair in pairs
        ]

    found = Surveyor(list(map(str, range(65))), compare, SETTINGS, runnable).survey()
    ((benchmark, start, stop),) = [(s.benchmark, s.start, s.stop) for s in found.steps]
    assert benchmark == "broken"
    assert 8 <= start < 15 < 17 < stop <= 24
    assert (found.gaps, found.unmeasured) == ([(0, 24, "late")], [])


def test_where_nothing_can_be_measured_a_survey_soon_gives_up():
    line = Line({}, broken=range(65))
    assert surveyed(line, 64) == ([], [(0, 64)])
    assert len(line.compared) == 9


def test_a_loss_that_the_culprit_does_not_explain_is_named():
    ratios = {"a": 1.5, "b": 4.5, "c": 3.05, "d": 3.3}
    whole = {test: Row(ratio=ratio) for test, ratio in ratios.items()}
    step = dict.fromkeys("bc", Row(ratio=3, interval=(2.99, 3.01)))
    step["d"] = Row(ratio=3, interval=(2.6, 3.4))
    assert unexplained(whole, step, SETTINGS) == ["a", "b"]
