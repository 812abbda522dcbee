"""What a loop meets overnight: usage limits, costs, several agents, and changes to mend."""

import json

import pytest
from projects import FASTER, WRONG, wait_until
from scripted_agents import Agent, edit, entries, loop_state, with_session

from pytest_autoresearch.agents import agent_process, roster
from pytest_autoresearch.agents.agent_process import Turn
from pytest_autoresearch.agents.cost import Meter
from pytest_autoresearch.agents.note import Note
from pytest_autoresearch.agents.roster import Member

SAID = "You've hit your limit · resets 1pm"
AT_ITS_LIMIT = f'echo "{SAID}"; exit 1'


@pytest.fixture
def session(project):
    return with_session(project)


def failed(tail, code=1):
    return Turn(code, False, 1.0, tail)


def test_the_pause_doubles_from_ten_seconds_to_a_quarter_of_an_hour(monkeypatch):
    member, pauses = Member("agent"), []
    for _ in range(9):
        monkeypatch.setattr(roster.time, "time", lambda: member.waits_until)
        assert member.take_in(failed(f"Starting\n{SAID}"), has_edited=False)
        pauses.append(member.pause)
    assert pauses == [10, 20, 40, 80, 160, 320, 640, 900, 900]
    assert (member.said, member.turns, member.is_broken) == (SAID, 0, False)
    assert not member.take_in(failed("Done", code=0), has_edited=True)
    assert (member.pause, member.turns) == (0, 1)


@pytest.mark.parametrize(
    "said",
    [
        "ERROR: You've hit your usage limit. Try again at 4:12 PM.",
        '{"type":"result","is_error":true,"result":"5-hour limit reached"}',
        "Quota exceeded for quota metric 'Requests'",
        "API Error: 429",
    ],
)
def test_a_limit_is_known_in_other_words(said):
    assert Member("agent").take_in(failed(said), has_edited=False)
    assert not Member("agent").take_in(failed(said, code=0), has_edited=True)


def test_only_an_agent_that_never_worked_is_broken():
    new, seasoned = Member("new"), Member("seasoned", has_worked=True)
    for member, waits in ((new, False), (seasoned, True)):
        met = [member.take_in(failed("Not logged in"), has_edited=False) for _ in range(3)]
        assert (met, member.is_broken) == ([False, False, waits], not waits)


def test_an_agent_at_its_limit_is_passed_over_and_its_turn_does_not_count(session):
    limited = Agent(session, edit(WRONG) + AT_ITS_LIMIT)
    script = session.root.parent / "other.sh"
    script.write_text(edit(FASTER, "Less work") + """echo '{"total_cost_usd":0.25}'""")
    output = limited.loop("--agent", f"sh {script}", "--iterations", 1)
    assert "after 1 iteration" in output
    assert ": 0 keeps in 0 turns, no cost reported." in output
    assert ": 1 keep in 1 turn, 0.25 USD." in output
    (attempt,) = entries(session, "attempt")
    assert attempt["reason"] == "agent_limit"
    assert (session.runs[-1]["iteration"], session.runs[-1]["agent"][:6]) == (1, "1: sh ")
    assert session.git("show", f"{attempt['saved'][0]}:lib.py") == WRONG.rstrip("\n")
    assert session.read("lib.py") == FASTER


def test_status_says_what_the_loop_waits_for(session):
    agent = Agent(session, AT_ITS_LIMIT, *[AT_ITS_LIMIT] * 9)
    with agent.start() as loop:
        state = session.root / ".auto/runtime/loop-state.json"
        wait_until(lambda: state.exists() and loop_state(session)["roster"]["members"][0]["said"])
        status = wait_until(lambda: SAID in (told := session.cli("status").output) and told)
        session.cli("stop")
        output = loop.communicate()[0]
    assert f"which said: {SAID}" in status
    assert (loop.returncode, "after 0 iterations" in output) == (0, True), output
    assert json.loads(session.cli("status", "--json").output)["stale"] == 0


def test_waiting_ends_with_the_loops_time(session):
    output = Agent(session, AT_ITS_LIMIT, AT_ITS_LIMIT).loop("--max-time", 2)
    assert "its time is up" in output


def test_a_cap_without_a_cost_ends_the_loop_once_the_change_is_judged(session):
    agent = Agent(session, edit(FASTER), "")
    assert "reported no cost" in agent.loop("--max-cost", "5", code=4)
    assert (agent.turns, session.read("lib.py")) == (1, FASTER)


REQUEST = '{"type":"turn_end","message":{"usage":{"cost":{"input":9,"total":0.25}}}}\n'


@pytest.mark.parametrize(
    ("output", "usd"),
    [
        ('{"type":"result","total_cost_usd":0.125,"result":"ok"}', 0.125),
        ('{\n  "ok": true,\n  "costUsd": 2e-3\n}', 0.002),
        (REQUEST + REQUEST.replace("turn_end", "message_end") + REQUEST, 0.5),
        (json.dumps({"tool_output": '{"total_cost_usd":7}'}), None),
        ("tokens used: 1,234", None),
    ],
)
def test_the_cost_is_read_as_the_agents_print_it(output, usd):
    (meter := Meter(None)).read(output.encode())
    assert meter.usd(Note("", {})) == usd


def test_a_long_transcript_is_cut_and_all_its_costs_count(tmp_path, monkeypatch):
    monkeypatch.setattr(agent_process, "_MAX_OUTPUT_BYTES", 4096)
    meter, path, written = Meter(None), tmp_path / "output", REQUEST.encode() * 400
    with path.open("a+b", buffering=0) as file:
        transcript = agent_process._Transcript(file, meter.read)
        for start in range(0, len(written), 3001):
            transcript.cut_if_long()
            file.write(written[start : start + 3001])
        assert transcript.finish().endswith(REQUEST.strip())
    assert (meter.usd(Note("", {})), path.stat().st_size <= 4096) == (100, True)


def test_a_wrong_change_is_offered_twice_to_be_mended(session):
    bring_back = 'eval "$(grep -o "git diff .* | git apply -3" "$HERE/brief$n")"; cp lib.py "$HERE"'
    agent = Agent(session, edit(WRONG, "Less work"), "", f"{bring_back}; git checkout HEAD .", "")
    agent.loop()
    offered = ["worth mending" in agent.brief(turn) for turn in (1, 2, 3, 4)]
    assert offered == [False, True, True, False]
    for told in ("Run 2 was wrong: Less work", "test_work", "+    return n * 3"):
        assert told in agent.brief(2)
    assert (agent.folder / "lib.py").read_text() == WRONG
