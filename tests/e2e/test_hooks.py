"""The pluggy hooks, from a conftest."""

from projects import FASTER, library

CONFTEST = """
    import os, pathlib
    import pytest

    def note(text):
        with open(os.environ["HOOK_LOG"], "a") as log:
            print(text, file=log)

    def pytest_autoresearch_before_run(run):
        with pytest.raises(AttributeError):
            run.kind = "frozen"
        note(f"before {run.kind} {run.number} {run.files}")

    def pytest_autoresearch_check(run):
        return "no TODO, please" if "TODO" in (run.root / "lib.py").read_text() else None

    def pytest_autoresearch_metrics(side):
        return {"lines": len((side.root / "lib.py").read_text().splitlines())}

    def pytest_autoresearch_veto(run, result):
        if "ugly" in run.description:
            return f"too ugly for {result.status}"
        assert "raise" not in run.description

    def pytest_autoresearch_after_run(run, result):
        note(f"after {result.status} {result.reason} {dict(result.metrics)}")
"""


def test_hooks_check_measure_veto_and_observe(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK_LOG", str(log := tmp_path / "hooks"))
    project.commit({"conftest.py": CONFTEST})
    project.baseline()
    assert log.read_text() == "before baseline 1 ()\nafter keep baseline {'lines': 7.0}\n"

    result = project.attempt(FASTER, "--autoresearch-note=ugly").expect(10, "discard", "vetoed")
    assert "too ugly for keep" in result.entry["message"]
    assert log.read_text().splitlines()[2] == "before experiment 2 ('lib.py',)"

    result = project.attempt("# TODO" + FASTER).expect(1, "checks_failed", "checks")
    assert "no TODO, please" in result.entry["message"]

    project.attempt(library(body="import os; os._exit(3)")).expect(1, "crash", "error")
    assert log.read_text().splitlines()[-1] == "after crash error {}"

    result = project.attempt(FASTER, "--autoresearch-note=raise").expect(
        4, "refused", "bad_setting"
    )
    assert "pytest_autoresearch_veto" in result.entry["message"]
    assert project.read("lib.py") == FASTER


def test_a_hooks_metric_can_be_the_one_that_is_judged(project):
    hook = (
        "def pytest_autoresearch_metrics(side): return {'b': (side.root / 'lib.py').stat().st_size}"
    )
    project.commit({"tests/conftest.py": hook, "tests/test_lib.py": "def test_nothing(): ..."})
    project.configure(metric="b")
    project.baseline()
    assert project.attempt("x = 1\n").expect(0, "keep", "improved").entry["metric"] == 6
