"""Throwaway projects, and edits to them whose true effect is known."""

import os
import random
import subprocess
import sys
import time
import timeit
from dataclasses import dataclass
from functools import cache
from pathlib import Path

CALLS = {"200 ns": 200e-9, "500 µs": 500e-6, "100 ms": 100e-3}

# A call repeats one step, so its time is in proportion to STEPS.
DEFINITIONS = [
    "TABLE = {f'key{n}': n for n in range(40)}\n",
    "class Item:\n    def __init__(self, name):\n        self.name = name\n",
    "def step(prefix):\n    item = Item(prefix + '7')\n    return [TABLE[item.name], item]\n",
    "def work(case):\n    for _ in repeat(None, STEPS[case]):\n        step('key')\n"
    "    return case\n",
]
# A 200 ns call has no room for 2% fewer steps, so every hundredth call makes them.
TINY_DEFINITIONS = [
    *DEFINITIONS[:2],
    "def step(case):\n    for _ in repeat(None, STEPS[case]):\n        pass\n",
    "TICKS = cycle([False] * 99 + [True])\n",
    "def work(case):\n    if next(TICKS):\n        step(case)\n    return TABLE['key7'] + case\n",
]
CONFIGURATION = "[pytest]\npythonpath = .\ntestpaths = tests\naddopts = -p no:codspeed\n"
# The search for other inputs has a time of its own, and cannot make a gain look larger.
TIMING_ALONE = {"pytest.ini": CONFIGURATION + "autoresearch_other_inputs = off\n"}
TESTS = """\
import pytest
from lib import work

@pytest.mark.parametrize("case", range({size}))
def test_speed(benchmark, case):
    benchmark(work, case)
"""


def _source(definitions, steps):
    return "\n\n".join([f"from itertools import cycle, repeat\nSTEPS = {steps}\n", *definitions])


def _timer(definitions, steps):
    names = {}
    exec(_source(definitions, [steps]), names)
    # Called as pytest-benchmark calls it, which is much of a 200 ns call.
    return timeit.Timer("f(*args, **kwargs)", "f, args, kwargs = work, (0,), {}", globals=names)


@cache
def _steps(call):
    """The steps of an unchanged call, and how many steps are worth that whole call."""
    if CALLS[call] > 1e-6:
        step = min(_timer(DEFINITIONS, 1000).repeat(20, 1)) / 1000
        steps = round(CALLS[call] / step / 100) * 100
        return steps, steps
    few, many = _timer(TINY_DEFINITIONS, 500), _timer(TINY_DEFINITIONS, 1500)
    ratios = sorted(many.timeit(2000) / few.timeit(2000) for _ in range(201))
    return 500, 1000 / (ratios[100] - 1)


def calibrate():
    """Do this before any load or thread starts: a base and its edits need the same steps."""
    for call in CALLS:
        _steps(call)


def no_op(definitions, chance):
    """An edit that does the same work from other places in memory."""
    word = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(3, 20)))
    kind = chance.choice(["unused function", "rename", "docstring", "reorder"])
    if kind == "unused function":
        body = "".join(f"    {word}{n} = {n}\n" for n in range(chance.randint(1, 30)))
        return [f"def unused_{word}():\n{body}", *definitions]
    if kind == "rename":
        old = chance.choice(["step", "TABLE", "Item"])
        return [text.replace(old, f"{old}_{word}") for text in definitions]
    if kind == "docstring":
        docstring = f'(case):\n    """{word * chance.randint(1, 30)}"""\n'
        return [text.replace("(case):\n", docstring) for text in definitions]
    return [definitions[-1], *chance.sample(definitions[:-1], len(definitions) - 1)]


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mib: float


def as_of(scratch, commit):
    """The environment in which this Python runs an earlier commit of the plugin."""
    folder, top = scratch / commit, Path(__file__).parents[1]
    if not folder.exists():
        folder.mkdir()
        archive = subprocess.check_output(
            ["git", "archive", commit, "pytest_autoresearch"], cwd=top
        )
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return {"PYTHONPATH": str(folder)}


def _environment(folder, more):
    env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | dict(more)
    return env | {"XDG_CACHE_HOME": str(folder.with_name("cache"))}


def run(folder, *args, check=False, env=()):
    """Run this Python with some arguments. Memory is the peak of any one process below."""
    env = _environment(folder, env)
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *map(str, args)], cwd=folder, env=env, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if check and process.returncode:
        raise RuntimeError(f"{args} ended with {process.returncode} in {folder}")
    return Finished(time.perf_counter() - began, usage.ru_maxrss / 1024)


class Workload:
    """A repository with `size` benchmarks of one call each, and a recorded baseline."""

    def __init__(self, parent: Path, call: str, size: int, files=(), env=()):
        self.call, self.size, self.env = call, size, env
        self.folder = parent / f"{random.getrandbits(32):08x}" / "project"
        (self.folder / "tests").mkdir(parents=True)
        self._definitions = DEFINITIONS if CALLS[call] > 1e-6 else TINY_DEFINITIONS
        for name, text in {
            "lib.py": self.source([1.0] * size),
            "tests/test_lib.py": TESTS.format(size=size),
            "pytest.ini": CONFIGURATION,
            ".gitignore": "__pycache__/\n",
            **dict(files),
        }.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("init", "-q")
        for setting in ("user.name=bench", "user.email=bench@example.invalid", "gc.auto=0"):
            self.git("config", *setting.split("="))
        self.git("add", "-A")
        self.git("commit", "-qm", "base")
        self.git("tag", "base")
        run(self.folder, "-m", "pytest", "--autoresearch", check=True, env=env)
        self.log = self.folder / ".auto/log.jsonl"
        self.recorded = self.log.read_bytes()

    def with_history(self):
        """As in a session under way, whose last runs tell how noisy a pair is."""
        for number in range(3):
            self.edit([1.0] * self.size, random.Random(number))
            run(self.folder, "-m", "pytest", "--autoresearch", env=self.env)
            if self.git("rev-parse", "HEAD") == self.git("rev-parse", "base"):
                self.recorded = self.log.read_bytes()
        return self

    def git(self, *args):
        return subprocess.check_output(["git", *args], cwd=self.folder, text=True)

    def cli(self, *args):
        """What `autoresearch` prints."""
        command = [sys.executable, "-m", "pytest_autoresearch", *args]
        env = _environment(self.folder, self.env)
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        if not done.stdout:
            raise RuntimeError(f"{args} gave no answer in {self.folder}: {done.stderr}")
        return done.stdout

    def source(self, ratios, chance=None):
        steps, worth = _steps(self.call)
        definitions = no_op(self._definitions, chance) if chance else self._definitions
        return _source(definitions, [round(steps + worth * (ratio - 1)) for ratio in ratios])

    def put(self, source):
        """Go back to the baseline, then edit."""
        self.git("reset", "-q", "--hard", "base")
        self.log.write_bytes(self.recorded)
        for stale in self.folder.glob("__pycache__/lib.*"):
            stale.unlink()
        (self.folder / "lib.py").write_text(source)

    def edit(self, ratios, chance):
        """Scale each benchmark by its ratio, along with a no-op edit."""
        self.put(self.source(ratios, chance))
