"""A referee that reads its verdict off the commits, for tests of the merge queue.

Each of `a.py`, `b.py` and `c.py` is a benchmark that takes as long as its `SIZE`. The gate fails if
they come to 150 or less. Jobs, records, git and the log are real.
"""

import functools
import re
import statistics
import threading

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.job import BaselineJob, Policy
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.samples import Benchmark
from pytest_autoresearch.model.verdict import GateReport, Measurement, Row, Verdict
from pytest_autoresearch.referee import pinning

MODULES = ("a", "b", "c")


def sizes(**values):
    return {f"{name}.py": f"SIZE = {value}\n" for name, value in values.items()}


def _row(base, candidate):
    ratio = candidate / base
    return Row(base=base, candidate=candidate, ratio=ratio, interval=(ratio * 0.99, ratio * 1.01))


class FakeReferee:
    def __init__(self, top):
        self._repo = Repo(top)
        self._read = functools.cache(self._repo.read)
        self.jobs = []
        self.sizes = lambda source: int(re.search(r"SIZE = (\d+)", source)[1])
        # Called with each job before it is judged.
        self.meanwhile = lambda job: None
        self.has_been_asked = threading.Condition()

    def judge(self, job, progress=lambda _: None):
        progress("measuring")
        with self.has_been_asked:
            self.jobs.append(job)
            self.has_been_asked.notify_all()
        self.meanwhile(job)
        before, after = self._sizes(job.base), self._sizes(job.candidate)
        if isinstance(job, BaselineJob):
            return self._baseline(job, after)
        if sum(after.values()) <= 150:
            return Verdict(Status.CHECKS_FAILED, Reason.TESTS, "1 test failed.")
        ratio = statistics.geometric_mean(after[test] / before[test] for test in after)
        scale = job.recorded.metric if job.recorded else statistics.geometric_mean(before.values())
        rows = {test: _row(before[test], size) for test, size in after.items()}
        measured = list(map(Benchmark, after))
        found = Measurement(
            metric=scale * ratio, ratio=ratio, pairs=4, benchmarks=rows, measured=measured
        )
        outcome = (Status.KEEP, Reason.IMPROVED) if ratio < 0.99 else (Status.DISCARD, Reason.WORSE)
        if job.policy != Policy.EXPERIMENT:
            outcome = (Status.PASS, None)
        gate = GateReport(imported=self._imports(job.candidate))
        return Verdict(*outcome, "Measured.", measurement=found, gate=gate)

    def close(self):
        pass

    def _baseline(self, job, found):
        if sum(found.values()) <= 150:
            return Verdict(Status.REFUSED, Reason.BASE_FAILS, "1 test failed on HEAD itself.")
        rows = {test: Row(candidate=size) for test, size in found.items()}
        score = statistics.geometric_mean(found.values())
        pins = pinning.pin(job.rules, GateReport(), self._repo.top, set(), [*map(Benchmark, found)])
        figures = Measurement(metric=score, pairs=3, benchmarks=rows)
        return Verdict(Status.KEEP, Reason.BASELINE, "Measured.", measurement=figures, pins=pins)

    def _source(self, commit, name):
        return self._read(commit, f"{name}.py").decode()

    def _sizes(self, commit):
        sources = {name: self._source(commit, name) for name in MODULES}
        return {f"tests/test_lib.py::test_{name}": self.sizes(sources[name]) for name in MODULES}

    def _imports(self, commit):
        source = "".join(self._source(commit, name) for name in MODULES)
        return {f"{module}.py" for module in re.findall(r"import (\w+)", source)}
