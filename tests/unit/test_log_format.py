"""What a release has written, every later one must read."""

import json
from pathlib import Path

import pytest
from logs import run_record
from msgspec import structs

from pytest_autoresearch.journal import log
from pytest_autoresearch.journal.records import Other
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.verdict import Row


@pytest.mark.parametrize("text", ["line\u2028break\n", "caf\udce9", '","format":1,"benchmarks":{'])
def test_any_text_stays_on_its_line_and_comes_back(tmp_path, text):
    table = {text: Row(base=1.0, interval=(0.9, 1.1))}
    record = run_record(description=text, metric=1, benchmarks=table)
    log.append(path := tmp_path / "log.jsonl", record)
    (line,) = path.read_text().splitlines()
    assert (json.loads(line)["description"], json.loads(line)["format"]) == (text, 1)
    (run,) = Session(path).runs
    assert (run.record.description, run.record.benchmarks) == (text, table)


@pytest.mark.parametrize(
    "entry",
    [
        {"run": 2, "status": "keep", "later": [1], "benchmarks": {"b": {"base": 2.0, "later": 3}}},
        {"type": "note", "about": 2, "later": {"a": None}},
        {"type": "of a later release", "format": 2, "message": "hello"},
    ],
)
def test_keys_that_this_release_does_not_know_are_kept(entry):
    def holds(written, expected):
        if isinstance(expected, dict):
            return all(holds(written[key], value) for key, value in expected.items())
        return written == expected

    assert holds(json.loads(log.encode(log.parse(json.dumps(entry).encode()))), entry)


def test_each_line_that_the_first_release_wrote_is_read_and_written_back_whole():
    lines = (Path(__file__).parents[1] / "e2e/format-1/log.jsonl").read_bytes().splitlines()
    for line in lines:
        record = log.parse(line)
        assert not isinstance(record, Other)
        # Without the line, only what the type itself holds is left.
        written = json.loads(log.encode(structs.replace(record, line=b"")))
        if "rules" in written:
            written["rules"] = {key: written["rules"][key] for key in json.loads(line)["rules"]}
        assert written.items() >= json.loads(line).items()
