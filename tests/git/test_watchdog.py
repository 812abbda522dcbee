import signal

import pytest
from projects import is_running, wait_until
from scripted_agents import (
    HANG,
    Agent,
    assert_in_agreement,
    edit,
    entries,
    loop_state,
    with_session,
)


@pytest.fixture
def session(project):
    return with_session(project)


def wait_for_the_end(project):
    wait_until(lambda: loop_state(project)["ended"])
    wait_until(lambda: not (project.root / ".auto/runtime/loop.json").exists())


def test_a_dead_loop_is_restarted_but_not_a_healthy_or_finished_one(session):
    agent = Agent(session, edit("half done") + HANG)
    with agent.start() as loop:
        agent.hanging()
        assert session.cli("watchdog").output == ""
        assert loop.poll() is None
        loop.kill()

    assert "was gone. Restarted" in session.cli("watchdog").output
    wait_for_the_end(session)
    assert [e["reason"] for e in entries(session, "attempt")] == ["interrupted", "no_change"]
    assert_in_agreement(session)
    assert session.cli("watchdog").output == ""
    assert agent.turns == 2


def test_a_resident_watchdog_replaces_a_frozen_loop(session):
    agent = Agent(session, HANG)
    with agent.start() as loop:
        pid = agent.hanging()
        loop.send_signal(signal.SIGSTOP)
        watching = ("watchdog", "--resident", "--interval", 0.5)
        with session.start("pytest_autoresearch", *watching) as watchdog:
            try:
                wait_for_the_end(session)
                assert watchdog.poll() is None
                assert loop.poll() == -signal.SIGKILL
            finally:
                watchdog.kill()
                loop.kill()
    assert not is_running(pid)
    assert agent.turns == 2


def test_a_loop_that_was_stopped_is_not_revived_even_if_it_then_died(session):
    assert session.cli("watchdog").output == ""
    agent = Agent(session, HANG)
    with agent.start() as loop:
        agent.hanging()
        session.cli("stop")
        loop.kill()

    result = session.cli("watchdog")
    assert (result.code, result.output) == (0, "")
    assert agent.turns == 1
