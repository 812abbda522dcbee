"""`finalize` after real sessions, with the referee judging each branch."""

import json
import shlex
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
    assert begun.git("log", "-1", "--format=%s", lex["name"]) == "cheaper `lex` $(rm x)"
    message = " ".join(begun.git("log", "-1", "--format=%B", parse["name"]).split())
    assert message == "Speed up the parser cheaper parse Measured: cost -20.0% in test_cost."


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
    assert "cost -30.0% (unconfirmed) in test_cost" in first
    assert "It fails alone, and depends on the other branches" in second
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


STORE = """\
import os

ROWS = {}
COST = 60


def get(key):
    return ROWS.get(key)


def put(key, value):
    ROWS[key] = value


def label(key):
    return "%s" % key


PARSE = 40
"""
CACHED = (
    STORE.replace("import os\n", "import os\nimport re\n")
    .replace("COST = 60\n", "SEEN = {}\nCOST = 30\n")
    .replace("return ROWS.get(key)", "return SEEN.setdefault(key, ROWS.get(key))")
    .replace("= value\n", "= value\n    SEEN.clear()\n")
    .replace('"%s" % key', "str(key)")
)
ONLY_THE_GAIN = CACHED.replace("import re\n", "").replace("str(key)", '"%s" % key')


def test_a_branch_ships_what_earns_its_gain_as_a_commit_for_each_keep(begun):
    begun.git("branch", "upstream")
    tests = "import lex\ndef test_sum(record_metric): record_metric('cost', lex.COST + lex.PARSE)\n"
    begun.git("switch", "-q", "upstream")
    upstream = begun.commit({"lex.py": STORE, "tests/test_cost.py": None})
    begun.git("switch", "-qc", "session")
    begun.commit({"tests/test_sum.py": tests})
    begun.baseline("--autoresearch-default=benchmarks=-k 'sum or cost'")
    begun.write({"lex.py": CACHED})
    why = "--autoresearch-asi=learned=get_row() ran twice"
    begun.run("--autoresearch-note=Remember rows", why).expect(0, "keep", "improved")
    keep(begun, {"lex.py": CACHED.replace("PARSE = 40", "PARSE = 20")}, "Parse less")

    [branch] = view_json(begun.root, "finalize", "--onto", "upstream")["branches"]

    name = branch["name"]
    assert branch["dropped"] == ["lex.py:2", "lex.py:19"]
    assert begun.git("log", "--format=%s", f"upstream..{name}") == "Parse less\nRemember rows"
    assert begun.git("show", f"{name}~:lex.py") == ONLY_THE_GAIN.rstrip()
    assert begun.git("diff", "--name-only", "upstream", name) == "lex.py"
    *told, _, command = Path(branch["body"]).read_text().rstrip().split("\n\n")
    assert told[:2] == [
        "- Remember rows: get_row() ran twice.\n- Parse less.",
        "**cost -50.0% in test_sum.** +5 -3 lines in `lex.py`.",
    ]
    assert command.split()[:3] == ["autoresearch", "compare", upstream[:7]]
    assert command.endswith(""" --benchmarks='-k "sum or cost"'""")
    assert view_json(begun.root, *shlex.split(command)[1:])["ratio"] == pytest.approx(0.5)
    [whole] = view_json(begun.root, "finalize", "--everything")["branches"]
    assert begun.git("diff", whole["name"], "session") == ""
