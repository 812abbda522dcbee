"""A source of samples that starts no process."""

import itertools
import math
import random

from msgspec.structs import replace

from pytest_autoresearch.measure.combined import CombinedSource
from pytest_autoresearch.model import settings
from pytest_autoresearch.model.job import ComparisonJob, Policy, Rules
from pytest_autoresearch.model.samples import Benchmark, Plan, Probe, Request, Sample, Timing
from pytest_autoresearch.referee.decision import decide

# The steps of a first and a second call on each side, where the candidate remembers nothing.
FORGETFUL = ([9, 9], [1, 1])


class FakeSource:
    """Each keyword is a metric: by test, each side's value, or a function from a seed to those.

    Times are in µs, and get seeded noise. `first`, `totals` and `forgetful` are the times of a
    first call, of a long stretch and with caches emptied, where they are not the typical one.
    `observations` gives each side's by test, anew for each pair, told whether to read answers
    whole. `setup` and `lingering` are in seconds, and `seconds` is what each takes in a pair.
    """

    def __init__(
        self,
        guards=(),
        first=(),
        totals=(),
        forgetful=(),
        observations=lambda is_whole: {},
        setup=list,
        lingering=(),
        seconds=(),
        by_wall=False,
        **metrics,
    ):
        self._metrics, self._guards, self._setup = metrics, guards, setup
        self._observations = observations
        self._first, self._totals, self._forgetful = dict(first), dict(totals), dict(forgetful)
        self._lingering, self._seconds = dict(lingering), dict(seconds)
        self._by_wall, self.requests = by_wall, []

    def discover(self, seed, seconds=math.inf, watches=True):
        tests = dict.fromkeys(test for found in self._metrics.values() for test in found)
        first = self._sample(Request(seed, self._metrics))
        first.observations.update(self._observations(False) if watches else {})
        found = (Benchmark(t, t in self._guards, seconds=self._seconds.get(t, 0)) for t in tests)
        return Plan(first, list(found))

    def samples(self, requests, seconds=math.inf):
        return list(map(self.sample, requests))

    def sample(self, request):
        self.requests.append(request)
        match request.probe:
            case Probe.STEPS:
                return Sample(steps=dict.fromkeys(request.probed, FORGETFUL))
            case Probe.ANSWERS | Probe.WHOLE_ANSWERS:
                is_whole = request.probe == Probe.WHOLE_ANSWERS
                return Sample(observations=self._observations(is_whole))
            case Probe.LINGERING:
                return Sample(lingering=self._lingering)
        return replace(self._sample(request), setup=list(self._setup()))

    def _sample(self, request):
        sample, chance = Sample(), random.Random(request.seed)
        for metric in self._metrics:
            for test in sorted(request.wanted.get(metric, ())):
                values = (self._forgetful if test in request.forget else self._metrics[metric])[
                    test
                ]
                values = tuple(values(request.seed) if callable(values) else values)
                if metric == "time":
                    values = tuple(value * math.exp(chance.gauss(0, 0.005)) for value in values)
                    mean = self._totals.get(test, values) if test in request.stretches else values
                    times = (values, mean, self._first.get(test, values))
                    seconds = (tuple(v / 1e6 for v in t) for t in times)
                    sample.timings[test] = Timing(*seconds, by_wall=self._by_wall)
                sample.values.setdefault(metric, {})[test] = values
        return sample


def judged(
    source,
    policy=Policy.EXPERIMENT,
    neutral=False,
    pinned=None,
    seed=1,
    search=None,
    spreads=(),
    **typed,
):
    """Each look at the clock finds a hundredth of a second gone."""
    rules = Rules(settings.parse(typed), accept_neutral=neutral, pinned=pinned)
    combined = CombinedSource(rules.settings, ["base", "candidate"], source)
    job = ComparisonJob("base", "candidate", rules, seed=seed, policy=policy, search=search)
    job = replace(job, spreads=dict(spreads))
    return decide(job, combined, clock=itertools.count(step=0.01).__next__)


def outcome(verdict):
    return verdict.status, verdict.reason
