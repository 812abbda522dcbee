"""Work after the return, and memory outside Python's allocator, count like any other."""

import subprocess
import sys

import pytest

ITEMS = """
    import lib
    def test_items(benchmark):
        assert list(benchmark(lib.items)) == list(range(20))
"""


def eager(steps):
    return f"""
        def items():
            for _ in range({steps * 20}): pass
            return (n for n in range(20))
    """


def lazy(steps):
    return f"""
        def items():
            for n in range(20):
                for _ in range({steps}): pass
                yield n
    """


def test_a_generator_is_timed_with_its_items(project):
    project.commit({"lib.py": eager(300), "tests/test_lib.py": ITEMS})
    assert project.rehearse(lazy(1500)).entry["ratio"] > 3
    project.rehearse(lazy(30)).expect(0, "keep", "improved")
    project.rehearse(lazy(30).replace("yield n", "yield n + 0.0")).expect(
        1, "checks_failed", "answers"
    )


def test_work_that_moves_into_a_stored_generator_is_no_gain_but_a_gain_beside_one_is(project):
    def table(steps_now, steps_later):
        """Its first calls are like the base's."""
        return f"""
            EARLY = [(8000, 0)] * 3
            class Table:
                def __init__(self):
                    now, later = EARLY.pop() if EARLY else ({steps_now}, {steps_later})
                    for _ in range(now): pass
                    self.rows = (n for n in range(20) if [0 for _ in range(later)] or 1)
        """

    tests = "import lib\ndef test_table(benchmark): assert next(benchmark(lib.Table).rows) == 0\n"
    project.commit({"lib.py": table(8000, 0), "tests/test_lib.py": tests})
    moved = project.rehearse(table(0, 2000)).expect(0, "discard", "worse")
    assert "includes finishing the stored iterators" in " ".join(moved.entry["notes"])
    project.rehearse(table(1000, 0)).expect(0, "keep", "improved")


TABLE = "class Table:\n    def __init__(self): {}\n    {}\n".format
TABLE_TESTS = "import lib\ndef test_table(benchmark): benchmark(lib.Table)\n"


def test_ci_sees_a_little_more_compiled_work_in_a_stored_iterator(project):
    def table(size):
        return TABLE(f"self.rows = map(bool, map(sum, [range({size})] * 4))", "")

    project.commit({"lib.py": table(2000), "tests/test_lib.py": TABLE_TESTS})
    project.propose({"lib.py": table(20_000)}).expect(10, "regression", None)


def test_a_stored_iterator_without_an_end_blocks_a_keep_until_a_key_leaves_it_out(project):
    def table(steps):
        return TABLE(
            f"self.ids = map(abs, __import__('itertools').count()); max(range({steps}))", ""
        )

    project.commit({"lib.py": table(20_000), "tests/test_lib.py": TABLE_TESTS})
    project.configure(answers="off", checks="true")
    run = project.rehearse(table(2000)).expect(0, "discard", "inconclusive")
    assert "stores an iterator" in run.entry["message"]
    marked = "import pytest\npytestmark = pytest.mark.autoresearch(answer=type)\n" + TABLE_TESTS
    project.commit({"lib.py": table(20_000), "tests/test_lib.py": marked})
    project.rehearse(table(2000)).expect(0, "keep", "improved")


def test_work_that_moves_into_a_property_is_no_gain_but_a_gain_beside_one_is(project):
    text = "\n    def __str__(self): return str(self.size)"
    base = TABLE("self._id, self.size = 1, max(range(4000))", text)
    project.commit({"lib.py": base, "tests/test_lib.py": TABLE_TESTS})
    lazy = "size = __import__('functools').cached_property(lambda _: {})" + text
    moved = project.rehearse(TABLE("self._id = 1", lazy.format("max([*range(4000)] * 4)")))
    assert "includes reading `Table.size`" in moved.expect(0, "discard", "worse").output
    project.rehearse(TABLE("self._id = 1", lazy.format(3999))).expect(0, "keep", "improved")


def test_work_that_moves_into_going_through_a_collection_is_no_gain(project):
    def table(now, later):
        items = f"def __iter__(self): return iter([max([*range(4000)] * {later} + [3999])])"
        return TABLE(f"max(range({now}))", f"{items}\n    def __len__(self): return 1")

    project.commit({"lib.py": table(40_000, 0), "tests/test_lib.py": TABLE_TESTS})
    moved = project.rehearse(table(1, 80)).expect(0, "discard", "worse")
    assert "includes reading `Table.__iter__`" in moved.output
    project.rehearse(table(4000, 0)).expect(0, "keep", "improved")


def test_work_that_moves_into_a_method_which_the_test_calls_is_no_gain(project, every_pair):
    def table(now, later):
        return TABLE(f"self.id = 1; max(range({now}))", f"def size(self): max(range({later}))")

    tests = TABLE_TESTS.replace("Table)", "Table).size()")
    project.commit({"lib.py": table(100_000, 1), "tests/test_lib.py": tests})
    for later in (450_000, 4_000_000):
        moved = project.rehearse(table(1, later)).expect(0, "discard", "guard")
        assert "what the test does with the result takes" in moved.entry["message"]
    project.rehearse(table(1, 10_000)).expect(0, "keep", "improved")


def test_a_gain_is_not_kept_where_an_iterator_was_cut(project):
    endless = "import itertools, time\ndef items(): time.sleep({}); return itertools.count()\n"
    tests = (
        "import lib\ndef test_items(benchmark): assert next(benchmark.pedantic(lib.items)) == 0\n"
    )
    project.commit({"lib.py": endless.format(0.3), "tests/test_lib.py": tests})
    project.configure(answers="off", max_pairs=1)
    run = project.rehearse(endless.format(0)).expect(0, "discard", "inconclusive")
    assert "cut at 1,000,000 items" in run.entry["message"]


JAX = """
import jax, jax.numpy as jnp, types
from pytest_autoresearch.worker.calls import Call

power, x = jax.jit(lambda x: jax.lax.fori_loop(0, 50, lambda _, y: y @ x, x)), jnp.eye(200)
call = Call(lambda: types.SimpleNamespace(array=power(x)))
call.finishes = True
for calls in (1, 3):
    assert call.batch(calls).waited and call.result.array.is_ready()
"""


def test_jax_is_waited_for_wherever_the_result_has_its_arrays():
    """In a process of its own, as JAX's threads never end."""
    subprocess.run([sys.executable, "-c", JAX], check=True)


def counting(body):
    return f"import sqlite3\ndef count(n):\n    {body}\n"


def test_memory_in_a_c_library_counts_and_a_small_gain_in_python_is_still_found(project):
    in_a_set = "return len({{bytes({}) + b'%d' % k for k in range(n)}})".format
    in_a_table = (
        "db = sqlite3.connect(':memory:'); db.execute('create table t (a)'); "
        "db.executemany('insert into t values (zeroblob(999))', (() for _ in range(n))); return n"
    )
    tests = "import lib\ndef test_count(benchmark): benchmark(lib.count, 1000)\n"
    project.commit({"lib.py": counting(in_a_set(60)), "tests/test_lib.py": tests})
    project.configure(metric="peak_memory", max_pairs=1)
    assert project.rehearse(counting(in_a_table)).entry["ratio"] > 4
    small = project.rehearse(counting(in_a_set(56))).expect(0, "keep", "improved")
    assert 0.95 < small.entry["ratio"] < 0.98


def test_ci_is_undecided_where_only_the_candidate_starts_a_process(project):
    # A sample may catch the child, and that would be a regression.
    project.configure(metric="peak_memory", max_pairs=1, max_regression="100000%")
    held = "def work(n):\n    held = bytes(10**6)\n    {}return n * 2\n".format
    project.commit({"lib.py": held("")})
    result = project.propose({"lib.py": held("__import__('os').system('true'); ")})
    assert "starts a process" in result.expect(11, "undecided", None).entry["message"]


def test_a_pool_that_was_reserved_before_and_a_child_count_as_far_as_they_are_used(project):
    tests = """
        import mmap, subprocess, sys
        POOL, ZEROS = mmap.mmap(-1, 2**25), mmap.mmap(-1, 2**25, flags=mmap.MAP_PRIVATE)
        def use_the_pool():
            for page in range(0, 2**20, 4096): POOL[page] = 1 + ZEROS[page]
        def test_pool(benchmark): benchmark(use_the_pool)
        def test_child(benchmark):
            child = "import time; held = b'x' * 2**25; time.sleep(0.3)"
            benchmark.pedantic(subprocess.run, ([sys.executable, "-S", "-c", child],))
    """
    project.commit({"tests/test_lib.py": tests})
    project.configure(metric="peak_memory", max_pairs=1)
    pool, child = (row["candidate"] for row in project.baseline().entry["benchmarks"].values())
    assert pool == pytest.approx(2**20, rel=0.1)
    assert 2**25 < child < 1.5 * 2**25


def test_a_commands_memory_includes_its_children(project):
    def tool(megabytes):
        child = f"import time; held = b'x' * {megabytes} * 2**20; time.sleep(0.05)"
        return f"import subprocess, sys\nsubprocess.run([sys.executable, '-S', '-c', {child!r}])\n"

    project.commit({"tool.py": tool(100)})
    project.configure(metric="peak_memory", command="python -S tool.py", checks="true", max_pairs=1)
    project.write({"tool.py": tool(1)})
    (row,) = (
        project.run("--autoresearch-dry-run")
        .expect(0, "keep", "improved")
        .entry["benchmarks"]
        .values()
    )
    assert 90 * 2**20 < row["base"] - row["candidate"] < 110 * 2**20
