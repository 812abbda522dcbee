"""Any two commits: `autoresearch compare`, and the referee as a process of its own."""

import json
import subprocess
import sys

import pytest
from projects import FASTER, TESTS, WRONG, Project, library

from pytest_autoresearch.model import settings
from pytest_autoresearch.model.job import ComparisonJob, Rules
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.storage import from_json, to_json

# A counted cost, so that each expected ratio is exact.
COUNTED = "import lib\ndef test_cost(record_metric): record_metric('cost', lib.COST)\n"
INI = "[pytest]\nautoresearch_metric = cost\nautoresearch_max_pairs = 1\n"


def compared(project, *args):
    result = project.cli("compare", *args, "--json")
    assert result.code == 0, result.output
    return json.loads(result.output)


def bare_clone(project):
    clone = Project(project.root.with_name("bare.git"))
    project.git("clone", "-q", "--bare", project.root, clone.root)
    return clone


def test_a_new_benchmark_compares_two_unrelated_old_commits_and_nothing_is_touched(tmp_path):
    project = Project.create(tmp_path / "project", {"lib.py": FASTER + "def novel(): ...\n"})
    project.git("tag", "fast")
    project.git("checkout", "-q", "--orphan", "other")
    slow = project.commit({"lib.py": library()})
    novel = "def test_novel(benchmark): benchmark(novel)\ndef test_skip_me(benchmark): 1 / 0\n"
    tests = TESTS.replace("import work", "import novel, work") + novel
    project.write({"lib.py": "broken(", "tests/test_new.py": tests, "pytest.ini": "[pytest]\n"})
    before = project.files(), project.status, project.git("for-each-ref")

    result = project.cli("compare", "fast", "HEAD", "-k", "not skip_me", cwd=project.root / "tests")
    text = " ".join(result.output.split())
    assert (result.code, result.verdict.split()[0]) == (0, "regression"), result.output
    assert f"The base is fast ({project.git('rev-parse', '--short=7', 'fast')})" in text
    assert f"the candidate is HEAD ({slow[:7]})" in text
    assert (
        "1 benchmark removed, which the candidate cannot run: tests/test_new.py::test_novel" in text
    )
    assert "skip_me" not in text
    assert (project.files(), project.status, project.git("for-each-ref")) == before
    assert not (project.root / ".auto").exists()


def test_a_bare_clone_serves_with_the_benchmarks_of_head_or_of_any_commit(tmp_path):
    files = {"src/lib.py": "COST = 80\n", "tests/test_cost.py": COUNTED, "pytest.ini": INI}
    project = Project.create(tmp_path / "project", files)
    first = project.head
    doubled = COUNTED.replace("lib.COST", "lib.COST + 20") + "def test_red(): assert False\n"
    second = project.commit({"src/lib.py": "COST = 20\n", "tests/test_cost.py": doubled})
    clone = bare_clone(project)

    entry = compared(clone, first, second)
    assert (entry["type"], entry["base"], entry["candidate"]) == ("comparison", first, second)
    assert (entry["status"], entry["improved"], entry["ratio"]) == ("pass", True, 0.4)
    entry = compared(clone, second, first, "--benchmarks-from", first)
    assert (entry["status"], entry["regression"], entry["ratio"]) == ("regression", True, 4)


@pytest.mark.parametrize(
    ("args", "told"),
    [
        (["HEAD", "v9"], "v9 is not a commit here"),
        (["HEAD", "HEAD", "-k", "nothing"], "Nothing measures time"),
    ],
)
def test_what_cannot_be_compared_is_one_clear_error(project, args, told):
    result = project.cli("compare", *args)
    assert (result.code, told in result.output) == (4, True)


def test_the_referee_gates_and_judges_two_commits_of_a_bare_clone_as_a_process(project):
    base, fast = project.head, project.commit({"lib.py": FASTER})
    wrong = project.commit({"lib.py": WRONG})
    clone = bare_clone(project)
    project.root.rename(project.root.with_name("gone"))

    def verdict(candidate):
        brief = settings.parse({"other_inputs": "0.2"})
        job = ComparisonJob(base, candidate, Rules(brief, inifile="pytest.ini"))
        command = [sys.executable, "-m", "pytest_autoresearch.referee", clone.root]
        return from_json(subprocess.check_output(command, input=to_json(job).encode()), Verdict)

    kept, red = verdict(fast), verdict(wrong)
    assert (kept.status, kept.reason, kept.measurement.ratio < 0.5) == ("keep", "improved", True)
    assert (red.status, red.reason) == ("checks_failed", "tests")
