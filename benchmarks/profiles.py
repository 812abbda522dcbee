"""How well profiles repeat, and how often `--why` names the function that changed."""

import json
import random

from benchmarks.accuracy import neighbours
from benchmarks.workloads import Workload

PROFILES, EXPLANATIONS = 10, 20
# Kinds of code that profilers treat differently. Each repeats its step so many times.
STAGES = {
    "arithmetic": ("total = (total + n * n) % 1001", 2000),
    "small_calls": ("total = same(n)", 2000),
    "built_ins": ("total = len(str(n).zfill(9))", 1000),
    "one_long_built_in": ("total = sorted(NUMBERS)[0]", 4),
    "objects": ("total = {'n': [n, (n, n)]}", 1000),
    "patterns": ("total = WORD.findall(TEXT)", 20),
}
_HEAD = """\
import re
NUMBERS = [n * 7919 % 1009 for n in range(1000)]
WORD, TEXT = re.compile(r"[a-z]+"), "some words 12 and numbers " * 10

def same(n):
    return n

def work(case):
"""


def _source(scales=()):
    scales = dict(scales)
    functions = [
        f"def {name}():\n    total = 0\n    for n in range({round(count * scales.get(name, 1))}):\n"
        f"        {step}\n"
        for name, (step, count) in STAGES.items()
    ]
    return "\n".join([_HEAD + "".join(f"    {name}()\n" for name in STAGES), *functions])


def _shares(workload):
    found = json.loads(workload.cli("profile", "--json"))
    (profile,) = found["profiles"].values()
    return {function["name"]: function["self"] for function in profile["functions"]}


def _widest_spread(profiles):
    names = {name for profile in profiles for name in profile}
    shares = [[profile.get(name, 0.0) for profile in profiles] for name in names]
    return max(max(each) - min(each) for each in shares)


def _causes(workload, scales, chance):
    workload.put(f"# {chance.random()}\n" * chance.randint(1, 9) + _source(scales))
    workload.git("commit", "-qam", "edit")
    found = json.loads(workload.cli("compare", "base", "HEAD", "--why", "--json"))
    return [cause["name"] for cause in found["why"]]


def repeats(scratch, scale, record):
    workload = Workload(scratch, "500 µs", 1, {"lib.py": _source()})
    for load in ("idle", "busy"):
        with neighbours(load):
            profiles = [_shares(workload) for _ in range(max(2, round(PROFILES * scale)))]
        record(
            search=f"Widest spread of a share over {len(profiles)} profiles, {load}",
            target="2 points",
            figure=f"{100 * _widest_spread(profiles):.1f} points",
        )


def explanations(scratch, scale, record):
    workload, chance = Workload(scratch, "500 µs", 1, {"lib.py": _source()}), random.Random(0)
    for load in ("idle", "busy"):
        with neighbours(load):
            slowed = chance.choices(list(STAGES), k=round(EXPLANATIONS * scale))
            right = sum(_causes(workload, {name: 1.5}, chance)[:1] == [name] for name in slowed)
            invented = sum(bool(_causes(workload, {}, chance)) for _ in slowed)
        for what, count in (("the slowed function first", right), ("any for a no-op", invented)):
            figure = f"{count} of {len(slowed)}"
            record(search=f"`--why` names {what}, {load}", target="", figure=figure)
