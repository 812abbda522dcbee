"""Each way of deciding whether to keep an edit to a workload."""

import json
import os
import re
import shutil
import subprocess
import sys
from statistics import geometric_mean

from benchmarks.workloads import run

OURS = "pytest-autoresearch"
MEDIAN = "better median"
MINIMUM = "5% better minimum"
PYPERF = "pyperf compare_to"
ASV = "asv continuous"
CODSPEED = "pytest-codspeed"

_ASV_CONFIGURATION = {
    "version": 1,
    "project": "lib",
    "repo": ".",
    "branches": ["HEAD"],
    "environment_type": "virtualenv",
    "env_dir": "../asv_environments",
    "benchmark_dir": "asv_benchmarks",
    "build_command": [],
    "install_command": [
        "python -c 'import shutil, sys; shutil.copy(*sys.argv[1:])' {build_dir}/lib.py {env_dir}"
    ],
    "uninstall_command": [],
}
_ASV_BENCHMARK = """\
import sys
sys.dont_write_bytecode = True
sys.path.insert(0, sys.prefix)
from lib import work

def time_work():
    work(0)
"""


def ours(workload, *flags):
    entry = run_ours(workload, *flags)
    if entry["status"] not in ("keep", "discard", "pass", "regression"):
        raise RuntimeError(f"no verdict: {entry}")
    return entry


def run_ours(workload, *flags):
    """The entry that the run wrote, with its `seconds` and `peak_mib`."""
    result = workload.folder.with_name("result.json")
    result.unlink(missing_ok=True)
    ours = ("--autoresearch", f"--autoresearch-json={result}", *flags)
    done = run(workload.folder, "-m", "pytest", *ours, env=workload.env)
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


def _asv(workload, *args):
    env = os.environ | {"HOME": str(workload.folder.parent)}
    command = [sys.executable, "-m", "asv", *args]
    done = subprocess.run(command, cwd=workload.folder, env=env, capture_output=True, text=True)
    return done.stdout


def set_up_asv(workload):
    folder = workload.folder
    (folder / "asv.conf.json").write_text(json.dumps(_ASV_CONFIGURATION))
    (folder / "asv_benchmarks").mkdir(exist_ok=True)
    (folder / "asv_benchmarks/__init__.py").write_text("")
    (folder / "asv_benchmarks/speed.py").write_text(_ASV_BENCHMARK)
    if not (folder.parent / ".asv-machine.json").exists():
        _asv(workload, "machine", "--yes")
        _asv(workload, "setup")


def asv_find(workload, commits):
    """The start of the hash that it names."""
    said = _asv(workload, "find", commits, "speed.time_work")
    if not (named := re.search(r"Greatest regression found: (\w+)", said)):
        raise RuntimeError(f"asv named no commit: {said}")
    return named[1]


def by_asv(workload, edit):
    """Its default factor of 1.1 would hide every effect here, so it gets our 1%."""
    workload.put(edit)
    workload.git("commit", "-qam", "edit", "--allow-empty")
    set_up_asv(workload)
    said = _asv(workload, "continuous", "--factor=1.01", "HEAD~", "HEAD")
    if not re.search("PERFORMANCE (IN|DE)CREASED|NOT SIGNIFICANTLY", said):
        raise RuntimeError(f"asv gave no verdict: {said}")
    return {ASV: "PERFORMANCE INCREASED" in said}


def by_codspeed(workload, edit):
    """It has no rule without its service, so its best time has to gain our 1%."""
    workload.put(workload.source([1.0] * workload.size))
    saved = _codspeed(workload)
    workload.put(edit)
    return {CODSPEED: _codspeed(workload) < 0.99 * saved}


def _codspeed(workload):
    shutil.rmtree(results := workload.folder / ".codspeed", ignore_errors=True)
    run(workload.folder, "-m", "pytest", "-o", "addopts=", "--codspeed", check=True)
    rows = json.loads(next(results.glob("results_*.json")).read_text())["benchmarks"]
    return geometric_mean(row["stats"]["min_ns"] for row in rows)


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
