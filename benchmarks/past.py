"""How often `bisect` and `history` find planted steps, with busy neighbours."""

import json
import random
import time
from statistics import median

from benchmarks import referees
from benchmarks.accuracy import neighbours
from benchmarks.workloads import Workload, calibrate

STEP = 1.1
BISECTIONS, HISTORIES = 20, 5


def _plant(workload, length, steps, chance):
    """Every commit is a no-op edit, and those in `steps` also scale the time. 0 is the base."""
    level = 1.0
    for number in range(1, length + 1):
        level *= steps.get(number, 1.0)
        (workload.folder / "lib.py").write_text(workload.source([level], chance))
        workload.git("commit", "-qam", f"Commit {number}", "--allow-empty")
    return workload.git("rev-list", "--reverse", "HEAD").split()


def _timed(search):
    began = time.monotonic()
    return search(), time.monotonic() - began


def bisections(scratch, scale, record):
    calibrate()
    ours, theirs, counts = [], [], []
    for trial in range(round(BISECTIONS * scale)):
        workload, chance = Workload(scratch, "500 µs", 1), random.Random(trial)
        place = chance.randint(1, 256)
        culprit = _plant(workload, 256, {place: STEP}, chance)[place]
        referees.set_up_asv(workload)
        with neighbours("busy"):
            said, seconds = _timed(lambda w=workload: w.cli("bisect", "base", "HEAD", "--json"))
            found = json.loads(said)
            ours.append((found["commit"] == culprit, seconds))
            counts.append(found["comparisons"])
            named, seconds = _timed(lambda w=workload: referees.asv_find(w, "base..HEAD"))
            theirs.append((culprit.startswith(named), seconds))

    def right(trials):
        return f"{sum(is_right for is_right, _ in trials)} of {len(trials)}"

    times = [median(seconds for _, seconds in trials) for trials in (ours, theirs)]
    record(search="`bisect` names the commit", target="19 of 20", figure=right(ours))
    record(search="`asv find` names the commit", target="", figure=right(theirs))
    record(
        search="`bisect` takes at most 12 comparisons",
        target="all",
        figure=f"{sum(count <= 12 for count in counts)} of {len(counts)} (at most {max(counts)})",
    )
    record(
        search="`bisect`: median time against `asv find`",
        target="0.5x",
        figure=f"{times[0] / times[1]:.2f}x ({times[0]:.1f} s against {times[1]:.1f} s)",
    )


def histories(scratch, scale, record):
    calibrate()
    hits, invented, counts, times = [], 0, [], []
    for trial in range(round(HISTORIES * scale)):
        workload, chance = Workload(scratch, "500 µs", 1), random.Random(trial)
        up = chance.randint(1, 400)
        steps = {up: STEP, up + 100: 1 / STEP}
        steps[chance.choice([n for n in range(1, 501) if n not in steps])] = STEP
        commits = _plant(workload, 500, steps, chance)
        with neighbours("busy"):
            said, seconds = _timed(lambda w=workload: w.cli("history", "base..HEAD", "--json"))
        found = json.loads(said)
        named = {(s["commit"], s["ratio"] > 1, s["span"]) for s in found["steps"]}
        planted = {(commits[number], ratio > 1, 1) for number, ratio in steps.items()}
        hits += [step in named for step in planted]
        invented += len(named - planted)
        counts.append(found["comparisons"])
        times.append(seconds)
    record(search="`history` finds the steps", target="all", figure=f"{sum(hits)} of {len(hits)}")
    record(search="`history` invents steps", target="0", figure=str(invented))
    record(search="`history`: most comparisons", target="60", figure=str(max(counts)))
    record(search="`history`: median time", target="", figure=f"{median(times):.0f} s")
