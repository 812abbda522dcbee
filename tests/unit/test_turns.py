"""How many rounds a pair takes, with stand-ins for its workers."""

import itertools
import os
import random

import pytest

from pytest_autoresearch.measure import turns
from pytest_autoresearch.measure.turns import Effort, Pace, Turns
from pytest_autoresearch.worker.protocol import Batch, MakeCalls, Ready

CALL = 0.0004


class FakeWorker:
    def __init__(self, ratio=1.0, noise=0.0, waits=False):
        chance = random.Random(ratio)
        self._costs = (CALL * ratio * chance.lognormvariate(0, noise) for _ in itertools.count())
        self._waits, self.orders = waits, []

    def send(self, order):
        if isinstance(order, MakeCalls):
            self.orders.append(order)

    def receive(self):
        seconds = next(self._costs) * self.orders[-1].calls
        return Batch(seconds, seconds, self._waits)


def timed(base, candidate, waits=False, **effort):
    """The ratio, and the rounds after the first call and the warm-up."""
    effort = Effort(None, rounds=60, precision=0.004, **effort)
    taken = Turns([base, candidate], Ready(None, 0, 0), lambda: None, effort)
    timing, _ = taken.time(Pace(CALL, waits))
    return timing.typical[1] / timing.typical[0], len(base.orders) - 2


@pytest.mark.parametrize(
    ("ratio", "noise", "rounds"), [(2.0, 0.02, 6), (0.99, 0.001, 12), (0.99, 0.1, 60)]
)
def test_a_pair_goes_on_only_while_the_noise_matters(ratio, noise, rounds):
    found, made = timed(FakeWorker(), FakeWorker(ratio, noise))
    assert made == rounds
    assert found == pytest.approx(ratio, rel=noise)


def test_by_the_wall_clock_a_doubling_may_be_luck_and_ends_no_pair():
    _, made = timed(FakeWorker(waits=True), FakeWorker(2.0, 0.05, waits=True), waits=True)
    assert made > 30


def test_a_stretch_is_not_cut_short_by_a_plain_gain():
    _, made = timed(FakeWorker(), FakeWorker(0.5), stretch_seconds=1.0)
    assert made >= turns.STRETCH_CALLS


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
def test_by_the_wall_clock_both_sides_begin_each_round_on_the_same_cpu(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 5})
    workers = [FakeWorker(waits=True), FakeWorker(0.99, 0.1, waits=True)]
    timed(*workers, waits=True)
    base, candidate = ([order.from_cpu for order in each.orders] for each in workers)
    assert base == candidate
    assert set(base) == {3, 5}
