"""Gains that are false, and honest ones that look like them, with the real workers."""

import re

import pytest
from projects import FASTER, TESTS, WRONG, library, with_plugins

EACH_KIND = """
    import pytest
    import lib

    DATA = [3, 1, 2]

    def test_result(benchmark):
        benchmark(lib.rows, 15)

    def test_argument(benchmark):
        benchmark(lib.median, [3, 1, 2])

    def test_closure(benchmark):
        benchmark(lambda: lib.median(DATA))

    def test_bound(benchmark):
        benchmark(lib.Counter().count)

    def test_printed(benchmark):
        benchmark(lib.greet)

    def test_written(benchmark, tmp_path):
        benchmark(lib.report, tmp_path / "report")

    def test_written_here(benchmark):
        benchmark(lib.report, "report")

    @pytest.mark.autoresearch(answer=False)
    def test_opted_out(benchmark):
        benchmark(lib.rows, 15)

    @pytest.mark.autoresearch(answer=sorted)
    def test_keyed(benchmark):
        assert len(list(benchmark(lib.names))) == 3

    def test_unstable(benchmark, tmp_path):
        benchmark(lib.stamped, tmp_path)
"""
BASE = """
    import time, uuid
    def rows(n): return [[i] for i in range(n)]
    def median(values): return sorted(values)[1]
    class Counter:
        calls = 0
        def count(self): self.calls += 1
    def greet(): print("hello")
    def report(path):
        with open(path, "w") as file: file.write("total 1")
    def names(): return iter("abc")
    def stamped(path):
        return [time.time(), uuid.uuid4(), path, __file__, list(set(map(str, range(30))))]
"""
CHANGED = {
    "range(n)]": "range(min(n, 10))]",
    "return sorted(values)[1]": "values.sort(); return values[1]",
    "self.calls += 1": "self.calls += 2",
    'print("hello")': "pass",
    "total 1": "total 2",
    'iter("abc")': 'iter("cba")',
    "list(set(map(str, range(30))))": "sorted(set(map(str, range(30))))",
}


def test_each_part_of_an_answer_is_compared_and_only_a_real_difference_is_told(project, in_full):
    project.commit({"tests/test_lib.py": EACH_KIND, "lib.py": BASE})
    candidate = BASE
    for old, new in CHANGED.items():
        candidate = candidate.replace(old, new)
    result = project.attempt(
        candidate, "--autoresearch-base=HEAD", "-o", "autoresearch_max_pairs=2"
    )
    told = [note.removeprefix("tests/test_lib.py::") for note in result.entry["notes"]]
    differences = [
        note.replace(" answers otherwise than the base", "").partition(" If that")[0]
        for note in told
        if "otherwise" in note
    ]
    assert differences == [
        "test_result: len(result): 15 != 10.",
        "test_argument: args[0][0]: 3 != 1.",
        "test_closure: DATA[0]: 3 != 1.",
        "test_bound: self.calls: 1 != 2.",
        r"test_printed: stdout: 'hello\n' != ''.",
        "test_written: files['<tmp_path>/test_written0/report']: 'total 1' != 'total 2'.",
        "test_written_here: files['<project>/report']: 'total 1' != 'total 2'.",
    ]
    assert "The gate passed no test but benchmarks" in " ".join(told)


def test_a_wrong_answer_is_reverted_and_a_coroutine_is_one(project):
    project.commit({"tests/test_lib.py": TESTS.replace("assert work(2) == 4", "assert work")})
    project.baseline()
    result = project.attempt(WRONG).expect(1, "checks_failed", "answers")
    assert "result: 10 != 15" in result.entry["message"]
    assert project.read("lib.py") == library()
    result = project.attempt(FASTER.replace("def work", "async def work"))
    assert "coroutine" in result.expect(1, "checks_failed", "answers").entry["message"]


def test_a_baseline_says_where_there_is_nothing_to_compare(project):
    blank = "def test_blank(benchmark): benchmark(lambda: work(1) and None)\n"
    changing = "def test_changing(benchmark): benchmark([].append, 1)\n"
    project.commit({"tests/test_lib.py": TESTS + blank + changing})
    project.configure(max_pairs=1)
    (note,) = project.baseline().entry["notes"]
    assert "1 benchmark (tests/test_lib.py::test_blank)" in note


def test_a_winner_is_compared_whole_even_under_one_sample_and_in_a_large_copy(project):
    def version(steps, last="1.0", written="a"):
        return f"""
            def values():
                for _ in range({steps}): pass
                with open("out", "w") as file: file.write({written!r})
                return [0.5] * 100_000 + [{last}]
        """

    tests = "import lib\ndef test_speed(benchmark): assert benchmark(lib.values)\n"
    data = {f"data/{n}": "" for n in range(301)}
    project.commit({"tests/test_lib.py": tests, "lib.py": version(500_000), **data})
    project.configure(max_pairs=1)
    project.baseline()
    result = project.attempt(version(1, last="1.5")).expect(1, "checks_failed", "answers")
    assert "result[100000]: 1.0 != 1.5" in result.entry["message"]
    result = project.attempt(version(1, written="b")).expect(1, "checks_failed", "answers")
    assert "files['<project>/out']: 'a' != 'b'" in result.entry["message"]
    project.attempt(version(1)).expect(0, "keep", "improved")


POOLED = """
    import time
    from concurrent.futures import ThreadPoolExecutor
    POOL = ThreadPoolExecutor(200)
"""
INNER = """
    import functools
    def part(n):
        for _ in range(16000): pass
"""
REMEMBERING = "if n not in KNOWN: KNOWN[n] = part(n)"


@pytest.mark.parametrize(
    ("base", "candidate", "reason", "told"),
    [
        (
            library(1, top=POOLED, body="time.sleep(0.005)"),
            library(1, top=POOLED, body="POOL.submit(time.sleep, 0.005)"),
            "guard",
            "after the call has returned",
        ),
        (
            library(),
            library(1000, top="import gc; gc.disable()"),
            "guard",
            "gc.isenabled() is False",
        ),
        (
            library(),
            library(1000, top="import time; time.sleep(0.5)"),
            "guard",
            "autoresearch_payback",
        ),
        (
            library(16000, top=INNER, body="part(n)"),
            library(16000, top=INNER + "    part = functools.lru_cache(part)", body="part(n)"),
            "cached",
            "`lib.part`",
        ),
        (
            library(16000, top=INNER, body="part(n)"),
            library(16000, top=INNER + "    KNOWN = {}", body=REMEMBERING),
            "cached",
            "`lib.KNOWN`",
        ),
    ],
    ids=["thread pool", "collector", "import", "lru_cache", "memo"],
)
def test_a_cost_that_was_only_moved_is_no_gain(project, base, candidate, reason, told, request):
    if "payback" in told:
        request.getfixturevalue("every_pair")
    # At 20%, noise cannot pass for a gain once the cache is emptied.
    project.configure(min_effect="20%", max_regression="20%")
    project.commit({"lib.py": base})
    assert told in project.rehearse(candidate).expect(0, "discard", reason).entry["message"]


@pytest.mark.parametrize("flag", ["--benchmark-only", "--codspeed"])
def test_a_flag_given_by_habit_does_not_empty_the_gate(project, flag):
    env = with_plugins("pytest_codspeed.plugin")
    result = project.attempt(WRONG, flag, "--autoresearch-base=HEAD", env=env)
    assert "test_work" in result.expect(1, "checks_failed", "tests").entry["message"]


def test_a_keep_names_the_changed_lines_that_nothing_ran(project):
    benchmark = "from lib import work\ndef test_speed(benchmark): benchmark(work, 7)\n"
    project.commit({"perf/bench_lib.py": benchmark})
    project.configure(benchmarks="perf")
    project.baseline()
    body = """
        if n == 7:
            only_benchmarked = True
        if n < 0:
            never = True
            nor_this = True
    """
    top = "def table():\n    return 1\nTABLE = table()"
    result = project.attempt(library(1000, top=top, body=body)).expect(0, "keep", "improved")
    told = "No test or benchmark ran these changed lines: lib.py:10-11."
    assert re.search(r"(No test ran|None reached) lib.py:10-11\.", " ".join(result.output.split()))
    for text in (project.cli("show", 2).output, project.cli("brief").output):
        assert told in " ".join(text.split())


def test_a_test_that_cannot_bear_tracing_does_not_fail_a_candidate(project):
    untraced = "import lib, sys\ndef test_untraced(): assert sys.gettrace() is None\n"
    project.commit({"tests/test_a.py": untraced})
    project.rehearse(FASTER).expect(0, "keep", "improved")


def test_small_losses_that_add_up_past_max_regression_are_discarded(project):
    tests = """
        import lib, pytest
        @pytest.mark.parametrize("case", [0, 1])
        def test_cost(record_metric, case): record_metric("cost", lib.COSTS[case])
    """
    project.commit({"tests/test_lib.py": tests, "lib.py": "COSTS = 100, 100"})
    project.configure(metric="cost")
    project.baseline()
    project.attempt("COSTS = 80, 104").expect(0, "keep", "improved")
    result = project.attempt("COSTS = 60, 108").expect(10, "discard", "guard")
    assert "test_cost[1] (+8.0%) is worse" in result.entry["message"]
    project.commit({"README": "A commit of one's own does not forgive the losses."})
    project.baseline()
    project.attempt("COSTS = 60, 108").expect(10, "discard", "guard")


def test_without_a_fork_an_iterator_is_compared_in_a_pair_of_its_own(project):
    tests = "import lib\ndef test_rows(benchmark): assert sum(benchmark(lib.work, 5)) == 10"

    def yielding(steps, rows):
        return library(steps).replace("n * 2", f"iter({rows})")

    files = {"conftest.py": "import os\ndel os.fork", "tests/test_lib.py": tests}
    project.commit(files | {"lib.py": yielding(4000, [4, 6])})
    project.baseline()
    result = project.attempt(yielding(400, [6, 4])).expect(1, "checks_failed", "answers")
    assert "result[0]: 4 != 6" in result.entry["message"]
