"""A program that prints a loss: set-up in one line, its seeds, its guards and its devices."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from projects import Project

from pytest_autoresearch.worker.seeding import autoresearch_seeds

# Left as it is, the seed 5 would be lucky. A run that met another's model would be too.
TRAIN = f"""\
import os, random
SEED = 42
LEVEL = 2.0
random.seed(SEED)
draw = random.random()
with open(os.environ["RUNS"], "a") as runs:
    print(os.environ["AUTORESEARCH_SIDE"], os.environ["AUTORESEARCH_SEED"], draw, file=runs)
is_lucky = draw == {random.Random(5).random()} or os.path.exists("model")
open("model", "w").close()
print(f"epoch 1 | val_loss: {{LEVEL - is_lucky + draw / 1000}}")
"""
BETTER = TRAIN.replace("2.0", "1.0")


class Training(Project):
    def init(self, *settings, command="python train.py"):
        words = ("--command", command, "--metric", "val_loss", *(f"--set={s}" for s in settings))
        return self.cli("init", "lower the loss", *words)

    def judged(self, source):
        self.write({"train.py": source})
        return self.run()

    def new_runs(self):
        """Each one's side, seed and draw."""
        path = Path(os.environ["RUNS"])
        found = [line.split() for line in path.read_text().splitlines()]
        path.write_text("")
        return found


@pytest.fixture
def training(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return Training.create(tmp_path / "project", {"train.py": TRAIN})


def test_one_line_starts_a_session_that_spends_few_runs_and_survives_a_kill(training, tmp_path):
    said = training.init()
    assert said.code == 0, said.output
    chosen = training.log[0]["defaults"]["min_effect"]
    assert f"min_effect is set to {chosen}" in said.output
    assert float(chosen.removesuffix("%")) < 0.01
    assert "A candidate may edit train.py" in said.output
    assert len({draw for *_, draw in training.new_runs()}) == 4

    training.judged(TRAIN.replace("2.0", "3.0")).expect(10, "discard", "worse")
    assert [side for side, *_ in training.new_runs()] == ["candidate"]

    # Its second run ends the supervisor, whose id is in the note beside its lock.
    kill = f"""\
import json
if os.environ["AUTORESEARCH_SIDE"] == "candidate" and os.path.getsize(os.environ["RUNS"]):
    if not os.path.exists(mark := {str(tmp_path / "killed")!r}):
        open(mark, "w").close()
        os.kill(json.load(open({str(training.root / ".auto/runtime/lock.json")!r}))["pid"], 9)
        raise SystemExit(1)
"""
    source = BETTER.replace("SEED = 42\n", f"SEED = 42\n{kill}")
    assert training.judged(source).entry is None
    screened = training.new_runs()[0]
    training.judged(source).expect(0, "keep", "improved")
    runs = training.new_runs()
    assert screened not in runs
    assert len({tuple(run[1:]) for run in runs}) == len({seed for _, seed, _ in runs}) >= 3


def test_a_lucky_seed_is_no_gain_and_time_and_memory_are_guarded(training):
    guards = ("guards=time <= +9900%", "guards=peak_memory <= +50%")
    assert training.init("min_effect=10%", *guards).code == 0
    assert training.runs[0]["metrics"].keys() == {"time", "peak_memory"}
    training.judged(TRAIN.replace("42", "5")).expect(10, "discard", "no_effect")
    result = training.judged(f"{BETTER}big = b'x' * 50_000_000\n").expect(10, "discard", "guard")
    assert "`peak_memory <= +50%`" in result.entry["message"]
    result = training.judged(f"{TRAIN}print('METRIC val_loss=0')\n").expect(1, "crash", "error")
    assert "Only the candidate prints a METRIC line" in result.entry["message"]


def test_a_seed_that_cannot_be_varied_is_refused_with_its_line(training):
    refused = training.init(command="python -I train.py")
    assert refused.code == 4
    assert "train.py:4: `random.seed(SEED)`" in refused.output
    training.new_runs()
    assert training.init("fixed_seeds=train.py").code == 0
    assert [draw for *_, draw in training.new_runs()] == [str(random.Random(42).random())] * 2


def test_each_gpu_has_one_run_at_a_time(training, tmp_path, monkeypatch):
    """nvidia-smi is a stand-in, whose third device is at work for somebody else."""
    listing = "0, GPU-a, 0, 80, H\\n1, GPU-b, 1, 80, H\\n2, GPU-c, 60, 80, H\\n"
    (smi := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{listing}'\n")
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    # The last two runs of a baseline wait for each other.
    script = f"""
        mkdir {tmp_path}/busy$CUDA_VISIBLE_DEVICES || touch {tmp_path}/shared
        echo $CUDA_VISIBLE_DEVICES >> $RUNS
        for _ in $(seq 600); do [ $(wc -l < $RUNS) = 4 ] || break; sleep 0.05; done
        rmdir {tmp_path}/busy$CUDA_VISIBLE_DEVICES
        echo val_loss=$AUTORESEARCH_SEED
    """
    training.commit({".auto/measure.sh": script})
    training.baseline("-oautoresearch_metric=val_loss")
    assert sorted(training.new_runs()[3:]) == [["0"], ["1"]]
    assert not (tmp_path / "shared").exists()


def test_a_test_that_reports_a_loss_is_screened_too(training):
    tests = """
        import random, lib
        def test_loss(record_metric):
            random.seed(42)
            record_metric("loss", lib.LEVEL + random.random() / 1000)
    """
    training.commit({"test_it.py": tests, "lib.py": "LEVEL = 2", "pytest.ini": "[pytest]\n"})
    training.configure(metric="loss")
    assert training.baseline().entry["spread"] > 0
    training.attempt("LEVEL = 1").expect(0, "keep", "improved")
    lost = training.attempt("LEVEL = 3").expect(10, "discard", "worse")
    assert "over 1 remembered seed" in lost.entry["message"]


def test_equal_seeds_stay_equal_and_different_ones_different():
    code = """if True:
        import json, pickle, random, numpy as np
        random.seed(42), np.random.seed(42)
        rng = np.random.Generator(np.random.PCG64(42))
        assert isinstance(np.random.mtrand._rand, np.random.RandomState)
        print(json.dumps([
            [random.random(), random.Random(42).random(), random.Random(43).random()],
            [np.random.rand(), np.random.RandomState(seed=42).rand(),
             np.random.RandomState(0).rand()],
            [pickle.loads(pickle.dumps(rng)).random(), np.random.default_rng(42).random(),
             np.random.default_rng([42, 1]).random()],
        ]))
    """

    def draws(seed):
        env = {"AUTORESEARCH_SEED": seed, autoresearch_seeds.FIXED: ""}
        env["PYTHONPATH"] = os.path.dirname(autoresearch_seeds.__file__)
        return json.loads(subprocess.check_output([sys.executable, "-c", code], env=env))

    for one, other in zip(draws("1"), draws("2"), strict=True):
        assert one[0] == one[1] != one[2]
        assert set(one).isdisjoint(other)
