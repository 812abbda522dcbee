"""`finalize` after real sessions, with the referee judging each branch."""

import json
import signal
from pathlib import Path

import pytest
from logs import record, view, view_json
from projects import FASTER, Project, wait_until

# A counted cost, so that each expected ratio is exact.
TESTS = """\
import os, pathlib, time
import lex, parse

def test_cost(record_metric):
    record_metric("cost", lex.COST + parse.COST)

def test_hangs_on_a_branch_when_told_to():
    if "HANGING" in os.environ and parse.COST == 40:
        pathlib.Path(os.environ["HANGING"]).touch()
        time.sleep(200)
"""


@pytest.fixture
def begun(tmp_path):
    files = {
        "lex.py": "COST = 60\n",
        "parse.py": "COST = 40\n",
        "tests/test_cost.py": TESTS,
        "pytest.ini": "[pytest]\npythonpath = .\nautoresearch_metric = cost\n",
        ".gitignore": "__pycache__/\n",
    }
    return Project.create(tmp_path / "project", files)


def keep(project, files, note):
    project.write(files)
    project.run(f"--autoresearch-note={note}").expect(0, "keep", "improved")


def state(project):
    index = project.git("ls-files", "--stage")
    return project.files(), index, project.log, project.git("for-each-ref").splitlines()


def test_each_group_becomes_a_measured_branch_and_nothing_else_changes(begun):
    start = begun.head
    begun.baseline()
    keep(begun, {"lex.py": "COST = 30\n"}, "cheaper `lex` $(rm x)")
    keep(begun, {"parse.py": "COST = 20\n"}, "cheaper parse")
    final = begun.git("rev-parse", "HEAD^{tree}")
    begun.write({"lex.py": "work in progress", "notes.txt": "mine"})
    *untouched, refs = state(begun)

    result = view_json(begun.root / "tests", "finalize", "--group", "3:Speed up the parser")

    lex, parse = result["branches"]
    assert (lex["runs"], lex["files"], lex["status"]) == ([2], ["lex.py"], "improved")
    assert (parse["runs"], parse["files"], parse["status"]) == ([3], ["parse.py"], "improved")
    ratios = [measured["ratio"] for measured in (lex, parse, result["whole"])]
    assert ratios == pytest.approx([0.7, 0.8, 0.5])
    *after, new_refs = state(begun)
    assert (after, set(refs) <= set(new_refs), len(new_refs)) == (untouched, True, len(refs) + 2)
    assert begun.git("rev-parse", f"{lex['name']}~", f"{parse['name']}~").split() == [start] * 2
    assert begun.git("merge-tree", "--write-tree", lex["name"], parse["name"]) == final
    assert begun.git("log", "-1", "--format=%s", lex["name"]).endswith(": cheaper `lex` $(rm x)")
    message = " ".join(begun.git("log", "-1", "--format=%B", parse["name"]).split())
    assert message.startswith("Speed up the parser Gated and measured alone")
    for fact in ("cost -20.0%", "a confirmed gain", "Run 3, cost -28.6%", "cheaper parse"):
        assert fact in message


def test_a_group_that_fails_alone_depends_on_the_others_and_an_interrupt_leaves_nothing(
    begun, tmp_path
):
    begun.configure(max_pairs=1)
    begun.baseline()
    record(begun, 70, {"lex.py": "COST = 30\nSHARED = 20\n"})
    record(begun, 50, {"parse.py": "from lex import SHARED as COST\n"})
    # The runs are judged by the metric they were kept for, whatever is configured now.
    begun.write({"pytest.ini": begun.read("pytest.ini").replace("cost", "size")})

    before, hanging = state(begun), tmp_path / "hanging"
    with begun.start("pytest_autoresearch", "finalize", env={"HANGING": str(hanging)}) as process:
        wait_until(lambda: hanging.exists() or process.poll() is not None)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, state(begun)) == (2, before)

    done = view(begun.root, "finalize")
    assert done.returncode == 1
    _, first, second, closing = done.stdout.split("\n\n")
    assert "cost -30.0% (unconfirmed): a gain in one sample" in first
    assert "it fails alone, and depends on the other branches" in second
    assert "All together: cost -50.0%" in closing


def test_guards_and_checks_that_the_first_commit_cannot_serve_are_skipped(begun):
    begun.configure(max_pairs=1)
    begun.baseline()
    accuracy = "def test_accuracy(record_metric):\n    record_metric('accuracy', 1)\n"
    record(begun, 70, {"lex.py": "COST = 30\n"})
    begun.write({"lint.sh": "true\n", "tests/test_accuracy.py": accuracy})
    begun.configure(guards="accuracy >= 0.9", checks="sh lint.sh")
    begun.baseline()
    record(begun, 60, {"lex.py": "COST = 20\n"})
    # No run was kept under this one.
    begun.write({"pytest.ini": begun.read("pytest.ini").replace("sh lint.sh", "false")})

    result = view_json(begun.root, "finalize")

    [branch] = result["branches"]
    assert (branch["status"], branch["ratio"]) == ("improved", pytest.approx(0.6))
    [warning] = result["warnings"]
    assert "`accuracy >= 0.9`, `sh lint.sh`" in warning


@pytest.mark.parametrize(("marker", "code"), [("", 1), ("answer=False", 0)])
def test_another_answer_fails_a_branch_and_the_body_claims_only_what_was_checked(
    project, marker, code
):
    tests = project.read("tests/test_lib.py")
    marked = f"@pytest.mark.autoresearch({marker})\ndef test_speed"
    project.commit({".gitignore": "__pycache__/\n.auto/\n"})
    project.commit(
        {"tests/test_lib.py": "import pytest\n" + tests.replace("def test_speed", marked)}
    )
    project.baseline()
    record(project, 1, {"lib.py": FASTER.replace("n * 2", "n + 2")})

    done = view(project.root, "finalize", "--json")

    [branch] = json.loads(done.stdout)["branches"]
    assert (done.returncode, branch["status"]) == (code, "fails" if code else "improved")
    body = Path(branch["body"]).read_text().replace("\\", "")
    assert f"{'Failed' if code else 'Not checked'}: the answers (tests/test_lib.py" in body
    assert "answers were the base's" not in body
