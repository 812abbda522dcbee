"""Shares and causes from made-up stacks, and the sampler on a clock of our own."""

import random

import pytest

from pytest_autoresearch.model.profile import Function, Kind
from pytest_autoresearch.stats import shares
from pytest_autoresearch.stats.causes import causes
from pytest_autoresearch.stats.shares import Amounts
from pytest_autoresearch.worker.profilers import sampler

MAIN, STEADY, ADDED = (Function(name, "lib.py", 1) for name in ("main", "steady", "added"))
SORTED = Function("sorted", "", 0, Kind.BUILT_IN)


def amounts(stacks, samples=10_000):
    return Amounts(stacks, samples=samples)


def sampled(chance, weights, samples):
    drawn = chance.choices(list(weights), list(weights.values()), k=samples)
    return amounts({stack: drawn.count(stack) for stack in weights}, samples)


def test_a_function_that_is_twice_in_a_stack_counts_once():
    found = shares.hot_spots(amounts({(MAIN, STEADY, MAIN, STEADY): 3, (MAIN,): 1}))
    assert [(each.name, each.own, each.total) for each in found] == [
        ("steady", 0.75, 0.75),
        ("main", 0.25, 1.0),
    ]


def test_benchmarks_count_alike_however_long_they_take():
    overall = shares.together([amounts({(MAIN, SORTED): 900}), amounts({(STEADY,): 1})])
    assert {each.name: each.own for each in shares.hot_spots(overall)} == {
        "main": 0.5,
        "steady": 0.5,
    }


def test_a_line_has_its_built_ins_but_not_the_projects_other_functions():
    found = amounts({(MAIN,): 1, (MAIN, SORTED): 3, (MAIN, STEADY): 4})
    found.lines |= {(MAIN, 2): 30, (MAIN, 3): 10}
    assert [(line.line, line.share) for line in shares.hot_lines(found)] == [(2, 0.375), (3, 0.125)]


@pytest.mark.parametrize("is_gain", [False, True])
def test_a_function_that_the_profiler_inflates_is_not_blamed(is_gain):
    """`steady` takes 100, and 300 under the profiler. A built-in that takes 10 comes or goes."""
    moved = Function("steady", "lib.py", 9)
    sides = [amounts({(STEADY,): 300}), amounts({(moved,): 300, (ADDED, SORTED): 10})]
    order = slice(None, None, -1 if is_gain else 1)
    before, after = sides[order]
    (cause,) = causes("b", (before, after), (100, 110)[order], after.whole / before.whole)

    assert (cause.name, cause.within) == ("added", "sorted")
    assert (cause.base, cause.candidate) == pytest.approx((0, 10)[order])


def test_sampling_noise_is_seldom_a_cause_and_a_tenth_more_always_is():
    chance = random.Random(1)
    weights = {(Function(f"f{n}", "lib.py", n),): 1 / n for n in range(1, 21)}
    second = list(weights)[1]
    slower = weights | {second: weights[second] + sum(weights.values()) / 10}
    invented = 0
    for _ in range(40):
        base, same, other = (sampled(chance, each, 3000) for each in (weights, weights, slower))
        invented += bool(causes("b", (base, same), (100, 100), 1.0))
        assert causes("b", (base, other), (100, 110), 1.1)[0].name == "f2"
    assert invented <= 2


@pytest.mark.parametrize("steps", [(2e-6, 4e-6), (40e-6, 1e-3), (45e-6, 10e-6)])
def test_a_regular_loop_does_not_fool_the_sampler(monkeypatch, steps):
    """The hook fires at the end of the first step that ends after the wait."""
    now, due, weights = 0.0, [0.0], [0.0, 0.0]

    def set_hook(_, wait=0):
        due.insert(0, now + wait)

    monkeypatch.setattr(sampler, "_hook_setter", lambda: set_hook)
    recorder = sampler.Sampler("", 0)
    recorder._chance, recorder._clock, recorder._queued = random.Random(1), lambda: now, float

    def record(step, _event, _argument, weight):
        weights[step] += weight

    recorder._record = record
    with recorder:
        while len(due) < 8000:
            for step, seconds in enumerate(steps):
                now += seconds
                if now >= due[0]:
                    recorder._sample(step, "return", None)
    assert weights[0] / sum(weights) == pytest.approx(steps[0] / sum(steps), rel=0.06)
