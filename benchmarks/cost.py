"""Time and memory, each beside what it is compared with, in the same run."""

import json
import random
import subprocess
import sys
from statistics import median

from benchmarks import referees
from benchmarks.workloads import Workload, first_release, run

# Call, benchmarks, runs of each kind, and the targets for a no-op and for a keep.
SUITES = (("500 µs", 4, 10, 0.25, 0.4), ("100 ms", 4, 5, 0.7, 1.0))
_LONG_GATE = {"tests/test_slow.py": "import time\ndef test_slow(): time.sleep(30)\n"}

_IDLE_PROBE = """\
import time, pytest
from _pytest.config import get_config
config = get_config()
began = time.perf_counter()
config.pluginmanager.import_plugin("pytest_autoresearch.plugin")
print(time.perf_counter() - began)
"""


def _against_plain(workload, suite, repeats, targets, record):
    """Plain pytest, a no-op and a 20% gain, in turns."""
    chance, plain, entries = random.Random(1), [], {"no-op": [], "keep": []}
    for _ in range(repeats):
        workload.edit([1.0] * workload.size, chance)
        plain.append(run(workload.folder, "-m", "pytest", check=True))
        for name, effect in (("no-op", 1.0), ("keep", 0.8)):
            workload.edit([effect] * workload.size, chance)
            entries[name].append(referees.ours(workload))
    seconds = median(each.seconds for each in plain)
    for (name, found), target in zip(entries.items(), targets, strict=True):
        ours = median(entry["seconds"] for entry in found)
        figure = f"{ours / seconds:.2f}x ({ours:.1f} s against {seconds:.1f} s)"
        record(cost=f"{suite}, {name}, against plain pytest", target=f"{target}x", figure=figure)
    peak = max(entry["peak_mib"] for found in entries.values() for entry in found)
    figure = f"{peak - max(each.peak_mib for each in plain):+.0f} MiB"
    record(cost=f"Peak memory, {suite}", target="+50 MiB", figure=figure)


def scale_up(scratch, _scale, record):
    """A long gate and large suites, once each."""
    _against_plain(
        Workload(scratch, "500 µs", 4, _LONG_GATE), "A 30 s gate", 1, (0.25, 1.1), record
    )

    def keep(workload, *flags):
        workload.edit([0.8] * workload.size, random.Random(1))
        return referees.ours(workload, *flags)["seconds"]

    first = keep(Workload(scratch, "500 µs", 200, env=first_release(scratch)))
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
    for call, size, repeats, *targets in SUITES:
        workload, repeats = Workload(scratch, call, size), max(1, round(repeats * scale))
        _against_plain(workload, f"{size} × {call}", repeats, targets, record)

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
