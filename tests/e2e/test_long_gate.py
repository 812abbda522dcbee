"""A candidate that has lost does not wait for a long gate."""

import json

import pytest
from projects import FASTER, SLOWER, TESTS, library

COUNTED = """
import os
def test_counted():
    with open(os.environ["GATE_RUNS"], "a") as runs:
        runs.write("x")
def test_last(): assert work(3) == 6
"""
FLAWED = library(1000, body="if n == 3: return 0")


@pytest.fixture
def gate_runs(project, tmp_path, monkeypatch):
    """How often the whole gate has run since a baseline that pinned a long one."""
    monkeypatch.setenv("GATE_RUNS", str(runs := tmp_path / "runs"))
    project.commit({"tests/test_lib.py": TESTS + COUNTED})
    project.baseline()
    header, baseline = project.log
    assert 0 < baseline["rules"]["gate_seconds"] < 600
    baseline["rules"]["gate_seconds"] = 30
    project.write({".auto/log.jsonl": f"{json.dumps(header)}\n{json.dumps(baseline)}\n"})
    return lambda: len(runs.read_text()) - 1


def test_only_a_keep_or_a_full_gate_runs_all_of_it(project, gate_runs):
    project.attempt(SLOWER).expect(10, "discard", "worse")
    assert "gate was not finished" in project.cli("show", 2).output
    assert gate_runs() == 0
    project.attempt(SLOWER, "-o", "autoresearch_gate=full").expect(10, "discard", "worse")
    project.attempt(SLOWER, "--autoresearch-base=HEAD").expect(10, "regression", None)
    kept = project.attempt(FASTER).expect(0, "keep", "improved")
    assert (gate_runs(), "not finished" in str(kept.entry)) == (3, False)


def test_a_faster_candidate_still_has_to_pass_and_its_failure_is_tried_first_next_time(
    project, gate_runs
):
    for _ in range(2):
        red = project.attempt(FLAWED).expect(1, "checks_failed", "tests")
        assert (red.entry["failed"], gate_runs()) == (["tests/test_lib.py::test_last"], 1)
    project.attempt("import gone").expect(1, "crash", "error")
