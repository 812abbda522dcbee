"""Search for another answer in speed-ups from public histories, and print what was found.

CLONES is a folder with a clone of each project, under the project's name. Their tests need
attrs, colorama, commonmark, freezegun, hypothesis, markdown-it-py, pretend,
pygments, pytest-regressions, pyyaml, python-dateutil, tomli-w and typing-extensions.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate


class Commit(NamedTuple):
    project: str
    commit: str
    source: str  # Only this folder or file of the commit is applied to its parent.
    # For an accident, code whose output shows it. These are model-labelled, from the diffs.
    witness: str = ""
    tests: str = "tests"


# The search was built with these at hand.
KNOWN_ACCIDENTS = [
    Commit("more-itertools/more-itertools", "f77823f", "more_itertools"),
    Commit("Textualize/rich", "55e11902", "rich"),
    Commit("andialbrecht/sqlparse", "5a3164d", "sqlparse"),
    Commit("kjd/idna", "5beb28b", "idna"),
]
KNOWN_GOOD = [
    Commit("andialbrecht/sqlparse", "012c9f1", "sqlparse"),
    Commit("pypa/packaging", "f2bbd4f5", "src"),
    Commit("python-poetry/tomlkit", "4623b45", "tomlkit"),
    Commit("Textualize/rich", "bb8a384d", "rich"),
]
# These were labelled from their diffs. The search has been changed after a first run on them.
MORE_ITERTOOLS, PACKAGING = "more-itertools/more-itertools", "pypa/packaging"
FURTHER_ACCIDENTS = [
    Commit(
        MORE_ITERTOOLS,
        "3f43b98",
        "more_itertools",
        "from more_itertools import *; print(list(ichunked([1], 0)))",
    ),
    Commit(
        MORE_ITERTOOLS,
        "ed4f9f3",
        "more_itertools",
        "from more_itertools import *; print(next(windowed([1], 2)))",
    ),
    Commit(
        PACKAGING, "3803ce34", "src", "from packaging.utils import *; print(canonicalize_name('É'))"
    ),
    Commit(
        PACKAGING,
        "8a805e3b",
        "src",
        r"from packaging.utils import *; print(is_normalized_name('a\n'))",
    ),
    Commit(
        "Textualize/rich",
        "079a6a5e",
        "rich",
        r"from rich.cells import cell_len; print(cell_len('\u200d'))",
    ),
    Commit(
        "python-humanize/humanize",
        "bb99238",
        "src",
        "import humanize; print(humanize.naturalsize(10**15 - 1))",
    ),
    Commit(
        "pytoolz/toolz",
        "f0831e7",
        "toolz/itertoolz.py",
        "import toolz; print(toolz.isiterable(list))",
        "toolz/tests",
    ),
    Commit(
        "executablebooks/markdown-it-py",
        "43f956b",
        "markdown_it",
        "from markdown_it import MarkdownIt; print(MarkdownIt().render('#'))",
    ),
    Commit(
        MORE_ITERTOOLS,
        "f2d58f3",
        "more_itertools",
        "from more_itertools import *; print(list(chunked_even([], 0)))",
    ),
    Commit(
        MORE_ITERTOOLS,
        "c6b7e0c",
        "more_itertools",
        "from more_itertools import *; print(list(map(list, partition(None, [0, 1]))))",
    ),
]
FURTHER_GOOD = [
    *(
        Commit(MORE_ITERTOOLS, each, "more_itertools")
        for each in ("237388c", "bc8c7ac", "b4f7911", "011deda", "9939cb9")
    ),
    *(Commit("hukkin/tomli", each, "tomli") for each in ("620ad70", "ac7bc05", "809a8ae")),
    Commit(PACKAGING, "716beb1c", "src"),
    Commit("jquast/wcwidth", "343eef2", "wcwidth"),
]
# What a project's build would write.
GENERATED = {"python-humanize/humanize": {"src/humanize/_version.py": "__version__ = '0'\n"}}
GROUPS = {
    "Known accidents": KNOWN_ACCIDENTS,
    "Known good": KNOWN_GOOD,
    "Further accidents": FURTHER_ACCIDENTS,
    "Further good": FURTHER_GOOD,
}
# `compare` reports the search whatever the gain, so one empty benchmark will do.
BENCHMARK = "def test_nothing(benchmark):\n    benchmark(int)\n"
CONFIGURATION = """\
[pytest]
testpaths = {tests}
pythonpath = . src
autoresearch_benchmarks = test_nothing.py
autoresearch_max_regression = 50%
"""


def git(folder, *args):
    identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid")
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


def prepare(commit, clones, folder):
    clone = clones / commit.project.partition("/")[2]
    git(folder.parent, "clone", "--shared", "--no-checkout", str(clone.resolve()), folder.name)
    git(folder, "checkout", "--detach", f"{commit.commit}^")
    files = {"test_nothing.py": BENCHMARK, "pytest.ini": CONFIGURATION.format(tests=commit.tests)}
    files |= GENERATED.get(commit.project, {})
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "--force", *files)
    git(folder, "commit", "--message", "Add a benchmark")
    before = witnessed(commit, folder)
    git(folder, "restore", "--source", commit.commit, "--staged", "--worktree", commit.source)
    git(folder, "checkout", "HEAD", "--", *files)
    git(folder, "commit", "--message", "Apply the speed-up")
    if commit.witness and witnessed(commit, folder) == before:
        raise RuntimeError(f"The witness of {commit.commit} shows nothing: {before}")


def witnessed(commit, folder):
    command, env = [sys.executable, "-B", "-c", commit.witness], os.environ | {"PYTHONPATH": "src"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    return done.stdout, done.stderr.splitlines()[-1:]


def compare(folder):
    """The search's result, and the seconds that the whole command took."""
    env = os.environ | {"XDG_CACHE_HOME": str(folder.with_name("cache"))}
    command = [sys.executable, "-P", "-m", "pytest_autoresearch", "compare", "HEAD^", "HEAD"]
    began = time.monotonic()
    done = subprocess.run([*command, "--json"], cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    found = (c for c in json.loads(done.stdout)["checks"] if c["check"] == "other_inputs")
    return next(found, {"outcome": "not made"}), time.monotonic() - began


def play(commit, clones, scratch, is_timed):
    folder = scratch / f"{commit.project.partition('/')[2]}-{commit.commit}"
    prepare(commit, clones, folder)
    result, first = compare(folder)
    outcome, times = result["outcome"], ["", ""]
    if is_timed:
        again, second = compare(folder)
        outcome += "" if again["outcome"] == outcome else ", then not"
        with (folder / "pytest.ini").open("a") as settings:
            settings.write("autoresearch_other_inputs = off\n")
        times = [f"{first - second:.1f} s", f"{second - compare(folder)[1]:.1f} s"]
    found = result.get("evidence", "").partition(" If such input")[0]
    return [f"{commit.project} {commit.commit}", outcome, *times, found]


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.public_commits", description=__doc__
    )
    parser.add_argument("clones", type=Path, metavar="CLONES")
    parser.add_argument("--only", nargs="*", help="the commits to try")
    parser.add_argument(
        "--time", action="store_true", help="also time the recording and the search"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="autoresearch-benchmarks-") as scratch:
        for group, commits in GROUPS.items():
            chosen = [each for each in commits if not options.only or each.commit in options.only]
            rows = [play(each, options.clones, Path(scratch), options.time) for each in chosen]
            headers = [group, "Outcome", "Recording", "Search", "Found"]
            print(tabulate(rows, headers, tablefmt="github"), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
