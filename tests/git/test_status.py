import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from logs import header, long_session, record, run, view, view_json, write

from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.process import locks
from pytest_autoresearch.views.overview import overview

HOSTILE = "red \x1b[31m\x1b]0;title\x07 and\nanother line"


@pytest.fixture
def recorded(project):
    record(project, 100, description="baseline")
    table = {"tests/test_lib.py::test_speed": {"base": 100, "candidate": 25, "ratio": 0.25}}
    measured = {"ratio": 0.25, "interval": [0.24, 0.26], "benchmarks": table}
    record(project, 25, {"lib.py": "fast = True\n"}, "fewer steps", **measured)
    return project


def warnings(project):
    return view_json(project.root, "status")["warnings"]


def lock(project):
    return runtime.lock_path(SessionFiles.at(project.root))


def test_status_gives_objective_gain_counts_and_last_runs(recorded):
    write(recorded.root, run(3, 0, "crash", "threads"))
    text = " ".join(view(recorded.root / "tests", "status").stdout.split())
    for fact in (
        "Objective faster parser",
        "Baseline 100 ms Best ~25 ms (run 2)",
        "Total gain -75.0% (4.00x as fast)",
        "Experiments 2: 1 kept, 1 crashed",
        "2 keep (improved) ~25 ms -75.0% [-76.0%, -74.0%] fewer steps 3 crash - - threads",
    ):
        assert fact in text
    assert "warning" not in text


def test_status_without_a_session_says_how_to_start_and_creates_nothing(tmp_path):
    (tmp_path / "empty").mkdir()
    done = view(tmp_path, "-C", "empty", "status")
    assert (done.returncode, "pytest --autoresearch" in done.stdout) == (0, True)
    assert not list((tmp_path / "empty").iterdir())


def test_a_torn_line_a_measured_zero_and_a_note_are_read_in_a_very_long_log(tmp_path):
    *early, torn, zero, noted, last = long_session(4000)
    write(tmp_path, *early, json.dumps(torn)[:-30])
    write(tmp_path, zero | {"status": "discard", "metric": 0.0, "pairs": 4}, noted, last)
    write(tmp_path, {"type": "note", "about": 3999, "asi": {"revisits_run": 7}})
    status = overview(SessionFiles.at(tmp_path))
    zero, noted, _ = status["last_runs"][-3:]
    assert (status["runs"], zero["metric"], noted["revisits_run"]) == (3999, 0, 7)
    assert "Line 3998 " in status["warnings"][-1]


def test_status_imports_nothing_slow(recorded):
    code = "import sys, pytest_autoresearch.cli.main as m; m.main(['status']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=recorded.root, text=True)
    assert "Total gain" in loaded
    assert not {"psutil", "pytest", "filelock"} & set(loaded.split())


def test_status_warns_of_commits_that_the_log_has_not_seen(recorded):
    recorded.commit({"a.txt": "a"})
    recorded.commit({"b.txt": "b"})
    (warning,) = warnings(recorded)
    assert "2 commits that the log has not seen" in warning
    assert "pytest --autoresearch" in warning


def test_status_warns_when_a_keep_was_reset_away(recorded):
    recorded.git("reset", "-q", "--hard", "HEAD~")
    (warning,) = warnings(recorded)
    assert "does not contain the last recorded commit, that of run 2" in warning


@pytest.mark.parametrize(
    ("how", "where"), [(["-c", "other"], "branch other"), (["-d"], "detached")]
)
def test_status_warns_of_another_branch_than_the_sessions(recorded, how, where):
    recorded.git("switch", "-q", *how)
    (warning,) = warnings(recorded)
    assert where in warning
    assert "git switch main" in warning


def test_status_flags_a_stall_from_the_fourth_attempt_without_a_keep(recorded):
    write(recorded.root, *(run(number, 30, "discard") for number in (3, 4, 5)))
    assert warnings(recorded) == []
    write(recorded.root, {"type": "attempt"})
    status = view_json(recorded.root, "status")
    assert (status["stale"], status["warnings"][0][:10]) == (4, "Stalled: 4")


def test_status_tells_a_run_in_progress_from_one_cut_short(recorded):
    with locks.hold(lock(recorded), "pytest --autoresearch") as holder:
        holder.update(phase="gate", description="use a set")
        status = view_json(recorded.root, "status")
        note = lock(recorded).with_suffix(".json").read_text()
    assert (status["running"]["phase"], status["running"]["description"]) == ("gate", "use a set")
    assert "in progress" in status["warnings"][0]

    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    lock(recorded).with_suffix(".json").write_text(
        json.dumps(json.loads(note) | {"pid": ended.pid})
    )
    status = view_json(recorded.root, "status")
    assert status["running"] is None
    assert "cut short (last phase: gate)" in status["warnings"][0]


def test_show_prints_benchmarks_notes_and_diff(recorded):
    view(recorded.root, "note", 2, "learned=a=b matters", "revisits_run=1")
    text = view(recorded.root, "show", 2).stdout
    assert text.startswith("Run 2: [revisits 1] fewer steps")
    assert "100 ms 25 ms -75.0% tests/test_lib.py::test_speed" in " ".join(text.split())
    assert "learned: a=b matters" in text
    assert "\n+fast = True" in text


def test_show_says_how_to_fetch_a_change_that_this_clone_lacks(recorded):
    record(recorded, 20, {"lib.py": "faster = True\n"}, candidate="c" * 40)
    assert "git fetch" in view(recorded.root, "show", 3).stdout


def test_show_finds_the_commit_of_another_tools_keep(project):
    write(project.root, run(1, 9), run(2, 5, commit=project.commit({"lib.py": "x = 1\n"})[:7]))
    assert "\n+x = 1" in view(project.root, "show", 2).stdout


@pytest.mark.parametrize("command", [["status"], ["log"], ["show", 3]])
def test_users_text_cannot_control_the_terminal(recorded, command):
    write(recorded.root, header(name=HOSTILE, metricName=HOSTILE, metricUnit=HOSTILE))
    facts = {"asi": {HOSTILE: HOSTILE}, "output": HOSTILE, "benchmarks": {HOSTILE: {"base": 1}}}
    record(recorded, 20, {"lib.py": HOSTILE}, HOSTILE, **facts)
    text = view(recorded.root, *command).stdout
    assert r"red \x1b[31m" in text
    assert not {"\x1b", "\x07"} & set(text)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["show", 9], "There is no run 9"),
        (["note", 9, "a=b"], "There is no run 9"),
        (["note", 2, "a=b", "oops"], "'oops' is not KEY=VALUE"),
        (["note", 2, "revisits_run=x"], "takes a run's number"),
        (["idea", " "], "The idea is empty"),
    ],
)
def test_a_mistaken_command_exits_4_and_logs_nothing(recorded, command, message):
    before = recorded.log
    done = view(recorded.root, *command)
    assert (done.returncode, message in done.stderr, recorded.log) == (4, True, before)


def test_a_note_is_appended_and_is_no_run_to_other_readers(recorded):
    before = recorded.log
    view(recorded.root, "note", 2, "learned=much")
    *earlier, note = recorded.log
    assert (earlier, note["type"], "run" in note) == (before, "note", False)
    assert view_json(recorded.root, "log")[1]["asi"] == {"learned": "much"}


def test_idea_adds_to_the_backlog_once(recorded):
    view(recorded.root, "idea", "use", "a set")
    assert "Already" in view(recorded.root, "idea", "Use a set").stdout
    assert recorded.read(".auto/ideas.md") == "- use a set\n"


@pytest.mark.parametrize("name", [".auto/log.jsonl", "autoresearch.jsonl"])
def test_clear_archives_each_log_out_of_gits_sight(project, name):
    contents = set()
    for metric in (1, 2):
        contents.add(write(project.root, header(), run(1, metric), name=name).read_bytes())
        assert view(project.root, "clear").returncode == 0
    assert {path.read_bytes() for path in (project.root / ".auto/archive").iterdir()} == contents
    assert (view_json(project.root, "status")["runs"], project.status) == (0, "")


def test_clear_refuses_while_a_run_is_at_work_or_unfinished(recorded):
    with locks.hold(lock(recorded), "pytest --autoresearch"):
        assert "at work" in view(recorded.root, "clear").stderr
    runtime.intent_path(SessionFiles.at(recorded.root)).write_text("{}")
    assert "cut short" in view(recorded.root, "clear").stderr
    assert "cut short during its commit or revert" in warnings(recorded)[0]
    assert len(recorded.runs) == 2


def test_watch_follows_the_running_experiment_and_restores_the_terminal(recorded):
    screen, terminal = pty.openpty()

    def read_until(text):
        seen = b""
        while text not in seen:
            seen += os.read(screen, 65536)
            assert len(seen) < 100_000, seen[-2000:]
        return seen

    with recorded.start(
        "pytest_autoresearch", "watch", python=sys.executable, stdout=terminal
    ) as watch:
        os.close(terminal)
        try:
            assert b"fewer steps" in read_until(b"Ctrl-C")
            with locks.hold(lock(recorded), "pytest --autoresearch") as holder:
                holder.update(phase="measuring", description="use a set")
                assert b"measuring, 0:" in read_until(b"elapsed: use a set")
            write(recorded.root, run(3, 30, "discard", "a later run"))
            read_until(b"a later run")
        finally:
            watch.send_signal(signal.SIGTERM)
        read_until(b"\x1b[?1049l")
    os.close(screen)
    assert watch.returncode == 0
