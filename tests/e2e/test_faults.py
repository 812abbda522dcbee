"""Kill a run at any step: nothing is lost, nothing lives on, and the next run tidies up."""

import signal

import pytest
from projects import (
    FASTER,
    SLOWER,
    TESTS,
    WITH_GATE_CLOCK,
    WRONG,
    is_running,
    library,
    wait_until,
    with_plugins,
)


def hanging(marker, where):
    """A candidate that starts a child, notes both process ids, and never returns."""
    condition = '"AUTORESEARCH_SEED" in os.environ' if where == "worker" else "True"
    body = f"""
        if {condition}:
            child = subprocess.Popen(["sleep", "600"])
            open("{marker}.part", "w").write(f"{{os.getpid()}} {{child.pid}} {{os.getppid()}}")
            os.rename("{marker}.part", "{marker}")
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            while True: time.sleep(1)
    """
    return library(top="import os, signal, subprocess, time", body=body)


@pytest.mark.parametrize("where", ["gate", "worker"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_no_process_outlives_a_killed_run(session, tmp_path, where, how):
    marker = tmp_path / "pids"
    session.write({"lib.py": (source := hanging(marker, where))})
    with session.start("pytest", "--autoresearch") as run:
        wait_until(marker.exists)
        if how == signal.SIGTERM:
            second = session.run().expect(4, "refused", "locked")
            assert str(run.pid) in second.entry["message"]
        run.send_signal(how)
        assert run.wait(60) == (-how if how == signal.SIGKILL else 2)
    wait_until(lambda: not any(map(is_running, map(int, marker.read_text().split()))))
    assert session.read("lib.py") == source
    if how == signal.SIGKILL:
        session.attempt(WRONG).expect(1, "checks_failed", "tests")
    else:
        assert session.log[-1]["reason"] == "interrupted"


def test_a_benchmark_that_hangs_is_stopped_with_its_children(session, tmp_path):
    marker = tmp_path / "pids"
    result = session.attempt(hanging(marker, "worker"), "-o", "autoresearch_timeout=3")
    assert "test_speed" in result.expect(1, "crash", "timeout").entry["message"]
    wait_until(lambda: not any(map(is_running, map(int, marker.read_text().split()))))


def test_a_worker_that_segfaults_is_a_crash(session):
    body = 'if "AUTORESEARCH_SEED" in os.environ: ctypes.string_at(0)'
    result = session.attempt(library(top="import ctypes, os", body=body))
    assert "Segmentation fault" in result.expect(1, "crash", "error").entry["message"]
    assert session.read("lib.py") == library()


def test_a_library_that_crashes_in_a_fork_is_not_the_candidates_fault(session, tmp_path):
    (tmp_path / "system.py").write_text("import os\nPID = os.getpid()")
    body = "if system.PID != os.getpid(): os.abort()"
    env = with_plugins("system") | {"PYTHONPATH": str(tmp_path)}
    result = session.attempt(library(400, body, "import os, system"), env=env)
    assert "started afresh" in str(result.expect(0, "keep", "improved").entry["notes"])


@pytest.mark.parametrize(
    "files",
    [
        {"tests/test_env.py": "import os\ndef test_env(): assert 'BROKEN' not in os.environ"},
        {"conftest.py": "import os\nassert 'BROKEN' not in os.environ"},
        {".auto/checks.sh": 'test -z "$BROKEN"'},
        {
            # Beside the pairs, one failure would be put down to them.
            "pytest.ini": "[pytest]\npythonpath = .\nautoresearch_gate = full\n",
            "tests/test_flaky.py": """
                import os
                def test_fails_once():
                    if (path := os.environ.get("BROKEN")) and not os.path.exists(path):
                        open(path, "w").close()
                        assert False
            """,
        },
    ],
    ids=["test", "conftest", "check", "flaky test"],
)
def test_a_failure_that_is_not_the_candidates_leaves_it_in_the_tree(project, tmp_path, files):
    project.commit(files)
    project.baseline()
    result = project.attempt(SLOWER, env={"BROKEN": str(tmp_path / "failed")})
    result.expect(1, "refused", "base_fails")
    assert (project.read("lib.py"), len(project.runs)) == (SLOWER, 1)


def test_a_new_test_that_fails_too_does_not_hide_a_broken_environment(project):
    needy = "import os\ndef test_env(): assert 'BROKEN' not in os.environ"
    project.commit({"tests/test_env.py": needy})
    project.baseline()
    project.write({"tests/test_new.py": needy})
    project.attempt(FASTER, env={"BROKEN": "1"}).expect(1, "refused", "base_fails")


def test_a_gate_that_is_as_slow_on_head_is_not_the_candidates_fault(project):
    # No test is too slow alone, not even the one in which the time runs out.
    slow = """
        import threading, gate_clock, pytest
        DONE = []
        @pytest.mark.parametrize("n", range(4))
        def test_slow(n):
            gate_clock.spend(100)
            DONE.append(n)
            if len(DONE) == 3: threading.Event().wait()
    """
    project.commit({"tests/test_slow.py": slow})
    result = project.rehearse(FASTER, "-o", "autoresearch_timeout=250", env=WITH_GATE_CLOCK)
    told = "(250 s) in tests/test_slow.py::test_slow[2]. It fails in a copy of the base as well"
    assert told in result.expect(1, "refused", "base_fails").entry["message"]


def test_a_failure_that_needs_an_earlier_test_is_still_the_candidates(project):
    later = "import lib\ndef test_later(): assert not getattr(lib, 'leaked', False)\n"
    project.commit({"tests/test_lib.py": TESTS + later})
    leaking = library(body="globals()['leaked'] = True")
    project.rehearse(leaking).expect(1, "checks_failed", "tests")


def test_a_cache_that_is_deleted_under_the_gate_is_a_refusal(project, tmp_path):
    deleting = f"import shutil\ndef test_it(): shutil.rmtree('{tmp_path}/cache', True)\n"
    project.commit({"tests/test_deleting.py": deleting})
    result = project.rehearse(FASTER).expect(4, "refused", "git_state")
    assert "was deleted during the run" in result.entry["message"]
