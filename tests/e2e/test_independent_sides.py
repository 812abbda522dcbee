"""Sides share nothing by accident."""

import glob
import os
import shlex
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from projects import FASTER, SLOWER, TESTS, WRONG, Project, library, with_plugins

REGRESSION = (10, "regression", None)
# The cost lies in the data that `make` writes, and not in the code that reads it.
MAKER = "def make(): return '1 ' * {}\ndef read(path): return len(open(path).read().split())\n"
SMALL, LARGE = {"lib.py": MAKER.format(5_000)}, {"lib.py": MAKER.format(100_000)}


def notes(result):
    return " ".join(result.entry["notes"])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.parametrize("place", ["fixture", "import"])
def test_a_fixed_port_is_bound_by_one_side_at_a_time(project, place):
    bind = f"socket.create_server(('127.0.0.1', {free_port()}))"
    tests = f"""
        import socket, pytest, lib
        SERVER = {bind if place == "import" else None}
        @pytest.fixture(scope="session")
        def server():
            with SERVER or {bind} as bound:
                yield bound
        def test_speed(benchmark, server): benchmark(lib.work, 5)
    """
    project.commit({"tests/test_lib.py": tests})
    result = project.propose({"lib.py": library(80_000)}).expect(*REGRESSION)
    assert "One side was alive at a time" in notes(result)
    assert "Address already in use" in notes(result)


def test_a_fixed_path_holds_each_sides_own_input(project, tmp_path):
    tests = f"""
        import lib, pathlib
        def test_read(benchmark):
            (path := pathlib.Path("{tmp_path}/input")).write_text(lib.make())
            benchmark(lib.read, path)
        def test_other(benchmark): benchmark(sorted, range(99))
    """
    project.commit({"tests/test_lib.py": tests, **SMALL})
    told = f"in tests/test_lib.py::test_read. Together they collide: both use {tmp_path}/input."
    assert told in notes(project.propose(LARGE).expect(*REGRESSION))


@pytest.mark.parametrize("how", ["setting", "marker"])
def test_exclusive_can_be_asked_for(project, tmp_path, how):
    tests = f"""
        import os, lib, pytest
        @pytest.mark.autoresearch(exclusive={how == "marker"})
        def test_speed(benchmark):
            os.mkdir("{tmp_path}/taken")
            benchmark(lib.work, 5)
            os.rmdir("{tmp_path}/taken")
    """
    project.commit({"tests/test_lib.py": tests})
    project.configure(exclusive=how == "setting")
    result = project.propose({"lib.py": library(80_000)}).expect(*REGRESSION)
    assert "One side was alive at a time" in notes(result)
    assert "collide" not in notes(result)


def test_each_side_has_a_name_and_a_temporary_folder_that_are_no_other_answer(project, tmp_path):
    tests = f"""
        import os, tempfile, lib
        def test_speed(benchmark):
            side, folder = os.environ["AUTORESEARCH_SIDE"], tempfile.gettempdir()
            with open("{tmp_path}/seen", "a") as seen:
                print(side, folder, file=seen)
            benchmark(lambda *_: lib.work(5), side, folder)
    """
    project.commit({"tests/test_lib.py": tests})
    result = project.rehearse(FASTER).expect(0, "keep", "improved")
    seen = dict(line.split() for line in (tmp_path / "seen").read_text().splitlines())
    assert sorted(seen) == ["base", "candidate"]
    assert len(set(seen.values())) == 2
    assert not any(map(os.path.exists, seen.values()))
    assert "One side" not in notes(result)


def test_the_base_never_sees_what_a_gate_made_in_this_run_or_an_earlier_one(project):
    tests = """
        import lib, pathlib
        def test_read(benchmark):
            if not (path := pathlib.Path("data/x")).exists():
                path.parent.mkdir(exist_ok=True)
                path.write_text(lib.make())
            benchmark(lib.read, path)
    """
    project.commit({"tests/test_lib.py": tests, ".gitignore": "data/\n__pycache__/\n", **SMALL})
    project.propose(LARGE).expect(*REGRESSION)
    project.run("--autoresearch-base=HEAD~").expect(*REGRESSION)


def test_a_file_that_only_another_test_makes_is_made_by_each_side(project):
    tests = """
        import lib, pathlib
        def test_make(): pathlib.Path("made").write_text(lib.make())
        def test_read(benchmark): benchmark(lib.read, pathlib.Path("made"))
    """
    project.commit({"tests/test_lib.py": tests, ".gitignore": "made\n__pycache__/\n", **SMALL})
    assert "each side ran all tests first" in notes(project.propose(LARGE).expect(*REGRESSION))


def test_an_outside_file_that_a_run_made_leaves_it_open_until_it_is_touched(project, tmp_path):
    tests = f"""
        import lib, pathlib
        def test_read(benchmark):
            if not (path := pathlib.Path("{tmp_path}/kept")).exists():
                path.write_text(lib.make())
            benchmark(lib.read, path)
    """
    project.commit({"tests/test_lib.py": tests, **SMALL})
    project.configure(max_pairs=1, max_regression="1000%")
    project.commit(LARGE)
    for _ in ("made in this run", "made in an earlier one"):
        result = project.run("--autoresearch-base=HEAD~").expect(11, "undecided", None)
        assert "which a run of the tests made" in result.entry["message"]
    os.utime(tmp_path / "kept", (1e9, 1e9))
    project.run("--autoresearch-base=HEAD~").expect(0, "pass", None)


def test_a_linked_input_that_changes_while_in_use_leaves_it_open(project):
    benchmark = "import os\ndef test_log(benchmark): os.utime('data'); benchmark(int)\n"
    project.commit({"tests/test_lib.py": benchmark, ".gitignore": "data\n__pycache__/\n"})
    project.write({"data": ""})
    project.configure(link="data", max_pairs=1, max_regression="1000%")
    result = project.propose({"lib.py": SLOWER}).expect(11, "undecided", None)
    assert "changed while in use" in result.entry["message"]


def test_measuring_leaves_an_ignored_database_alone(project):
    benchmark = """
        import sqlite3
        def test_insert(benchmark):
            database = sqlite3.connect("big.data", isolation_level=None)
            database.execute("pragma synchronous = off")
            benchmark(database.execute, "insert into rows values (1)")
    """
    project.commit({"perf/bench_db.py": benchmark, ".gitignore": "big.data\n__pycache__/\n"})
    project.configure(benchmarks="perf", max_pairs=2)
    with closing(sqlite3.connect(project.root / "big.data", isolation_level=None)) as database:
        database.execute("create table rows as select zeroblob(5 << 20) as content")
    before = project.files()
    assert project.baseline().entry["pairs"]
    assert project.cli("compare", "HEAD", "HEAD").code == 0
    assert project.files() == before


def test_what_is_too_large_to_copy_may_be_read_and_not_written(project):
    benchmark = """
        import pathlib, pytest
        def test_read(benchmark):
            with pytest.raises(PermissionError, match="is large or linked"):
                pathlib.Path("huge").write_text("")
            assert benchmark(pathlib.Path("huge").stat).st_size == 2**31
    """
    project.commit({"perf/bench_huge.py": benchmark, ".gitignore": "huge\n__pycache__/\n"})
    project.configure(benchmarks="perf", max_pairs=1)
    with (project.root / "huge").open("w") as sparse:
        sparse.truncate(2**31)
    project.baseline()


def test_an_ignored_file_that_a_candidate_overwrote_is_named_and_kept_from_the_base(project):
    reads = "def test_table(): assert open('table').read() == 'mine'\n"
    project.commit({"tests/test_lib.py": TESTS + reads, ".gitignore": "table\n__pycache__/\n"})
    project.write({"table": "mine"})
    result = project.rehearse("open('table', 'w').write('other')\n" + WRONG)
    assert "puts back: table." in notes(result.expect(1, "checks_failed", "tests"))


def test_each_side_gets_its_own_commit_of_a_submodule_or_the_way_to_fetch_it(project, tmp_path):
    local = ("-c", "protocol.file.allow=always")
    inner = Project.create(tmp_path / "inner", {"fast.py": library()})
    project.git(*local, "submodule", "add", "-q", inner.root, "sub")
    project.commit({"lib.py": "from sub.fast import work\n"})
    inner.commit({"fast.py": SLOWER})
    project.git(*local, "submodule", "update", "-q", "--remote")
    project.propose({}).expect(*REGRESSION)

    job = Project(tmp_path / "job")
    project.git("clone", "-q", project.root, job.root)
    refused = job.run("--autoresearch-base=HEAD~").expect(4, "refused", "git_state")
    job.git(*local, *shlex.split(refused.entry["message"].split("`")[1])[1:])
    job.run("--autoresearch-base=HEAD~").expect(*REGRESSION)


@pytest.fixture
def postgresql():
    """The folder of a real server's socket."""
    programs = [*glob.glob("/usr/lib/postgresql/*/bin/initdb"), shutil.which("initdb")]
    if not programs[0]:
        assert not os.environ.get("REQUIRE_POSTGRESQL"), "PostgreSQL is not installed"
        pytest.skip("no PostgreSQL server is installed: there is no initdb")
    # The server refuses to run as root, and a socket's path has to be short.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *args):
            command = [Path(programs[0]).with_name(program), "-D", f"{folder}/data", *args]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=app")
        run("pg_ctl", "start", "-o", f"-F -k {folder} -c listen_addresses=")
        yield folder
        run("pg_ctl", "stop", "--mode=immediate")


@pytest.mark.parametrize("flags", [(), ("--reuse-db",)], ids=["created", "reused"])
def test_django_gives_each_side_a_database(project, postgresql, flags):
    settings = f"""
        DATABASES = {{"default": {{
            "ENGINE": "django.db.backends.postgresql",
            "NAME": "app", "USER": "app", "HOST": "{postgresql}",
        }}}}
    """
    tests = """
        import lib
        import pytest
        from django.db import connection
        from django.test import TestCase
        @pytest.mark.benchmark
        class Case(TestCase):
            def test_whole(self): connection.cursor().execute(lib.QUERY)
        def test_query(benchmark, db):
            # Its lock is held to the end of the test.
            connection.cursor().execute("create table numbers (n int primary key)")
            benchmark(lambda: connection.cursor().execute(lib.QUERY) and None)
    """
    query = "QUERY = 'select count(*) from generate_series(1, {})'".format
    project.commit({"settings.py": settings, "tests/test_lib.py": tests, "lib.py": query(1000)})
    env = with_plugins("pytest_django.plugin")
    result = project.propose({"lib.py": query(100_000)}, "--ds=settings", *flags, env=env)
    assert "One side" not in notes(result.expect(*REGRESSION))
    assert [row["ratio"] > 3 for row in result.entry["benchmarks"].values()] == [True, True]


def test_a_server_that_lost_its_port_to_its_twin_is_noticed(project):
    port = free_port()
    server = f"""
        import socket, lib
        listener = socket.create_server(("127.0.0.1", {port}))
        while True:
            with listener.accept()[0] as client:
                client.sendall(b"%d" % lib.work(5))
    """
    tests = f"""
        import contextlib, socket, subprocess, sys, pytest
        def ask():
            with socket.create_connection(("127.0.0.1", {port})) as connection:
                return connection.recv(9)
        @pytest.fixture
        def server():
            with subprocess.Popen([sys.executable, "server.py"]) as process:
                while True:
                    with contextlib.suppress(OSError):
                        ask()
                        break
                yield
                process.kill()
        def test_ask(benchmark, server): benchmark(ask)
    """
    project.commit({"server.py": server, "tests/test_lib.py": tests})
    result = project.propose({"lib.py": library(400_000)}).expect(*REGRESSION)
    assert "One side was alive at a time" in notes(result)


def test_what_an_ignored_link_leads_to_is_copied_and_named_as_an_input(project, tmp_path):
    benchmark = """
        import pathlib
        def test_read(benchmark):
            pathlib.Path("data/scratch").write_text("theirs")
            benchmark(pathlib.Path("data/input").read_text)
    """
    project.commit({"perf/bench_data.py": benchmark, ".gitignore": "data\n__pycache__/\n"})
    project.configure(benchmarks="perf", max_pairs=1)
    (disk := Project(tmp_path / "disk")).write({"input": "1", "scratch": "mine"})
    (project.root / "data").symlink_to(disk.root)
    assert "read the untracked data/input," in notes(project.baseline())
    assert disk.read("scratch") == "mine"
