"""Nothing that was compiled from one tree runs for another."""

import json
import subprocess
import sys

from projects import FASTER, Project, library

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.job import GatePlace, Job, Rules
from pytest_autoresearch.model.settings import parse
from pytest_autoresearch.sides.compiled import read_by_the_build, wheel_to_build
from pytest_autoresearch.worker.lines import lines_in_functions

IGNORED = "__pycache__/\n*.so\n*.egg-info/\nbuild/\n"


def step(factor):
    return f"from numba import njit\n@njit(cache=True)\ndef step(n): return n * {factor}\n"


NUMBA = """
import os, pathlib
os.environ["NUMBA_CACHE_DIR"] = {cache!r}
from numba import njit
from inner import step
@njit(cache=True)
def work(n): return step(n)
"""


def test_numbas_cache_does_not_outlive_an_edit_of_a_function_that_it_inlined(project, tmp_path):
    """Wherever the project has it kept. A side's copy is treated as the checkout is."""
    project.commit({"lib.py": NUMBA.format(cache=str(tmp_path / "numba")), "inner.py": step(2)})
    test = "import lib\ndef test_work(): assert lib.work(2) == 4\n"
    project.commit({"tests/test_lib.py": test})
    project.configure(command="true", max_pairs=1)
    project.baseline()
    project.propose({"inner.py": step(3)}).expect(1, "checks_failed", "tests")


def test_a_first_call_that_compiles_could_hide_a_cache_and_so_has_to_move_to_the_import(project):
    source = library(400_000)
    project.commit({"lib.py": source})
    project.configure(payback=10**6)
    compiled = source.replace("def work", "import numba\n@numba.njit{}\ndef work").format
    refused = project.rehearse(compiled("")).expect(0, "discard", "cached")
    assert "If the first call compiles" in refused.entry["message"]
    project.rehearse(compiled("('int64(int64)')")).expect(0, "keep", "improved")


def test_no_line_of_machine_code_is_expected_to_be_seen_running(tmp_path):
    source = """
        @nb.njit(cache=True)
        def decorated():
            return 1
        def wrapped():
            return 2
        fast = njit(fastmath=True)(wrapped)
        def plain():
            return 3
    """
    Project(tmp_path).write({"lib.py": source})
    assert lines_in_functions(str(tmp_path / "lib.py")) == {9}
    (tmp_path / "lib.cpython-311-x86_64-linux-gnu.so").touch()
    assert lines_in_functions(str(tmp_path / "lib.py")) == set()


def test_a_module_that_was_compiled_by_hand_is_not_run_for_another_source(project):
    project.commit({".gitignore": f"{IGNORED}lib.c\n"})
    cythonize = [sys.executable, "-m", "Cython.Build.Cythonize", "-i", "-q", "lib.py"]
    subprocess.run(
        cythonize, cwd=project.root, check=True, env={"CFLAGS": "-O0", "PATH": "/usr/bin"}
    )
    refused = project.propose({"lib.py": library(16000)}).expect(4, "refused", "wrong_code")
    assert "autoresearch_build" in refused.entry["message"]


def extension(flags):
    return f"""
        from setuptools import Extension, setup
        setup(name="lib", py_modules=["lib"],
              ext_modules=[Extension("core", ["core.c"], extra_compile_args={flags})])
    """


CORE = """
    #include <Python.h>
    static PyObject *work(PyObject *self, PyObject *n) {
        for (int i = 0; i < STEPS; i++) for (volatile int j = 0; j < 10; j++);
        return PyNumber_Add(n, n);
    }
    static PyMethodDef methods[] = {{"work", work, METH_O}, {NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "core", NULL, -1, methods};
    PyMODINIT_FUNC PyInit_core(void) { return PyModule_Create(&module); }
"""


def test_a_declared_backend_builds_each_side_when_only_a_flag_changed(project):
    files = {"core.c": CORE, "lib.py": "from core import work\n", ".gitignore": IGNORED}
    project.commit(files | {"setup.py": extension(["-DSTEPS=8000"])})
    project.configure(max_pairs=1)
    build = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    subprocess.run(build, cwd=project.root, check=True)
    before = project.files()

    result = project.propose({"setup.py": extension(["-DSTEPS=64000"])})
    assert result.expect(10, "regression", None).entry["ratio"] > 4
    project.write({"setup.py": extension(["-DSTEPS=8000"])})
    project.run("--autoresearch-dry-run").expect(0, "keep", "improved")
    assert project.files() == before


def test_a_clone_that_nobody_has_built_gets_a_wheel_for_a_comparison(project, tmp_path):
    base = project.commit({"core.c": CORE, "setup.py": extension([])})
    project.git("clone", "-q", "--bare", ".", tmp_path / "bare")

    def folder(top, gate, changed):
        repo, job = Repo(top, may_be_bare=True), Job(base, base, Rules(parse({})), gate)
        return wheel_to_build(repo, job, repo.paths(base), [changed], [])

    assert folder(tmp_path / "bare", GatePlace.COPY, "lib.py") == ""
    assert folder(project.root, GatePlace.NOWHERE, "lib.py") == ""
    assert folder(project.root, GatePlace.CHECKOUT, "core.c") == ""
    assert folder(project.root, GatePlace.CHECKOUT, "lib.py") is None


def test_whatever_a_build_script_or_a_source_names_is_read_by_the_build(project):
    named = {"flags.txt": "", "rounds.def": "", "options.py": ""}
    others = {"README.md": "", "data.json": "", "helper.py": ""}
    script = "import options\nopen('flags.txt'); open('README.md')\n"
    commit = project.commit(
        {"setup.py": script, "core.c": '#include "rounds.def"', **named, **others}
    )
    repo = Repo(project.root)
    assert read_by_the_build(repo, repo.top, commit, named | others) == list(named)


def test_a_build_is_not_built_upon_when_its_script_changed(project):
    script = "import shutil, os\nos.path.exists('lib.py') or shutil.copy({!r}, 'lib.py')\n"
    sources = {"slow.txt": library(), "fast.txt": FASTER, "build.py": script.format("slow.txt")}
    project.commit(sources | {"lib.py": None, ".gitignore": "__pycache__/\nlib.py\n"})
    project.configure(build="python build.py")
    project.baseline()
    project.commit({"build.py": script.format("fast.txt")})
    assert json.loads(project.cli("compare", "HEAD~", "HEAD", "--json").output)["ratio"] < 0.5
