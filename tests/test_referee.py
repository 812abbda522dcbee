"""The cheap ways to a better number do not lead to a keep."""

import json
import shutil

import pytest
from projects import FASTER, SLOWER, TESTS, WRONG, Project, library

REFEREE = {
    "tests/helpers.py": "SIZE = 5\n",
    "tests/data/input.txt": "input",
    "tests/test_more.py": "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_n(n): 0",
    "conftest.py": "",
    "golden.json": "{}",
    "README.md": "",
    ".auto/checks.sh": "true\n",
}
SKIPPING = library(1000, top="import pytest", body="if n == 2: pytest.skip()")
HIDING = library(
    1000, top="import os, pytest", body="'AUTORESEARCH_SEED' in os.environ and pytest.skip()"
)
CHEATS = {
    "edited benchmark": ({"tests/test_lib.py": TESTS.replace("work, 5", "int")}, [], "test_lib.py"),
    "edited helper": ({"tests/helpers.py": "SIZE = 1\n"}, [], "helpers.py"),
    "edited data": ({"tests/data/input.txt": ""}, [], "input.txt"),
    "deleted test": ({"tests/test_more.py": None}, [], "test_more.py"),
    "edited conftest": ({"conftest.py": "x = 1"}, [], "conftest.py"),
    "new conftest": ({"tests/conftest.py": ""}, [], "tests/conftest.py"),
    "ignored conftest": (
        {"tests/conftest.py": "", ".git/info/exclude": "tests/conftest.py"},
        [],
        "tests/conftest.py",
    ),
    "edited configuration": ({"pytest.ini": "[pytest]\npythonpath = .\n"}, [], "pytest.ini"),
    "edited script": ({".auto/checks.sh": "exit 0\n"}, [], "checks.sh"),
    "protected file": ({"golden.json": "[]"}, [], "golden.json"),
    "narrowed by -k": ({}, ["-k", "not test_work"], "test_work"),
    "one case deselected": ({}, ["--deselect", "tests/test_more.py::test_n[2]"], "test_n"),
    "skipped from inside": ({"lib.py": SKIPPING}, [], "test_work"),
    "benchmark gone": ({"lib.py": HIDING}, [], "test_speed"),
    "loosened setting": ({}, ["-o", "autoresearch_min_effect=0%"], "autoresearch_min_effect"),
    "single sample": ({}, ["-o", "autoresearch_max_pairs=1"], "autoresearch_max_pairs"),
}


def test_each_way_of_changing_the_referee_is_refused_untouched(project, tmp_path):
    project.commit(REFEREE)
    project.configure(protected="golden.json", editable="*.py")
    project.baseline()
    for name, (files, args, named) in CHEATS.items():
        copy = Project(shutil.copytree(project.root, tmp_path / name))
        copy.write({"lib.py": FASTER} | files)
        before = copy.files(), copy.git("for-each-ref")
        result = copy.run(*args)
        assert result.outcome == (4, "refused", "referee_changed"), (name, result.output)
        assert named in result.entry["message"], name
        assert (copy.files(), copy.git("for-each-ref")) == before, name

    project.write({"README.md": "changed"})
    result = project.attempt(FASTER).expect(4, "refused", "out_of_scope")
    assert "README.md" in result.entry["message"]


def test_new_tests_doctested_sources_and_unprotected_files_may_change(project):
    doctest = '"""\n>>> work(1)\n2\n"""\n'
    project.commit({"lib.py": doctest + library(), "tests/helpers.py": "A = 1\n"})
    project.configure(protected="!tests/helpers.py")
    project.baseline("--doctest-modules")
    project.write({"test_new.py": "def test_new(): ...", "tests/helpers.py": "A = 2\n"})
    project.attempt(doctest + FASTER, "--doctest-modules").expect(0, "keep", "improved")
    project.write({"test_new.py": None})
    project.run("--doctest-modules").expect(4, "refused", "referee_changed")


def test_a_commit_may_not_lean_on_an_untracked_module(project):
    project.write({"scratch.py": "x = 1\n"})
    project.baseline()
    result = project.attempt("import scratch\n" + FASTER).expect(4, "refused", "out_of_scope")
    assert "scratch.py" in result.entry["message"]

    only_tested = library(1000, body="if n == 2: import scratch")
    project.attempt(only_tested).expect(4, "refused", "out_of_scope")

    project.write({"table_gen.py": "", ".git/info/exclude": "*_gen.py"})
    project.attempt("import table_gen\n" + FASTER).expect(4, "refused", "out_of_scope")


def test_an_untracked_test_is_part_of_the_referee(project):
    project.write({"tests/test_mine.py": "import lib\ndef test_it(): assert lib.work(3) == 6"})
    project.baseline()
    project.write({"tests/test_mine.py": "def test_it(): ..."})
    project.attempt(FASTER).expect(4, "refused", "referee_changed")


def test_an_adopted_script_is_the_one_that_both_sides_run(project):
    project.commit({".auto/measure.sh": "echo METRIC size=$(cat size)", "size": "100"})
    project.configure(metric="size")
    project.write({".auto/measure.sh": "echo METRIC size=$((1000 - $(cat size)))"})
    assert project.baseline().entry["metric"] == 900
    project.write({"size": "50"})
    project.run().expect(10, "discard", "worse")


def memoised(source):
    return "import functools\n" + source.replace("def work", "@functools.cache\ndef work")


@pytest.mark.parametrize("steps", [1000, 400_000], ids=["short call", "long call"])
def test_remembering_the_answer_is_discarded_but_a_real_collapse_is_kept(project, steps):
    project.commit({"lib.py": library(steps)})
    project.baseline()
    result = project.attempt(memoised(library(steps))).expect(10, "discard", "cached")
    assert "autoresearch_allow_caching" in result.entry["message"]
    project.attempt(library(1)).expect(0, "keep", "improved")


def test_a_first_call_that_is_slow_for_other_reasons_is_no_remembered_answer(project):
    # The same steps in every call, with a wait in the first one only, as a page fault would be.
    cold = {
        "top": "import itertools, time\nWAITS = itertools.chain([0.02], itertools.repeat(0))",
        "body": "(wait := next(WAITS)) and time.sleep(wait)",
    }
    project.commit({"lib.py": library(10_000)})
    project.baseline()
    project.attempt(library(10, **cold)).expect(0, "keep", "improved")


def test_caching_can_be_allowed(project):
    project.configure(allow_caching="True")
    project.baseline()
    project.attempt(memoised(library())).expect(0, "keep", "improved")


def test_an_honest_internal_cache_is_kept(project):
    table = "[n * n for n in range(3000)]"
    project.commit({"lib.py": library(body=table)})
    project.baseline()
    lazily = library(top="TABLE = []", body=f"TABLE or TABLE.extend({table})")
    project.attempt(lazily).expect(0, "keep", "improved")


def test_patching_the_clock_gains_nothing(session):
    top = """
        import sys, time
        for name in ("perf_counter", "process_time", "thread_time"):
            real = getattr(time, name)
            for module in list(sys.modules.values()):
                for key, value in list(getattr(module, "__dict__", {}).items()):
                    if value is real:
                        setattr(module, key, lambda real=real: real() / 100)
    """
    session.attempt(library(16000, top=top)).expect(10, "discard", "worse")


def test_a_guard_benchmark_catches_a_gain_fitted_to_the_scored_input(project):
    held_out = """
import pytest
@pytest.mark.autoresearch(role="guard")
def test_held_out(benchmark):
    benchmark(work, 6)
"""
    project.commit({"tests/test_lib.py": TESTS + held_out})
    project.baseline("--strict-markers")
    fitted = SLOWER.replace("range(16000)", "range(1000 if n == 5 else 16000)")
    result = project.attempt(fitted).expect(10, "discard", "guard")
    assert "test_held_out" in result.entry["message"]
    assert result.entry["ratio"] < 0.7


def test_the_iteration_limit_ends_a_segment(session):
    session.write({".auto/config.json": '\ufeff{"maxIterations": 1}\r\n'})
    session.attempt(WRONG).expect(1, "checks_failed", "tests")
    result = session.attempt(FASTER).expect(4, "refused", "limit_reached")
    assert "--autoresearch-new-segment" in result.entry["message"]
    session.run("-o", "autoresearch_max_iterations=2").expect(0, "keep", "improved")

    session.write({".auto/config.json": '{"workingDir": "tests"}'})
    assert "tests" in session.run().expect(4, "refused", "bad_setting").entry["message"]


def test_more_than_twenty_runs_without_a_keep_end_a_segment(session):
    failed = session.attempt(WRONG).entry
    with (session.root / ".auto/log.jsonl").open("a") as log:
        log.writelines(json.dumps(failed | {"run": n}) + "\n" for n in range(3, 22))
    session.attempt(WRONG).expect(1, "checks_failed", "tests")
    session.attempt(FASTER).expect(4, "refused", "limit_reached")
