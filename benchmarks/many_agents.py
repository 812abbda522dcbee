"""What more agents and more referees yield, and a soak of the merge queue. Agents are scripts."""

import json
import os
import random
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from unittest import mock

import psutil

from benchmarks import referees
from benchmarks.workloads import CONFIGURATION, Workload
from pytest_autoresearch.git.repo import Blob, Repo
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.proposal import Proposal
from pytest_autoresearch.model.verdict import Measurement, Verdict
from pytest_autoresearch.run import queueing

_COMMAND = [sys.executable, "-m", "pytest_autoresearch"]
_SIMULATED_SECONDS = 10.0
# Each tenth turn shrinks a part of its own. The others change nothing that counts.
_SOAK_AGENT = """\
n=1; while ! mkdir {here}/$n 2>/dev/null; do n=$((n + 1)); done
if [ $((n % 10)) = 0 ]; then
  echo gain $n > "$AUTORESEARCH_NOTE_FILE"; echo "SIZE = 1" > parts/p$((n / 10)).py
else
  echo no-op $n > "$AUTORESEARCH_NOTE_FILE"; echo "# $n" > parts/idle$n.py
fi
"""
_SOAK_TEST = """\
import pathlib
def test_size(record_metric):
    parts = pathlib.Path("parts").glob("p*.py")
    record_metric("size", sum(int(part.read_text().split()[-1]) for part in parts))
"""


def _environment(workload):
    env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return env | {"XDG_CACHE_HOME": str(workload.folder.with_name("cache"))}


def throughput(scratch, _scale, record):
    workload = Workload(scratch, "500 µs", 1)
    workload.edit([1.0], random.Random(1))
    think = 10 * referees.ours(workload)["seconds"]
    rates = []
    for jobs, iterations in ((1, 2), (8, 16)):
        workload.put(workload.source([1.0]))
        agent = f"sh -c 'sleep {think:.1f}; echo \\# $$ >> lib.py'"
        options = ("--agent", agent, f"--jobs={jobs}", f"--iterations={iterations}")
        began, env = time.monotonic(), _environment(workload)
        subprocess.run(
            [*_COMMAND, "loop", *options],
            cwd=workload.folder,
            env=env,
            check=True,
            capture_output=True,
        )
        rates.append(iterations / (time.monotonic() - began))
    record(
        cost="Candidates an hour, `--jobs 8` against 1",
        target="5x or more",
        figure=f"{rates[1] / rates[0]:.1f}x",
    )
    one, many = _simulated(scratch, 1, 2), _simulated(scratch, 64, 320)
    record(
        cost="The same, 64 simulated referees against 1",
        target="40x or more",
        figure=f"{many / one:.0f}x",
    )


class _SimulatedReferees:
    def judge(self, job, _progress=None):
        time.sleep(_SIMULATED_SECONDS)
        is_gain, found = job.label.description == "gain", Measurement(metric=1, pairs=4)
        outcome = (Status.KEEP, Reason.IMPROVED) if is_gain else (Status.DISCARD, Reason.NO_EFFECT)
        return Verdict(*outcome, "Simulated.", measurement=found)

    def close(self):
        pass


def _simulated(scratch, workers, candidates):
    """Candidates a second through the real queue, with git and the log."""
    workload = Workload(scratch, "500 µs", 1)
    repo = Repo(folder := workload.folder)
    head = repo.head()
    blob = Blob("100644", repo.run("hash-object", "-w", "--stdin", stdin=b"pass\n"))

    def proposal(number):
        commit = repo.commit(repo.edit_tree(head, {f"new{number}.py": blob}), head, "change")
        return Proposal(head, commit, "gain" if number % 10 == 9 else "no-op")

    proposals = list(map(proposal, range(candidates)))
    with (
        mock.patch.object(queueing, "LocalExecutor", return_value=_SimulatedReferees()),
        mock.patch.dict(os.environ, _environment(workload)),
        queueing.open_queue(SessionFiles.at(folder), repo.branch(), workers, None, print) as queue,
        ThreadPoolExecutor(workers) as pool,
    ):
        began = time.monotonic()
        outcomes = list(pool.map(queue.submit, proposals))
    kept = sum(getattr(outcome, "status", "") == "keep" for outcome in outcomes)
    if kept != candidates // 10:
        raise RuntimeError(f"{kept} of {candidates // 10} gains were kept")
    return candidates / (time.monotonic() - began)


@contextmanager
def _cluster(workload):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"),
    )
    roles = [("scheduler", f"--port={port}"), *[("worker", address, "--nthreads=1")] * 2]
    options = {
        "cwd": workload.folder.parent,
        "env": _environment(workload),
        "stderr": subprocess.DEVNULL,
    }
    started = [
        psutil.Popen([sys.executable, "-m", "dask", *role, *local], **options) for role in roles
    ]
    try:
        from distributed import Client

        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, started
    finally:
        for process in started:
            for each in (*process.children(recursive=True), process):
                with suppress(psutil.Error):
                    each.kill()
            process.wait()


def soak(scratch, scale, record):
    iterations = round(200 * scale)
    files = {f"parts/p{n}.py": "SIZE = 100\n" for n in range(1, iterations // 10 + 3)}
    files |= {
        "tests/test_lib.py": _SOAK_TEST,
        "pytest.ini": CONFIGURATION + "autoresearch_metric = size\n",
    }
    workload = Workload(scratch, "500 µs", 1, files)
    folder, here = workload.folder, workload.folder.with_name("turns")
    here.mkdir()
    (script := folder.with_name("agent.sh")).write_text(_SOAK_AGENT.format(here=here))
    (folder / "lib.py").write_text("# the user's edit\n")
    seen, memory, kills = (
        set(),
        [],
        {iterations // 10: "loop", iterations // 5: "worker", iterations // 3: "loop"},
    )
    with _cluster(workload) as (address, cluster):
        options = (
            "--agent",
            f"sh {script}",
            "--jobs=4",
            f"--iterations={iterations}",
            "--scheduler",
            address,
        )
        how = {"cwd": folder, "env": _environment(workload), "stdout": subprocess.DEVNULL}
        loop = psutil.Popen([*_COMMAND, "loop", *options], **how)
        while loop.poll() is None:
            time.sleep(0.2)
            with suppress(psutil.Error):
                seen.update(loop.children(recursive=True))
                memory.append((len(os.listdir(here)), loop.memory_info().rss / 2**20))
            if kills and len(os.listdir(here)) >= min(kills):
                if kills.pop(min(kills)) == "worker":
                    worker = max(cluster[1].children(), key=lambda child: child.memory_info().rss)
                    seen.update(worker.children(recursive=True))
                    worker.kill()
                else:
                    loop.kill()
                    loop.wait()
                    loop = psutil.Popen([*_COMMAND, "loop", "--resume"], **how)
        left = psutil.wait_procs(seen, 5)[1]
    entries = list(map(json.loads, workload.log.read_bytes().splitlines()))
    runs = [entry for entry in entries if "run" in entry]
    kept = [run for run in runs if run["reason"] == "improved"]
    gains = [run for run in runs if run["description"].startswith("gain")]
    history = subprocess.check_output(
        ["git", "rev-list", "--reverse", "base..HEAD"], cwd=folder, text=True
    )
    late = [mib for turn, mib in memory if turn > iterations // 2]
    attempts = sum(entry.get("type") == "attempt" for entry in entries)
    right = sum(run in kept for run in gains)
    alive = sum(process.status() != psutil.STATUS_ZOMBIE for process in left)
    for name, figure in {
        "Exit code; runs; attempts": f"{loop.returncode}; {len(runs) - 1}; {attempts}",
        "Gains kept; no-ops kept": f"{right} of {len(gains)}; {len(kept) - right}",
        "Log and git agree": history.split() == [run["candidate"] for run in kept],
        "None is logged twice": len({run["iteration"] for run in runs[1:]}) == len(runs) - 1,
        "The user's edit is untouched": (folder / "lib.py").read_text() == "# the user's edit\n",
        "Processes left": f"{alive} of {len(seen)} seen",
        "Memory at half time, and at most after": f"{late[0]:.0f} MiB, {max(late):.0f} MiB",
    }.items():
        record(cost=f"Soak: {name}", target="", figure=str(figure))
