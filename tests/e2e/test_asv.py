"""asv's suites, measured as they are."""

import pytest
from projects import FASTER, TESTS, Project, library

CONFIGURATION = """\ufeff{
    // "benchmark_dir": "benchmarks",
    "project_url": "https://example.invalid/", /* "benchmark_dir": "old" */
    "benchmark_dir": "suite",
}""".replace("\n", "\r\n")
SUITE = """
    import os, warnings
    import lib
    from .inputs import SIZE

    ORDER = []
    def setup(*args): ORDER.append("module")

    class Base:
        def TimeInherited(self, *args): return lib.work(SIZE)

    class Cases(Base):
        params = [[1, 2], ["a b", object()]]
        param_names = ["n", "text"]
        skip_params = [(2, "a b")]
        def setUp(self, n, text):
            assert ORDER.pop() == "module"
            if n == 1 and text != "a b":
                raise NotImplementedError
            warnings.warn("old", DeprecationWarning)

    class Cached:
        number = 1
        params = [3]
        def setup_cache(self):
            with open("made", "x") as file:
                file.write("once")
            return [SIZE]
        def setup(self, cache, n):
            assert (cache, open("made").read()) == ([SIZE], "once")
            open("busy", "x").close()
            self.left = [n]
        def teardown(self, cache, n): os.remove("busy")
        def time_pop(self, cache, n): lib.work(self.left.pop())
        def track_size(self, cache, n): return len(lib.__doc__) * n

    def time_skipped(): assert False
    time_skipped.skip_benchmark = True
    def peakmem_list(): return len([0] * 20_000)
    def mem_list(): assert False
    def timeraw_import(): return "import lib"
"""
FILE = "asv/suite/work.py"


@pytest.fixture
def project(tmp_path):
    files = {
        "lib.py": library(top="'ab'"),
        "tests/test_lib.py": TESTS.partition("def test_speed")[0],
        "pytest.ini": "[pytest]\npythonpath = .\ntestpaths = tests\nfilterwarnings = error\n",
        ".gitignore": "__pycache__/\n",
        "asv/asv.conf.json": CONFIGURATION,
        "asv/suite/__init__.py": "",
        "asv/suite/inputs.py": "SIZE = 5\n",
        FILE: SUITE,
    }
    return Project.create(tmp_path / "project", files)


def names(entry):
    return sorted(test.removeprefix(f"{FILE}::") for test in entry["benchmarks"])


def test_a_suite_is_found_protected_and_timed(project):
    baseline = project.baseline().entry
    assert names(baseline) == [
        *("Base::TimeInherited", "Cached::time_pop[3]"),
        *("Cases::TimeInherited[1-a b]", "Cases::TimeInherited[2-text1]"),
    ]
    assert f"Left out: {FILE}::Cached::track_size, {FILE}::peakmem_list," in str(baseline["notes"])
    assert "mem_list and 1 more" in str(baseline["notes"])

    project.write({"asv/suite/inputs.py": "SIZE = 1\n"})
    project.run().expect(4, "refused", "referee_changed")
    project.git("checkout", ".")
    kept = project.attempt(FASTER).expect(0, "keep", "improved")
    assert names(kept.entry) == names(baseline)


@pytest.mark.parametrize(
    ("metric", "name", "value"),
    [("track_size", "Cached::track_size[3]", 6), ("peak_memory", "peakmem_list", 160_000)],
)
def test_the_metric_chooses_the_kind(project, metric, name, value):
    found = project.baseline("-o", f"autoresearch_metric={metric}").entry
    assert (names(found), found["metric"]) == ([name], pytest.approx(value, rel=0.05))


def test_beside_other_benchmarks_a_suite_has_to_be_named(project):
    project.commit({"tests/test_lib.py": TESTS})
    project.configure(max_pairs=1)

    def measured(words):
        return names(
            project.baseline(
                "--autoresearch-dry-run", "-o", f"autoresearch_benchmarks={words}"
            ).entry
        )

    assert measured(". -k 'speed or pop'") == ["tests/test_lib.py::test_speed"]
    assert measured(f"'{FILE}::Cases::TimeInherited[1-a b]'") == ["Cases::TimeInherited[1-a b]"]
