"""Several pairs at once."""

import os

import pytest
from projects import FASTER

TESTS = """
    import os, pathlib, lib
    def test_speed(benchmark):
        {}
        benchmark(lib.work, 5)
"""
CONFTEST = """
    import os, tempfile
    def pytest_unconfigure():
        with open(os.environ["SEEN"], "a") as seen:
            print(os.path.basename(tempfile.gettempdir()), file=seen)
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is only one CPU")
@pytest.mark.parametrize(
    ("statement", "setting", "has_lanes"),
    [
        ("pass", "cpus=2", True),
        ("pass", "cpus=1", False),
        ("pathlib.Path('scratch.log').write_text('')", "cpus=2", False),
        ("os.environ['AUTORESEARCH_SIDE']", "cpus=2", False),
    ],
)
def test_only_self_contained_benchmarks_run_in_several_pairs(
    every_pair, project, tmp_path, statement, setting, has_lanes
):
    project.commit({"tests/test_lib.py": TESTS.format(statement), "tests/conftest.py": CONFTEST})
    env = {"SEEN": str(tmp_path / "seen")}
    project.rehearse(FASTER, f"-oautoresearch_{setting}", env=env).expect(0, "keep", "improved")
    assert ("a1" in (tmp_path / "seen").read_text().split()) == has_lanes
