"""What a release has written, every later one must read."""

import json

import pytest
from projects import FASTER

from pytest_autoresearch.journal import log, rules
from pytest_autoresearch.journal.session import Session


@pytest.mark.parametrize("text", ["line\u2028break\n", "caf\udce9", '","format":1,"benchmarks":{'])
def test_any_text_stays_on_its_line_and_comes_back(tmp_path, text):
    table = {text: {"base": 1.0, "interval": [0.9, 1.1]}}
    entry = {"benchmarks": table, "run": 1, "status": "keep", "description": text, "metric": 1}
    log.append(path := tmp_path / "log.jsonl", entry)
    (line,) = path.read_text().splitlines()
    assert json.loads(line) == entry | {"format": 1}
    (run,) = Session(path).runs
    assert (run.description, run.benchmarks()) == (text, table)


def test_a_format_1_baseline_still_judges(project):
    """Spelled out here, so that a change to what baselines write cannot hide a break."""
    baseline = {
        "run": 1,
        "commit": project.head[:7],
        "metric": 100.0,
        "metrics": {},
        "status": "keep",
        "description": "baseline",
        "reason": "baseline",
        "session": "20261225-000000",
        "base": project.head,
        "candidate": project.head,
        "rules": {
            "settings": {"metric": "time", "direction": "lower", "unit": "µs", "min_effect": "1%"},
            "options": {},
            "args": [],
            "folder": "",
            "inifile": "pytest.ini",
            "scripts": {},
            "tests": {},
            "imported": [],
            "hooks": [],
            "benchmarks": ["tests/test_lib.py::test_speed"],
            "modules": "eJyLVipJLS4p1geR8TmZSXoFlUqxAFbJB8w=",
            "passed": "eJyrVipJLS4p1geR8TmZSXoFlVZWYE55flG2kpWCYS0A8WsM7Q==",
            "untracked": "eJyLVipOLkosSc7QK6hUigUAJbsE/A==",
            "seconds": 1.0,
        },
    }
    header = {"type": "config", "format": 1, "metricName": "time", "bestDirection": "lower"}
    project.write({".auto/log.jsonl": f"{json.dumps(header)}\n{json.dumps(baseline)}\n"})
    project.write({"scratch.py": ""})
    assert rules.users_own(Session(project.root / ".auto/log.jsonl")) == {"scratch.py"}
    entry = project.attempt(FASTER).expect(0, "keep", "improved").entry
    assert (entry["files"], entry["metric"]) == (["lib.py"], pytest.approx(100 * entry["ratio"]))
