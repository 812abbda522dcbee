"""Each way of deciding whether to keep the edit that is in a workload's tree."""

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
    """The entry that the run wrote, with its `seconds` and `peak_mib`."""
    result = workload.folder.with_name("result.json")
    result.unlink(missing_ok=True)
    done = run(
        workload.folder, "-m", "pytest", "--autoresearch", f"--autoresearch-json={result}", *flags
    )
    entry = json.loads(result.read_text())
    if entry["status"] not in ("keep", "discard", "pass", "regression"):
        raise RuntimeError(f"no verdict: {entry}")
    return entry | {"seconds": done.seconds, "peak_mib": done.peak_mib}


class SavedRun:
    """The peers measure the base once, and hold every edit against that."""

    def __init__(self, workload):
        self._workload = workload
        workload.put(workload.source([1.0] * workload.size))
        self._saved = self._pytest_benchmark()
        self._pyperf("base")

    def _pytest_benchmark(self):
        path = self._workload.folder.with_name("benchmark.json")
        run(self._workload.folder, "-m", "pytest", f"--benchmark-json={path}", check=True)
        rows = json.loads(path.read_text())["benchmarks"]
        return {key: geometric_mean(r["stats"][key] for r in rows) for key in ("median", "min")}

    def _pyperf(self, name):
        path = self._workload.folder.with_name(f"{name}.json")
        path.unlink(missing_ok=True)
        timeit = ("-m", "pyperf", "timeit", "-o", path, "-s", "from lib import work", "work(0)")
        run(self._workload.folder, *timeit, check=True)
        return path

    def by_pytest_benchmark(self):
        now = self._pytest_benchmark()
        return {
            MEDIAN: now["median"] < self._saved["median"],
            MINIMUM: now["min"] * 1.05 < self._saved["min"],
        }

    def by_pyperf(self):
        edited = self._pyperf("edited")
        compare = [sys.executable, "-m", "pyperf", "compare_to", edited.with_stem("base"), edited]
        return {PYPERF: "faster" in subprocess.check_output(compare, text=True)}
