import json
import re

from projects import FASTER, WRONG

BENCHMARK = "from lib import work\n\ndef test_outside(timed):\n    timed(work, 3)\n"
FIXTURE = "import pytest\n\n@pytest.fixture\ndef timed(benchmark):\n    return benchmark\n"


def test_init_makes_a_branch_a_baseline_and_a_document_and_then_resumes(project):
    project.write({"notes.txt": "mine"})
    result = project.cli("init", "Faster wörk: $(now)!", "--set", "editable=lib.py")

    assert result.code == 0, result.output
    branch = project.git("branch", "--show-current")
    assert re.fullmatch(r"autoresearch/faster-work-now-\d{8}", branch)
    assert project.log[0]["name"] == "Faster wörk: $(now)!"
    document = project.read(".auto/prompt.md")
    headings = ["Objective", "Metric", "How to run", "Scope", "Constraints", "What has been tried"]
    assert re.findall("^## (.*)", document, re.MULTILINE) == headings
    assert "May be edited: lib.py" in document

    project.write({".auto/prompt.md": document + "Keep the API.\n"})
    project.git("switch", "-q", "main")
    log = project.log
    again = project.cli("init", "another goal")

    assert "Resuming" in again.output
    assert project.git("branch", "--show-current") == branch
    assert project.log == log
    assert project.read(".auto/prompt.md") == document + "Keep the API.\n"


def test_init_finds_benchmarks_that_pytest_would_not_collect(project):
    project.commit(
        {
            "pytest.ini": "[pytest]\npythonpath = .\ntestpaths = tests\n",
            "perf/conftest.py": FIXTURE,
            "perf/bench work.py": BENCHMARK,
            "perf/bench_broken.py": "import not_installed\n" + BENCHMARK,
            "example/pytest.ini": "[pytest]\n",
            "example/test_theirs.py": BENCHMARK,
        }
    )
    result = project.cli("init", "faster")

    assert result.code == 0, result.output
    assert set(project.runs[0]["benchmarks"]) == {
        "perf/bench work.py::test_outside",
        "tests/test_lib.py::test_speed",
    }
    assert "perf/bench_broken.py" in result.output


def test_init_refuses_a_dirty_start(project):
    project.write({"lib.py": FASTER})
    result = project.cli("init", "faster")

    assert result.code == 4
    assert "uncommitted changes in lib.py" in result.output
    assert project.git("branch") == "* main"
    assert not (project.root / ".auto").exists()


def test_init_on_a_red_suite_leaves_no_branch_and_no_document(project):
    project.commit({"lib.py": WRONG})
    result = project.cli("init", "faster")

    assert result.code == 4
    assert "test_work" in result.output
    assert project.git("branch") == "* main"
    assert not (project.root / ".auto/prompt.md").exists()


def test_profile_names_the_projects_functions_and_feeds_the_brief(session):
    hottest = json.loads(session.cli("profile", "--json").output)["functions"][0]

    assert (hottest["file"], hottest["line"], hottest["name"]) == ("lib.py", 3, "work")
    assert "lib.py:3 work" in session.cli("brief").output
