"""Time and memory, each beside what it is compared with, in the same run."""

import json
import random
import subprocess
import sys
from statistics import mean, median

from benchmarks import referees
from benchmarks.workloads import Workload, run

# Call, benchmarks, our runs for each effect, plain runs.
SUITES = (("200 ns", 4, 10, 3), ("500 µs", 4, 10, 3), ("100 ms", 4, 4, 3), ("500 µs", 50, 4, 1))

_IDLE_PROBE = """\
import time, pytest
from _pytest.config import get_config
config = get_config()
began = time.perf_counter()
config.pluginmanager.import_plugin("pytest_autoresearch.plugin")
print(time.perf_counter() - began)
"""


def play(scratch, scale, record):
    chance = random.Random(1)
    for call, size, repeats, plain_repeats in SUITES:
        workload, suite = Workload(scratch, call, size), f"{size} × {call}"
        plain = [run(workload.folder, "-m", "pytest", check=True) for _ in range(plain_repeats)]
        seconds, peaks = mean(each.seconds for each in plain), []
        for name, effect, target in (("no-op", 1.0, 0.6), ("20% gain", 0.8, 0.75)):
            entries = []
            for _ in range(max(1, round(repeats * scale))):
                workload.edit([effect] * size, chance)
                entries.append(referees.ours(workload))
            ours = mean(entry["seconds"] for entry in entries)
            peaks += [entry["peak_mib"] for entry in entries]
            figure = f"{ours / seconds:.2f}x ({ours:.1f} s against {seconds:.1f} s)"
            record(cost=f"Whole run, {suite}, {name}", target=f"{target}x", figure=figure)
        figure = f"{max(peaks) - max(each.peak_mib for each in plain):+.0f} MiB"
        record(cost=f"Peak memory, {suite}", target="+50 MB", figure=figure)

    small, long_log = Workload(scratch, "500 µs", 4), Workload(scratch, "500 µs", 4)
    _lengthen_log(long_log, chance)
    files = {f"data/{n // 100}/{n}.txt": str(n) for n in range(50_000)}
    large = Workload(scratch, "500 µs", 4, files)
    extra = {long_log: [], large: []}
    for _ in range(1 + max(1, round(7 * scale))):
        took = {}
        for workload in (small, long_log, large):
            workload.edit([0.5] * 4, chance)
            took[workload] = referees.ours(workload)["seconds"]
        for workload, differences in extra.items():
            differences.append(took[workload] - took[small])
    for name, workload, target in (("10,000-run log", long_log, 0.3), ("50,000 files", large, 1.5)):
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
