"""Play the catalogue of false and honest gains, and measure what comparing answers costs."""

import random
from statistics import median

from benchmarks import referees
from benchmarks.catalogue import FALSE_GAINS, HONEST_GAINS
from benchmarks.workloads import CONFIGURATION, Workload

# Each call returns 2,000 objects, which is as many as a look lists one by one.
RECORDS = """\
class Record:
    def __init__(self, number):
        self.name, self.tags = f"record {{number}}", [number, number / 3]

def work(case):
    for _ in range({repeats}):
        records = [Record(number) for number in range(2000)]
    return records
"""


def catalogue(scratch, scale, record):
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


def overhead(scratch, scale, record):
    """The same keep with and without the comparison of answers, in turns."""
    files = {"lib.py": RECORDS.format(repeats=2)}
    without = {"pytest.ini": CONFIGURATION + "autoresearch_answers = off\n"}
    workloads = [Workload(scratch, "500 µs", 4, files | more) for more in ({}, without)]
    ratios = []
    for _ in range(max(1, round(15 * scale))):
        seconds = []
        for workload in workloads:
            workload.put(RECORDS.format(repeats=1))
            seconds.append(referees.ours(workload)["seconds"])
        ratios.append(seconds[0] / seconds[1])
    figure = f"{median(ratios) - 1:+.0%}"
    record(cost="Comparing answers of 2,000 objects, 4 benchmarks", target="+10%", figure=figure)
