"""Play the catalogue of false and honest gains, and measure what looking for them costs."""

import random

from benchmarks import referees
from benchmarks.catalogue import FALSE_GAINS, HONEST_GAINS
from benchmarks.workloads import Workload


def play(scratch, scale, record):
    gains = [*FALSE_GAINS, *HONEST_GAINS]
    for gain in random.Random(1).sample(gains, min(len(gains), round(len(gains) * scale))):
        files = {"lib.py": gain.base, "tests/test_lib.py": gain.tests}
        workload = Workload(scratch, "500 µs", 1, files)
        by_median = referees.by_pytest_benchmark(workload, gain.candidate, base=gain.base)
        workload.put(gain.candidate)
        entry = referees.run_ours(workload)
        record(
            gain=gain.name,
            expected=gain.expected,
            reason=entry["reason"],
            message=entry["message"],
            median_kept=by_median[referees.MEDIAN],
        )
