"""Real projects' pytest configurations, and every form of benchmark."""

import json

import pytest
from projects import ALL_PLUGINS, FASTER, TESTS, WRONG, Project, library


def test_the_users_plugins_and_options_work_in_the_gate_and_spare_the_workers(project):
    reads_stats = """
def test_stats(benchmark, request):
    assert request.config.getoption("--size") == "3"
    benchmark(work, 5)
    assert benchmark.stats["mean"] > 0 and benchmark.stats.stats.rounds >= 1
"""
    ini = """
        [pytest]
        pythonpath = .
        addopts = -n 1 --cov=lib --benchmark-disable --timeout=100 --strict-config --size=3
        filterwarnings = error
    """
    conftest = "def pytest_addoption(parser): parser.addoption('--size')"
    project.commit(
        {"tests/test_lib.py": TESTS + reads_stats, "pytest.ini": ini, "conftest.py": conftest}
    )
    result = project.rehearse(FASTER, "-x", "--junitxml=report.xml", env=ALL_PLUGINS)
    result.expect(0, "keep", "improved")
    assert len(result.entry["benchmarks"]) == 2
    assert 'tests="3"' in project.read("report.xml")
    assert "lib.py" in result.output.partition("autoresearch ==")[0]


def test_a_coverage_threshold_that_only_the_candidate_misses_is_its_fault(project):
    uncovered = FASTER + "def unused():\n    return 1\n"
    project.rehearse(uncovered, "-p", "pytest_cov", "--cov=lib", "--cov-fail-under=100").expect(
        1, "checks_failed", "tests"
    )


def test_a_coverage_threshold_that_head_misses_too_is_not_the_candidates_fault(project):
    project.commit({"lib.py": library() + "def unused():\n    return 1\n"})
    env = {"PYTEST_ADDOPTS": "-p pytest_cov --cov=lib --cov-fail-under=100"}
    project.rehearse("# A remark.\n" + project.read("lib.py"), env=env).expect(
        1, "refused", "base_fails"
    )


def test_built_in_plugins_may_be_switched_off(project):
    off = [f"-pno:{name}" for name in ("cacheprovider", "faulthandler", "logging")]
    project.baseline(*off, "-o", "filterwarnings=error")


@pytest.mark.parametrize("ids", ["None", "str"], ids=["shortened if long", "in full"])
def test_a_benchmark_whose_id_holds_a_path_is_the_same_on_both_sides(tmp_path, ids):
    by_path = """
import pathlib, pytest
@pytest.mark.parametrize("path", [__file__, pathlib.Path(__file__).parent], ids=IDS)
def test_path(benchmark, path):
    benchmark(work, 6)
"""
    project = Project.create(tmp_path / "café")
    project.commit({"tests/test_lib.py": TESTS + by_path.replace("IDS", ids)})
    project.baseline()
    fitted = library().replace("4000", "100 if n == 5 else 12000")
    entry = project.attempt(fitted).expect(10, "discard", "guard").entry
    assert len(entry["benchmarks"]) == 3


def test_benchmarks_that_the_gate_never_sees_can_be_named(project):
    benchmarks = TESTS + "def test_other(benchmark): benchmark(int)\n"
    pyproject = """
        [tool.pytest.ini_options]
        pythonpath = ["."]
        testpaths = ["tests"]
        addopts = "--benchmark-skip -m 'not slow'"
    """
    files = {"perf/bench_lib.py": benchmarks, "tests/test_lib.py": "def test_nothing(): ..."}
    project.commit(files | {"pytest.ini": None, "pyproject.toml": pyproject})
    assert "autoresearch_benchmarks" in project.run().expect(5, "refused", "no_benchmarks").output

    project.commit(
        {"pyproject.toml": pyproject + '    autoresearch_benchmarks = ["perf", "-k", "speed"]'}
    )
    assert list(project.baseline().entry["benchmarks"]) == ["perf/bench_lib.py::test_speed"]
    project.attempt(FASTER).expect(0, "keep", "improved")
    project.attempt(library(body="1 / 0")).expect(1, "crash", "error")
    project.write({"perf/bench_lib.py": TESTS})
    project.run().expect(4, "refused", "referee_changed")


def test_benchmark_skip_keeps_benchmarks_out_of_the_gate_only(project):
    test = "import lib\ndef test_it(benchmark): assert benchmark(lib.work, 2) == 4"
    project.commit({"tests/test_lib.py": test})
    assert "1 skipped" in project.baseline("--benchmark-skip").output
    project.attempt(WRONG, "--benchmark-skip").expect(1, "checks_failed", "tests")


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="native TOML came with pytest 9")
def test_settings_may_have_native_toml_types(project):
    pyproject = """
        [tool.pytest]
        pythonpath = ["."]
        autoresearch_max_pairs = 1
        autoresearch_allow_caching = true
        autoresearch_editable = ["lib.py"]
    """
    project.commit({"pytest.ini": None, "pyproject.toml": pyproject})
    expected = {"max_pairs": 1, "allow_caching": True, "editable": ["lib.py"]}
    assert project.baseline().entry["rules"]["settings"].items() >= expected.items()


def test_measuring_nothing_is_never_a_pass(project):
    project.commit({"tests/test_lib.py": "def test_it(benchmark): pass"})
    refused = project.run().expect(5, "refused", "no_benchmarks")
    assert "never called `benchmark`" in refused.entry["message"]


FORMS = """
    import gc
    import pytest
    from lib import work

    def test_decorator(benchmark):
        @benchmark
        def result():
            return work(5)
        assert result == 10

    def test_keywords(benchmark):
        assert benchmark(lambda target: work(target), target=5) == 10

    def test_pedantic(benchmark):
        events = []
        def setup():
            events.append("setup")
            return ([5],), {}
        def consume(items):
            events.append("call")
            return work(items.pop())
        assert benchmark.pedantic(consume, setup=setup, rounds=7) == 10
        assert events == ["setup", "call"] * (len(events) // 2) and 2 <= len(events) <= 14

    def test_only_once(benchmark):
        items = [5]
        assert benchmark.pedantic(lambda: work(items.pop())) == 10

    @pytest.mark.benchmark(disable_gc=True)
    def test_gc(benchmark):
        assert benchmark(lambda: (work(5), gc.isenabled())) == (10, False)
        assert gc.isenabled()
"""


@pytest.mark.parametrize("portable", ["0", "fork", "1"], ids=["pinned", "forked", "portable"])
def test_every_form_of_benchmark_is_measured(project, portable):
    project.commit({"tests/test_lib.py": FORMS, "lib.py": library(40000)})
    env = {"AUTORESEARCH_PORTABLE": portable}
    entry = project.rehearse(FASTER, env=env).expect(0, "keep", "improved").entry
    assert [row["ratio"] < 0.5 for row in entry["benchmarks"].values()] == [True] * 5


def test_teardown_and_warm_up_are_respected(project, tmp_path):
    fixture = pytest.importorskip("pytest_benchmark.fixture").BenchmarkFixture
    if "teardown" not in fixture.pedantic.__code__.co_varnames:
        pytest.skip("this pytest-benchmark has no teardown")
    tests = f"""
        import json, os, pytest
        def test_teardown(benchmark):
            events = []
            down = lambda _: events.append("down")
            benchmark.pedantic(events.append, ("call",), teardown=down, rounds=9)
            assert events == ["call", "down"] * (len(events) // 2)

        warm = pytest.mark.benchmark(warmup=True, warmup_iterations=60)
        @pytest.mark.parametrize("n", [pytest.param(1, marks=warm), 0])
        def test_warm(benchmark, n):
            calls = []
            benchmark(lambda: calls.append(sum(range(30000))))
            with open("{tmp_path}/calls" + str(n), "w") as file: json.dump(len(calls), file)
    """
    project.commit({"tests/test_lib.py": tests})
    project.baseline()
    cold, warm = (json.loads((tmp_path / f"calls{n}").read_text()) for n in (0, 1))
    assert warm > cold


def test_a_slow_library_is_imported_by_the_parent_and_not_by_every_worker(project, tmp_path):
    packages, imports = tmp_path / "site-packages", tmp_path / "imports"
    packages.mkdir()
    (packages / "heavy.py").write_text(
        f"import time\nopen('{imports}', 'a').write('x')\ntime.sleep(0.5)"
    )
    project.commit({"tests/test_lib.py": "import heavy\n" + TESTS})
    env = {"PYTHONPATH": str(packages)}
    result = project.rehearse(FASTER, env=env).expect(0, "keep", "improved")
    assert len(imports.read_text()) < 1 + 2 * result.entry["pairs"]


def test_plugins_may_be_loaded_by_their_modules(project):
    env = {"PYTEST_PLUGINS": ""}
    project.baseline("-p", "pytest_benchmark.plugin", "-p", "pytest_autoresearch.plugin", env=env)


def test_with_pytest_ini_among_the_tests_the_project_is_the_folder_above(project):
    moved = {"pytest.ini": None, "tests/pytest.ini": "[pytest]\npythonpath = ..\n"}
    project.commit(moved | {"tests/data.txt": ""})
    project.baseline("tests")
    project.attempt(FASTER, "tests").expect(0, "keep", "improved")
    assert "1 kept" in project.cli("status").output
    assert f"tests` in {project.root}. " in project.run().entry["message"]
    assert project.cli("finalize").code == 0
    project.write({"tests/data.txt": "easier"})
    project.run("tests").expect(4, "refused", "referee_changed")


def test_a_report_file_that_argparse_opens_is_no_collision(project, tmp_path):
    """As pytest-benchmark opened that of --benchmark-json before 5.3."""
    option = "import argparse\ndef pytest_addoption(parser):\n"
    option += "    parser.addoption('--report', type=argparse.FileType('wb'))\n"
    project.commit({"conftest.py": option})
    result = project.rehearse(FASTER, f"--report={tmp_path / 'report'}")
    assert "collide" not in result.expect(0, "keep", "improved").output
