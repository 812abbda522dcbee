"""How the real gate ends, and what starts no run."""

import os
import pty
import sys

import pytest
from projects import ALL_PLUGINS, WITH_GATE_CLOCK, library


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def work(:", "error"),
        (library(body="import os; os._exit(0)"), "error"),
        (library(body="import ctypes; ctypes.string_at(0)"), "error"),
        (
            library(
                top="import gate_clock, signal; signal.signal(2, signal.SIG_IGN)",
                body="gate_clock.spend(500)\nwhile 1: 0",
            ),
            "timeout",
        ),
    ],
    ids=["syntax error", "exit", "segfault", "hang"],
)
def test_a_candidate_that_takes_the_gate_down_is_a_crash(session, source, reason):
    result = session.attempt(source, "-o", "autoresearch_timeout=400", env=WITH_GATE_CLOCK)
    result.expect(1, "crash", reason)
    assert session.read("lib.py") == library()


def test_a_candidate_that_a_conftest_cannot_import_is_a_crash(project):
    project.commit({"conftest.py": "import lib"})
    project.baseline()
    project.attempt("raise ImportError('no')").expect(1, "crash", "error")
    assert project.read("lib.py") == library()


def test_without_the_flag_nothing_is_loaded_or_said(project):
    probe = """
        import sys
        def test_idle(record_metric):
            record_metric("inert", 1)
            ours = {name for name in sys.modules if name.startswith("pytest_autoresearch.")}
            idle = "plugin hookspecs model model.options".split()
            assert ours == {f"pytest_autoresearch.{name}" for name in idle}
            assert "msgspec" not in sys.modules
    """
    project.commit({"tests/test_idle.py": probe})
    result = project.pytest("-q", "tests/test_idle.py", env=ALL_PLUGINS, python=sys.executable)
    assert (result.code, "autoresearch" in result.output) == (0, False)


def test_a_pytest_started_by_a_test_ignores_the_flag(project):
    nested = """
        import subprocess, sys
        def test_nested():
            inner = [sys.executable, "-m", "pytest", "--autoresearch", "-k", "test_work"]
            done = subprocess.run(inner, capture_output=True, text=True)
            assert done.returncode == 0 and "= autoresearch =" not in done.stdout
    """
    project.commit({"tests/test_nested.py": nested})
    project.baseline()


def test_progress_shows_on_a_terminal_only(project):
    assert "\r" not in project.baseline().output
    ours, theirs = pty.openpty()
    shown = b""
    with project.start("pytest", "--autoresearch", python=sys.executable, stdout=theirs):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            while b"tree untouched" not in shown:
                shown += terminal.read(4096)
    assert b"autoresearch: measuring" in shown


def test_a_red_gate_prints_its_failure_once_and_cuts_a_huge_one(project):
    project.commit({"tests/test_a.py": "import lib\ndef test_a(): lib.work(1)\n"})
    huge = "def work(n): raise ValueError('mark' + 'er' + 'x' * 20_000_000)"
    output = (
        project.rehearse(huge, "tests/test_a.py", "-rN").expect(1, "checks_failed", "tests").output
    )
    assert (output.count("marker"), len(output) < 10_000) == (1, True)
