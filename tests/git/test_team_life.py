"""A session among commits, rebases and reverts, up to its pull request. The metric is exact."""

from pathlib import Path

import pytest
from logs import view, view_json
from projects import Project

TESTS = """\
import lex, parse
def test_lex(record_metric): record_metric("cost", lex.COST)
def test_parse(record_metric): record_metric("cost", parse.COST)
"""
KEPT = (0, "keep", "improved")


@pytest.fixture
def begun(project):
    project.commit(
        {"lex.py": "COST = 100\n", "parse.py": "COST = 100\n", "tests/test_lib.py": TESTS}
    )
    project.git("switch", "-qc", "autoresearch/cheaper")
    settings = ("objective=cheaper", "editable=*.py", "metric=cost")
    project.baseline(*(f"--autoresearch-default={each}" for each in settings))
    return project


def keep(project, files, note, *flags):
    project.write(files)
    return project.run(f"--autoresearch-note={note}", *flags).expect(*KEPT)


def on_main(project, files):
    branch = project.git("branch", "--show-current")
    project.git("switch", "-q", "main")
    project.commit(files, "A teammate's change")
    project.git("switch", "-q", branch)


def test_a_session_goes_on_after_a_rebase_and_ships_onto_main(begun):
    regression = TESTS + "def test_positive(): assert lex.COST > 0\n"
    keep(begun, {"lex.py": "COST = 50\n", "tests/test_lib.py": regression}, "Scan by hand")
    on_main(begun, {"parse.py": "COST = 120\n"})
    begun.git("rebase", "-q", "main")
    begun.git("commit", "-q", "--amend", "-m", "Reworded")
    begun.commit({"tests/test_parse.py": "import parse\ndef test_it(): assert parse.COST\n"})
    begun.write({"parse.py": "COST = 60\n"})
    assert "--autoresearch-continue" in begun.run().expect(4, "refused", "no_baseline").output
    told = " ".join(keep(begun, {}, "Use a table", "--autoresearch-continue").output.split())
    assert "worse than run 2, the last keep, in tests/test_lib.py::test_parse (+20.0%)" in told

    on_main(begun, {"later.txt": ""})
    result = view_json(begun.root, "finalize", "--onto", "main")
    assert [(each["title"], each["files"], each["status"]) for each in result["branches"]] == [
        ("Use a table", ["parse.py", "tests/test_parse.py"], "improved"),
        ("Scan by hand", ["lex.py", "tests/test_lib.py"], "improved"),
    ]
    for branch in result["branches"]:
        assert begun.git("rev-parse", f"{branch['name']}~") == begun.git("rev-parse", "main")
    assert "| 120 | 60 | -50.0% |" in Path(result["branches"][0]["body"]).read_text()


def test_a_reverted_keep_is_shown_as_that_and_the_total_spans_segments(begun):
    keep(begun, {"lex.py": "COST = 50\n"}, "Scan by hand")
    keep(begun, {"parse.py": "COST = 50\n"}, "Use a table")
    begun.git("revert", "--no-edit", "HEAD")
    status = view_json(begun.root, "status")
    assert (status["best"], status["total_ratio"], status["experiments"]["keep"]) == (75, 0.75, 1)
    assert "Run 3, kept, and since reverted" in begun.cli("brief").output
    planned = view_json(begun.root, "finalize", "--dry-run")
    assert [branch["title"] for branch in planned["branches"]] == ["Scan by hand"]

    begun.baseline("--autoresearch-new-segment")
    keep(begun, {"lex.py": "COST = 20\n"}, "Skip blanks")
    assert view_json(begun.root, "status")["total_ratio"] == pytest.approx(0.6)
    assert "Scan by hand" in begun.cli("brief").output
    assert view(begun.root, "report", "-o", "report.md").returncode == 0
    opening = begun.read("report.md").partition("Segment")[0]
    assert ("cost -40.0%" in opening, "| 100 | 20 | -80.0% |" in opening, "Python" in opening) == (
        True,
    ) * 3


def test_a_revert_from_under_a_later_keep_takes_out_only_its_own_gain(begun):
    keep(begun, {"lex.py": "COST = 50\n"}, "Scan by hand")
    keep(begun, {"parse.py": "COST = 80\n"}, "Use a table")
    begun.git("revert", "--no-edit", "HEAD~")
    status = view_json(begun.root, "status")
    assert (status["total_ratio"], "not been measured" in status["warnings"][-1]) == (0.9, True)
    assert view(begun.root, "report", "-o", "../report.md").returncode == 0
    assert "| 100 | 80 | -20.0% |" in begun.read("../report.md").partition("Each change")[0]
    assert "you have reverted run 2" in begun.baseline().entry["notes"][0]
    assert view_json(begun.root, "status")["total_ratio"] == 0.9


def test_a_second_worktree_takes_over_the_settings_and_says_so(begun, tmp_path):
    begun.git("worktree", "add", "-q", "-b", "second", tmp_path / "second")
    baseline = Project(tmp_path / "second").baseline().entry
    assert baseline["rules"]["settings"]["editable"] == ["*.py"]
    assert "objective, editable, metric" in baseline["notes"][0]


def test_the_verdict_line_quotes_the_benchmark_that_decided(begun):
    result = begun.propose({"lex.py": "COST = 120\n", "parse.py": "COST = 85\n"})
    assert result.verdict.startswith("regression +20.0% [+20.0%, +20.0%] in test_lib.py::test_lex;")
