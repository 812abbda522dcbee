"""Suites that plain pytest passes are measured as they are."""

import json
import shlex

from projects import FASTER, TESTS, library, with_plugins

REGRESSION = (10, "regression", None)
ODD_CASES = """
    import pytest, lib

    CYCLE = []
    CYCLE.append(CYCLE)

    @pytest.mark.parametrize("value", [{(0, 1): 5}, CYCLE])
    def test_value(benchmark, value): benchmark(lib.work, 5)

    @pytest.mark.parametrize("function", [lambda: lib.work(1), lambda: lib.work(2)], ids=repr)
    def test_address(benchmark, function): benchmark(function)

    @pytest.mark.parametrize("middle", "ab", ids=lambda letter: letter.center(10_000, "x"))
    def test_long(benchmark, middle): benchmark(lib.work, 5)
"""


def test_odd_parameters_and_ids_are_matched_and_shown_short(project, tmp_path):
    project.commit({"tests/test_lib.py": ODD_CASES})
    project.baseline()
    kept = project.attempt(FASTER).expect(0, "keep", "improved")
    env = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    export = f"--benchmark-json={tmp_path}/export"
    result = project.propose({"lib.py": library()}, export, env=env).expect(*REGRESSION)
    assert [row["ratio"] > 2 for row in result.entry["benchmarks"].values()] == [True] * 6
    assert len(json.loads((tmp_path / "export").read_text())["benchmarks"]) == 6
    for text in (kept.output, project.cli("show", 2).output, (tmp_path / "summary").read_text()):
        assert max(map(len, text.splitlines())) < 700
        names = {word for word in text.split() if word.count("…") == 2}
        assert len(names) >= 2, text


def test_cases_from_a_set_are_each_held_against_themselves(project, in_full):
    tests = """
        import pytest
        KINDS = list({(letter, 10**power) for power, letter in enumerate("abcdefgh")})
        @pytest.mark.parametrize("kind", KINDS)
        def test_cost(record_metric, kind): record_metric("cost", kind[1] * __import__("lib").COST)
    """
    project.commit({"tests/test_lib.py": tests, "lib.py": "COST = 1"})
    project.configure(metric="cost")
    result = project.propose({"lib.py": "COST = 2"}, env={"AUTORESEARCH_PORTABLE": "1"})
    rows = result.expect(*REGRESSION).entry["benchmarks"].values()
    assert [row["interval"] for row in rows] == [[2, 2]] * 8


def test_retries_and_budgets_pass_as_in_plain_pytest(project):
    tests = """
        import collections, pytest, lib
        TRIES = collections.Counter()

        def fail_once(place, here):
            TRIES[place] += place == here
            assert place != here or TRIES[place] > 1

        @pytest.mark.flaky(reruns=1)
        @pytest.mark.parametrize("place", ["before", "inside", "after"])
        def test_retried(benchmark, place):
            fail_once(place, "before")
            benchmark(lambda: fail_once(place, "inside") or lib.work(5))
            fail_once(place, "after")

        def test_budget(benchmark):
            calls = []
            benchmark(lambda: calls.append(1) or lib.work(5))
            made = len(calls)
            # Its figures are of five further calls, and so not of the cold first one.
            assert (benchmark.stats["rounds"], len(calls) - made) == (5, 5)
    """
    project.commit({"tests/test_lib.py": tests})
    result = project.propose({"lib.py": library(40_000)}, env=with_plugins("pytest_rerunfailures"))
    rows = result.expect(*REGRESSION).entry["benchmarks"].values()
    assert [row["ratio"] > 2 for row in rows] == [True] * 4


def test_tests_that_fail_on_head_come_with_the_arguments_that_leave_them_out(project):
    failing = """
import pytest
def test_old(): assert False
def test_older(): pass
@pytest.mark.parametrize("text", ["a b", "fine"])
def test_case(text): assert text == "fine"
"""
    project.commit({"tests/test_lib.py": TESTS + failing, "tests/test_broken.py": "import gone"})
    project.configure(max_pairs=1)
    args = []
    for _ in range(2):
        refused = project.run(*args).expect(1, "refused", "base_fails")
        args += shlex.split(refused.entry["message"].split("`")[-2])
    assert "also leaves out tests/test_lib.py::test_older," in refused.entry["message"]
    assert args == [
        *("--ignore", "tests/test_broken.py", "--deselect", "tests/test_lib.py::test_old"),
        *("--deselect", "tests/test_lib.py::test_case[a b]"),
    ]
    started = project.cli("init", "faster", *args)
    assert (started.code, "--ignore=tests/test_broken.py`" in started.output) == (0, True)
