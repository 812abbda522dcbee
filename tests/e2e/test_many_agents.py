"""`loop --jobs` and `try`, with real referees. The metric is exact, so each verdict is certain."""

import json
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from projects import is_running, wait_until
from scripted_agents import assert_in_agreement, entries

TESTS = """
    import a, b
    def test_fit(): assert a.SIZE + b.SIZE > 50
    def test_cost(record_metric): record_metric("cost", a.SIZE + b.SIZE)
"""


@pytest.fixture
def sized(project):
    files = {"a.py": "SIZE = 100\n", "b.py": "SIZE = 100\n", "tests/test_lib.py": TESTS}
    project.commit({**files, ".gitignore": "__pycache__/\ngiven.txt\n.env\n"})
    project.configure(metric="cost")
    return project


def agents(project, *turns):
    """Each takes the next of these snippets. `meet N` waits until N have begun."""
    (here := project.root.parent / "agent").mkdir()
    for number, turn in enumerate(turns, 1):
        (here / f"turn{number}").write_text(turn)
    (here / "run").write_text(f"""
        HERE={here}; n=1
        while ! mkdir $HERE/taken$n 2>/dev/null; do n=$((n + 1)); done
        meet() {{ while [ ! -d $HERE/taken$1 ]; do sleep 0.02; done; }}
        cat > $HERE/brief$n; echo "idea $n" > "$AUTORESEARCH_NOTE_FILE"; . $HERE/turn$n
    """)
    return "loop", "--agent", f"sh {here}/run", "--iterations", len(turns)


def loop(project, *arguments):
    result = project.cli(*arguments)
    assert result.code == 0, result.output
    return result.output


def brief(project, turn):
    return (project.root.parent / f"agent/brief{turn}").read_text()


def outcomes(project):
    judged = [(run["status"], run["reason"]) for run in project.runs[1:]]
    return sorted(judged + [("attempt", each["reason"]) for each in entries(project, "attempt")])


def test_independent_gains_all_land_and_nothing_reaches_the_users_files(sized, in_full):
    sized.write(
        {
            "lib.py": "mine",
            "notes.txt": "mine",
            "given.txt": "given",
            ".auto/ideas.md": "- x1\n- x2",
        }
    )
    wreck = (
        "git add -A; git stash -uq; git stash pop -q; git branch x; rm -rf .git notes.txt given.txt"
    )
    arguments = agents(
        sized,
        f"meet 2; grep -q given given.txt && echo 'SIZE = 60' > a.py; {wreck}",
        "meet 2; echo 'SIZE = 70' > b.py; echo 'cost_usd: 1.5' >> $AUTORESEARCH_NOTE_FILE",
    )
    loop(sized, *arguments, "--jobs", 2)
    assert outcomes(sized) == [("keep", "improved")] * 2
    assert [run["metric"] for run in sized.runs][-1] == 130
    assert sized.git("log", "-2", "--format=%P").split() == [
        r["candidate"] for r in sized.runs[-2::-1]
    ]
    assert sized.head == sized.runs[-1]["candidate"]
    assert [sized.read(name) for name in ("lib.py", "notes.txt", "given.txt")] == [
        "mine",
        "mine",
        "given",
    ]
    assert (sized.git("branch", "--list"), sized.git("stash", "list")) == ("* main", "")
    mine = {brief(sized, n).partition("from the backlog: ")[2][:2] for n in (1, 2)}
    assert (mine, "other agents are trying" in brief(sized, 1)) == ({"x1", "x2"}, True)
    status = json.loads(sized.cli("status", "--json").output)
    assert (status["cost_usd"], status["cost_per_keep_usd"]) == (1.5, 0.75)


HOOKS = """
    import json, os
    def pytest_autoresearch_after_run(run, result):
        last = json.loads((run.root / ".auto/log.jsonl").read_text().splitlines()[-1])
        with open(os.environ["HOOK_LOG"], "a") as log:
            print(run.number, result.reason, last.get("run"), run.dry_run, file=log)
"""


def test_the_hooks_hear_once_of_each_run_and_a_dry_run_beside_the_loop_does_no_harm(
    sized, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOOK_LOG", str(heard := tmp_path / "heard"))
    # This one holds a referee in its gate until the loop's candidate has been judged.
    holding = f"""
        import os, time
        def test_wait():
            if "WAIT" in open("b.py").read():
                open("{tmp_path}/held", "w").close()
                while not os.path.exists("{tmp_path}/go"): time.sleep(0.05)
    """
    sized.commit({"conftest.py": HOOKS, "tests/test_wait.py": holding})
    sized.write({"helper.py": ""})
    names = patches(sized, slow=("b.py", "90  # WAIT"))
    arguments = agents(
        sized,
        "echo 'SIZE = 60' > a.py",
        "printf 'import helper\\nSIZE = 50\\n' > a.py",
    )
    with sized.start("pytest_autoresearch", "try", "--dry-run", *names) as dry_run:
        try:
            wait_until(lambda: (tmp_path / "held").exists() or dry_run.poll() is not None)
            loop(sized, *arguments)
        finally:
            (tmp_path / "go").touch()
        assert "keep (improved)" in dry_run.communicate(timeout=120)[0]
    assert outcomes(sized) == [("attempt", "out_of_scope"), ("keep", "improved")]
    assert heard.read_text().splitlines() == [
        *("1 baseline 1 False", "2 improved 2 False"),
        *("None out_of_scope None False", "None improved None True"),
    ]
    assert_in_agreement(sized)


def test_held_out_tests_gate_every_keep_and_no_agent_sees_them(sized):
    sized.commit({"tests/test_hidden.py": "import a\ndef test_unseen(): assert a.SIZE != 60\n"})
    sized.configure(holdout="test_hidden.py")
    look = "(ls tests; git log -p --all -- tests; cat .auto/*.*) > $HERE/seen"
    loop(sized, *agents(sized, "echo 'SIZE = 60' > a.py", f"{look}; echo 'SIZE = 61' > a.py"))
    assert outcomes(sized) == [("checks_failed", "tests"), ("keep", "improved")]
    seen = (sized.root.parent / "agent/seen").read_text() + brief(sized, 2)
    assert ("held-out test" in seen, "test_fit" in seen, "hidden" in seen) == (True, True, False)
    assert (sized.root / "tests/test_hidden.py").exists()


def patches(project, **sources):
    for name, (path, size) in sources.items():
        project.write({path: f"SIZE = {size}\n"})
        (project.root.parent / name).write_text(project.git("diff") + "\n")
        project.git("checkout", path)
    return [project.root.parent / name for name in sources]


@pytest.fixture
def dask(tmp_path):
    """Starts a command of Dask's on the loopback interface."""
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host=127.0.0.1", "--no-dashboard"]
        started.append(psutil.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
        return started[-1]

    yield start
    for process in started:
        for each in (
            *(process.children(recursive=True) if is_running(process.pid) else ()),
            process,
        ):
            if is_running(each.pid):
                each.kill()
        process.wait()


def test_a_cluster_judges_and_a_dead_worker_costs_a_retry(sized, dask, tmp_path):
    from distributed import Client

    probe = f"""
        import os, pathlib, time
        def test_place():
            assert open("given.txt").read() == "given" and "OMP_NUM_THREADS" not in os.environ
            if "WAIT" in open("a.py").read() and not os.path.exists("{tmp_path}/pid"):
                assert not os.path.exists(".env")
                os.symlink(str(os.getpid()), "{tmp_path}/at-work")
                pathlib.Path("{tmp_path}/pid").touch()
                time.sleep(600)
    """
    sized.commit({"tests/test_place.py": probe})
    sized.write({"given.txt": "given", ".env": "KEY=1"})
    sized.baseline()
    names = patches(sized, first=("a.py", "60  # WAIT"), second=("b.py", 60))
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    dask("scheduler", f"--port={address.rpartition(':')[2]}", "--dashboard-address=127.0.0.1:0")
    options = ("--nthreads=1", "--dashboard-address=127.0.0.1:0")
    workers = [dask("worker", address, *options) for _ in range(2)]
    with Client(address, timeout=120) as client:
        client.wait_for_workers(2, timeout=120)
    with sized.start("pytest_autoresearch", "try", names[0], "--scheduler", address) as process:
        wait_until(lambda: (tmp_path / "pid").exists() or process.poll() is not None)
        assert process.poll() is None, process.communicate()[0]
        gate = psutil.Process(int((tmp_path / "at-work").readlink().name))
        line = [parent.pid for parent in gate.parents()]
        nanny = next(worker.pid for worker in workers if worker.pid in line)
        psutil.Process(line[line.index(nanny) - 1]).send_signal(signal.SIGKILL)
        output = process.communicate(timeout=120)[0]
    assert outcomes(sized) == [("keep", "improved")], output
    wait_until(lambda: not is_running(gate.pid))

    # A task's own error is shown, and its worker gets the next job all the same.
    with Client(address, timeout=120) as client:
        client.wait_for_workers(2, timeout=120)
        client.run(eval, "setattr(__import__('tempfile'), 'tempdir', '/no/such/folder')")
        failed = sized.cli("try", names[1], "--scheduler", address)
        client.run(eval, "setattr(__import__('tempfile'), 'tempdir', None)")
    assert "failed: FileNotFoundError" in failed.output
    assert "/no/such/folder" in failed.output
    sized.cli("try", names[1], "--scheduler", address)
    assert outcomes(sized) == [("attempt", "no_verdict"), *[("keep", "improved")] * 2]


def test_a_scheduler_that_does_not_answer_is_a_quick_error(sized):
    sized.baseline()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        result = sized.cli("try", *patches(sized, first=("a.py", 60)), "--scheduler", address)
    assert (result.code, "No Dask scheduler answers" in result.output, outcomes(sized)) == (
        4,
        True,
        [],
    )
