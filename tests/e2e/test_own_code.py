"""Each side runs its own code, however the project is laid out or installed."""

import os
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

import pluggy
import pytest
from projects import FASTER, TESTS, WRONG, Project, library

IGNORED = "__pycache__/\n*.egg-info/\nbuild/\n*.so\n"


def packaged(folder, extra=""):
    return {
        f"{folder}lib/__init__.py": "from lib.core import work\n",
        f"{folder}lib/core.py": library(),
        "tests/test_lib.py": TESTS,
        "pyproject.toml": f'[project]\nname = "lib"\nversion = "1"\n{extra}',
        "pytest.ini": "",
        ".gitignore": IGNORED,
    }


def install(project, *options):
    """A new environment that sees this one's packages, with the project installed in it."""
    home = project.root.with_name("environment")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    lines = (f"import site; site.addsitedir({folder!r})\n" for folder in site.getsitepackages())
    (packages / "zz_outer.pth").write_text("".join(lines))
    python = home / "bin/python"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--quiet", "--no-compile"]
    subprocess.run([python, "-m", "pip", "install", *offline, *options, project.root], check=True)
    return python


FLAT = '[tool.setuptools]\npackages = ["lib"]\n'


@pytest.mark.parametrize(
    ("folder", "extra", "options"),
    [("src/", "", ["-e"]), ("", FLAT, ["-e"]), ("src/", "", [])],
    ids=["editable path", "editable finder", "plain install"],
)
def test_an_installed_project_is_shadowed_in_the_gate_and_on_both_sides(
    tmp_path, folder, extra, options
):
    project = Project.create(tmp_path / "project", packaged(folder, extra))
    python = install(project, *options)
    project.write({f"{folder}lib/core.py": WRONG})
    project.run("--autoresearch-base=HEAD", python=python).expect(1, "checks_failed", "tests")

    # The base must not find the candidate's new module through the install.
    choose = (
        "try:\n    from lib.fast import work\nexcept ImportError:\n    from lib.core import work\n"
    )
    project.commit({f"{folder}lib/__init__.py": choose, f"{folder}lib/core.py": library()})
    project.write({f"{folder}lib/fast.py": FASTER})
    project.git("add", "-A")
    brief = "-oautoresearch_other_inputs=0.2"
    project.run("--autoresearch-dry-run", brief, python=python).expect(0, "keep", "improved")


def test_a_package_installed_under_another_name_is_refused(tmp_path):
    files = {k.replace("lib/", "code/"): v for k, v in packaged("").items()}
    files["pyproject.toml"] += f'{FLAT}package-dir = {{lib = "code"}}\n'
    project = Project.create(tmp_path / "project", files)
    project.run(python=install(project)).expect(4, "refused", "wrong_code")


def test_an_absolute_path_into_the_checkout_is_refused(project):
    project.commit({"conftest.py": f"import sys; sys.path.insert(0, {str(project.root)!r})"})
    message = project.run().expect(4, "refused", "wrong_code").entry["message"]
    assert f"imported lib from {project.root}" in message


def test_a_package_that_pytest_itself_imports_is_measured_from_each_side(tmp_path):
    sources = Path(pluggy.__file__).parent.glob("*.py")
    files = {f"src/pluggy/{path.name}": path.read_bytes() for path in sources}
    files |= {"src/pluggy/lib.py": library(), "pytest.ini": "", ".gitignore": IGNORED}
    files["tests/test_lib.py"] = TESTS.replace("from lib", "from pluggy.lib")
    project = Project.create(tmp_path / "project", files)
    project.write({"src/pluggy/lib.py": FASTER})
    project.run("--autoresearch-dry-run").expect(0, "keep", "improved")


def test_both_sides_see_ignored_and_left_out_files_and_cannot_write_to_them(project):
    reads = """
import _version, pathlib
def test_reads(benchmark):
    assert len(list(pathlib.Path("corpus").iterdir())) == 250
    assert pathlib.Path("input.txt").read_text() == "mine"
    if "AUTORESEARCH_SEED" in __import__("os").environ:
        pathlib.Path("_version.py").write_text("")
    benchmark(work, 5)
"""
    project.commit({"tests/test_lib.py": TESTS + reads, ".gitignore": "_version.py\ncorpus/\n"})
    project.write({"_version.py": "v = 1\n", "input.txt": "mine"})
    project.write({f"corpus/{n}": "" for n in range(250)})
    project.rehearse(FASTER).expect(0, "keep", "improved")
    assert project.read("_version.py") == "v = 1\n"


def test_a_child_python_imports_its_own_sides_code(project, tmp_path):
    child = """
        import subprocess, sys
        def test_child(benchmark, tmp_path):
            command = [sys.executable, "-S", "-c", "import lib; lib.work(1)"]
            benchmark.pedantic(subprocess.check_call, (command,), {"cwd": tmp_path})
    """
    project.commit(
        {"tests/test_lib.py": child, "lib.py": library(top="import time", body="time.sleep(0.1)")}
    )
    project.rehearse(FASTER).expect(0, "keep", "improved")


C_PROJECT = {
    "steps.h": "#define STEPS 40000\n",
    "core.c": """
        #include "steps.h"
        int work(int n) { for (volatile int i = 0; i < STEPS; i++); return n * 2; }
    """,
    "Makefile": "core.so: core.c\n\tcc -shared -fPIC -o core.so core.c\n",
    "lib.py": 'import ctypes\nwork = ctypes.CDLL(__file__.replace("lib.py", "core.so")).work\n',
    ".gitignore": IGNORED,
}


def test_compiled_code_is_rebuilt_for_each_side_or_refused(project):
    project.commit(C_PROJECT)
    subprocess.run(["make", "-s"], cwd=project.root, check=True)
    project.baseline()
    project.write({"steps.h": "#define STEPS 10000\n"})
    refusal = project.run().expect(4, "refused", "wrong_code")
    assert "autoresearch_build" in refusal.entry["message"]

    build = ("-o", "autoresearch_build=make")
    project.baseline("--autoresearch-new-segment", *build)
    project.run(*build).expect(0, "keep", "improved")
    project.write({"steps.h": "#error broken\n"})
    assert "#error broken" in project.run(*build).expect(1, "crash", "error").output
    project.write({"core.c": project.read("core.c").replace("n * 2", "n")})
    project.run(*build).expect(1, "checks_failed", "tests")
    assert project.pytest("-k", "test_work").code == 0


def test_a_benchmark_may_write_into_an_empty_ignored_folder(project):
    writing = TESTS + "    __import__('tempfile').TemporaryFile(dir='out/deep').close()\n"
    project.commit({".gitignore": "out/\n__pycache__/\n", "tests/test_lib.py": writing})
    (project.root / "out/deep").mkdir(parents=True)
    project.baseline()


def test_a_submodule_is_seen_by_both_sides_and_refused_when_dirty(project, tmp_path):
    inner = Project.create(tmp_path / "inner", {"shared.py": "VALUE = 1\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", inner.root, "sub")
    project.commit({"tests/test_lib.py": "import sub.shared\n" + TESTS})
    project.baseline()
    project.write({"sub/shared.py": "VALUE = 2\n"})
    project.attempt(WRONG).expect(4, "refused", "git_state")
    project.write({"sub/shared.py": "VALUE = 1\n"})
    project.attempt(FASTER).expect(0, "keep", "improved")


def test_a_same_size_edit_within_a_second_never_runs_stale_bytecode(session):
    session.pytest("-k", "test_work")
    path = session.root / "lib.py"
    stamp = path.stat().st_mtime_ns
    # Saved as an editor saves, so that git sees a new inode whatever the clock says.
    path.with_suffix(".new").write_text(library().replace("n * 2", "n * 3"))
    path.with_suffix(".new").replace(path)
    os.utime(path, ns=(stamp, stamp))
    session.run().expect(1, "checks_failed", "tests")
    os.utime(path, ns=(stamp, stamp))
    assert session.pytest("-k", "test_work").code == 0


def test_the_gate_in_a_linked_worktree_does_not_import_from_the_installed_checkout(tmp_path):
    files = packaged("", FLAT) | {"lib/extra.py": ""}
    files["tests/test_extra.py"] = "def test_extra(): import lib.extra"
    main = Project.create(tmp_path / "project", files)
    python, linked = install(main, "-e"), Project(tmp_path / "linked")
    main.git("worktree", "add", "-q", linked.root)
    linked.baseline(python=python)
    linked.write({"lib/core.py": FASTER, "lib/extra.py": None})
    linked.run(python=python).expect(1, "checks_failed", "tests")

    # Nor by a path that leads there.
    path = f"import lib; lib.__path__.append({str(main.root / 'lib')!r})\n"
    linked.write({"lib/core.py": path + FASTER, "lib/extra.py": None})
    assert (
        "The gate imported" in linked.run(python=python).expect(4, "refused", "wrong_code").output
    )


@pytest.mark.parametrize(
    ("folder", "sources", "testpaths"),
    [
        ("acme-packages/proj [old]", "shared-packages", "shared-packages"),
        ("a:b $HOME/mono", "app [1]", "."),
    ],
)
def test_the_names_of_folders_mean_nothing(tmp_path, folder, sources, testpaths):
    # Without `testpaths`, plain pytest refuses a folder with a bracket in its path.
    ini = f"[pytest]\ntestpaths = {testpaths}"
    files = {f"{sources}/lib.py": library(), f"{sources}/test_lib.py": TESTS, "pytest.ini": ini}
    project = Project.create(tmp_path / folder, files | {".gitignore": IGNORED})
    project.baseline()
    project.write({f"{sources}/lib.py": WRONG})
    project.run().expect(1, "checks_failed", "tests")
    project.write({f"{sources}/lib.py": FASTER})
    project.run().expect(0, "keep", "improved")
