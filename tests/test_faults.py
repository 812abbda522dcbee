"""Kill a run at any step: nothing is lost, nothing lives on, and the next run tidies up."""

import os
import signal
import stat
import time

import pytest
from projects import FASTER, SLOWER, TESTS, WRONG, is_running, library, wait_until

from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.measure import cache
from pytest_autoresearch.repo.git import Repo

# Loaded into the supervising process, it makes one step fail just before or after its effect.
SABOTEUR = """
    import errno, importlib, os, signal
    if "AUTORESEARCH_RUNNING" not in os.environ:
        module, name, when, how = os.environ["SABOTAGE"].split()
        owner = importlib.import_module("pytest_autoresearch." + module)
        step = getattr(owner, name)

        def sabotaged(*args, **kwargs):
            if when == "after":
                step(*args, **kwargs)
            if how == "full":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.kill(os.getpid(), getattr(signal, how))

        setattr(owner, name, sabotaged)
"""


def assert_log_and_git_agree(project):
    runs = project.runs
    assert [run["run"] for run in runs] == list(range(1, len(runs) + 1))
    kept = [run["candidate"] for run in runs if run["status"] == "keep"]
    assert kept == project.git("rev-list", "--reverse", "HEAD").split()[-len(kept) :]
    for run in runs:
        ref = f"refs/autoresearch/{run['session']}/{run['run']}"
        assert project.git("rev-parse", ref) == run["candidate"]
    assert project.git("status", "--porcelain", "--untracked-files=no") == ""
    assert not (project.root / ".auto/runtime/intent.json").exists()


@pytest.mark.parametrize(
    ("source", "sabotage"),
    [
        (FASTER, "repo.commits commit before SIGKILL"),
        (FASTER, "repo.commits commit after SIGKILL"),
        (FASTER, "repo.commits commit after SIGTERM"),
        (FASTER, "journal.log append before full"),
        (FASTER, "journal.log append after SIGKILL"),
        (WRONG, "repo.candidates save after SIGKILL"),
        (WRONG, "repo.candidates forget after SIGKILL"),
        (WRONG, "repo.candidates _remove after SIGKILL"),
        (WRONG, "repo.candidates _remove after SIGINT"),
        (WRONG, "repo.candidates revert after full"),
    ],
    ids=lambda value: value if len(value) < 50 and "\n" not in value else "",
)
def test_the_next_run_finishes_or_undoes_a_half_done_step(session, tmp_path, source, sabotage):
    (tmp_path / "saboteur.py").write_text("if True:" + SABOTEUR)
    session.write({"lib.py": source, "added.py": "x = 1\n"})
    env = {"SABOTAGE": sabotage, "PYTHONPATH": str(tmp_path)}
    code = session.run("-p", "saboteur", env=env).code
    # An interrupt that comes after the commit lets the keep be logged.
    assert code == {"SIGKILL": -9, "SIGTERM": 0, "SIGINT": 2, "full": 4}[sabotage.split()[-1]]

    session.run()
    assert_log_and_git_agree(session)
    (_, run) = session.runs
    assert run["status"] == ("keep" if source == FASTER else "checks_failed")
    assert session.git("show", f"{run['candidate']}:lib.py") == source.rstrip("\n")
    assert (session.root / "added.py").exists() == (source == FASTER)


def test_recovery_spares_what_was_edited_after_the_kill(session, tmp_path):
    (tmp_path / "saboteur.py").write_text("if True:" + SABOTEUR)
    env = {"SABOTAGE": "repo.candidates revert before SIGKILL", "PYTHONPATH": str(tmp_path)}
    session.attempt(WRONG, "-p", "saboteur", env=env)
    session.attempt(FASTER).expect(0, "keep", "improved")
    assert [run["status"] for run in session.runs] == ["keep", "checks_failed", "keep"]
    assert_log_and_git_agree(session)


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


def test_while_a_loop_owns_the_tree_no_other_run_may_judge_it(session):
    with runtime.hold(runtime.loop_lock_path(SessionFiles.at(session.root)), "a loop"):
        assert "autoresearch stop" in session.attempt(WRONG).expect(4, "refused", "locked").output
    assert session.read("lib.py") == WRONG


def test_a_benchmark_that_hangs_is_stopped_with_its_children(session, tmp_path):
    marker = tmp_path / "pids"
    result = session.attempt(hanging(marker, "worker"), "-o", "autoresearch_timeout=6")
    assert "test_speed" in result.expect(1, "crash", "timeout").entry["message"]
    wait_until(lambda: not any(map(is_running, map(int, marker.read_text().split()))))


def test_a_worker_that_segfaults_is_a_crash(session):
    body = 'if "AUTORESEARCH_SEED" in os.environ: ctypes.string_at(0)'
    result = session.attempt(library(top="import ctypes, os", body=body))
    assert "Segmentation fault" in result.expect(1, "crash", "error").entry["message"]
    assert session.read("lib.py") == library()


@pytest.mark.parametrize(
    "files",
    [
        {"tests/test_env.py": "import os\ndef test_env(): assert 'BROKEN' not in os.environ"},
        {"conftest.py": "import os\nassert 'BROKEN' not in os.environ"},
        {".auto/checks.sh": 'test -z "$BROKEN"'},
        {
            "tests/test_flaky.py": """
                import os
                def test_fails_once():
                    if (path := os.environ.get("BROKEN")) and not os.path.exists(path):
                        open(path, "w").close()
                        assert False
            """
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
    slow = """
        import os, time, pytest
        @pytest.mark.parametrize("n", range(300))
        def test_slow(n): time.sleep(0.2 * ("SLOW" in os.environ))
    """
    project.commit({"tests/test_slow.py": slow})
    project.baseline()
    result = project.attempt(FASTER, "-o", "autoresearch_timeout=2", env={"SLOW": "1"})
    result.expect(1, "refused", "base_fails")


def test_a_check_that_cannot_run_in_a_copy_still_fails_the_candidate(project):
    project.configure(checks="git diff --check")
    project.baseline()
    project.attempt(FASTER + "x = 1 \n").expect(1, "checks_failed", "checks")


def test_benchmarks_that_collide_with_their_twin_are_not_the_candidates_fault(project, tmp_path):
    exclusive = f"""
        import fcntl, time
        import lib
        def test_speed(benchmark):
            time.sleep(getattr(lib, "LATE", 0))
            with open("{tmp_path}/port", "w") as port:
                fcntl.flock(port, fcntl.LOCK_EX | fcntl.LOCK_NB)
                benchmark(lib.work, 5)
    """
    project.commit({"tests/test_lib.py": exclusive})
    project.baseline()
    project.attempt("LATE = 0.3\n" + FASTER).expect(1, "refused", "base_fails")


def test_a_failure_that_needs_an_earlier_test_is_still_the_candidates(project):
    later = "import lib\ndef test_later(): assert not getattr(lib, 'leaked', False)\n"
    project.commit({"tests/test_lib.py": TESTS + later})
    project.baseline()
    leaking = library(body="globals()['leaked'] = True")
    project.attempt(leaking).expect(1, "checks_failed", "tests")


def test_the_cache_is_private_and_forgets_work_trees_that_are_old_gone_or_too_many(project):
    repo = Repo(project.root)
    with cache.claim(repo, "a test") as own:
        home = own.parent
    ages = {f"recent{n}": n + 1 for n in range(10)} | {"old": 30 * 86400, "gone": 0}
    for name, age in ages.items():
        (home / name).mkdir()
        (home / name / "owner").write_text(str(home / "missing" if name == "gone" else home))
        os.utime(home / name / "owner", (time.time() - age,) * 2)
    with cache.claim(repo, "a test"):
        left = {path.name for path in home.iterdir()}
    assert left == {own.name, *(f"recent{n}" for n in range(cache.MOST_WORK_TREES - 2))}
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
