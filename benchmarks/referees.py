"""Each way of deciding whether to keep an edit to a workload."""

import json
import subprocess
import sys
from statistics import geometric_mean

from benchmarks.workloads import run

OURS = "pytest-autoresearch"
MEDIAN = "better median"
MINIMUM = "5% better minimum"
PYPERF = "pyperf compare_to"


def ours(workload, *flags):
    entry = run_ours(workload, *flags)
    if entry["status"] not in ("keep", "discard", "pass", "regression"):
        raise RuntimeError(f"no verdict: {entry}")
    return entry


def run_ours(workload, *flags):
    """The entry that the run wrote, with its `seconds` and `peak_mib`."""
    result = workload.folder.with_name("result.json")
    result.unlink(missing_ok=True)
    done = run(
        workload.folder, "-m", "pytest", "--autoresearch", f"--autoresearch-json={result}", *flags
    )
    entry = json.loads(result.read_text())
    return entry | {"seconds": done.seconds, "peak_mib": done.peak_mib}


def by_pytest_benchmark(workload, edit, base=None):
    """The base is measured just before each edit, so that one lucky run decides one trial only."""
    workload.put(base or workload.source([1.0] * workload.size))
    saved = _pytest_benchmark(workload)
    workload.put(edit)
    now = _pytest_benchmark(workload)
    return {MEDIAN: now["median"] < saved["median"], MINIMUM: now["min"] * 1.05 < saved["min"]}


def by_pyperf(workload, edit):
    workload.put(workload.source([1.0] * workload.size))
    saved = _pyperf(workload, "base")
    workload.put(edit)
    compare = [sys.executable, "-m", "pyperf", "compare_to", saved, _pyperf(workload, "edited")]
    return {PYPERF: "faster" in subprocess.check_output(compare, text=True)}


def _pytest_benchmark(workload):
    path = workload.folder.with_name("benchmark.json")
    run(workload.folder, "-m", "pytest", f"--benchmark-json={path}", check=True)
    rows = json.loads(path.read_text())["benchmarks"]
    return {key: geometric_mean(r["stats"][key] for r in rows) for key in ("median", "min")}


def _pyperf(workload, name):
    path = workload.folder.with_name(f"{name}.json")
    path.unlink(missing_ok=True)
    timeit = ("-m", "pyperf", "timeit", "-o", path, "-s", "from lib import work", "work(0)")
    run(workload.folder, *timeit, check=True)
    return path
