"""Time and memory, each beside what it is compared with, in the same run."""

import json
import random
import subprocess
import sys
from collections import defaultdict
from statistics import median

from benchmarks import referees
from benchmarks.workloads import TIMING_ALONE, Workload, as_of, run

# By call: the runs of each kind, and the targets in floors for a no-op, a loss and a gain.
SUITES = {"500 µs": (9, 2.5, 2, 3), "100 ms": (5, 3.5, 2.2, 4.5)}
EDITS = {"no-op": 1.0, "twice as slow": 2.0, "20% gain": 0.8}
# The last commit whose every verdict waited for the gate and took a proof's number of pairs.
EARLIER = "fc017c8"
_LONG_GATE = {"tests/test_slow.py": "import time\ndef test_slow(): time.sleep(30)\n"}

_IDLE_PROBE = """\
import time, pytest
from _pytest.config import get_config
config = get_config()
began = time.perf_counter()
config.pluginmanager.import_plugin("pytest_autoresearch.plugin")
print(time.perf_counter() - began)
"""


def _against_the_floor(workloads, suite, repeats, targets, record):
    """The floor and each edit, in turns. A second workload is judged by the earlier commit."""
    chance, floors, entries = random.Random(1), [], defaultdict(list)
    for _ in range(repeats):
        workloads[0].edit([1.0] * workloads[0].size, chance)
        floors.append(run(workloads[0].folder, "-m", "pytest", "--benchmark-disable", check=True))
        for name, effect in EDITS.items():
            for workload in workloads:
                workload.edit([effect] * workload.size, chance)
                entries[name, workload].append(referees.ours(workload))
    floor = median(each.seconds for each in floors)
    for name, target in zip(EDITS, targets, strict=True):
        now, *before = (median(e["seconds"] for e in entries[name, w]) for w in workloads)
        figure = f"{now / floor:.2f} floors ({now:.2f} s against {floor:.2f} s)"
        figure += "".join(f", and {seconds / floor:.2f} at {EARLIER}" for seconds in before)
        record(cost=f"{suite}, {name}", target=target and f"{target} floors", figure=figure)
    peak = max(entry["peak_mib"] for name in EDITS for entry in entries[name, workloads[0]])
    figure = f"{peak - max(each.peak_mib for each in floors):+.0f} MiB"
    record(cost=f"Peak memory, {suite}", target="+50 MiB", figure=figure)


def scale_up(scratch, _scale, record):
    """A long gate and large suites, once each."""
    _against_the_floor(
        [Workload(scratch, "500 µs", 4, _LONG_GATE)], "A 30 s gate", 1, [""] * 3, record
    )

    def keep(workload, *flags):
        workload.edit([0.8] * workload.size, random.Random(1))
        return referees.ours(workload, *flags)["seconds"]

    first = keep(Workload(scratch, "500 µs", 200, env=as_of(scratch, "a1eda30")))
    now = keep(Workload(scratch, "500 µs", 200))
    figure = f"{now / first:.2f}x ({now:.1f} s against {first:.1f} s)"
    record(cost="200 benchmarks, keep, against a1eda30", target="0.33x", figure=figure)
    seconds = keep(large := Workload(scratch, "500 µs", 2000))
    figure = f"{seconds / now:.1f}x ({seconds:.0f} s)"
    record(cost="2,000 benchmarks, keep, against 200", target="10x", figure=figure)
    figure = f"{keep(large, '-o', 'autoresearch_max_time=10'):.0f} s"
    record(cost="2,000 benchmarks with `max_time = 10`, and their gate", target="", figure=figure)


def play(scratch, scale, record):
    chance = random.Random(1)
    for call, (repeats, *targets) in SUITES.items():
        ways = ({"files": TIMING_ALONE}, {"env": as_of(scratch, EARLIER)})
        workloads = [Workload(scratch, call, 4, **way).with_history() for way in ways]
        _against_the_floor(
            workloads, f"4 × {call}", max(1, round(repeats * scale)), targets, record
        )

    small, long_log = Workload(scratch, "500 µs", 4), Workload(scratch, "500 µs", 4)
    _lengthen_log(long_log, chance)
    files = {f"data/{n // 100}/{n}.txt": str(n) for n in range(50_000)}
    large = Workload(scratch, "500 µs", 4, files)
    extra = {long_log: [], large: []}
    for _ in range(1 + max(1, round(7 * scale))):
        took = {}
        for workload in (small, long_log, large):
            workload.edit([2.0] * 4, chance)
            took[workload] = referees.ours(workload)["seconds"]
        for workload, differences in extra.items():
            differences.append(took[workload] - took[small])
    for name, workload, target in (("10,000-run log", long_log, 0.3), ("50,000 files", large, 0.6)):
        figure = f"{median(extra[workload][1:]):+.2f} s"
        record(cost=f"Extra time with {name}", target=f"{target} s", figure=figure)

    loads = [float(subprocess.check_output([sys.executable, "-c", _IDLE_PROBE])) for _ in range(9)]
    record(cost="Loading the idle plugin", target="5 ms", figure=f"{median(loads) * 1000:.1f} ms")


def _lengthen_log(workload, chance):
    """Repeat a real discard, with a keep of the baseline's commit often enough not to stall."""
    workload.edit([2.0] * 4, chance)
    referees.ours(workload)
    *_, baseline, discard = map(json.loads, workload.log.read_bytes().splitlines())
    keep = discard | {"status": "keep", "reason": "improved", "candidate": baseline["candidate"]}
    lines = (
        json.dumps((discard if n % 10 else keep) | {"run": n}, separators=(",", ":")) + "\n"
        for n in range(2, 10_001)
    )
    workload.recorded += "".join(lines).encode()
