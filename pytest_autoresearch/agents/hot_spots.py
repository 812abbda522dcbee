"""Where the benchmarks spend their time. The last profile is kept, so a brief runs nothing."""

import json
from pathlib import Path

from pytest_autoresearch.client import ask_referee
from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles, write_atomically
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.processes import Children, describe_exit
from pytest_autoresearch.text import one_line


def measure(files: SessionFiles, children: Children, timeout: float = float("inf")) -> Entry:
    """Profile the working tree. A failure has a `message` in place of `functions`."""
    answer = ask_referee(files, ["--autoresearch-profile"], children, timeout=timeout)
    ending = f"pytest ended with {describe_exit(answer.code)}:\n{answer.tail}"
    return answer.entry or {"message": ending}


def remember(files: SessionFiles, profile: Entry, commit: str) -> None:
    write_atomically(_path(files), json.dumps(profile | {"commit": commit}))


def recall(files: SessionFiles) -> Entry:
    return runtime.read_state(_path(files)) or {}


def bring_up_to_date(
    files: SessionFiles, children: Children, commit: str, timeout: float = float("inf")
) -> None:
    """Profile a clean tree, once for each commit."""
    if recall(files).get("commit") != commit:
        remember(files, measure(files, children, timeout), commit)


def lines(profile: Entry) -> list[str]:
    return [
        f"{function['self']:6.1%} own, {function['total']:6.1%} with callees  "
        + one_line(f"{function['file']}:{function['line']} {function['name']}", 200)
        for function in profile.get("functions", [])
    ]


def _path(files: SessionFiles) -> Path:
    return files.runtime / "profile.json"
