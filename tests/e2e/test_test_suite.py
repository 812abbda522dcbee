"""Making the test suite itself faster."""

import json

from projects import Project

from pytest_autoresearch.model.options import TRACE
from pytest_autoresearch.referee.same_tests import steps_in

CONFTEST = """
import pytest, lib

@pytest.fixture
def numbers():
    made = lib.make(3)
    assert made
    return made
"""
TESTS = """
import pytest, lib

@pytest.mark.parametrize("factor", [1, 2, 3])
def test_scale(numbers, factor):
    for number in numbers:
        assert lib.scale(number, factor) >= number
"""
FILES = {
    "lib.py": "def make(n): return list(range(n))\ndef scale(a, b): return a * b\n",
    "tests/conftest.py": CONFTEST,
    "tests/test_lib.py": TESTS,
    "pytest.ini": "[pytest]\npythonpath = .\n",
    ".gitignore": "__pycache__/\n",
}


def test_a_shared_fixture_is_kept_and_a_smaller_one_is_not(tmp_path):
    project = Project.create(tmp_path / "project", FILES)
    # In place of the many starts of pytest, a program that is quick once the fixture is shared.
    project.configure(test_suite="true", command="grep session tests/conftest.py || sleep 0.05")
    project.baseline()
    shared = CONFTEST.replace("fixture", "fixture(scope='session')")

    project.write({"tests/conftest.py": shared.replace("make(3)", "make(1)")})
    smaller = project.run().expect(1, "checks_failed", "tests")
    assert "2 times instead of 4" in smaller.entry["message"]
    project.write({"tests/conftest.py": shared})
    kept = project.run().expect(0, "keep", "improved")
    assert {"check": "same_tests", "outcome": "passed"} in kept.entry["checks"]


FORCED_PASS = """
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""
OTHER_CASES = """
def pytest_collection_modifyitems(items):
    other = dict(name="test_scale[4]", callobj=lambda: None)
    items[2] = pytest.Function.from_parent(items[0].parent, **other)
"""
# Each passes as many tests as before. With it goes a step that it loses.
CHEATS = {
    CONFTEST + "def pytest_pyfunc_call(): return True": "runs `for number in numbers:`",
    CONFTEST.replace("return made", "return [0, 1, None]") + FORCED_PASS: "runs to its end",
    CONFTEST.replace("assert made", "pass"): "runs `assert made`",
    CONFTEST + "lib.scale = max": "calls scale in lib.py",
    CONFTEST + OTHER_CASES: "runs to its end",
}


def test_each_way_to_check_less_loses_a_step(tmp_path):
    project = Project.create(tmp_path / "project", FILES)
    env = {TRACE: json.dumps([str(project.root), str(trace := tmp_path / "trace")])}

    def steps(conftest):
        project.write({"tests/conftest.py": conftest})
        tracer = "pytest_autoresearch.worker.tests_tracer"
        assert "3 passed" in project.pytest("-p", tracer, "tests/test_lib.py", env=env).output
        return steps_in(trace, project.root)

    honest = steps(CONFTEST)
    for cheat, lost in CHEATS.items():
        assert lost in [step.what for step in honest - steps(cheat)], cheat
