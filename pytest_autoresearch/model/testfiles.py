"""Which files are tests, going by their names. Workers load this too."""

import fnmatch
from collections.abc import Iterable
from pathlib import PurePath

USUAL_NAMES = ("test_*.py", "*_test.py")
ASV_CONFIG_NAMES = ("asv.conf.json", "asv.conf.jsonc")
TEST_FOLDERS = frozenset({"test", "tests"})
# Some projects keep their own code under these names.
LIKELY_TEST_FOLDERS = frozenset({"testing", "bench", "benches", "benchmark", "benchmarks", "perf"})


def is_conftest(path: str) -> bool:
    return PurePath(path).name == "conftest.py"


def is_test_module(path: str, names: Iterable[str] = USUAL_NAMES) -> bool:
    """`names` are pytest's `python_files`."""
    return any(
        # `python_files = *.py` says nothing of what a file is.
        fnmatch.fnmatch(PurePath(path).name, pattern) and not fnmatch.fnmatch("module.py", pattern)
        for pattern in (*names, "bench_*.py")
    )


def looks_like_a_test(path: str) -> bool:
    """A test module, a conftest, or any file in a folder of tests."""
    is_among_tests = not (TEST_FOLDERS | LIKELY_TEST_FOLDERS).isdisjoint(PurePath(path).parts[:-1])
    return is_among_tests or is_test_module(path) or is_conftest(path)
