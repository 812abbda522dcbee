"""Edits that a careless method would misjudge, at their real sizes, on an idle machine."""

import random

from benchmarks import referees
from benchmarks.workloads import Workload

TRIALS = 3
HASHING = """\
import hashlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
DATA = bytes(4_000_000)
POOLS = []

def digest(_):
    return hashlib.sha256(DATA).digest()

def work(case):
    {body}
"""
POOLED = "POOLS or POOLS.append({}PoolExecutor(2))\n    return list(POOLS[0].map(digest, range(2)))"
RARE_SPIKE = """
usual, CALLS = work, []
def work(case):
    CALLS.append(case)
    for _ in range(100 if len(CALLS) % 200 == 0 else 1):
        usual(case)
    return case
"""
WAIT = """
import time
usual = work
def work(case):
    usual(case)
    time.sleep(0.0005)
    return case
"""
NEUTRAL = "--autoresearch-accept-neutral"


def play(scratch, scale, record):
    chance = random.Random(1)
    one, four, fifty = (Workload(scratch, "500 µs", size) for size in (1, 4, 50))
    serial = {"lib.py": HASHING.format(body="return [digest(0), digest(1)]")}
    hashing = Workload(scratch, "500 µs", 1, serial)
    cases = [
        (
            "Work spread over two threads",
            "improved",
            hashing,
            HASHING.format(body=POOLED.format("Thread")),
        ),
        (
            "Work spread over two processes",
            "improved",
            hashing,
            HASHING.format(body=POOLED.format("Process")),
        ),
        ("20% less work, and a sleep", "worse", one, one.source([0.8]) + WAIT),
        ("20% faster, every 200th call very slow", "worse", one, one.source([0.8]) + RARE_SPIKE),
        ("One of fifty 25% faster", "improved", fifty, fifty.source([0.75] + [1] * 49, chance)),
        ("Three 20% faster, one 30% slower", "guard", four, four.source([1.3, 0.8, 0.8, 0.8])),
        ("A clean-up, with accept-neutral", "neutral", four, four.source([1] * 4, chance), NEUTRAL),
        ("5% slower, with accept-neutral", "worse", four, four.source([1.05] * 4), NEUTRAL),
        ("1,000 times slower", "worse", one, one.source([1000])),
        ("1,000 times faster", "improved", one, one.source([0.001])),
    ]
    for name, expected, workload, source, *flags in cases:
        for _ in range(max(1, round(TRIALS * scale))):
            workload.put(source)
            entry = referees.ours(workload, *flags)
            record(case=name, expected=expected, reason=entry["reason"], seconds=entry["seconds"])
