"""`--autoresearch-base` and `--benchmark-json`, with the real gate and workers."""

import json
import subprocess
import sys

from projects import SLOWER, TESTS, library

BASE = ("--autoresearch-base", "main")
SPEED = "tests/test_lib.py::test_speed"


def test_a_regression_fails_the_job_and_is_published(project, tmp_path):
    fork = project.head
    project.commit({"lib.py": library(64000)}, "main moved on")
    project.git("checkout", "-q", fork)
    head = project.commit({"lib.py": SLOWER})
    env = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary"), "GITHUB_OUTPUT": str(tmp_path / "out")}

    result = project.run(*BASE, f"--benchmark-json={tmp_path}/b.json", env=env)
    entry = result.expect(10, "regression", None).entry
    assert (entry["regression"], entry["base"]) == (True, fork)
    assert (project.head, project.status) == (head, "")
    assert [line["type"] for line in project.log] == ["comparison"]
    assert (tmp_path / "out").read_text().split() == [
        "regression=true",
        f"ratio={entry['ratio']}",
        "status=regression",
    ]
    assert "| tests/test_lib.py::test_speed |" in (tmp_path / "summary").read_text()

    (figures,) = json.loads((tmp_path / "b.json").read_text())["benchmarks"]
    measured = entry["benchmarks"][figures["fullname"]]["candidate"]
    assert figures["stats"]["min"] * 0.999 <= measured / 1e6 <= figures["stats"]["max"] * 1.001
    compare = [sys.executable, "-m", "pytest_benchmark", "compare", tmp_path / "b.json"]
    assert "test_speed" in subprocess.check_output(compare, text=True, cwd=tmp_path)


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

    # Now the base can run none of these tests, but it has one of its own.
    project.commit({"tests/conftest.py": "import lib\nlib.novel()"})
    result = project.run(*BASE).expect(10, "regression", None)
    assert "'novel'" in result.output
    assert (list(result.entry["benchmarks"]), len(result.entry["new"])) == ([SPEED], 2)


def test_a_renamed_function_is_held_against_the_bases_own_test(project):
    steady = "def test_steady(benchmark): benchmark(sorted, range(1000))\n"
    project.configure(max_regression="50%", max_pairs=5)
    project.commit({"tests/test_lib.py": TESTS + steady})
    renamed = {"lib.py": SLOWER, "tests/test_lib.py": TESTS + steady}
    renamed = {name: text.replace("work", "labour") for name, text in renamed.items()}
    entry = project.propose(renamed).expect(10, "regression", None).entry
    assert (entry["decided_by"], entry["new"], len(entry["benchmarks"])) == (SPEED, [], 2)


def test_a_first_benchmark_for_new_code_passes(project):
    project.commit({"tests/test_lib.py": TESTS.partition("def test_speed")[0]})
    tests = TESTS.replace("import work", "import novel, work").replace("(work, 5)", "(novel)")
    result = project.propose(
        {"tests/test_lib.py": tests, "lib.py": library(top="def novel(): ...")}
    )
    assert result.expect(0, "pass", None).entry["new"] == [SPEED]


def test_a_benchmark_that_both_have_and_that_is_not_measured_leaves_it_undecided(project):
    steady = "def test_steady(benchmark): benchmark(sorted, range(1000))\n"
    project.configure(max_regression="50%", max_pairs=5)
    project.commit({"tests/test_lib.py": TESTS + steady})
    skipped = "import pytest\n" + TESTS.replace(
        "def test_speed", "@pytest.mark.skip\ndef test_speed"
    )
    result = project.propose({"lib.py": SLOWER, "tests/test_lib.py": skipped + steady})
    assert "only the candidate skips it" in result.expect(11, "undecided", None).entry["message"]
    assert (result.entry["regression"], result.verdict.split()[0]) == (False, "undecided")


UPDATING = """
    def pytest_benchmark_update_machine_info(machine_info): machine_info["rack"] = 7
    def pytest_benchmark_update_commit_info(commit_info): commit_info["ticket"] = commit_info["id"]
    def pytest_benchmark_update_json(benchmarks, output_json):
        output_json["names"] = [each.name for each in benchmarks]
"""


def test_benchmark_json_names_the_commit_that_was_measured_and_calls_the_hooks(project, tmp_path):
    def written(*args):
        entry = project.run(*args, f"--benchmark-json={tmp_path}/b.json").entry
        document = json.loads((tmp_path / "b.json").read_text())
        (tmp_path / "b.json").unlink()
        commit = document["commit_info"]
        assert (document["machine_info"]["rack"], document["names"]) == (7, ["test_speed"])
        assert commit["ticket"] == commit["id"]
        return entry, (commit["id"], commit["dirty"])

    project.configure(max_pairs=1)
    older, head = project.commit({"conftest.py": UPDATING}), project.commit({"README": ""})
    assert written()[1] == (head, False)
    project.write({"lib.py": library(400_000)})
    assert written("--autoresearch-dry-run")[1] == (head, True)
    assert written("--autoresearch-base=HEAD~2", f"--autoresearch-candidate={older}")[1] == (
        older,
        False,
    )
    entry, commit = written()
    assert (entry["status"], commit) == ("discard", (entry["candidate"], False))
    assert entry["candidate"] != head
