"""The same loop for memory, size, accuracy and loss."""

import re

import pytest
from projects import library

SCORED = """
    import lib
    def test_score(record_metric):
        record_metric("top-1 score", lib.score())
        record_metric("size", 3)
"""


def scoring(expression):
    return f"import os, random\ndef score(): return {expression}\n"


def test_an_exact_metric_is_decided_in_few_pairs_in_either_sign(project):
    project.commit({"tests/test_lib.py": SCORED, "lib.py": scoring(-2)})
    project.configure(metric="top-1 score", direction="Higher", min_effect="0.5")
    assert project.baseline().entry["metric"] == -2

    result = project.attempt(scoring(0)).expect(0, "keep", "improved")
    wanted = {"metric": 0, "delta": 2, "ratio": None, "pairs": 4, "metrics": {"size": 3}}
    assert result.entry.items() >= wanted.items()
    assert re.findall(r"^METRIC .*", result.output, re.M) == [
        "METRIC top_1_score=0",
        "METRIC size=3",
    ]
    result = project.attempt(scoring("None")).expect(1, "crash", "error")
    assert "top-1 score" in result.entry["message"]


def test_memory_is_a_metric_and_a_guard_on_time(project):
    project.commit({"lib.py": library(body="bytes(100_000)")})
    project.configure(guards="peak_memory <= +10%")
    assert project.baseline().entry["metrics"]["peak_memory"] == pytest.approx(100_000, rel=0.02)
    result = project.attempt(library(100, body="bytes(150_000)")).expect(10, "discard", "guard")
    assert "`peak_memory <= +10%`" in result.entry["message"]

    project.configure(metric="peak_memory")
    assert project.baseline().entry["segment"] == 1
    entry = project.attempt(library(body="bytes(50_000)")).expect(0, "keep", "improved").entry
    assert entry["ratio"] == pytest.approx(0.5, rel=0.02)


def test_the_numbers_in_extra_info_are_metrics(project):
    tests = """
        import lib
        def test_speed(benchmark):
            benchmark.extra_info.update(accuracy=lib.ACCURACY, label="text")
            benchmark(lib.work, 5)
    """
    project.commit({"tests/test_lib.py": tests, "lib.py": "ACCURACY = 0.95\n" + library()})
    project.configure(guards="accuracy >= 0.9")
    assert project.baseline().entry["metrics"] == {"accuracy": 0.95}
