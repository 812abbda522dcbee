import re

from logs import view_json
from projects import FASTER, WRONG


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


def test_the_branch_that_init_makes_for_a_running_session_becomes_its_own(session):
    assert session.cli("init", "faster").code == 0
    branch = session.git("branch", "--show-current")
    assert view_json(session.root, "status")["warnings"] == []

    session.git("switch", "-q", "main")
    assert f"git switch {branch}" in view_json(session.root, "status")["warnings"][0]
    assert session.cli("init", "another goal").code == 0
    assert session.git("branch", "--show-current") == branch


def test_init_refuses_an_option_that_the_configuration_file_would_overrule(project):
    project.configure(metric="size")
    result = project.cli("init", "more", "--metric", "foo", "--direction", "higher")

    assert result.code == 4
    assert "autoresearch_metric is `size`, not `foo`" in result.output
    assert project.git("branch") == "* main"
    assert not (project.root / ".auto").exists()


def test_one_option_times_the_test_suite_without_what_is_left_out(project):
    result = project.cli("init", "faster tests", "--test-suite", "--ignore", "tests/a b.py")

    assert result.code == 0, result.output
    command = "python -m pytest '--ignore=tests/a b.py'"
    assert project.runs[0]["rules"]["settings"]["command"] == [command]
    assert "must still run and pass with its assertions untouched" in project.cli("brief").output
