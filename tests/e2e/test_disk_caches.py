"""A result that an earlier call left on disk is no gain, whoever keeps it there."""

import pytest
from projects import FASTER, library

MEMO = """
import os
def work(n):
    if not os.path.exists(memo := os.path.join({}, f"memo{{n}}")):
        with open(memo, "w") as file: file.write(str(n * 2))
    with open(memo) as file: return int(file.read())
""".format


def expect_unchecked(result, name):
    message = result.expect(0, "discard", "unchecked").entry["message"]
    assert name in message.partition("Only the candidate uses")[2]


@pytest.mark.parametrize("is_outside", [True, False])
def test_one_that_a_plain_run_of_the_tests_left(project, tmp_path, is_outside):
    project.commit({".gitignore": "__pycache__/\nmemo*\n", "lib.py": library(40_000)})
    ((tmp_path if is_outside else project.root) / "memo5").write_text("10")
    folder = repr(str(tmp_path)) if is_outside else "os.path.dirname(__file__)"
    expect_unchecked(project.rehearse(MEMO(folder)), "memo5")


def test_one_in_a_copy_that_is_built_but_not_what_the_build_made(project):
    ignored = "__pycache__/\nmemo*\n*.made\n"
    project.commit({".gitignore": ignored, "lib.py": library(40_000)})
    project.configure(build="echo 2 > factor.made")
    expect_unchecked(project.rehearse(MEMO("os.path.dirname(__file__)")), "memo5")
    factor = "FACTOR = int(open(__file__.replace('lib.py', 'factor.made')).read())"
    project.rehearse(library(1000, top=factor)).expect(0, "keep", "improved")


def test_one_that_a_library_keeps_in_a_folder_of_its_name(project, tmp_path):
    (packages := tmp_path / "site-packages").mkdir()
    (folder := tmp_path / "keeper").mkdir()
    (packages / "keeper.py").write_text(MEMO(repr(str(folder))))
    project.commit({"lib.py": library(40_000)})
    env = {"PYTHONPATH": str(packages)}
    expect_unchecked(project.rehearse("from keeper import work\n", env=env), "memo5")


def test_a_module_that_only_the_candidate_imports_is_none(project, tmp_path):
    (tmp_path / "helper.py").write_text("")
    (tmp_path / "__pycache__").touch()  # So every import reads the source.
    env = {"PYTHONPATH": str(tmp_path)}
    project.rehearse(library(400, top="import helper"), env=env).expect(0, "keep", "improved")


def test_one_of_a_python_program(project, tmp_path):
    project.commit({"lib.py": library(3_000_000), "tool.py": "import lib; print(lib.work(5))"})
    project.configure(command="python tool.py", checks="true", max_pairs=1)
    args = ("-k", "nothing")
    expect_unchecked(project.rehearse(MEMO(repr(str(tmp_path))), *args), "memo5")
    project.rehearse(FASTER, *args).expect(0, "keep", "improved")


def test_one_of_any_program_in_its_temporary_folder(project):
    project.commit({"tool.sh": "sleep 0.05; echo 10"})
    project.configure(command="sh tool.sh", checks="true", answers="off", max_pairs=1)
    project.write({"tool.sh": 'echo 10 > "$TMPDIR/memo"; cat "$TMPDIR/memo"'})
    expect_unchecked(project.run("--autoresearch-dry-run"), "memo")
