"""`--autoresearch-base`: a comparison that needs no stored state."""

import json
import shlex
import subprocess
import sys

import pytest
from projects import FASTER, SLOWER, TESTS, WRONG, Project, library

from pytest_autoresearch.views import job_summary

BASE = ("--autoresearch-base", "main")


@pytest.fixture
def branch(project):
    project.git("checkout", "-q", "--detach")
    return project


def test_a_regression_fails_the_job_and_is_published(branch, tmp_path):
    branch.git("checkout", "-q", "main")
    fork = branch.head
    branch.commit({"lib.py": library(64000)}, "main moved on")
    branch.git("checkout", "-q", fork)
    head = branch.commit({"lib.py": SLOWER})
    env = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary"), "GITHUB_OUTPUT": str(tmp_path / "out")}

    result = branch.run(*BASE, f"--benchmark-json={tmp_path}/b.json", env=env)
    entry = result.expect(10, "regression", None).entry
    assert (entry["regression"], entry["base"]) == (True, fork)
    assert (branch.head, branch.status) == (head, "")
    assert [line["type"] for line in branch.log] == ["comparison"]
    assert (tmp_path / "out").read_text() == f"regression=true\nratio={entry['ratio']}\n"
    assert "| tests/test\\_lib.py\\:\\:test\\_speed |" in (tmp_path / "summary").read_text()

    (figures,) = json.loads((tmp_path / "b.json").read_text())["benchmarks"]
    measured = entry["benchmarks"][figures["fullname"]]["candidate"]
    assert figures["stats"]["min"] <= measured / 1e6 <= figures["stats"]["max"]
    compare = [sys.executable, "-m", "pytest_benchmark", "compare", tmp_path / "b.json"]
    assert "test_speed" in subprocess.check_output(compare, text=True, cwd=tmp_path)

    branch.run(*BASE, "--autoresearch-dry-run").expect(0, "regression", None)


def test_a_red_gate_fails_the_job_and_reverts_nothing(branch):
    branch.attempt(WRONG, *BASE).expect(1, "checks_failed", "tests")
    assert branch.read("lib.py") == WRONG


def test_the_requests_benchmarks_run_on_both_sides(project):
    old = "def test_old(benchmark): benchmark(work, 1)\n"
    project.commit({"tests/test_lib.py": TESTS + old})
    project.git("checkout", "-q", "--detach")
    added = "def test_added(benchmark): benchmark(work, 7)\n"
    added += "def test_novel(benchmark): benchmark(novel)\n"
    tests = TESTS.replace("import work", "import novel, work") + added
    project.commit({"tests/test_lib.py": tests, "lib.py": SLOWER + "def novel(): ...\n"})

    entry = project.run(*BASE, "--benchmark-json=b.json").expect(10, "regression", None).entry
    assert len(json.loads(project.read("b.json"))["benchmarks"]) == 3
    assert [test.partition("::")[2] for test in entry["benchmarks"]] == ["test_speed", "test_added"]
    assert entry["new"] == ["tests/test_lib.py::test_novel"]
    assert entry["removed"] == ["tests/test_lib.py::test_old"]

    project.commit({"tests/conftest.py": "import lib\nlib.novel()"})
    result = project.run(*BASE).expect(0, "pass", None)
    assert "Warning: nothing was compared" in result.output
    assert "'novel'" in result.output
    assert len(result.entry["new"]) == 3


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


def test_a_comparison_that_stays_open_passes_and_says_so(branch):
    body = """
        if "AUTORESEARCH_SEED" in os.environ and not STEPS:
            STEPS.append(10 if os.path.exists("marker") else 40000)
            open("marker", "w").close()
        for _ in range(sum(STEPS)): pass
    """
    branch.commit({"lib.py": library(1, top="import os\nSTEPS = []", body=body)})
    result = branch.run(*BASE, "-o", "autoresearch_max_pairs=2").expect(0, "pass", None)
    assert result.verdict.startswith("pass (open)")


def test_a_commit_can_be_judged_in_place_of_the_working_tree(branch):
    commit = branch.commit({"lib.py": FASTER})
    result = branch.attempt(WRONG, *BASE, "--autoresearch-candidate", commit)
    assert result.expect(0, "pass", None).entry["improved"]


def test_the_summary_fits_its_room_and_keeps_names_as_text():
    row = {"base": 1.0, "candidate": 2.0, "ratio": 2.0, "interval": [1.9, 2.1]}
    table = {f"<b>|{n}\n": row for n in range(1000)}
    entry = {"status": "regression", "base": "0" * 40, "message": "m", "benchmarks": table}
    summary = job_summary.render(entry, "time", "µs", room=5000)
    assert 4000 < len(summary.encode()) <= 5000
    assert "| &lt;b&gt;\\|0 |" in summary
    assert "left out" in summary
