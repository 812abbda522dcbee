"""How often each referee keeps edits of known effect, idle and with busy neighbours."""

import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks import referees
from benchmarks.workloads import CONFIGURATION, Workload, calibrate, first_release

EFFECTS = (1.03, 1.0, 0.99, 0.98, 0.97, 0.95)
# For each call length and suite size, the trials of each effect under each load.
TRIALS = {
    ("200 ns", 1): (2, 45, 2, 4, 4, 1),
    ("200 ns", 4): (2, 25, 1, 3, 3, 1),
    ("500 µs", 1): (3, 45, 3, 6, 6, 2),
    ("500 µs", 4): (2, 25, 2, 4, 4, 1),
    ("100 ms", 1): (2, 8, 1, 3, 3, 1),
    ("500 µs", 50): (1, 3, 0, 1, 1, 0),
}
# The peers take longer, so they get one benchmark of 500 µs.
PYTEST_BENCHMARK_TRIALS = (8, 20, 8, 8, 8, 8)
SLOW_PEER_TRIALS = (2, 5, 2, 2, 2, 2)
CI_TRIALS = {"no-op": 100, "one 10% slower": 40}

_SPIN = """\
import os, sys
os.sched_setaffinity(0, {int(sys.argv[1])})
parent = os.getppid()
while os.getppid() == parent:
    sum(range(100_000))
"""


@contextmanager
def neighbours(load):
    """Under the busy load, one spinning process is pinned to every CPU."""
    cpus = os.sched_getaffinity(0) if load == "busy" else ()
    spinning = [subprocess.Popen([sys.executable, "-c", _SPIN, str(cpu)]) for cpu in cpus]
    try:
        yield
    finally:
        for process in spinning:
            process.kill()
            process.wait()


def _effects(counts, scale):
    return [
        e for e, count in zip(EFFECTS, counts, strict=True) for _ in range(round(count * scale))
    ]


def _in_lanes(load, play, items):
    """Idle trials run alone. Busy ones run two at a time, which only adds to the noise."""
    calibrate()
    lanes = 2 if load == "busy" else 1
    with neighbours(load), ThreadPoolExecutor(lanes) as pool:
        list(pool.map(play, (items[lane::lanes] for lane in range(lanes))))


def verdicts(scratch, scale, record):
    def play(load, call, size, effects):
        workload, chance = Workload(scratch, call, size), random.Random(f"{load}{call}{effects}")
        for effect in effects:
            workload.edit([effect] * size, chance)
            entry = referees.ours(workload)
            facts = {key: entry[key] for key in ("reason", "ratio", "interval", "pairs", "seconds")}
            kept = entry["status"] == "keep"
            record(
                referee=referees.OURS,
                load=load,
                call=call,
                size=size,
                effect=effect,
                kept=kept,
                **facts,
            )

    for load in ("idle", "busy"):
        for cell, counts in TRIALS.items():
            _in_lanes(load, lambda e, a=(load, *cell): play(*a, e), _effects(counts, scale))


def variants(scratch, scale, record):
    """One benchmark of 500 µs in other ways, which take turns at the same edits."""
    finer = {"pytest.ini": CONFIGURATION + "autoresearch_min_effect = 0.5%\n"}
    ways = {
        "Linux": {},
        "a1eda30": {"env": first_release(scratch)},
        "Fork without affinity, as on macOS": {"env": {"AUTORESEARCH_PORTABLE": "fork"}},
        "Neither, as on Windows": {"env": {"AUTORESEARCH_PORTABLE": "1"}},
        "`min_effect = 0.5%`": {"files": finer},
    }

    def play(load, effects):
        workloads = {name: Workload(scratch, "500 µs", 1, **how) for name, how in ways.items()}
        for number, effect in enumerate(effects):
            for name, workload in workloads.items():
                gain = 0.99 if "min_effect" in name else effect
                workload.edit([1.0 if effect == 1 else gain], random.Random(f"{load}{number}"))
                entry = referees.ours(workload)
                facts = {key: entry[key] for key in ("interval", "seconds")}
                truth = 1.0 if effect == 1 else gain
                record(
                    variant=name, load=load, truth=truth, kept=entry["status"] == "keep", **facts
                )

    for load in ("idle", "busy"):
        _in_lanes(
            load,
            lambda some, load=load: play(load, some),
            [1.0, 1.0, 0.98, 0.98] * round(10 * scale),
        )


def peers(scratch, scale, record):
    def play(load, trials):
        workload, chance = Workload(scratch, "500 µs", 1), random.Random(load)
        for decide, effect in trials:
            began, found = time.monotonic(), decide(workload, workload.source([effect], chance))
            for referee, kept in found.items():
                seconds = time.monotonic() - began
                record(referee=referee, load=load, effect=effect, kept=kept, seconds=seconds)

    trials = [
        *((referees.by_pytest_benchmark, e) for e in _effects(PYTEST_BENCHMARK_TRIALS, scale)),
        *(
            (decide, effect)
            for decide in (referees.by_pyperf, referees.by_codspeed, referees.by_asv)
            for effect in _effects(SLOW_PEER_TRIALS, scale)
        ),
    ]
    for load in ("idle", "busy"):
        _in_lanes(load, lambda some, load=load: play(load, some), trials)


def ci_gate(scratch, scale, record):
    def play(kinds):
        workload, chance = Workload(scratch, "500 µs", 50), random.Random()
        for kind in kinds:
            ratios = [1.0] * 50
            ratios[chance.randrange(50)] = 1.0 if kind == "no-op" else 1.1
            workload.edit(ratios, chance)
            entry = referees.ours(workload, "--autoresearch-base=base")
            record(
                ci=kind, alarm=entry["regression"], pairs=entry["pairs"], seconds=entry["seconds"]
            )

    _in_lanes(
        "busy", play, [k for k, count in CI_TRIALS.items() for _ in range(round(count * scale))]
    )
