"""Throwaway repositories, and real pytest processes to run in them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import filelock
import psutil
import warm_python

# Searching for plugins would double every pytest start, so only the tests that are about that do.
PLUGINS = "pytest_benchmark.plugin,pytest_autoresearch.plugin"
ALL_PLUGINS = {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "",
    "PYTEST_PLUGINS": "",
    "PYTEST_ADDOPTS": "-p no:hypothesispytest -p no:anyio -p no:asyncio -p no:django",
}


def with_plugins(*modules):
    return {"PYTEST_PLUGINS": ",".join([PLUGINS, *modules])}


WITH_GATE_CLOCK = with_plugins("gate_clock") | {"PYTHONPATH": str(Path(__file__).parent)}


def isolate(monkeypatch, tmp_path):
    """No test sees the developer's git configuration, cache or CI job."""
    for name in list(os.environ):
        if name.startswith(("GIT", "CI_", "PYTEST_", "AUTORESEARCH_", "COV_")) or name == "CI":
            monkeypatch.delenv(name)
    # Set on many build machines, where it would hide stale bytecode.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    config = tmp_path / "gitconfig"
    config.write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
        "[maintenance]\nauto = false\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", PLUGINS)


def library(steps=4000, body="pass", top=""):
    """The source of `lib.py`, whose `work` takes time in proportion to `steps`."""
    return (
        f"{textwrap.dedent(top)}\n\ndef work(n):\n"
        f"{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        f"    for _ in range({steps}):\n        pass\n    return n * 2\n"
    )


# Effects are fourfold or more, so that no verdict depends on the machine's mood.
FASTER = library(1000)
SLOWER = library(16000)
WRONG = FASTER.replace("n * 2", "n * 3")

TESTS = """\
from lib import work

def test_work():
    assert work(2) == 4

def test_speed(benchmark):
    benchmark(work, 5)
"""


@dataclass
class Result:
    code: int
    output: str
    entry: dict | None = None

    @property
    def outcome(self):
        assert self.entry, self.output
        return self.code, self.entry["status"], self.entry.get("reason")

    @property
    def verdict(self):
        return self.output.rstrip().splitlines()[-1]

    def expect(self, *outcome):
        assert self.outcome == outcome, self.output
        return self


class Project:
    def __init__(self, root):
        self.root = root

    @classmethod
    def create(cls, root, files=None, init=()):
        project = cls(root)
        root.mkdir(parents=True, exist_ok=True)
        project.git("init", "-q", *init)
        default = {
            "lib.py": library(),
            "tests/test_lib.py": TESTS,
            "pytest.ini": "[pytest]\npythonpath = .\n",
            ".gitignore": "__pycache__/\n",
        }
        project.commit(default if files is None else files)
        return project

    def write(self, files):
        """Write files given as text or bytes; None removes one."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            is_text = isinstance(content, str)
            path.write_bytes(textwrap.dedent(content).encode() if is_text else content)

    def read(self, name):
        return (self.root / name).read_text()

    def commit(self, files, message="work"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.head

    def configure(self, **settings):
        """Commit `autoresearch_*` settings."""
        lines = "".join(f"autoresearch_{name} = {value}\n" for name, value in settings.items())
        self.commit({"pytest.ini": self.read("pytest.ini") + lines})

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.rstrip("\n")

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    @property
    def status(self):
        return self.git("status", "--porcelain")

    @property
    def log(self):
        path = self.root / ".auto/log.jsonl"
        return (
            [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
        )

    @property
    def runs(self):
        return [entry for entry in self.log if "run" in entry]

    def files(self):
        """Every byte of the user's, for checks that nothing was touched."""
        skipped = {".git", ".auto", "__pycache__", ".pytest_cache", ".benchmarks"}
        return {
            str(path.relative_to(self.root)): (
                os.readlink(path) if path.is_symlink() else path.read_bytes(),
                path.lstat().st_mode & 0o100,
            )
            for path in self.root.rglob("*")
            if (path.is_symlink() or path.is_file())
            and not skipped & set(path.relative_to(self.root).parts)
        }

    def start(self, *args, env=None, cwd=None, python=None, stdout=subprocess.PIPE):
        """Start `python -P -m ARGS`. Only a named `python` starts afresh, and takes a `stdout`."""
        args, cwd, env = list(map(str, args)), cwd or self.root, os.environ | (env or {})
        if not python:
            return warm_python.Started(args, cwd, env)
        streams = {"stdout": stdout, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([python, "-P", "-m", *args], cwd=cwd, env=env, **streams)

    def _finish(self, *args, **options):
        with self.start(*args, **options) as process:
            try:
                output = process.communicate(timeout=240)[0]
            finally:
                process.kill()
        return Result(process.returncode, output)

    def pytest(self, *args, **options):
        return self._finish("pytest", *args, **options)

    def run(self, *args, **options):
        """`pytest --autoresearch`, with the entry that it reported."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "result.json")
            result = self.pytest("--autoresearch", f"--autoresearch-json={path}", *args, **options)
            result.entry = json.loads(path.read_bytes()) if path.exists() else None
        return result

    def baseline(self, *args, **options):
        return self.run(*args, **options).expect(0, "keep", "baseline")

    def attempt(self, source, *args, **options):
        """Run an experiment with a new `lib.py`."""
        self.write({"lib.py": source})
        return self.run(*args, **options)

    def propose(self, files, *args, **options):
        """Commit a change, and send it through the CI gate."""
        self.commit(files)
        return self.run("--autoresearch-base=HEAD~", *args, **options)

    def rehearse(self, source, *args, **options):
        """Judge a new `lib.py` in a dry run, which needs no baseline and always exits 0."""
        return self.attempt(source, "--autoresearch-dry-run", *args, **options)

    def cli(self, *args, **options):
        return self._finish("pytest_autoresearch", *args, **options)


def made_once(tmp_path, name, prepare):
    """A copy of the usual project as `prepare` left it, for whichever test asked first."""
    shared = tmp_path.parents[1 if tmp_path.parent.name.startswith("popen-gw") else 0]
    template = shared / f"{name}-{'stand_ins' in os.environ['PYTEST_PLUGINS']}"
    with filelock.FileLock(f"{template}.lock"):
        if not template.exists():
            prepare(first := Project.create(tmp_path / "first"))
            first.root.rename(template)
    skipped = shutil.ignore_patterns("__pycache__", "*.sample")
    return Project(shutil.copytree(template, tmp_path / "project", ignore=skipped))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
