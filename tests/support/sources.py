"""A source of samples that starts no process."""

import math
import random

from pytest_autoresearch.model.samples import Benchmark, Plan, Sample, Timing

# The steps of a first and a second call on each side, where the candidate remembers nothing.
FORGETFUL = ([9, 9], [1, 1])


class FakeSource:
    """Each keyword is a metric: by test, each side's value, or a function from a seed to those.

    Times are in µs, and get seeded noise. `first` and `totals` are the times of a first call and of
    a long stretch, where they are not the typical one.
    """

    def __init__(self, guards=(), first=(), totals=(), steps=(), noise=0.005, **metrics):
        self._metrics, self._guards, self._noise = metrics, guards, noise
        self._first, self._totals, self._steps = dict(first), dict(totals), dict(steps)
        self.requests = []

    def discover(self, seed):
        tests = dict.fromkeys(test for found in self._metrics.values() for test in found)
        benchmarks = [Benchmark(test, test in self._guards) for test in tests]
        return Plan(self._sample(self._metrics, seed, ()), benchmarks)

    def sample(self, request):
        self.requests.append(request)
        sample = self._sample(request.wanted, request.seed, request.stretches)
        sample.steps.update(
            {test: self._steps.get(test, FORGETFUL) for test in request.count_steps}
        )
        return sample

    def _sample(self, wanted, seed, stretched):
        sample, chance = Sample(), random.Random(seed)
        for metric in self._metrics:
            for test in sorted(wanted.get(metric, ())):
                values = self._metrics[metric].get(test)
                values = tuple(values(seed) if callable(values) else values)
                if metric == "time":
                    values = tuple(v * math.exp(chance.gauss(0, self._noise)) for v in values)
                    mean = self._totals.get(test, values) if test in stretched else values
                    times = (values, mean, self._first.get(test, values))
                    sample.timings[test] = Timing(*(tuple(v / 1e6 for v in t) for t in times))
                sample.values.setdefault(metric, {})[test] = values
        return sample
