"""How often each referee keeps edits of known effect, idle and with busy neighbours."""

import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks import referees
from benchmarks.workloads import TIMING_ALONE, Workload, as_of, calibrate

EFFECTS = (1.03, 1.0, 0.99, 0.98, 0.97, 0.95)
# For each call length and suite size, the trials of each effect under each load.
TRIALS = {
    ("200 ns", 1): (2, 90, 0, 8, 2, 0),
    ("200 ns", 4): (2, 30, 0, 4, 2, 0),
    ("500 µs", 1): (2, 130, 0, 10, 2, 0),
    ("500 µs", 4): (2, 40, 0, 6, 2, 0),
    ("100 ms", 1): (1, 10, 0, 2, 1, 0),
}
# Gains, each judged with `min_effect` at half of it, on one benchmark of 500 µs under each load.
SMALL_GAINS = {0.01: 16, 0.005: 10}
# The peers take longer, so they get one benchmark of 500 µs.
PEER_TRIALS = (0, 10, 0, 10, 0, 0)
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
        workload, chance = (
            Workload(scratch, call, size, TIMING_ALONE).with_history(),
            random.Random(),
        )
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


def small_gains(scratch, scale, record):
    def play(load, gains):
        setting = f"autoresearch_min_effect = {gains[0] * 50}%\n"
        files = {"pytest.ini": TIMING_ALONE["pytest.ini"] + setting}
        workload, chance = Workload(scratch, "500 µs", 1, files).with_history(), random.Random()
        for gain in gains:
            workload.edit([1 - gain], chance)
            entry = referees.ours(workload)
            record(
                small_gain=gain, load=load, kept=entry["status"] == "keep", seconds=entry["seconds"]
            )

    for load in ("idle", "busy"):
        for gain, count in SMALL_GAINS.items():
            _in_lanes(
                load,
                lambda some, load=load: play(load, some),
                [gain] * max(2, round(count * scale)),
            )


def variants(scratch, scale, record):
    """One benchmark of 500 µs in other ways, which take turns at the same edits."""
    ways = {
        "Linux": {},
        "a1eda30": {"env": as_of(scratch, "a1eda30")},
        "Fork without affinity, as on macOS": {"env": {"AUTORESEARCH_PORTABLE": "fork"}},
        "Neither, as on Windows": {"env": {"AUTORESEARCH_PORTABLE": "1"}},
    }

    def play(load, effects):
        workloads = {name: Workload(scratch, "500 µs", 1, **how) for name, how in ways.items()}
        for number, effect in enumerate(effects):
            for name, workload in workloads.items():
                workload.edit([effect], random.Random(f"{load}{number}"))
                entry = referees.ours(workload)
                facts = {key: entry[key] for key in ("interval", "seconds")}
                record(
                    variant=name, load=load, truth=effect, kept=entry["status"] == "keep", **facts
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

    ways = (referees.by_pytest_benchmark, referees.by_pyperf, referees.by_codspeed, referees.by_asv)
    trials = [(decide, effect) for decide in ways for effect in _effects(PEER_TRIALS, scale)]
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
