"""Commands, whole tests, coroutines and CodSpeed's forms as benchmarks."""

import shlex
import subprocess

import pytest
from projects import FASTER, TESTS, Project, library, with_plugins

REGRESSION = (10, "regression", None)
MUCH_SLOWER = {"lib.py": library(100_000)}
TOOL = "import time\ndef main():\n    time.sleep({})\n    print({!r})\n".format


def slowed(result):
    rows = result.expect(*REGRESSION).entry["benchmarks"]
    return sorted(test.rpartition("::")[2] for test, row in rows.items() if row["ratio"] > 3)


def test_a_console_script_is_timed_where_there_is_no_test(tmp_path):
    files = {
        "pyproject.toml": '[project]\nname = "tool"\nscripts = {tool = "tool.cli:main"}\n',
        "src/tool/__init__.py": "",
        "src/tool/cli.py": TOOL(0.15, "a"),
    }
    project = Project.create(tmp_path / "project", files)
    checks = "checks=! grep -r forbidden src --include=*.py"
    started = project.cli("init", "faster", "--command", "tool --all", "--set", checks)
    assert started.code == 0, started.output

    def attempt(source):
        project.write({"src/tool/cli.py": source})
        return project.run()

    wrong = attempt(TOOL(0, "b")).expect(1, "checks_failed", "answers")
    assert "stdout.lines[0]: 'a' != 'b'" in wrong.entry["message"]
    writing = attempt(TOOL(0, "a") + "    open('out', 'w').write('b')")
    assert "len(files): 0 != 1" in writing.expect(1, "checks_failed", "answers").entry["message"]
    failing = attempt(TOOL(0, "a") + "    return 3").expect(1, "checks_failed", "answers")
    assert "exit code 3" in failing.entry["message"]
    attempt(TOOL(0, "forbidden")).expect(1, "checks_failed", "checks")
    kept = attempt(TOOL(0, "a")).expect(0, "keep", "improved")
    assert list(kept.entry["benchmarks"]) == ["command::tool --all"]


def test_a_command_that_cannot_start_or_runs_the_checkouts_code_is_refused(project):
    missing = project.run("-o", "autoresearch_command=no-such-program")
    assert "not on PATH" in missing.expect(1, "refused", "base_fails").output
    project.commit({"run.py": f"import sys; sys.path.insert(0, '{project.root}'); import lib"})
    project.run("-o", "autoresearch_command=python run.py").expect(4, "refused", "wrong_code")


def test_whole_tests_get_fresh_fixtures_whose_time_is_left_out(project):
    tests = """
        import time, unittest, pytest, lib

        @pytest.fixture(scope="module")
        def once():
            assert not hasattr(lib, "was_set_up")
            lib.was_set_up = True

        @pytest.fixture
        def items(once):
            time.sleep(0.01)
            return [5]

        def test_named(items): assert lib.work(items.pop()) == 10

        @pytest.mark.benchmark
        class TestMarked:
            def test_method(self):
                assert not vars(self)
                self.result = lib.work(5)

        class Case(unittest.TestCase):
            def setUp(self): self.items = [5]
            def test_case(self): lib.work(self.items.pop())

        def test_neither(): lib.work(5)
    """
    project.commit({"tests/test_lib.py": tests})
    names = ("test_named", "TestMarked", "Case::test_case")
    project.configure(benchmarks=" ".join(f"tests/test_lib.py::{name}" for name in names))
    assert slowed(project.propose(MUCH_SLOWER)) == ["test_case", "test_method", "test_named"]


def test_the_gate_finds_every_way_of_being_a_benchmark(project):
    tests = """
        import pytest, lib

        @pytest.mark.benchmark
        def test_marked(): lib.work(5)

        def test_codspeed(codspeed_benchmark): assert codspeed_benchmark(lib.work, 5) == 10

        def fetch(request): return request.getfixturevalue("benchmark")
        def test_fetched(request): fetch(request)(lib.work, 5)

        def test_plain(): lib.work(5)
    """
    project.commit({"tests/test_lib.py": tests})
    result = project.propose(MUCH_SLOWER, env=with_plugins("pytest_codspeed.plugin"))
    assert slowed(result) == ["test_codspeed", "test_fetched", "test_marked"]


def test_a_suite_that_is_collected_only_under_codspeed_is_measured(project):
    conftest = """
        def pytest_ignore_collect(collection_path, config):
            return collection_path.name == "test_perf.py" and not config.getoption("--codspeed")
    """
    perf = "import lib\ndef test_perf(benchmark): benchmark(lib.work, 5)"
    project.commit({"tests/conftest.py": conftest, "tests/test_perf.py": perf})
    result = project.propose(MUCH_SLOWER, env=with_plugins("pytest_codspeed.plugin"))
    assert slowed(result) == ["test_perf", "test_speed"]


def test_coroutines_are_awaited_whatever_runs_the_test(project):
    tests = """
        import asyncio, anyio, pytest, lib

        async def slow(n):
            await anyio.sleep(0)
            return lib.work(n)

        def test_plain(benchmark): assert asyncio.run(benchmark(slow, 5)) == 10
        def test_lambda(benchmark): assert benchmark(lambda: slow(5)) == 10

        @pytest.mark.asyncio
        async def test_asyncio(benchmark):
            questions, answers = asyncio.Queue(), asyncio.Queue()
            async def serve():
                while True: answers.put_nowait(lib.work(await questions.get()))
            async def ask():
                questions.put_nowait(5)
                return await answers.get()
            server = asyncio.create_task(serve())
            assert await benchmark(ask) == 10
            server.cancel()

        @pytest.mark.asyncio
        async def test_gather(benchmark):
            assert await benchmark(lambda: asyncio.gather(slow(1), slow(2))) == [2, 4]

        @pytest.mark.anyio
        async def test_anyio(benchmark): assert await benchmark(slow, 5) == 10

        @pytest.mark.asyncio
        @pytest.mark.benchmark
        async def test_whole(): await slow(5)
    """
    project.commit({"tests/test_lib.py": tests})
    env = with_plugins("pytest_asyncio.plugin", "anyio.pytest_plugin")
    assert slowed(project.propose(MUCH_SLOWER, env=env)) == [
        *("test_anyio[asyncio]", "test_anyio[trio]", "test_asyncio"),
        *("test_gather", "test_lambda", "test_plain", "test_whole"),
    ]


ODD_IDS = """
import pytest
@pytest.mark.parametrize("text", ["it's  <a> $HOME", "fine"])
def test_red(text): assert text == "fine"
@pytest.mark.parametrize("text", ['it\\'s "a  [b]" \\\\ `$HOME`'])
def test_slow(text): [work(2) for _ in range(40)]
"""


def test_the_commands_that_init_suggests_work_in_a_shell(project, tmp_path):
    def pasted(command, program, run):
        """The shell says what it would start, and a warm Python starts that."""
        script = f"""{program}() {{ printf '%s\\n' "$PWD" "$@"; }}; {command}"""
        cwd, *args = subprocess.check_output(
            ["sh", "-c", script], cwd=tmp_path, text=True
        ).splitlines()
        return run(*args, cwd=cwd)

    tests = TESTS.partition("def test_speed")[0] + ODD_IDS
    project.commit({"tests/test_lib.py": tests, "tests/test_a b.py": "import gone"})
    typed = ["init", "it's slow", "--ignore", "tests/test_a b.py", "--set", "editable=lib.py"]
    red = project.cli(*typed).output
    typed += shlex.split(red.partition("what fails, add `")[2].partition("`")[0])
    refused = project.cli("-C", "project", *typed, cwd=tmp_path)
    assert (refused.code, "def test_speed(benchmark):" in refused.output) == (4, True)
    first = next(line for line in refused.output.splitlines() if "--benchmarks" in line)
    started = pasted(first[first.index("autoresearch") :], "autoresearch", project.cli)
    assert started.code == 0, started.output
    assert "May be edited: lib.py" in (document := project.read(".auto/prompt.md"))

    command = started.output.rpartition("edit and run `")[2].partition("`")[0]
    assert command.startswith("cd project && ")
    assert command.partition(" && ")[2] in document
    assert command.partition(" && ")[2] in project.cli("brief").output
    project.write({"lib.py": FASTER})
    assert pasted(command, "pytest", project.pytest).verdict.startswith("keep (improved)")
    (measured,) = project.runs[-1]["benchmarks"]
    assert measured.startswith("tests/test_lib.py::test_slow[it's")


MARKED = """
    import lib, pytest
    @pytest.mark.autoresearch({})
    def test_a(record_metric): record_metric("cost", lib.A)
    def test_b(record_metric): record_metric("cost", lib.B)
"""


def test_a_marker_sets_one_benchmarks_limit_and_weight(project):
    tests = MARKED.format('max_regression="30%", weight=3')
    project.commit({"tests/test_lib.py": tests, "lib.py": "A = B = 100"})
    project.configure(metric="cost")
    passed = project.propose({"lib.py": "A, B = 120, 100"}).expect(0, "pass", None)
    assert passed.entry["metric"] == 115
    assert "held to a marker's own: tests/test_lib.py::test_a (30%)" in passed.entry["notes"][-1]


@pytest.mark.parametrize("mistake", ["weight=0", "max_regression='much'"])
def test_a_mistake_in_the_marker_is_named(project, mistake):
    project.commit({"tests/test_lib.py": MARKED.format(mistake), "lib.py": "A = B = 100"})
    refused = project.run("-o", "autoresearch_metric=cost").expect(4, "refused", "bad_setting")
    assert mistake in refused.entry["message"]
