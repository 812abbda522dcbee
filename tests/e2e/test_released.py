"""What a1eda30 released keeps working. Later releases may only add to these lists."""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from projects import ALL_PLUGINS, Project

from pytest_autoresearch import hookspecs, values

STORED = Path(__file__).with_name("format-1")
BRANCH = "autoresearch/faster-work-20261226"
FLAGS = "note asi dry-run base candidate accept-neutral new-segment default profile json"
SETTINGS = """
    objective benchmarks metric direction unit min_effect max_regression allow_caching guards
    editable protected build checks score_pattern max_time max_pairs timeout max_iterations
"""
COMMANDS = """
    status log show watch dashboard report finalize note idea clear restore init brief profile
    loop steer stop watchdog skill mcp
"""
RUN_KEYS = """
    run segment status reason description metric change ratio interval delta delta_interval
    unconfirmed commit timestamp revisits_run message output files metrics asi pairs duration
"""
STATUS_KEYS = """
    objective metric unit direction segment runs kept counts baseline best best_run change
    confidence stale last_runs running warnings
"""


def work(steps, factor=2):
    return f"def work(n):\n    for _ in range({steps}):\n        pass\n    return n * {factor}\n"


@pytest.fixture
def stored(tmp_path):
    """A session as a1eda30 left it: four runs, each other kind of entry, and the refs."""
    project = Project(tmp_path / "project")
    project.write({".auto/log.jsonl": (STORED / "log.jsonl").read_bytes()})
    project.write({".auto/checks.sh": "true\n", "scratch.py": "mine = True\n"})
    project.git("init", "-q")
    history = (STORED / "repository.fast-export").read_bytes()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=project.root, input=history, check=True)
    project.git("checkout", "-q", BRANCH)
    return project


def shape(entry):
    """Every key, also those of nested objects."""
    nested = {
        f"{key}.{inner}"
        for key, value in entry.items()
        if isinstance(value, dict)
        for inner in shape(value)
    }
    return set(entry) | nested


def test_flags_settings_and_commands(project):
    listed = set(re.findall(r"[\w-]+", project.pytest("--help").output))
    assert {f"--autoresearch-{name}" for name in FLAGS.split()} <= listed
    assert {f"autoresearch_{name}" for name in SETTINGS.split()} <= listed
    commands = re.findall(r"^    (\w+)", project.cli("--help").output, re.MULTILINE)
    assert set(COMMANDS.split()) <= set(commands)


@pytest.mark.parametrize(
    ("hook", "arguments"),
    [
        ("before_run", "run"),
        ("check", "run"),
        ("metrics", "side"),
        ("veto", "run result"),
        ("after_run", "run result"),
    ],
)
def test_hooks(hook, arguments):
    specification = getattr(hookspecs, f"pytest_autoresearch_{hook}")
    assert set(arguments.split()) <= set(inspect.signature(specification).parameters)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("Run", "kind number description root base files dry_run"),
        ("Side", "name root seed"),
        ("Result", "status reason message metric ratio interval metrics"),
    ],
)
def test_values(name, fields):
    value = getattr(values, name)(*fields.split())
    assert [getattr(value, field) for field in fields.split()] == fields.split()
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(value, fields.split()[0], None)


def test_a_stored_session_opens_whole(stored):
    status = json.loads(stored.cli("status", "--json").output)
    assert set(STATUS_KEYS.split()) <= set(status)
    assert (status["runs"], status["kept"], status["warnings"]) == (4, 2, [])
    assert (status["baseline"], status["best"], status["stale"]) == (2539.45, 633.892, 3)

    run = json.loads(stored.cli("show", 3, "--json").output)
    assert {*RUN_KEYS.split(), "benchmarks", "diff", "no_diff"} <= set(run)
    assert (run["asi"], run["interval"]) == ({"learned": "it is slower"}, [3.41293, 4.68461])
    assert run["benchmarks"]["tests/test_lib.py::test_speed"]["base"] == 403.244
    assert "+    for _ in range(64000):" in run["diff"]

    assert stored.cli("restore", 4).code == 0
    assert stored.read("lib.py") == work(16000, factor=3)


def test_a_stored_session_goes_on_under_todays_rules(stored):
    before = stored.read(".auto/log.jsonl")
    stored.attempt(work(1000), "-k", "speed").expect(4, "refused", "referee_changed")
    for looser in (("-o", "autoresearch_answers=off"), ("--runxfail",)):
        stored.run(*looser).expect(4, "refused", "referee_changed")
    stored.write({"other.py": ""})
    stored.run().expect(4, "refused", "out_of_scope")
    stored.write({"other.py": None})

    entry = stored.run().expect(0, "keep", "improved").entry
    assert (entry["run"], entry["segment"], entry["files"]) == (5, 0, ["lib.py"])
    assert entry["metric"] == pytest.approx(633.892 * entry["ratio"], rel=1e-4)
    assert stored.git("rev-parse", "refs/autoresearch/20261226-df124b/5") == stored.head
    assert stored.read(".auto/log.jsonl").startswith(before)


def test_each_outcome_has_its_exit_code_and_every_key_that_it_had(stored):
    released = stored.log[:8]
    (stored.root / ".auto/log.jsonl").unlink()
    results = [
        stored.run(env=ALL_PLUGINS, python=sys.executable).expect(0, "keep", "baseline"),
        stored.attempt(work(4000)).expect(0, "keep", "improved"),
        stored.attempt(work(16000)).expect(10, "discard", "worse"),
        stored.attempt(work(4000, factor=3)).expect(1, "checks_failed", "tests"),
        stored.run().expect(0, "measured", "unchanged"),
        stored.run("--autoresearch-base=main").expect(0, "pass", None),
        stored.run("-o", "autoresearch_direction=up").expect(4, "refused", "bad_setting"),
    ]
    released[0]["defaults"] = released[2]["asi"] = {}
    for then, now in zip(released, stored.log, strict=True):
        assert shape(then) <= shape(now)
        assert ("run" in now, now["format"]) == ("run" in then, 1)
    for result, line in zip(results, stored.log[1:], strict=True):
        assert result.entry | {"format": 1} == line
