"""The way of measuring never changes the answer."""

import json
import os

from projects import FASTER, SLOWER, TESTS, library


def test_an_added_wait_is_a_loss_though_it_uses_less_cpu(session):
    napping = library(100, top="import time", body="time.sleep(0.005)")
    session.attempt(napping).expect(10, "discard", "worse")


def test_work_spread_over_threads_is_a_gain_and_gets_every_cpu(project, tmp_path):
    top = f"""
        import os, threading, time
        def part():
            open("{tmp_path}/cpus", "a").write(f"{{len(os.sched_getaffinity(0))}} ")
            time.sleep(0.01)
    """
    project.commit({"lib.py": library(1, top=top, body="for _ in range(4): part()")})
    project.baseline()
    threads = """
        threads = [threading.Thread(target=part) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    """
    project.attempt(library(1, top=top, body=threads)).expect(0, "keep", "improved")
    assert set((tmp_path / "cpus").read_text().split()) == {str(len(os.sched_getaffinity(0)))}


def test_a_process_pool_that_is_left_open_shuts_down_as_at_any_exit(project, tmp_path):
    top = f"""
        import atexit, time
        from concurrent.futures import ProcessPoolExecutor
        atexit.register(lambda: open("{tmp_path}/exits", "a").write("."))
        POOL = ProcessPoolExecutor(4)
    """
    serial = "for _ in range(4): POOL.submit(time.sleep, 0.02).result()"
    project.commit({"lib.py": library(1, top=top, body=serial)})
    project.baseline()
    (tmp_path / "exits").unlink()
    spread = library(1, top=top, body="list(POOL.map(time.sleep, [0.02] * 4))")
    entry = project.attempt(spread).expect(0, "keep", "improved").entry
    assert len((tmp_path / "exits").read_text()) > 2 * entry["pairs"]


def every_200th_call(steps, spike):
    body = f"""
        calls.append(n)
        if len(calls) % 200 == 0:
            for _ in range({spike}): pass
    """
    return library(steps, top="calls = []", body=body)


def test_a_rare_slow_call_counts_in_the_total(project):
    project.commit({"lib.py": library(20_000)})
    project.baseline()
    result = project.attempt(every_200th_call(10_000, spike=12_000_000))
    assert "judged on totals" in result.expect(10, "discard", "worse").entry["message"]
    project.attempt(every_200th_call(1000, spike=400_000)).expect(0, "keep", "improved")


def test_one_clear_gain_among_fifty_is_kept_and_the_report_stays_short(project):
    tests = """
        import pytest
        from lib import work
        @pytest.mark.parametrize("n", range(50), ids="a_rather_long_name_for_case_{}".format)
        def test_speed(benchmark, n):
            benchmark(work, n)
    """
    # With this threshold the mean, which moves by 3%, cannot be what keeps it.
    project.configure(min_effect="20%", max_regression="20%")
    project.commit({"tests/test_lib.py": tests})
    project.baseline()
    result = project.attempt(library().replace("range(4000)", "range(1000 if n == 7 else 4000)"))
    assert "case_7] is clearly better" in result.expect(0, "keep", "improved").entry["message"]
    report = result.output.partition("= autoresearch =")[2].splitlines()
    assert "case_7]" in report[3]
    assert len(report) < 35
    assert max(map(len, report)) <= 80


def test_a_gain_in_the_mean_that_slows_one_benchmark_is_discarded(project):
    project.commit({"tests/test_lib.py": TESTS + "def test_six(benchmark): benchmark(work, 6)\n"})
    project.baseline()
    result = project.attempt(SLOWER.replace("range(16000)", "range(100 if n == 5 else 16000)"))
    assert "test_six got worse" in result.expect(10, "discard", "guard").entry["message"]


def test_accept_neutral_keeps_a_clean_up_but_not_a_slowdown(project):
    project.configure(min_effect="30%", max_regression="50%")
    project.baseline()
    neutral = "--autoresearch-accept-neutral"
    project.attempt(SLOWER, neutral).expect(10, "discard", "worse")
    project.attempt("# tidier\n" + library()).expect(10, "discard", "no_effect")
    project.attempt("# tidier\n" + library(), neutral).expect(0, "keep", "neutral")


def test_both_sides_make_the_same_calls_with_the_same_seeds(project, tmp_path):
    tests = f"""
        import json, os, random
        from lib import work
        def test_piles_up(benchmark):
            state = []
            benchmark(lambda: state.append(work(1)))
            if seed := os.environ.get("AUTORESEARCH_SEED"):
                with open("{tmp_path}/pairs", "a") as file:
                    file.write(json.dumps([seed, len(state), random.random(), hash("a")]) + "\\n")
    """
    project.commit({"tests/test_lib.py": tests})
    project.attempt(FASTER, "--autoresearch-dry-run").expect(0, "keep", "improved")
    seen = [json.loads(line) for line in (tmp_path / "pairs").read_text().splitlines()]
    assert seen[::2] == seen[1::2]
    assert len({seed for seed, *_ in seen}) == len(seen) / 2 >= 4
    assert len({hashed for *_, hashed in seen}) > 1


def test_a_thousandfold_change_takes_few_pairs_and_few_calls(project, tmp_path):
    project.commit({"lib.py": library(2000)})
    project.baseline()
    slow = library(2_000_000, body=f"open('{tmp_path}/calls', 'a').write('x')")
    entry = project.attempt(slow).expect(10, "discard", "worse").entry
    assert entry["pairs"] <= 9
    assert len((tmp_path / "calls").read_text()) <= 5 * entry["pairs"]
    project.attempt(library(2)).expect(0, "keep", "improved")


def test_running_out_of_time_is_inconclusive_and_names_the_setting(session):
    # Each pair says the opposite of the last, by so much that two cannot settle it.
    body = """
        if (seed := os.environ.get("AUTORESEARCH_SEED")) and not STEPS:
            first = not os.path.exists("marker")
            open("marker", "w").close()
            STEPS.append(10 if first else 40000)
        for _ in range(sum(STEPS)): pass
    """
    erratic = library(1, top="import os\nSTEPS = []", body=body)
    result = session.attempt(erratic, "-o", "autoresearch_max_time=0.01")
    message = result.expect(10, "discard", "inconclusive").entry["message"]
    assert "smallest change that could have been seen" in message
    assert "Raise autoresearch_max_time" in message
