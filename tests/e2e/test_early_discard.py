"""A loser is given up early, while the gate runs beside the first pairs."""

import pytest
from projects import FASTER, SLOWER, TESTS, library

from pytest_autoresearch.process import cpus

pytestmark = pytest.mark.usefixtures("every_pair")
# The gate's first run ends only once a worker has imported the candidate.
BESIDE = """
import os, pathlib, time
def test_beside():
    if (armed := pathlib.Path(os.environ["ARMED"])).exists():
        armed.unlink()
        while not list(armed.parent.glob("cache/*/*/*/project/__pycache__/added.*")):
            time.sleep(0.01)
        assert False
"""


def test_a_plain_loser_takes_one_pair_but_a_red_gate_still_counts_first(session):
    other_answer = library(16000, body="if n == 5: n = 6")
    assert session.attempt(other_answer).expect(10, "discard", "worse").entry["pairs"] == 1
    session.attempt(SLOWER.replace("n * 2", "n * 3")).expect(1, "checks_failed", "tests")


@pytest.mark.skipif(len(cpus.usable()) < 2, reason="with one CPU the gate runs first")
def test_the_gate_runs_beside_the_pairs_and_a_failure_there_is_not_forgiven(project, tmp_path):
    env = {"ARMED": str(armed := tmp_path / "armed")}
    project.commit({"tests/test_lib.py": TESTS + BESIDE})
    project.configure(timeout=60)
    project.baseline(env=env)
    armed.touch()
    project.write({"added.py": ""})
    refused = project.attempt(f"import added\n{FASTER}", env=env).expect(1, "refused", "base_fails")
    assert "test_beside" in refused.entry["message"]
    assert "autoresearch_gate = full" in refused.entry["message"]


MEMO = """
import os, tempfile
def work(n):
    for folder in (tempfile.gettempdir(), os.path.dirname(__file__)):
        if not os.path.exists(memo := os.path.join(folder, f"{len(folder)}-{n}.log")):
            with open(memo, "w") as file: file.write(str(n * 2))
        with open(memo) as file: found = int(file.read())
    return found
"""


def test_an_answer_that_an_unwatched_pair_left_on_disk_is_no_gain(project, tmp_path):
    project.commit({"lib.py": library(40_000)})
    project.baseline(env=(env := {"TMPDIR": str(tmp_path)}))
    message = project.attempt(MEMO, env=env).expect(10, "discard", "unchecked").entry["message"]
    assert (message.count("-5.log"), "Only the candidate uses" in message) == (2, True)
