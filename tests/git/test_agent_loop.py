import os
import signal
import time

import pytest
from logs import view_json
from projects import FASTER, WRONG, is_running, library, wait_until
from scripted_agents import HANG, Agent, assert_in_agreement, edit, entries, with_session


@pytest.fixture
def session(project):
    return with_session(project)


def test_a_crash_a_hang_and_idling_are_saved_recorded_and_told(session):
    before = session.files()
    detached = "python -c 'import os, time; os.setsid(); time.sleep(600)' & echo $! > $HERE/child\n"
    agent = Agent(
        session,
        edit("half", "big rewrite") + edit("new", path="helper.py") + "echo out of credit; exit 3",
        edit("other half") + "trap '' TERM\n" + detached + HANG,
        "",
        "",
    )
    agent.loop("--agent-timeout", 2)

    crash, hang, idle, _ = entries(session, "attempt")
    assert [e["reason"] for e in (crash, hang, idle)] == [
        "agent_failed",
        "agent_timeout",
        "no_change",
    ]
    assert session.git("show", f"{crash['saved'][0]}:helper.py") == "new"
    assert session.git("show", f"{hang['saved'][0]}:lib.py") == "other half"
    assert session.files() == before
    assert all(told in agent.brief(2) for told in ("exit code 3", "out of credit", "big rewrite"))
    assert "still running after 2 s" in agent.brief(3)
    assert "changed nothing" in agent.brief(4)
    assert "big rewrite (agent_failed)" in agent.brief(4)
    assert not is_running(agent.hanging())
    assert not is_running(int((agent.folder / "child").read_text()))


def test_an_agents_commit_is_undone_and_judged_without_the_users_files(session):
    base = session.head
    session.write({".env": "secret", ".auto/prompt.md": "my rules"})
    commit = "git switch -q -c side; git add -A; git commit -q -m mine"
    agent = Agent(session, edit(FASTER, "spin less") + commit)
    output = agent.loop()

    assert session.git("branch", "--show-current") == "main"
    assert session.git("rev-parse", "HEAD^") == base
    assert session.git("show", "--format=", "--name-only") == "lib.py"
    assert session.status == "?? .auto/\n?? .env\n?? scratch.py"
    [undo] = entries(session, "undo")
    assert session.git("log", "-1", "--format=%s", undo["saved"][0]) == "mine"
    assert undo["saved"][0] in output
    assert "switched to side and committed" in session.cli("brief").output
    assert_in_agreement(session)


def test_edits_to_protected_files_are_saved_and_undone(session):
    before = session.files()
    forged = '{"run":2,"status":"keep","metric":1}'
    new_config = "pytest.toml" if pytest.version_tuple >= (9,) else "tests/pytest.ini"
    agent = Agent(
        session,
        edit(FASTER) + edit("", path="tests/test_lib.py"),
        edit(FASTER) + edit("exit 0", path=".auto/checks.sh") + edit("x", path=".auto/new.sh"),
        f"echo '{forged}' >> .auto/log.jsonl",
        edit(FASTER) + edit("[pytest]", path=new_config),
        edit(FASTER) + """echo '{"type":"config","metricName":"other"}' >> .auto/log.jsonl""",
        edit(FASTER) + edit("1", path="tests/data.txt"),
    )
    agent.loop()

    attempts = entries(session, "attempt")
    assert [attempt["reason"] for attempt in attempts] == ["referee_changed"] * 6
    assert len(entries(session, "config")) == 1
    assert len(session.runs) == 1
    assert session.files() == before
    assert session.read(".auto/checks.sh") == "true\n"
    assert not (session.root / ".auto/new.sh").exists()
    assert session.git("show", f"{attempts[1]['saved'][0]}:.auto/checks.sh") == "exit 0"
    assert "tests/test_lib.py" in agent.brief(2).partition("went wrong")[2].partition("## ")[0]


def test_an_agents_new_files_share_the_fate_of_its_change(session):
    reads = library(1000, top="open(__file__.replace('lib.py', 'table.json')).close()")
    reads += "# Private although named: server.pem\n"
    agent = Agent(
        session,
        edit("junk", path="tests/junk.txt") + "sleep 0.1; echo >> scratch.py; exit 1",
        edit("a thought", path="notes.txt"),
        edit(reads) + "echo 1 | tee table.json .env run.log server.pem",
    )
    output = agent.loop()

    failed, idle = entries(session, "attempt")
    assert (failed["reason"], idle["reason"]) == ("agent_failed", "no_change")
    assert session.git("show", f"{failed['saved'][0]}:tests/junk.txt") == "junk"
    assert "untracked scratch.py changed" in agent.brief(2)
    assert session.git("show", "--format=", "--name-only").split() == ["lib.py", "table.json"]
    left = [".auto/", ".env", "notes.txt", "run.log", "scratch.py", "server.pem"]
    assert session.status.split()[1::2] == left
    for told in (output, session.cli("brief").output):
        assert "left in the tree: .env, run.log, server.pem" in told
    assert_in_agreement(session)


def test_a_note_outside_the_scope_is_left_out_but_a_file_that_the_code_names_is_not(project):
    project.configure(editable="lib.py")
    agent = Agent(
        project,
        edit(FASTER + "# reads table.json") + edit("1", path="table.json"),
        edit(WRONG) + edit("a thought", path="notes.txt"),
    )
    output = agent.loop()

    assert [attempt["reason"] for attempt in entries(project, "attempt")] == ["out_of_scope"]
    assert (project.runs[-1]["reason"], project.runs[-1]["files"]) == ("tests", ["lib.py"])
    assert project.status == "?? notes.txt"
    assert "left in the tree: notes.txt" in output


def test_the_loop_survives_whatever_an_agent_does_to_git(session):
    session.git("switch", "-q", "-c", "other")
    session.write({"lib.py": "theirs"})
    session.git("commit", "-qam", "theirs")
    other = session.head
    session.git("switch", "-q", "main")
    before = session.files()
    agent = Agent(
        session,
        edit("ours") + "git commit -qam ours; git merge other; true",
        edit("ours") + "git commit -qam ours; git rebase other; true",
        "git switch -q --orphan elsewhere",
        "git commit -q --amend -m rewritten",
        "git clean -q -fdx .auto",
        edit("half") + "touch .git/index.lock; kill -9 $$",
    )
    agent.loop()

    reasons = [attempt["reason"] for attempt in entries(session, "attempt")]
    assert reasons == [*["git_state"] * 4, "referee_changed", "agent_failed"]
    assert session.files() == before
    assert session.git("branch", "--show-current") == "main"
    assert session.git("rev-parse", "other") == other
    assert_in_agreement(session)


def test_an_agent_that_calls_the_referee_gets_one_verdict_for_one_change(session):
    referee = "pytest --autoresearch --benchmark-disable -q"
    agent = Agent(
        session,
        edit(WRONG) + f"git commit -qam mine; {referee}; true",
        edit(FASTER) + "env -u AUTORESEARCH_NOTE_FILE pytest --autoresearch; true",
    )
    agent.loop()

    assert [run["reason"] for run in session.runs] == ["baseline", "tests", "improved"]
    assert entries(session, "attempt") == []
    assert_in_agreement(session)


def test_an_agent_that_keeps_failing_at_once_ends_the_loop_and_its_messages_wait(session):
    session.cli("steer", "look at the parser")
    agent = Agent(session, *["echo please log in >&2; exit 1"] * 10)
    output = agent.loop(code=4)

    assert agent.turns == 3
    assert "please log in" in output
    assert "look at the parser" in session.cli("brief").output


def test_rules_that_no_agent_can_meet_end_the_loop(session):
    session.write({".auto/checks.sh": "true && true\n"})
    agent = Agent(session, *[edit(FASTER)] * 10)

    assert ".auto/checks.sh changed" in agent.loop(code=4).splitlines()[-1]
    assert agent.turns == 3


def test_a_message_reaches_one_iteration_and_stop_lets_the_current_one_finish(session):
    agent = Agent(
        session, "autoresearch steer 'try a set'", "", "autoresearch stop\n" + edit(WRONG), ""
    )
    output = agent.loop()

    assert ["try a set" in agent.brief(turn) for turn in (1, 2, 3)] == [False, True, False]
    assert agent.turns == 3
    assert session.runs[-1]["status"] == "checks_failed"
    assert "asked to stop" in output


def test_the_loop_ends_at_a_target_after_its_time_and_past_twenty_stale(session):
    agent = Agent(session, HANG)
    assert "target is reached" in agent.loop("--target", "1 S")
    assert not (agent.folder / "turns").exists()
    assert "time is up" in agent.loop("--max-time", 0.001, "--iterations", 5)
    (agent.folder / "turn1.sh").unlink()
    assert "21 attempts in a row" in agent.loop("--iterations", 50, "--target", "1ns")
    assert agent.turns == 21


def test_a_killed_loop_leaves_no_agent_and_resumes_where_it_was(session):
    before = session.files()
    agent = Agent(session, "", edit("half done: table.json") + edit("1", path="table.json") + HANG)
    with agent.start() as loop:
        pid = agent.hanging()
        at_work = view_json(session.root, "status")
        assert "at work in this tree" in agent.loop(code=4)
        loop.kill()
    wait_until(lambda: not is_running(pid))
    killed = view_json(session.root, "status")
    output = agent.loop()

    assert (at_work["running"]["pid"], at_work["running"]["phase"]) == (loop.pid, "agent")
    assert "autoresearch stop" in at_work["warnings"][0]
    assert killed["running"] is None
    assert "loop was cut short in iteration 2 of 2" in killed["warnings"][0]
    assert view_json(session.root, "status")["warnings"] == []

    _, cut_short, _ = entries(session, "attempt")
    assert cut_short["reason"] == "interrupted"
    assert session.git("show", f"{cut_short['saved'][0]}:lib.py") == "half done: table.json"
    assert session.files() == before
    assert agent.turns == 3
    assert "2 iterations" in output


def test_a_change_whose_verdict_a_kill_cut_short_is_judged_on_resuming(session):
    flag = session.root.parent / "judging"
    waits = f"import os, time\nif not os.path.exists({str(flag)!r}):\n"
    waits += f"    open({str(flag)!r}, 'w').close()\n    time.sleep(600)\n"
    agent = Agent(session, edit(library(1000, top=waits), "spin less"))
    with agent.start() as loop:
        wait_until(flag.exists)
        loop.kill()
    agent.loop()

    assert agent.turns == 1
    assert session.runs[-1]["description"] == "spin less"
    assert session.runs[-1]["status"] == "keep"
    assert_in_agreement(session)


def test_edits_made_after_the_loop_died_are_a_persons_and_stay(session):
    agent = Agent(session, HANG)
    with agent.start() as loop:
        agent.hanging()
        loop.kill()
    an_hour_ago = time.time() - 3600
    os.utime(session.root / ".auto/runtime/heartbeat", (an_hour_ago, an_hour_ago))
    session.write({"lib.py": "my morning's work"})

    assert "uncommitted changes in lib.py" in agent.loop(code=4)
    assert session.read("lib.py") == "my morning's work"


def test_an_interrupt_ends_the_agent_and_leaves_a_clean_tree(session):
    agent = Agent(session, edit("half done") + HANG)
    with agent.start() as loop:
        pid = agent.hanging()
        loop.send_signal(signal.SIGINT)
        output = loop.communicate()[0]

    assert loop.returncode == 2
    assert "interrupted" in output
    assert not is_running(pid)
    [attempt] = entries(session, "attempt")
    assert session.git("show", f"{attempt['saved'][0]}:lib.py") == "half done"
    assert_in_agreement(session)


def test_the_brief_can_be_an_argument_and_a_missing_baseline_is_recorded(project):
    command = """sh -c 'printf %s "$0" > ../given; cat > ../piped' {prompt}"""
    assert project.cli("loop", "--agent", command, "--iterations", 1).code == 0
    assert project.read("../given") == project.read(".auto/runtime/agents/0001.md")
    assert project.read("../piped") == ""
    assert project.runs[0]["reason"] == "baseline"


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--agent", "no-such-agent -p"], "no program 'no-such-agent'"),
        (["--agent", "sh -c 'open"], "No closing quotation"),
        (["--agent", "true", "--iterations", "0"], "above 0"),
        (["--agent", "true", "--max-time", "nan"], "above 0"),
        (["--resume"], "no killed loop"),
        ([], "--agent CMD"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(project, flags, told):
    result = project.cli("loop", *flags)
    assert result.code == 4
    assert told in result.output
    assert project.log == []


def test_an_agent_that_never_started_leaves_no_iteration_to_finish(session):
    program = session.root.parent / "for-another-system"
    program.write_bytes(b"\0" * 64)
    program.chmod(0o755)
    result = session.cli("loop", "--agent", program)

    assert (result.code, "could not be started" in result.output) == (4, True)
    assert "cut short" not in Agent(session, "").loop()


@pytest.mark.parametrize(
    "deed", ["git clean -fdq", "git stash -uq", "git add -A; git reset -q --hard"]
)
def test_the_users_untracked_files_are_put_back_and_a_moved_branch_is_named(session, deed):
    session.git("branch", "mine")
    session.write({"notes/today.txt": "mine"})
    before = session.files()
    output = Agent(session, f"{deed}; git branch -qD mine").loop()
    assert session.files() == before
    assert "untracked notes/today.txt, scratch.py, which was put back" in output
    assert f"mine (from {session.head[:7]}) moved" in output


def test_the_loop_ends_at_its_cost_and_warns_where_none_arrives(session):
    agent = Agent(session, "", "echo 'spent $0.60'", "echo 'spent $0.50'", "")
    output = agent.loop("--max-cost", "1", "--cost-pattern", r"spent (\S+)")
    assert (agent.turns, output.count("no agent has reported a cost")) == (3, 1)
    assert "its cost has reached 1.10 USD" in output
    assert "1.10 USD" in session.cli("status").output
