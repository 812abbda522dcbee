"""Runs and errors for each verdict on a training's loss, beside karpathy/autoresearch's rule.

That rule runs the candidate once, with the script's own seed, and keeps it if it beats the best.
"""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean, stdev

from benchmarks.workloads import run

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests" / "support"))
from trainings import Trainings, mix  # noqa: E402

OURS, THEIRS = "pytest-autoresearch", "One run against the best"
SESSIONS, LENGTH, REAL_LENGTH, TRUTH_SEEDS = 50, 200, 36, 20
KINDS = {
    "Simulated": {},
    "The seed moves both sides ten times as much": {"shared": 10},
    "Not deterministic": {"jitter": 0.8},
    "Stops by the clock": {"by_the_clock": 10, "jitter": 0.5},
}
# In the example, so much weight decay costs about the paired noise, between these two ends.
DECAY_FOR_THE_NOISE, MOST_DECAY, LEAST_DECAY = 0.0125, 0.3, 0.07


def simulated(_scratch, scale, record):
    sessions = range(max(1, round(SESSIONS * scale)))
    for name, kind in KINDS.items():
        for number in sessions:
            ours = Trainings(f"{name} {number}", **kind)
            for gain in mix(random.Random(number), LENGTH):
                verdict, runs = ours.attempt(gain)
                kept = verdict.status == "keep"
                record(training=name, rule=OURS, effect_size=gain, kept=kept, runs=runs)
    for number in sessions:
        theirs, level = Trainings(f"theirs {number}"), 0.0
        best = theirs.loss("0", 42, 0)
        for place, gain in enumerate(mix(random.Random(number), LENGTH), 1):
            theirs.commits[str(place)] = (level - gain, 1.0, str(place))
            if kept := (loss := theirs.loss(str(place), 42, 0)) < best:
                best, level = loss, level - gain
            record(training="Simulated", rule=THEIRS, effect_size=gain, kept=kept, runs=1)


def real(scratch, scale, record):
    """Every edit also changes the seed, so none keeps its random stream. A no-op does no more."""
    folder, length = scratch / "training" / "project", max(6, round(REAL_LENGTH * min(scale, 1)))
    shutil.copytree(ROOT / "example_project" / "training", folder)
    _edit(folder, 42, MOST_DECAY)
    for words in ("init -q", "config user.name bench", "config user.email bench@example.invalid"):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)
    for words in ("add -A", "commit -qm base"):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)
    start = ("init", "lower the loss", "--command", "python train.py", "--metric", "val_loss")
    run(folder, "-m", "pytest_autoresearch", *start, check=True)
    edits, decay, sizes = mix(random.Random(0), length), MOST_DECAY, []
    for seed, gain in enumerate(edits, 100):
        before = _runs(folder)
        _edit(folder, seed, tried := decay - gain * DECAY_FOR_THE_NOISE)
        run(folder, "-m", "pytest", "--autoresearch")
        last = json.loads((folder / ".auto/log.jsonl").read_text().splitlines()[-1])
        kept, runs = last["status"] == "keep", _runs(folder) - before
        record(training="The numpy example", rule=OURS, effect_size=gain, kept=kept, runs=runs)
        sizes += [(decay, tried)] if gain > 0 else []
        decay = tried if kept else decay

    # A training by hand leaves a model, which would be a new input of the session.
    by_hand = shutil.copytree(ROOT / "example_project" / "training", scratch / "by-hand")
    best, decay = _loss(by_hand, 42, MOST_DECAY), MOST_DECAY
    for seed, gain in enumerate(edits, 100):
        loss = _loss(by_hand, seed, tried := decay - gain * DECAY_FOR_THE_NOISE)
        if kept := loss < best:
            best, decay = loss, tried
        record(training="The numpy example", rule=THEIRS, effect_size=gain, kept=kept, runs=1)
    truths = ", ".join(f"{_true_gain(by_hand, *pair):.1f}" for pair in sizes)
    record(cost="The example's gains, in paired noises", target="", figure=truths)


def _edit(folder, seed, decay, data_seed=0):
    for file, name, value in (
        ("train.py", "SEED", seed),
        ("train.py", "WEIGHT_DECAY", round(max(decay, LEAST_DECAY), 4)),
        ("evaluate.py", "DATA_SEED", data_seed),
    ):
        text = re.sub(rf"(?m)^{name} = .*", f"{name} = {value}", (folder / file).read_text())
        (folder / file).write_text(text)


def _loss(folder, *edit):
    _edit(folder, *edit)
    said = subprocess.check_output([sys.executable, "-B", "train.py"], cwd=folder, text=True)
    return float(said.split()[-1])


def _true_gain(folder, before, after):
    gains = [
        _loss(folder, 1000 + seed, before, seed) - _loss(folder, 2000 + seed, after, seed)
        for seed in range(TRUTH_SEEDS)
    ]
    return fmean(gains) / stdev(gains)


def _runs(folder):
    stores = (folder / ".git/autoresearch-results").iterdir()
    return sum(store.read_text().count("\n") for store in stores)
