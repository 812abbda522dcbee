"""`loop --jobs` and `try`, with real referees. The metric is exact, so each verdict is certain."""

import json
import shlex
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
    project.commit({**files, ".gitignore": "__pycache__/\nsecret\n"})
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


def test_independent_gains_all_land_and_nothing_reaches_the_users_files(sized):
    sized.write(
        {"lib.py": "mine", "notes.txt": "mine", "secret": "given", ".auto/ideas.md": "- x1\n- x2"}
    )
    wreck = (
        "git add -A; git stash -uq; git stash pop -q; git branch x; rm -rf .git notes.txt secret"
    )
    arguments = agents(
        sized,
        f"meet 2; grep -q given secret && echo 'SIZE = 60' > a.py; {wreck}",
        "meet 2; echo 'SIZE = 70' > b.py; echo 'cost_usd: 1.5' >> $AUTORESEARCH_NOTE_FILE",
    )
    loop(sized, *arguments, "--jobs", 2)
    assert outcomes(sized) == [("keep", "improved")] * 2
    assert [run["metric"] for run in sized.runs][-1] == 130
    assert sized.git("log", "-2", "--format=%P").split() == [
        r["candidate"] for r in sized.runs[-2::-1]
    ]
    assert sized.head == sized.runs[-1]["candidate"]
    assert [sized.read(name) for name in ("lib.py", "notes.txt", "secret")] == [
        "mine",
        "mine",
        "given",
    ]
    assert (sized.git("branch", "--list"), sized.git("stash", "list")) == ("* main", "")
    mine = {brief(sized, n).partition("from the backlog: ")[2][:2] for n in (1, 2)}
    assert (mine, "other agents are trying" in brief(sized, 1)) == ({"x1", "x2"}, True)
    status = json.loads(sized.cli("status", "--json").output)
    assert (status["cost_usd"], status["cost_per_keep_usd"]) == (1.5, 0.75)


@pytest.mark.parametrize(
    ("second", "outcome"),
    [
        ("echo 'SIZE = 10' > a.py", ("attempt", "no_change")),
        ("echo 'SIZE = 10' > b.py", ("checks_failed", "tests")),
        ("echo 'SIZE = 11' > a.py", ("attempt", "conflict")),
    ],
    ids=["same idea", "break each other", "conflict"],
)
def test_of_two_that_exclude_each_other_one_is_kept(sized, second, outcome):
    loop(sized, *agents(sized, "meet 2; echo 'SIZE = 10' > a.py", f"meet 2; {second}"), "--jobs", 2)
    assert outcomes(sized) == [outcome, ("keep", "improved")]
    assert_in_agreement(sized)
    if outcome[1] == "conflict":
        (sized.root.parent / "agent/turn3").touch()
        loop(
            sized,
            "loop",
            "--agent",
            f"sh {sized.root.parent}/agent/run",
            "--iterations=1",
            "--jobs=1",
        )
        assert ("Redo this" in brief(sized, 3), "+SIZE = 1" in brief(sized, 3)) == (True, True)


def test_keeps_wait_on_a_ref_while_they_would_touch_an_edit(sized):
    sized.baseline()
    sized.write({"a.py": "SIZE = 100  # mine\n"})
    head = sized.head
    output = loop(
        sized, *agents(sized, "echo 'SIZE = 60' > a.py", "echo 'SIZE = 70' > b.py"), "--jobs", 1
    )
    assert (sized.head, sized.read("a.py")) == (head, "SIZE = 100  # mine\n")
    assert "2 keeps not yet in your checkout" in sized.cli("status").output
    assert "not on the branch" in sized.cli("finalize", "--dry-run").output
    sized.git("checkout", "a.py")
    sized.git(*shlex.split(output.rpartition("run `")[2].partition("`")[0])[1:])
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


def tried(project, *arguments):
    output = loop(project, "try", "--json", *arguments)
    found = json.loads(output.splitlines()[-1])
    return [(each["description"].rpartition("/")[2], each["reason"]) for each in found]


def test_try_ranks_patches_and_refs_and_keeps_the_better_of_two(sized):
    names = patches(sized, worse=("b.py", 150), good=("a.py", 80), best=("a.py", 60))
    names[1].write_bytes(b"\xef\xbb\xbf" + names[1].read_bytes().replace(b"\n", b"\r\n"))
    sized.git("switch", "-qc", "idea")
    sized.commit({"b.py": "SIZE = 90\n"}, "less")
    sized.git("switch", "-q", "main")
    ranked = tried(sized, *names, "idea", "--dry-run")
    assert [name for name, _ in ranked] == ["best", "good", "idea: less", "worse"]
    assert (sized.log, sized.git("for-each-ref", "refs/autoresearch")) == ([], "")
    assert tried(sized, *names, "idea") == [
        *(("best", "improved"), ("idea: less", "improved")),
        *(("worse", "worse"), ("good", "conflict")),
    ]
    assert_in_agreement(sized)
    assert "neither a patch file nor a commit" in sized.cli("try", "nothing").output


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
            assert open("secret").read() == "given" and "OMP_NUM_THREADS" not in os.environ
            if "WAIT" in open("a.py").read() and not os.path.exists("{tmp_path}/pid"):
                os.symlink(str(os.getpid()), "{tmp_path}/at-work")
                pathlib.Path("{tmp_path}/pid").touch()
                time.sleep(600)
    """
    sized.commit({"tests/test_place.py": probe})
    sized.write({"secret": "given"})
    sized.baseline()
    names = patches(sized, first=("a.py", "60  # WAIT"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    dask("scheduler", f"--port={address.rpartition(':')[2]}", "--dashboard-address=127.0.0.1:0")
    options = ("--nthreads=1", "--dashboard-address=127.0.0.1:0")
    workers = [dask("worker", address, *options) for _ in range(2)]
    with Client(address, timeout=120) as client:
        client.wait_for_workers(2, timeout=120)
    with sized.start("pytest_autoresearch", "try", *names, "--scheduler", address) as process:
        wait_until(lambda: (tmp_path / "pid").exists() or process.poll() is not None)
        assert process.poll() is None, process.communicate()[0]
        gate = psutil.Process(int((tmp_path / "at-work").readlink().name))
        line = [parent.pid for parent in gate.parents()]
        nanny = next(worker.pid for worker in workers if worker.pid in line)
        psutil.Process(line[line.index(nanny) - 1]).send_signal(signal.SIGKILL)
        output = process.communicate(timeout=120)[0]
    assert outcomes(sized) == [("keep", "improved")], output
    wait_until(lambda: not is_running(gate.pid))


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


def test_a_run_of_losers_does_not_cost_the_queue_a_winner(sized):
    baseline = sized.baseline().entry
    losers = (baseline | {"run": n, "status": "discard", "reason": "worse"} for n in range(2, 30))
    with (sized.root / ".auto/log.jsonl").open("a") as log:
        log.writelines(json.dumps(loser) + "\n" for loser in losers)
    assert tried(sized, *patches(sized, good=("a.py", 80))) == [("good", "improved")]
