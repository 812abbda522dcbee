"""`--autoresearch-base`: a comparison that needs no stored state."""

import json
import shlex

import pytest
from projects import FASTER, SLOWER, WRONG, Project, library

from pytest_autoresearch.journal.records import Comparison
from pytest_autoresearch.model.verdict import Row
from pytest_autoresearch.views import job_summary, run_report

BASE = ("--autoresearch-base", "main")


@pytest.fixture
def branch(project):
    project.git("checkout", "-q", "--detach")
    return project


def test_a_red_gate_fails_the_job_and_reverts_nothing(branch):
    branch.attempt(WRONG, *BASE).expect(1, "checks_failed", "tests")
    assert branch.read("lib.py") == WRONG


@pytest.mark.parametrize("variable", ["GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME"])
def test_a_shallow_pull_request_job_is_told_what_to_fetch(project, tmp_path, variable):
    project.git("checkout", "-qb", "feature")
    project.commit({"lib.py": SLOWER})
    job = Project(tmp_path / "job")
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), job.root)
    message = job.run(env={variable: "main"}).expect(4, "refused", "git_state").entry["message"]

    job.git(*shlex.split(message.split("`")[1])[1:])
    assert variable in job.run(env={variable: "main"}).expect(10, "regression", None).output


def test_the_fetch_command_serves_a_relative_base(project, tmp_path):
    project.commit({"lib.py": FASTER})
    job = Project(tmp_path / "job")
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), job.root)
    message = job.run("--autoresearch-base=HEAD~1").entry["message"]
    job.git(*shlex.split(message.split("`")[1])[1:])
    assert job.git("rev-parse", "HEAD~1") == project.git("rev-parse", "HEAD~1")


def test_any_other_job_says_that_nothing_was_compared(project):
    output = project.baseline(env={"CI": "true"}).output
    assert "Nothing was compared" in output
    assert "--autoresearch-base" in output


def test_a_commit_can_be_judged_in_place_of_the_working_tree(branch):
    commit = branch.commit({"lib.py": FASTER})
    result = branch.attempt(WRONG, *BASE, "--autoresearch-candidate", commit)
    assert result.expect(0, "pass", None).entry["improved"]


def test_the_summary_fits_its_room_and_keeps_names_as_text():
    row = Row(base=1.0, candidate=2.0, ratio=2.0, interval=(1.9, 2.1))
    table = {f"<b>|{n}\n": row for n in range(1000)}
    record = Comparison(status="regression", base="0" * 40, message="m", benchmarks=table)
    summary = job_summary.render(record, "time", "µs", room=5000)
    assert 4000 < len(summary.encode()) <= 5000
    assert "| &lt;b&gt;\\|0 |" in summary
    assert "left out" in summary


def test_an_open_comparison_says_so_in_its_verdict_line():
    line = run_report.verdict_line(Comparison(status="pass", open=True), dry_run=False)
    assert line == "pass (open); tree untouched"


def test_a_dry_run_exits_0_on_a_regression(branch):
    branch.attempt(SLOWER, *BASE, "--autoresearch-dry-run").expect(0, "regression", None)


def test_a_candidate_that_is_an_ancestor_of_the_base_is_refused_with_what_to_run(project):
    project.git("tag", "v1")
    project.commit({"lib.py": FASTER})
    project.git("tag", "v2")
    result = project.run("--autoresearch-base", "v2", "--autoresearch-candidate", "v1")
    message = result.expect(4, "refused", "git_state").entry["message"]
    assert "Both sides are one commit" in message
    assert "`autoresearch compare v2 v1`" in message


@pytest.mark.parametrize("args", [(), BASE])
def test_a_pull_request_job_that_checked_out_its_base_is_refused(project, args):
    result = project.run(*args, env={"GITHUB_BASE_REF": "main"}).expect(4, "refused", "git_state")
    assert "Both sides are one commit" in result.entry["message"]
    assert "on: pull_request" in result.entry["message"]


@pytest.mark.parametrize("has_event", [True, False])
def test_nor_may_it_compare_the_default_branch_with_another(project, tmp_path, has_event):
    project.git("switch", "-qc", "release")
    request = project.commit({"lib.py": SLOWER})
    project.git("branch", "-f", "stable", "HEAD~")
    project.git("switch", "-q", "main")
    env = {"GITHUB_EVENT_NAME": "pull_request_target", "GITHUB_BASE_REF": "stable"}
    env["GITHUB_SHA"] = project.commit({"later.txt": ""})
    if has_event:
        env["GITHUB_EVENT_PATH"] = str(event := tmp_path / "event.json")
        event.write_text(json.dumps({"pull_request": {"head": {"sha": request}}}))
    assert "on: pull_request" in project.run(env=env).expect(4, "refused", "git_state").output
    project.git("switch", "-q", "release")
    project.run(env=env).expect(10, "regression", None)


def test_a_job_on_the_base_branch_itself_passes_and_says_what_that_means(project, tmp_path):
    result = project.run(*BASE, env={"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")})
    assert result.expect(0, "pass", None).verdict.startswith("pass (same commit)")
    assert "both sides are one commit" in (tmp_path / "summary").read_text()


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (
            {"pytest.ini": "[pytest]\npythonpath = .\nautoresearch_max_regression = 900%\n"},
            'autoresearch_max_regression is "900%" but was "5%"',
        ),
        (
            {"pytest.ini": None, "tox.ini": "[pytest]\nautoresearch_max_time = 0.001\n"},
            "autoresearch_max_time is 0.001 but was unset",
        ),
        ({".auto/checks.sh": "true"}, ".auto/checks.sh changed"),
    ],
)
def test_settings_that_differ_from_the_bases_are_named(branch, tmp_path, files, named):
    branch.commit({"lib.py": library(4001)} | files)
    result = branch.run(*BASE, env={"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")})
    assert result.expect(0, "pass", None).entry["changed_settings"] == [named]
    assert named in " ".join(result.output.split())
    assert named in (tmp_path / "summary").read_text().replace("\\", "")


def test_an_edit_to_the_configuration_file_that_judges_nothing_is_not_named(branch):
    branch.commit({"pytest.ini": branch.read("pytest.ini") + "autoresearch_objective = more\n"})
    assert branch.run(*BASE).expect(0, "pass", None).entry["changed_settings"] == []


def test_a_project_whose_tests_may_have_any_name_still_gives_each_side_its_own_code(project):
    project.commit({"pytest.ini": "[pytest]\npython_files = *.py\ntestpaths = tests\n"})
    project.attempt(SLOWER, *BASE).expect(10, "regression", None)


def test_a_merge_queue_job_is_compared_with_the_commit_that_it_builds_on(project, tmp_path):
    base = project.head
    project.commit({"lib.py": SLOWER})
    (event := tmp_path / "event.json").write_text(f'{{"merge_group": {{"base_sha": "{base}"}}}}')
    queue = f"refs/heads/gh-readonly-queue/main/pr-7-{base}"
    for told in ({"GITHUB_EVENT_PATH": str(event)}, {"GITHUB_REF": queue}):
        result = project.run(env={"GITHUB_EVENT_NAME": "merge_group", **told})
        assert result.expect(10, "regression", None).entry["base"] == base


def test_a_checkout_that_belongs_to_another_user_gets_gits_own_remedy(project):
    refused = project.run(*BASE, env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"})
    message = refused.expect(4, "refused", "git_state").entry["message"]
    assert ("--add safe.directory" in message, "git init" in message) == (True, False)
