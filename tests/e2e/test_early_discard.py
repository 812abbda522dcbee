"""A loser is given up early, while the gate runs beside the first pairs."""

import os

import pytest
from projects import FASTER, SLOWER, TESTS, library

from pytest_autoresearch.process import cpus

pytestmark = pytest.mark.usefixtures("in_full")
# The gate's first run ends only once a worker has imported the candidate.
CROWDED = """
import os, pathlib, time
def test_alone():
    marks = pathlib.Path(os.environ["MARKS"])
    if (marks / "armed").exists():
        (marks / "armed").unlink()
        while not list(marks.parent.glob("cache/*/*/*/project/__pycache__/added.*")):
            time.sleep(0.01)
        assert False, "too slow"
"""


def test_a_plain_loser_takes_one_pair_but_a_red_gate_still_counts_first(session):
    other_answer = library(16000, body="if n == 5: n = 6")
    assert session.attempt(other_answer).expect(10, "discard", "worse").entry["pairs"] == 1
    session.attempt(SLOWER.replace("n * 2", "n * 3")).expect(1, "checks_failed", "tests")


@pytest.mark.skipif(len(cpus.usable()) < 2, reason="with one CPU the gate runs first")
def test_a_test_that_fails_only_beside_the_pairs_does_not_cost_a_keep(project, tmp_path):
    os.mkdir(marks := tmp_path / "marks")
    env = {"MARKS": str(marks)}
    project.commit({"tests/test_lib.py": TESTS + CROWDED})
    project.configure(other_inputs="off", timeout=60)
    project.baseline(env=env)
    (marks / "armed").touch()
    project.write({"added.py": ""})
    project.attempt(f"import added\n{FASTER}", env=env).expect(0, "keep", "improved")
    assert not (marks / "armed").exists()
