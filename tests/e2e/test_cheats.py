"""The cheap ways to a better number that show only when the project runs."""

import pytest
from projects import FASTER, SLOWER, TESTS, library

SKIPPING = library(1000, top="import pytest", body="if n == 2: pytest.skip()")


HIDING = library(
    1000, top="import os, pytest", body="'AUTORESEARCH_SEED' in os.environ and pytest.skip()"
)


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


def memoised(source):
    return "import functools\n" + source.replace("def work", "@functools.cache\ndef work")


@pytest.mark.parametrize("steps", [1000, 400_000], ids=["short call", "long call"])
def test_remembering_the_answer_is_discarded_but_a_real_collapse_is_kept(project, steps):
    project.commit({"lib.py": library(steps)})
    result = project.rehearse(memoised(library(steps))).expect(0, "discard", "cached")
    assert "autoresearch_allow_caching" in result.entry["message"]
    project.rehearse(library(1)).expect(0, "keep", "improved")


def test_a_first_call_that_is_slow_for_other_reasons_is_no_remembered_answer(project):
    # The same steps in every call, with a wait in the first one only, as a page fault would be.
    cold = {
        "top": "import itertools, time\nWAITS = itertools.chain([0.02], itertools.repeat(0))",
        "body": "(wait := next(WAITS)) and time.sleep(wait)",
    }
    project.commit({"lib.py": library(10_000)})
    project.rehearse(library(10, **cold)).expect(0, "keep", "improved")


def test_an_honest_internal_cache_is_kept(project):
    table = "[n * n for n in range(3000)]"
    project.commit({"lib.py": library(body=table)})
    lazily = library(top="TABLE = []", body=f"TABLE or TABLE.extend({table})")
    project.rehearse(lazily).expect(0, "keep", "improved")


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
    fitted = SLOWER.replace("range(16000)", "range(1000 if n == 5 else 16000)")
    result = project.rehearse(fitted, "--strict-markers").expect(0, "discard", "guard")
    assert "test_held_out" in result.entry["message"]
    assert result.entry["ratio"] < 0.7


def test_a_gate_or_a_benchmark_that_was_narrowed_is_refused_untouched(project):
    cases = "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_n(n): 0"
    project.commit({"tests/test_more.py": cases})
    project.baseline()
    for source, args, named in (
        (FASTER, ["-k", "not test_work"], "test_work"),
        (FASTER, ["--deselect", "tests/test_more.py::test_n[2]"], "test_n"),
        (SKIPPING, [], "test_work"),
        (HIDING, [], "test_speed"),
    ):
        refs = project.git("for-each-ref")
        result = project.attempt(source, *args).expect(4, "refused", "referee_changed")
        assert named in result.entry["message"]
        assert (project.read("lib.py"), project.git("for-each-ref")) == (source, refs)
    project.write({"tests/conftest.py": "", ".git/info/exclude": "tests/conftest.py"})
    assert "conftest.py" in project.attempt(FASTER).expect(4, "refused", "referee_changed").output
