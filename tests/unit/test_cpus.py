"""Which CPUs a run may use, and that no two runs lease the same one."""

import os
import threading

import pytest

from pytest_autoresearch.process import cpus


@pytest.mark.parametrize(
    ("group", "files", "count"),
    [
        ("0::/job", {"job/cpu.max": "max 100000"}, 4),
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, 3),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 4),
    ],
)
def test_affinity_sibling_threads_and_quotas_are_respected(
    tmp_path, monkeypatch, group, files, count
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3, 4, 5, 7})
    files = {f"fs/cgroup/{name}": text for name, text in files.items()} | {"groups": group}
    for cpu in range(8):
        core = cpu // 2 * 2
        files[f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = f"{core}-{core + 1}"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    found = cpus.usable(tmp_path, tmp_path / "groups")
    assert (len(found), set(found) <= {0, 2, 4, 7}) == (count, True)


def test_a_run_takes_what_is_free_and_waits_when_nothing_is(tmp_path):
    first, second, third = (cpus.Leases(tmp_path / "cpus", [0, 1, 2]) for _ in range(3))
    later = []

    def take_later():
        with third.take(1) as taken:
            later.extend(taken)

    waiting = threading.Thread(target=take_later)
    with first.take(2) as two:
        with second.take(3) as one:
            assert sorted(two + one) == [0, 1, 2]
            waiting.start()
            waiting.join(0.05)
            assert later == []
        waiting.join()
    assert later == one
