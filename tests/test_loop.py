"""The main job: baseline, then judge, then commit or revert."""

import json
import os
import pty
import re

import pytest
from projects import FASTER, SLOWER, TESTS, WRONG, library


def test_a_clean_tree_is_recorded_and_then_only_measured(project):
    project.baseline()
    header, run = project.log
    assert header.items() >= {"type": "config", "format": 1, "metricName": "time"}.items()
    assert (header["metricUnit"], header["bestDirection"]) == ("µs", "lower")
    assert (run["run"], run["segment"], run["commit"]) == (1, 0, project.head[:7])
    assert run["metric"] == run["benchmarks"]["tests/test_lib.py::test_speed"]["candidate"] > 0

    project.run().expect(0, "measured", "unchanged")
    assert project.log[-1]["type"] == "measurement"
    assert "run" not in project.log[-1]
    assert project.status == ""


def test_a_gain_is_committed_and_logged(session):
    base = session.head
    note = "fewer `steps`; $(touch pwned) \x1b[31m"
    result = session.attempt(FASTER, "--autoresearch-note", note, "--autoresearch-asi", "why=a=b")
    result.expect(0, "keep", "improved")

    baseline, run = session.runs
    assert run.items() >= result.entry.items()
    assert (run["base"], run["candidate"], run["files"]) == (base, session.head, ["lib.py"])
    assert (run["description"], run["asi"]) == (note, {"why": "a=b"})
    assert run["interval"][0] <= run["ratio"] <= run["interval"][1] < 1
    assert run["metric"] == pytest.approx(baseline["metric"] * run["ratio"], rel=1e-4)
    subject = session.git("log", "-1", "--format=%s")
    assert subject == "perf(autoresearch): fewer `steps`; $(touch pwned) \\x1b[31m"
    assert (session.read("lib.py"), session.status) == (FASTER, "")
    assert re.fullmatch(r"keep \(improved\) -\S+ \[.+\]; committed; undo: .*", result.verdict)
    assert re.findall(r"^METRIC (\w+)=", result.output, re.MULTILINE) == ["time", "ratio"]
    assert "\x1b" not in result.output


def test_a_slowdown_is_saved_reverted_and_can_be_restored(session):
    head = session.head
    result = session.attempt(SLOWER, "--autoresearch-asi", "next_action_hint=try a table")
    result.expect(10, "discard", "worse")
    assert result.verdict.endswith("reverted; undo: autoresearch restore 2")
    assert (session.head, session.read("lib.py"), session.status) == (head, library(), "?? .auto/")
    assert session.read(".auto/ideas.md") == "- try a table\n"

    assert session.cli("restore", "2").code == 0
    assert session.read("lib.py") == SLOWER
    again = session.run("--autoresearch-asi", "revisits_run=2")
    assert (again.entry["repeats"], again.entry["asi"]) == (2, {"revisits_run": 2})
    assert "same change as run 2" in again.output
    assert "2 runs in a row kept nothing" in again.output


def test_a_failing_test_is_reverted_without_measuring(session):
    result = session.attempt(WRONG).expect(1, "checks_failed", "tests")
    assert (result.entry["metric"], result.entry["pairs"]) == (0, 0)
    assert "METRIC" not in result.output
    assert session.read("lib.py") == library()


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def work(:", "error"),
        (library(body="import os; os._exit(0)"), "error"),
        (library(body="import ctypes; ctypes.string_at(0)"), "error"),
        (
            library(top="import signal; signal.signal(2, signal.SIG_IGN)", body="while 1: 0"),
            "timeout",
        ),
    ],
    ids=["syntax error", "exit", "segfault", "hang"],
)
def test_a_candidate_that_takes_the_gate_down_is_a_crash(session, source, reason):
    session.attempt(source, "-o", "autoresearch_timeout=6").expect(1, "crash", reason)
    assert session.read("lib.py") == library()


def test_a_candidate_that_a_conftest_cannot_import_is_a_crash(project):
    project.commit({"conftest.py": "import lib"})
    project.baseline()
    project.attempt("raise ImportError('no')").expect(1, "crash", "error")
    assert project.read("lib.py") == library()


def test_a_red_baseline_is_not_recorded(project):
    project.commit({"lib.py": WRONG})
    result = project.run().expect(1, "refused", "base_fails")
    assert "no baseline was recorded" in result.entry["message"]
    assert not (project.root / ".auto").exists()


def test_changes_without_a_baseline_are_refused_but_can_be_tried(project):
    result = project.attempt(FASTER).expect(4, "refused", "no_baseline")
    assert "--autoresearch-dry-run" in result.output
    project.run("--autoresearch-dry-run").expect(0, "keep", "improved")
    assert project.status == " M lib.py"
    assert not (project.root / ".auto").exists()


@pytest.mark.parametrize("where", ["flag", "addopts"])
def test_a_dry_run_changes_no_file_ref_or_log(session, where, monkeypatch):
    session.write({"lib.py": SLOWER})
    before = session.files(), session.log, session.git("for-each-ref")
    if where == "flag":
        result = session.run("--autoresearch-dry-run")
    else:
        monkeypatch.setenv("PYTEST_ADDOPTS", os.environ["PYTEST_ADDOPTS"] + " --autoresearch")
        result = session.pytest()
    assert result.code == 0
    assert re.fullmatch(r"discard \(worse\).*dry run, tree untouched", result.verdict)
    assert (session.files(), session.log, session.git("for-each-ref")) == before


def test_a_new_segment_leaves_the_candidate_to_be_judged_next(session):
    session.write({"lib.py": FASTER + "import helper\n", "helper.py": ""})
    session.baseline("--autoresearch-new-segment")
    assert [entry.get("segment") for entry in session.log] == [None, 0, None, 1]
    assert session.run().expect(0, "keep", "improved").entry["files"] == ["helper.py", "lib.py"]


def test_the_series_goes_on_over_the_users_own_commit(session):
    session.commit({"lib.py": FASTER})
    session.baseline()
    first, second = session.runs
    assert second["segment"] == 0
    assert second["metric"] == pytest.approx(first["metric"] * second["ratio"], rel=1e-4)
    assert second["ratio"] < 0.7

    session.commit({"tests/test_lib.py": TESTS.replace("work, 5", "work, 6")})
    assert session.baseline().entry["segment"] == 1


def test_without_the_flag_nothing_is_loaded_or_said(project):
    probe = """
        import sys
        def test_idle(record_metric):
            record_metric("inert", 1)
            ours = {name for name in sys.modules if name.startswith("pytest_autoresearch.")}
            assert ours == {"pytest_autoresearch.plugin", "pytest_autoresearch.hookspecs"}
            assert "git" not in sys.modules
    """
    project.commit({"tests/test_idle.py": probe})
    result = project.pytest("-q", "tests/test_idle.py")
    assert (result.code, "autoresearch" in result.output) == (0, False)


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["--autoresearch", "--collect-only"], 0),
        (["--autoresearch", "--help"], 0),
        (["--autoresearch", "--fixtures"], 0),
        (["--autoresearch-dry-run"], 4),
    ],
)
def test_looking_and_stray_flags_start_no_run(project, args, code):
    assert project.pytest(*args).code == code
    assert not (project.root / ".auto").exists()


def test_an_existing_result_file_does_not_mislead_pytest_about_the_rootdir(project, tmp_path):
    (result := tmp_path / "result.json").write_text("{}")
    assert project.pytest("--autoresearch", "--autoresearch-json", result).code == 0
    assert json.loads(result.read_text())["reason"] == "baseline"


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
    with project.start("pytest", "--autoresearch", stdout=theirs):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            while b"tree untouched" not in shown:
                shown += terminal.read(4096)
    assert b"autoresearch: measuring" in shown
