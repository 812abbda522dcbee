"""The way of measuring never changes the answer."""

import json
import os

from projects import FASTER, library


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
    threads = """
        threads = [threading.Thread(target=part) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    """
    project.rehearse(library(1, top=top, body=threads)).expect(0, "keep", "improved")
    assert set((tmp_path / "cpus").read_text().split()) == {str(len(os.sched_getaffinity(0)))}


def test_a_process_pool_that_is_left_open_shuts_down_as_at_any_exit(project, tmp_path, in_full):
    top = f"""
        import atexit, time
        from concurrent.futures import ProcessPoolExecutor
        atexit.register(lambda: open("{tmp_path}/exits", "a").write("."))
        POOL = ProcessPoolExecutor(4)
    """
    serial = "for _ in range(4): POOL.submit(time.sleep, 0.01).result()"
    project.commit({"lib.py": library(1, top=top, body=serial)})
    spread = library(1, top=top, body="list(POOL.map(time.sleep, [0.01] * 4))")
    entry = project.rehearse(spread).expect(0, "keep", "improved").entry
    assert len((tmp_path / "exits").read_text()) > 2 * entry["pairs"]


def every_200th_call(steps, spike):
    body = f"""
        calls.append(n)
        if len(calls) % 200 == 0:
            for _ in range({spike}): pass
    """
    return library(steps, top="calls = []", body=body)


def test_a_rare_slow_call_counts_in_the_total(project, every_pair):
    project.commit({"lib.py": library(8000)})
    result = project.rehearse(every_200th_call(4000, spike=5_000_000))
    assert "judged on totals" in result.expect(0, "discard", "worse").entry["message"]


def test_both_sides_make_the_same_calls_with_the_same_seeds(project, tmp_path, in_full):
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
    project.rehearse(FASTER).expect(0, "keep", "improved")
    seen = [json.loads(line) for line in (tmp_path / "pairs").read_text().splitlines()]
    assert seen[::2] == seen[1::2]
    assert len({seed for seed, *_ in seen}) == len(seen) / 2 >= 4
    assert len({hashed for *_, hashed in seen}) > 1


def test_a_thousandfold_change_takes_few_calls(project, tmp_path):
    project.commit({"lib.py": library(2000)})
    slow = library(2_000_000, body=f"open('{tmp_path}/calls', 'a').write('x')")
    entry = project.rehearse(slow).expect(0, "discard", "worse").entry
    # Paced by the base, it would get hundreds.
    assert len((tmp_path / "calls").read_text()) <= 20 * entry["pairs"]
    project.rehearse(library(2)).expect(0, "keep", "improved")
