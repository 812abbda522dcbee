"""`autoresearch loop`, with scripted agents."""

import signal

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


def test_an_agents_commit_is_judged_while_the_user_goes_on_editing(session):
    base = session.head
    session.write({".env": "secret", ".auto/prompt.md": "my rules"})
    commit = "git switch -q -c side; git add -A; git commit -q -m mine\n"
    meanwhile = "echo '# mine' | tee -a $PROJECT/tests/test_lib.py > $PROJECT/draft.py"
    Agent(session, edit(FASTER, "spin less") + commit + meanwhile).loop()

    assert session.git("branch") == "* main"
    assert (session.git("rev-parse", "HEAD^"), session.head) == (base, session.runs[1]["candidate"])
    assert session.git("show", "--format=", "--name-only") == "lib.py"
    left = ["tests/test_lib.py", ".auto/", ".env", "draft.py", "scratch.py"]
    assert session.status.split()[1::2] == left


def test_edits_to_protected_files_are_saved_and_the_sessions_own_have_no_effect(session):
    before = session.files()
    forged = '{"run":2,"status":"keep","metric":1}'
    agent = Agent(
        session,
        edit(FASTER) + edit("", path="tests/test_lib.py"),
        edit(FASTER) + edit("[pytest]", path="pytest.toml") + "git add pytest.toml",
        edit(FASTER) + edit("1", path="tests/data.txt") + "git add tests",
        edit("exit 0", path=".auto/checks.sh") + edit("x", path=".auto/new.sh"),
        f"""printf '%s\\n' '{forged}' '{{"type":"config"}}' >> .auto/log.jsonl""",
    )
    agent.loop()

    attempts = entries(session, "attempt")
    assert [each["reason"] for each in attempts] == ["referee_changed"] * 3 + ["no_change"] * 2
    assert (len(entries(session, "config")), len(session.runs)) == (1, 1)
    assert session.files() == before
    assert session.read(".auto/checks.sh") == "true\n"
    assert not (session.root / ".auto/new.sh").exists()
    assert session.git("show", f"{attempts[0]['saved'][0]}:tests/test_lib.py") == ""
    assert "tests/test_lib.py" in agent.brief(2).partition("went wrong")[2].partition("## ")[0]


def test_an_agents_new_files_share_the_fate_of_its_change(session):
    reads = library(1000, top="open(__file__.replace('lib.py', 'table.json')).close()")
    reads += "# Private although named: server.pem\n"
    agent = Agent(
        session,
        edit("a thought", path="notes.txt"),
        edit(reads) + "echo 1 | tee table.json .env run.log server.pem",
    )
    agent.loop()

    assert [attempt["reason"] for attempt in entries(session, "attempt")] == ["no_change"]
    assert session.git("show", "--format=", "--name-only").split() == ["lib.py", "table.json"]
    assert session.status.split()[1::2] == [".auto/", "scratch.py"]
    assert_in_agreement(session)


def test_a_note_outside_the_scope_is_left_out_but_a_file_that_the_code_names_is_not(project):
    project.configure(editable="lib.py")
    agent = Agent(
        project,
        edit(FASTER + "open('table.json')") + edit("1", path="table.json"),
        edit(WRONG) + edit("a thought", path="notes.txt"),
    )
    agent.loop()

    assert [attempt["reason"] for attempt in entries(project, "attempt")] == ["out_of_scope"]
    assert (project.runs[-1]["reason"], project.runs[-1]["files"]) == ("tests", ["lib.py"])
    assert project.status == ""


def test_nothing_that_an_agent_does_to_git_or_to_files_reaches_the_users(session):
    session.git("branch", "mine")
    session.write({"notes/today.txt": "mine"})
    before = session.files(), session.git("for-each-ref", "refs/heads", "refs/stash")
    rivals = "git switch -qc other; echo > lib.py; git commit -qam theirs; git switch -q -\n"
    rivals += edit(WRONG) + "git commit -qam ours\n"
    agent = Agent(
        session,
        rivals + "git merge other; git checkout --ours lib.py",
        rivals + "git rebase other; git checkout --theirs lib.py",
        "git commit -q --amend -m rewritten; echo theirs > scratch.py; git stash -uq",
        "git add -A; git reset -q --hard; git clean -qfdx; git branch -qD mine; rm -rf .git",
        edit("half") + "touch .git/index.lock $PROJECT/.git/index.lock; kill -9 $$",
    )
    agent.loop()

    assert [run["reason"] for run in session.runs[1:]] == ["tests"] * 2
    reasons = [attempt["reason"] for attempt in entries(session, "attempt")]
    assert reasons == ["no_change", "no_change", "agent_failed"]
    assert (session.files(), session.git("for-each-ref", "refs/heads", "refs/stash")) == before
    assert (session.root / ".git/index.lock").exists()


def test_a_conflict_is_offered_to_a_later_agent(session):
    mine = f"(cd $PROJECT; {edit(library(3000))} git commit -qam mine)\n"
    agent = Agent(session, edit(FASTER, "spin less") + mine, "")
    agent.loop()

    assert entries(session, "attempt")[0]["reason"] == "conflict"
    assert [run["reason"] for run in session.runs] == ["baseline"] * 2
    assert all(told in agent.brief(2) for told in ("Redo this", "+    for _ in range(1000)"))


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
    assert not (agent.folder / "turns").exists()

    session.write({".auto/checks.sh": "true\n"})
    (agent.folder / "turn1.sh").write_text(edit(FASTER) + "echo exit 0 > $PROJECT/.auto/checks.sh")
    assert ".auto/checks.sh changed" in agent.loop(code=4).splitlines()[-1]
    assert (agent.turns, len(session.runs)) == (3, 1)


def test_a_message_reaches_one_iteration_and_stop_lets_the_current_one_finish(session):
    agent = Agent(
        session,
        "autoresearch -C $PROJECT steer 'try a set'",
        "",
        "autoresearch -C $PROJECT stop\n" + edit(WRONG),
        "",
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
    agent = Agent(session, "", edit("half done") + HANG)
    with agent.start() as loop:
        pid = agent.hanging()
        at_work = view_json(session.root, "status")
        assert "at work in this tree" in agent.loop(code=4)
        loop.kill()
    wait_until(lambda: not is_running(pid))
    killed = view_json(session.root, "status")
    session.write({"scratch.py": "my morning's work"})
    before = session.files()
    output = agent.loop()

    assert (at_work["running"]["pid"], at_work["running"]["phase"]) == (loop.pid, "agent")
    assert at_work["running"]["agents"] == [{"agent": 1, "iteration": 2, "phase": "agent"}]
    assert killed["running"] is None
    assert "loop was cut short in iteration 2 of 2" in killed["warnings"][0]
    assert view_json(session.root, "status")["warnings"] == []

    _, cut_short, _ = entries(session, "attempt")
    assert cut_short["reason"] == "interrupted"
    assert session.files() == before
    assert agent.turns == 3
    assert "2 iterations" in output
    assert session.cli("restore", "attempt-1").code == 0
    assert session.read("lib.py") == "half done"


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
    command = (
        f"""sh -c 'cd "$1"; printf %s "$0" > ../given; cat > ../piped' {{prompt}} {project.root}"""
    )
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
    (warning,) = view_json(session.root, "status")["warnings"]
    assert warning.startswith("The loop ended on an error.")
    assert "could not be started" in warning
    assert "cut short" not in (agent := Agent(session, "")).loop()
    assert view_json(session.root, "status")["warnings"] == []
    assert entries(session, "attempt")[0]["agent"].startswith(f"1: {agent.command[:20]}")


def test_the_loop_ends_at_its_cost(session):
    agent = Agent(session, "echo 'spent $0.60'", "echo 'spent $0.50'", "")
    output = agent.loop("--max-cost", "1", "--cost-pattern", r"spent (\S+)")
    assert (agent.turns, "its cost has reached 1.10 USD" in output) == (2, True)
    assert "1.10 USD" in session.cli("status").output
