"""The main job: baseline, then judge, then commit or revert."""

import json
import re

import pytest
from logs import lines
from projects import FASTER, SLOWER, TESTS, WRONG, library

from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.text import quantity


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


def test_a_verdict_is_short_and_on_the_scale_of_its_table(session):
    header, baseline = session.log
    baseline["metric"] *= 1000  # As if the machine had been slower then.
    session.write({".auto/log.jsonl": lines(header, baseline)})
    result = session.attempt(FASTER).expect(0, "keep", "improved")
    (row,) = result.entry["benchmarks"].values()
    told = result.output.rpartition("\n\n")[2].splitlines()
    assert re.fullmatch(r"Checked: .*\. More: `autoresearch show 2`", " ".join(told[:-3]))
    assert told[-3] == f"METRIC time={row['candidate']:.12g}"
    assert f"to {quantity(row['candidate'], 'µs')} (" in result.entry["message"]
    logged = quantity(result.entry["metric"], "µs")
    assert logged not in result.output
    for view in (["status"], ["log"], ["show", 2]):
        shown = session.cli(*view).output
        assert shown.count(logged) == shown.count(f"~{logged}") > 0
        assert "~ is worked out" in shown
    assert f"best about {logged}" in session.cli("brief").output

    session.commit({"lib.py": SLOWER})
    assert re.match(r"baseline \(.+ since the last keep\); recorded", session.baseline().verdict)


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
        monkeypatch.setenv("PYTEST_ADDOPTS", "--autoresearch")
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


def test_a_format_1_baseline_still_judges(project):
    """Spelled out here, so that a change to what baselines write cannot hide a break."""
    baseline = {
        "run": 1,
        "commit": project.head[:7],
        "metric": 100.0,
        "metrics": {},
        "status": "keep",
        "description": "baseline",
        "reason": "baseline",
        "session": "20261225-000000",
        "base": project.head,
        "candidate": project.head,
        "rules": {
            "settings": {"metric": "time", "direction": "lower", "unit": "µs", "min_effect": "1%"},
            "options": {},
            "args": [],
            "folder": "",
            "inifile": "pytest.ini",
            "scripts": {},
            "tests": {},
            "imported": [],
            "hooks": [],
            "benchmarks": ["tests/test_lib.py::test_speed"],
            "modules": "eJyLVipJLS4p1geR8TmZSXoFlUqxAFbJB8w=",
            "passed": "eJyrVipJLS4p1geR8TmZSXoFlVZWYE55flG2kpWCYS0A8WsM7Q==",
            "untracked": "eJyLVipOLkosSc7QK6hUigUAJbsE/A==",
            "seconds": 1.0,
        },
    }
    header = {"type": "config", "format": 1, "metricName": "time", "bestDirection": "lower"}
    project.write({".auto/log.jsonl": f"{json.dumps(header)}\n{json.dumps(baseline)}\n"})
    project.write({"scratch.py": ""})
    assert Session(project.root / ".auto/log.jsonl").pinned.users_own == {"scratch.py"}
    entry = project.attempt(FASTER).expect(0, "keep", "improved").entry
    assert (entry["files"], entry["metric"]) == (["lib.py"], pytest.approx(100 * entry["ratio"]))


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["-o", "autoresearch_min_efect=2%"], "Did you mean autoresearch_min_effect?"),
        (["-o", "autoresearch_direction=up"], "lower or higher"),
        (["--autoresearch-asi", "nothing"], "KEY=VALUE"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(project, args, advice):
    result = project.run(*args).expect(4, "refused", "bad_setting")
    assert advice in result.entry["message"]
    assert "passed" not in result.output


@pytest.mark.parametrize("log", [".auto/log.jsonl", "autoresearch.jsonl"])
def test_another_tools_session_goes_on_with_its_lines_untouched(project, log):
    theirs = (
        b'{"type":"config","name":"theirs","metricName":"total_ms","bestDirection":"lower"}\r\n'
        b'{"run":1,"commit":"abc","metric":9,"status":"keep","description":"baseline"}\r\n'
        b'{"run":2,"commit":"ab'
    )
    project.commit({log: theirs})
    project.attempt(FASTER).expect(4, "refused", "no_baseline")
    project.write({"lib.py": library()})
    project.baseline()
    project.attempt(FASTER).expect(0, "keep", "improved")
    written = (project.root / log).read_bytes()
    assert written.startswith(theirs + b"\n")
    ours = [json.loads(line) for line in written.splitlines()[4:]]
    assert [(entry.get("run"), entry.get("segment")) for entry in ours] == [
        (None, None),
        (2, 1),
        (3, 1),
    ]
    assert project.git("show", "--format=", "--name-only") == "lib.py"


def test_the_iteration_limit_ends_a_segment(session):
    session.write({".auto/config.json": '\ufeff{"maxIterations": 1}\r\n'})
    session.attempt(WRONG).expect(1, "checks_failed", "tests")
    result = session.attempt(FASTER).expect(4, "refused", "limit_reached")
    assert "--autoresearch-new-segment" in result.entry["message"]
    session.run("-o", "autoresearch_max_iterations=2").expect(0, "keep", "improved")

    session.write({".auto/config.json": '{"workingDir": "tests"}'})
    assert "tests" in session.run().expect(4, "refused", "bad_setting").entry["message"]


def test_more_than_twenty_runs_without_a_keep_end_a_segment(session):
    failed = session.attempt(WRONG).entry
    with (session.root / ".auto/log.jsonl").open("a") as log:
        log.writelines(json.dumps(failed | {"run": n}) + "\n" for n in range(3, 22))
    session.attempt(WRONG).expect(1, "checks_failed", "tests")
    session.attempt(FASTER).expect(4, "refused", "limit_reached")
