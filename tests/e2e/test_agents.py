"""`init`, `profile` and the loop, with the real gate and workers."""

import json

from projects import FASTER, SLOWER, WRONG
from scripted_agents import Agent, assert_in_agreement, edit, entries, with_session

BENCHMARK = "from lib import work\n\ndef test_outside(timed):\n    timed(work, 3)\n"


FIXTURE = "import pytest\n\n@pytest.fixture\ndef timed(benchmark):\n    return benchmark\n"


def test_init_finds_benchmarks_that_pytest_would_not_collect(project):
    project.commit(
        {
            "pytest.ini": "[pytest]\npythonpath = .\ntestpaths = tests\n",
            "perf/conftest.py": FIXTURE,
            "perf/bench work.py": BENCHMARK,
            "perf/bench_broken.py": "import not_installed\n" + BENCHMARK,
            "example/pytest.ini": "[pytest]\n",
            "example/test_theirs.py": BENCHMARK,
        }
    )
    result = project.cli("init", "faster")

    assert result.code == 0, result.output
    assert set(project.runs[0]["benchmarks"]) == {
        "perf/bench work.py::test_outside",
        "tests/test_lib.py::test_speed",
    }
    assert "perf/bench_broken.py" in result.output


def test_init_points_to_the_metric_option_where_nothing_is_timed(project):
    project.commit(
        {"tests/test_lib.py": "def test_it(record_metric):\n    record_metric('n', 1)\n"}
    )
    result = project.cli("init", "smaller")
    assert (result.code, "--metric NAME" in result.output) == (4, True)


def test_profile_names_the_projects_functions_and_feeds_the_brief(session):
    hottest = json.loads(session.cli("profile", "--json").output)["functions"][0]

    assert (hottest["file"], hottest["line"], hottest["name"]) == ("lib.py", 3, "work")
    assert "lib.py:3 work" in session.cli("brief").output


def test_each_change_is_judged_and_the_next_agent_learns_of_it(project):
    session = with_session(project)
    note = "spin more\ndirection: spinning\nnext_action_hint: spin less\n"
    agent = Agent(
        session,
        edit(SLOWER, note) + "echo thinking aloud",
        edit(WRONG, "triple it"),
        edit(FASTER, "-spin less; $(touch owned)"),
    )
    output = agent.loop()

    assert [run["status"] for run in session.runs] == ["keep", "discard", "checks_failed", "keep"]
    assert session.runs[1]["asi"]["direction"] == "spinning"
    assert session.git("log", "-1", "--format=%s").endswith("-spin less; $(touch owned)")
    assert_in_agreement(session)
    assert "lib.py:3 work" in agent.brief(1)
    assert "- spin less" in agent.brief(2)
    assert "STALLED" not in agent.brief(2)
    assert "STALLED" in agent.brief(3)
    assert "test_work" in agent.brief(3)
    assert session.read(".auto/runtime/agents/0001.log") == "thinking aloud\n"
    assert "main follows the keeps" in output
    assert "3 iterations" in output


def test_a_candidate_that_takes_the_referee_down_is_recorded_and_saved(project, in_full):
    session = with_session(project)
    before = session.files()
    killer = """if True:
        import psutil
        for each in reversed(psutil.Process().parents()):
            if "pytest_autoresearch.referee" in each.cmdline():
                each.kill()
    """
    agent = Agent(session, edit(killer), "")
    agent.loop()

    attempt = entries(session, "attempt")[0]
    assert attempt["reason"] == "no_verdict"
    assert "each.kill" in session.git("show", f"{attempt['saved'][0]}:lib.py")
    assert "before it gave a verdict" in agent.brief(2)
    assert session.files() == before
