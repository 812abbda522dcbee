"""Logs written line by line, for the tests and the benchmark of the views."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import warm_python

from pytest_autoresearch.journal.records import RunRecord

START = 1_800_000_000_000
CHANGES = ("Hoist the", "Inline the", "Batch the", "Skip the empty", "Precompute the", "Intern the")
PARTS = ("token regex", "keyword lookup", "line splitter", "escape table", "node visitor", "buffer")


def header(**fields):
    usual = {"name": "faster parser", "metricName": "time", "metricUnit": "ms"}
    return {"type": "config", **usual, "bestDirection": "lower"} | fields


def run(number, metric, status="keep", description="an idea", **fields):
    """A run as the other tools write it."""
    return {
        "run": number,
        "commit": f"{number:07x}",
        "metric": metric,
        "metrics": {},
        "status": status,
        "description": description,
        "timestamp": START + number * 90_000,
    } | fields


def run_record(**fields):
    """One of this plugin's, with plain values for what every run has."""
    usual = {"run": 1, "status": "keep", "reason": "improved", "description": "", "session": ""}
    return RunRecord(
        **usual | {"timestamp": START, "commit": "", "base": "", "candidate": ""} | fields
    )


def lines(*entries):
    """Entries are dictionaries, or lines to be taken as they are."""
    return "".join(f"{e if isinstance(e, str) else json.dumps(e)}\n" for e in entries)


def write(root, *entries, name=".auto/log.jsonl"):
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as log:
        log.write(lines(*entries))
    return path


def long_session(runs, commit="0" * 40, benchmarks=4):
    """A header and runs with all the keys that this plugin writes, the same on every call."""
    chance = random.Random(runs)
    entries, value = [header(session="s", metricUnit="µs")], 900.0
    for number in range(1, runs + 1):
        luck, margin = chance.random(), chance.uniform(0.004, 0.02)
        if number == 1:
            status, reason, ratio = "keep", "baseline", 1.0
        elif luck < 9 / (runs + 20):
            status, reason, ratio = "keep", "improved", chance.uniform(0.8, 0.97)
        elif luck > 0.92:
            status, reason, ratio = (
                *chance.choice([("crash", "error"), ("checks_failed", "tests")]),
                0,
            )
        else:
            ratio = 0.995 + chance.expovariate(25)
            status, reason = "discard", "worse" if ratio - margin > 1 else "no_effect"
        compared = ratio and number > 1
        change = {
            "ratio": ratio if compared else None,
            "interval": [ratio - margin, ratio + margin] if compared else None,
            "pairs": 6 if compared else 0,
        }
        table = {
            f"tests/test_speed.py::test_parse[{size}]": {"base": value, "candidate": value * ratio}
            | change
            for size in range(benchmarks if ratio else 0)
        }
        words = f"{chance.choice(CHANGES)} {chance.choice(PARTS)}"
        entries.append(
            run(number, value * ratio, status, words if number > 1 else "baseline", **change)
            | {"segment": 0, "confidence": None, "reason": reason, "session": "s"}
            | {"asi": {"revisits_run": number - 5} if number % 13 == 0 else {}}
            | {"base": commit, "candidate": commit, "branch": "main", "files": ["src/lex.py"]}
            | {"duration": 4.2, "fingerprint": f"{chance.getrandbits(64):x}"}
            | {"message": "The score was compared with that of the base.", "benchmarks": table}
        )
        value *= ratio if status == "keep" else 1
    return entries


def view(root, *args):
    """Run the `autoresearch` command, with its two streams apart."""
    command = ["pytest_autoresearch", *map(str, args)]
    with warm_python.Started(command, root, dict(os.environ), merged=False) as process:
        return subprocess.CompletedProcess(command, process.wait(), *process.communicate())


def view_json(root, *args):
    done = view(root, *args, "--json")
    assert done.returncode == 0, done.stderr
    # Python alone would also read NaN and Infinity.
    return json.loads(done.stdout, parse_constant=int)


def record(project, metric, files=None, description="an idea", **fields):
    """Commit files and log that as this plugin's keep; with no files, log HEAD as a baseline."""
    base = project.head
    if files:
        project.write(files)
        project.git("add", "-A", "--", *files)
        project.git("commit", "-q", "-m", "kept")
    if not project.log:
        project.commit({".gitignore": "__pycache__/\n.auto/\n"})
        base = project.head
        write(project.root, header(session="s"))
    ours = {"session": "s", "base": base, "candidate": project.head, "files": list(files or ())}
    ours |= {"reason": "improved" if files else "baseline"}
    ours |= {"branch": project.git("branch", "--show-current") or None}
    write(project.root, run(len(project.runs) + 1, metric, "keep", description, **ours | fields))


@contextmanager
def dashboard(root):
    """A running `autoresearch dashboard`: its URL and its process."""
    command = [sys.executable, "-P", "-m", "pytest_autoresearch", "dashboard", "--no-open"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=root, **streams) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0], process
        finally:
            process.kill()


@contextmanager
def chromium():
    """The Chromium on PATH, headless and off the network."""
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
