"""`profile` and `--why`, with the real workers and profilers."""

import asyncio
import json
import os
import re
import sys

import pytest

LIBRARY = """\
import threading, time

NUMBERS = list(range(2000))

def scan(n):
    first = n + 1
    absent = -1 in NUMBERS
    return first, absent

def often():
    for n in range(8):
        scan(n)

def seldom():
    for n in range(2):
        scan(n)

def work():
    often()
    seldom()

def order():
    return sorted(NUMBERS, key=str)

async def awaited():
    work()

def threaded():
    thread = threading.Thread(target=order)
    thread.start()
    thread.join()

def once(calls):
    calls.append(1)
    assert len(calls) == 1
    time.sleep(0.02)
"""
TESTS = """\
import pytest
from lib import *

def test_work(benchmark): benchmark(work)
def test_order(benchmark): benchmark(order)
def test_async(benchmark): benchmark(awaited)
def test_threaded(benchmark): benchmark(threaded)
def test_compiled(benchmark): benchmark(max, NUMBERS)
def test_once(benchmark): benchmark.pedantic(once, ([],))
def test_setup(benchmark): benchmark.pedantic(work, setup=lambda: order() and None, rounds=50)

@pytest.mark.benchmark
def test_whole(): order()
"""
MEMORY = """\
def table():
    return [str(n) * 100 for n in range(3000)]

def work(n):
    kept = table()
    size = len(bytes(3_000_000))
    del kept
    later = bytes(1_000_000)
    return n * 2
"""
TWO_STEPS = """\
def steady():
    for _ in range(8000):
        pass

def changing():
    {}

def work(n):
    steady()
    changing()
    return n * 2
"""
BEFORE, AFTER = (TWO_STEPS.format(body) for body in ("pass", "sorted(range(9000), key=str)"))


@pytest.fixture
def library(project):
    project.commit({"lib.py": LIBRARY, "tests/test_lib.py": TESTS})
    project.configure(max_time=0.25)
    return project


def answer(project, *arguments):
    result = project.cli(*arguments, "--json")
    assert result.code == 0, result.output
    return json.loads(next(line for line in result.output.splitlines() if line[:1] == "{"))


def by_name(rows):
    return {row["name"]: row for row in rows}


def test_each_kind_of_benchmark_has_a_profile_of_its_own_call(library):
    before = library.files()
    found = answer(library, "profile")
    profiles = {name.partition("::test_")[2]: each for name, each in found["profiles"].items()}

    hottest = {name: each["functions"][0]["name"] for name, each in profiles.items()}
    assert hottest.pop("threaded")
    assert hottest == {
        **dict.fromkeys(("work", "async", "setup"), "scan"),
        **dict.fromkeys(("order", "whole"), "sorted"),
        "compiled": "max",
        "once": "time.sleep",
    }
    assert "order" not in by_name(profiles["setup"]["functions"])
    assert by_name(profiles["once"]["functions"])["once"]["calls"] == 1
    assert any(re.search("Other threads .*test_threaded", note) for note in found["notes"])
    # Over all benchmarks, a built-in is its caller's own time, and tests are left out.
    assert {each["file"] for each in found["functions"]} == {"lib.py"}
    assert "sorted" not in by_name(found["functions"])
    assert by_name(found["functions"])["order"]["self"] > 0
    assert (library.files(), library.log) == (before, [])


def test_it_finds_the_line_and_the_caller_in_the_benchmark_that_was_asked_for(library, tmp_path):
    graph = tmp_path / "new" / "profile.JSON"
    output = library.cli("profile", "-k", "test_work", "--lines", "--callers", "-o", graph).output

    assert set(re.findall(r"::(\w+)", output)) == {"test_work"}
    assert re.search(r"\b8  <- lib.py:10 often \(80% of the calls\)", output)
    # That line calls nothing, so no sample of a call or a return can fall on it.
    assert re.search(r"Hot lines:\n.*lib.py:7 .*: absent = -1 in NUMBERS", output)
    speedscope = json.loads(graph.read_text())
    (profile,) = speedscope["profiles"]
    heaviest = max(zip(profile["weights"], profile["samples"], strict=True))[1]
    frames = speedscope["shared"]["frames"]
    assert [frames[number]["name"] for number in heaviest] == ["work", "often", "scan"]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["-k", "nothing"], "Only tests that match -k nothing"),
        (["-k", "a and"], "is not an expression"),
        (["-o", "profile.txt"], "ends in .json"),
        (["--benchmarks-from", "nowhere"], "nowhere is not a commit"),
    ],
)
def test_a_mistake_is_named(project, arguments, told):
    result = project.cli("profile", *arguments)
    assert (result.code, told in result.output) == (4, True), result.output


def test_the_flag_takes_k_too(library):
    entry = library.run("--autoresearch-profile", "-k", "test_order").entry
    assert [each["name"] for each in entry["functions"]] == ["order"]


def test_the_working_tree_runs_under_another_commits_benchmarks_and_keeps_its_gil_off(library):
    conftest = """
        import sys
        sys._is_gil_enabled = lambda: "pyinstrument" in sys.modules
        def pytest_runtest_teardown(): assert not sys._is_gil_enabled()
    """
    library.commit({"conftest.py": conftest})
    library.commit({"tests/test_lib.py": ""})
    library.write({"lib.py": LIBRARY.replace("scan", "seek")})
    page = library.root.with_name("flame.html")
    found = answer(library, "profile", "--benchmarks-from=HEAD~", "-k", "test_work", "-o", page)
    assert found["functions"][0]["name"] == "seek"
    assert ">seek · line 7: absent" in page.read_text(encoding="utf-8")


def test_under_peak_memory_it_shows_what_is_held_at_the_peak(project):
    project.commit({"lib.py": MEMORY})
    project.configure(metric="peak_memory", max_time=0.1, max_pairs=1)
    (profile,) = answer(project, "profile")["profiles"].values()

    shares = {line["line"]: line["share"] for line in profile["lines"] if line["share"] > 0.01}
    assert shares == pytest.approx({6: 0.70, 2: 0.30}, abs=0.02)
    assert profile["value"] == pytest.approx(4.26e6, rel=0.02)

    project.commit({"lib.py": MEMORY.replace("* 100", "* 300")})
    (cause,) = answer(project, "compare", "HEAD~", "HEAD", "--why")["why"]
    assert cause["name"] == "table"
    assert cause["candidate"] - cause["base"] == pytest.approx(2.18e6, rel=0.05)


def test_a_python_command_is_profiled_and_any_other_is_named(project, tmp_path):
    project.commit({"lib.py": LIBRARY, "main.py": "import lib\nfor _ in range(200): lib.work()"})
    project.configure(command="python main.py\n  echo other", max_time=0.1)
    found = answer(project, "profile")
    assert (found["functions"][0]["name"], found["functions"][0]["calls"]) == ("scan", 2000)
    assert found["lines"][0]["line"] == 7
    assert any("Nothing was recorded in command::echo" in note for note in found["notes"])
    result = project.cli("profile", "-k", "neither")
    assert (result.code, "-k neither" in result.output) == (4, True)


def test_a_regression_names_its_function_in_ci_in_compare_and_in_bisect(
    project, tmp_path, monkeypatch
):
    monkeypatch.setenv("EXPLAIN_LOSSES", "1")
    project.commit({"lib.py": BEFORE})
    env = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    result = project.propose({"lib.py": "\n" + AFTER}, env=env).expect(10, "regression", None)

    cause = result.entry["why"][0]
    assert (cause["name"], cause["line"], cause["within"]) == ("changing", 6, "sorted")
    assert "lib.py:6 changing, mostly in sorted" in result.output
    assert "6 changing, mostly in sorted" in (tmp_path / "summary.md").read_text()
    assert "lib.py:6 changing" in project.cli("bisect", "HEAD~", "HEAD").output
    gain = answer(project, "compare", "HEAD", "HEAD~", "--why")["why"][0]
    assert (gain["name"], gain["candidate"] < gain["base"]) == ("changing", True)


def test_show_says_why_and_the_brief_has_the_lines_of_the_newest_keep(project):
    project.configure(max_time=0.1, max_pairs=1, answers="off")
    project.commit({"lib.py": AFTER})
    project.baseline()
    assert re.search(r"Hot lines\n\n.*lib.py:6 .*sorted\(range", project.cli("brief").output)
    project.attempt(BEFORE).expect(0, "keep", "improved")
    project.write({"lib.py": "a half-made edit"})

    assert re.search(r"Hot lines\n\n.*of steady", project.cli("brief").output)
    assert "lib.py:5 changing, mostly in sorted" in project.cli("show", 2, "--why").output
    assert answer(project, "show", 2, "--why", "-k", "none")["why"] == []
    assert "is a baseline" in project.cli("show", 1, "--why").output


def test_the_mcp_server_profiles_and_compares(project):
    from mcp import Client, StdioServerParameters

    project.configure(max_time=0.1, max_pairs=1, answers="off")
    project.commit({"lib.py": BEFORE})
    project.commit({"lib.py": AFTER})

    async def converse():
        words = ["-m", "pytest_autoresearch", "mcp", "-C", str(project.root)]
        server = StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))
        sides = {"base": "HEAD~", "candidate": "HEAD"}
        async with Client(server) as client:
            return [
                await client.call_tool("profile", {"keyword": "speed"}),
                await client.call_tool("compare", sides | {"why": True}),
                await client.call_tool("compare", sides | {"base": "--help"}),
            ]

    profile, comparison, mistake = asyncio.run(converse())
    assert profile.structured_content["lines"][0]["line"] == 6
    assert "sorted (built-in)" in profile.structured_content["report"]
    assert comparison.structured_content["why"][0]["name"] == "changing"
    assert (mistake.is_error, "--help is not a commit" in mistake.content[0].text) == (True, True)
