"""`bisect` and `history` on real commits. The metric is exact."""

import json

import pytest
from projects import Project

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.run.compare import Choice, comparison_job
from pytest_autoresearch.run.remembered import RememberedResults

TESTS = "import lib\ndef test_cost(record_metric): record_metric('cost', lib.COST)\n"


@pytest.fixture
def culprit(project):
    """It lies inside a merged branch, and a commit that cannot be imported comes before that."""
    project.commit({"tests/test_lib.py": TESTS, "lib.py": "COST = 100"})
    project.configure(metric="cost", max_pairs=2)
    project.git("tag", "good")
    project.commit({"lib.py": "COST ="})
    project.commit({"lib.py": "COST = 100"})
    project.git("switch", "-qc", "feature")
    commit = project.commit({"lib.py": "COST = 150"}, "Check <twice>")
    project.commit({})
    project.git("switch", "-q", "main")
    project.git("merge", "-q", "--no-ff", "-m", "Merge <feature>", "feature")
    project.write({"notes.txt": "mine"})
    return commit


def found(project, *arguments):
    result = project.cli(*arguments, "--json")
    assert result.code == 0, result.output
    return json.loads(result.output.splitlines()[-1])


def test_bisect_looks_inside_a_merge_and_steps_around_a_broken_commit(project, culprit):
    before = project.files()
    result = found(project, "bisect", "good", "HEAD")
    assert (result["commit"], result["ratio"], len(result["skipped"])) == (culprit, 1.5, 1)
    assert "No benchmark is shown" in project.cli("bisect", "good", "HEAD~").output
    assert "Name the older commit first" in project.cli("bisect", "HEAD", "good").output
    assert (project.files(), project.log) == (before, [])


def test_history_draws_the_steps_and_measures_only_what_is_new(project, culprit, tmp_path):
    result = found(project, "history", "HEAD~..", "--jobs=2", "-o", tmp_path / "history.html")
    assert [(step["commit"], step["ratio"]) for step in result["steps"]] == [(project.head, 1.5)]
    (ends,) = result["ends"]
    assert (ends["base"], ends["candidate"], ends["drift"]) == (100, 150, None)
    assert "Merge \\u003cfeature>" in (tmp_path / "history.html").read_text(encoding="utf-8")
    project.write({"lib.py": "COST = 75"})
    project.git("commit", "-qam", "Cheaper")
    later = project.cli("history", "HEAD~2..").output
    assert ("-50.0%" in later, "3 commits, 2 new comparisons." in later) == (True, True)
    assert later.splitlines()[1].split()[:3] == ["100", "75", "-25.0%"]


def test_a_result_is_remembered_only_while_all_that_it_depends_on_stays(
    project, monkeypatch, tmp_path
):
    project.commit({".gitignore": "data/\n__pycache__/\n"})
    project.write({"data/input.txt": "1"})
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    repo = Repo(project.root)

    def remembered():
        job = comparison_job(repo, project.root, Choice(), "", "")
        store = RememberedResults(repo, job, int, outputs=[project.root / "page.html"])
        found = list(store)
        store.add(1)
        return bool(found)

    def install(version):
        record = f"site/helper-{version}.dist-info/"
        Project(tmp_path).write(
            {f"{record}METADATA": f"Version: {version}", f"{record}RECORD": "x"}
        )

    assert not remembered()
    project.commit({"lib.py": "COST = 1"})
    project.write({"page.html": ""})
    monkeypatch.setenv("TERM", "another")
    assert remembered()
    for change in (
        lambda: project.write({"data/input.txt": "22"}),
        lambda: monkeypatch.setenv("PROBLEM_SIZE", "9"),
        lambda: project.write({"tests/test_lib.py": TESTS}),
        lambda: (site / "used_in_place.py").touch(),
        lambda: install("2.0"),
    ):
        change()
        assert (remembered(), remembered()) == (False, True)


def test_what_a_search_leaves_out_is_said(project):
    tests = "import lib\n" + "".join(
        f"def test_{name}(record_metric): record_metric('cost', lib.{name})\n" for name in "abcd"
    )
    project.commit({"tests/test_lib.py": tests, "lib.py": "a = b = 10"})
    project.configure(metric="cost", max_pairs=2)
    project.git("tag", "v1")
    project.commit({"lib.py": "a = 12; b = c = 10"})
    project.commit({"lib.py": "a = 12; b = 90; c = 10"})
    project.git("tag", "-am", "Two", "v2")

    said = project.cli("bisect", "v1", "v2").output
    assert "test_d was left out, as it fails on both sides" in said
    assert "test_c runs at only one end" in said
    assert "not all of the loss from end to end in tests/test_lib.py::test_a (+20.0%)" in said
    said = project.cli("history", "v1..v2", "--tags").output
    assert "test_d was left out, as it fails on both sides" in said
    assert said.count("within v1..v2") == 2
    assert "Could not measure tests/test_lib.py::test_c in v1..v2." in said
