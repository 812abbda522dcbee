"""What is done otherwise on Windows, as far as it can be tried elsewhere."""

import errno
import io
import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_autoresearch import storage
from pytest_autoresearch.agents import program
from pytest_autoresearch.cli import main as cli
from pytest_autoresearch.git import copies
from pytest_autoresearch.measure.launcher import Worker
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.sides import commands, imports
from pytest_autoresearch.text import shell_words
from pytest_autoresearch.worker import watch


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        yield


def test_backslashes_survive_splitting():
    assert shell_words(r'C:\bin\agent.exe "a b\c" #d') == [r"C:\bin\agent.exe", r"a b\c", "#d"]


def test_a_batch_file_needs_no_first_line_and_never_gets_the_brief_as_an_argument(
    tmp_path, monkeypatch
):
    (script := tmp_path / "agent.CMD").write_text("@echo off\r\n")
    monkeypatch.setattr(program.shutil, "which", lambda *_: str(script))
    assert program.runnable(tmp_path, ["agent", "-p"], "{prompt}") == [str(script), "-p"]
    with pytest.raises(AutoresearchError, match="standard input"):
        program.runnable(tmp_path, ["agent", "{prompt}"], "{prompt}")


def test_a_file_is_replaced_once_its_reader_has_let_go(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 3, Path.replace

    def held(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(Path, "replace", held)
    storage.write_atomically(tmp_path / "state", "new")
    assert ((tmp_path / "state").read_text(), refusals) == ("new", [])


def test_a_script_runs_in_the_bash_of_git_and_writes_utf8(tmp_path, monkeypatch):
    programs, bash = tmp_path / "Git/mingw64/libexec/git-core", tmp_path / "Git/bin/bash.exe"
    monkeypatch.setattr(commands, "run_git", lambda *_: bytes(programs) + b"\n")
    inherited = {"PYTHONIOENCODING": "cp1252"}
    tree = SimpleNamespace(top=tmp_path, rootdir=tmp_path, environment=lambda: inherited)
    children = SimpleNamespace(run=lambda words, env, **_: (words[0], env["PYTHONIOENCODING"][:5]))
    with pytest.raises(Refusal, match=r"checks\.sh needs bash"):
        commands.run_in(tree, children, Path("checks.sh"), timeout=1)
    bash.parent.mkdir(parents=True)
    bash.touch()
    assert commands.run_in(tree, children, Path("checks.sh"), timeout=1) == (str(bash), "utf-8")


def test_a_command_writes_utf8_to_a_pipe(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stderr", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert cli.main(["-C", str(tmp_path / "µ→"), "status"]) == cli.ERROR
    assert "µ→".encode() in pipe.detach().getvalue()


def test_a_package_that_conda_built_on_linux_is_not_from_this_repository(tmp_path, monkeypatch):
    (info := tmp_path / "pip-1.dist-info").mkdir()
    (info / "direct_url.json").write_text('{"dir_info": {}, "url": "file:///home/conda/work"}')
    (info / "METADATA").write_text("Name: pip")
    (info / "RECORD").write_text("pip.py,,")
    (tmp_path / "pip.py").touch()
    monkeypatch.setattr(imports.site, "getsitepackages", lambda: [tmp_path])
    monkeypatch.setattr(imports, "checkout_of", lambda path, tops: path.startswith(tops[0]))
    monkeypatch.chdir(tmp_path)
    assert imports._installed_from([str(tmp_path)]) == {}
    assert imports._installed_from(["/home/conda"]) == {"pip": "pip"}


def test_the_files_that_take_a_calls_output_are_not_where_its_own_are_sought(tmp_path, monkeypatch):
    folders = []
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir=None, **_: folders.append(dir))
    watch.WatchContext(str(tmp_path / "tree"), scratch := str(tmp_path / "scratch"))
    assert folders == [scratch, scratch]


def raising(error):
    def call(*_):
        raise error

    return call


@pytest.mark.parametrize(("file", "code"), [(None, 0), ("a?b", cli.ERROR)])
def test_a_closed_pipe_is_no_error_but_a_bad_file_name_is(tmp_path, monkeypatch, file, code):
    monkeypatch.setattr(cli.SessionFiles, "find", raising(OSError(errno.EINVAL, "Invalid", file)))
    with (tmp_path / "output").open("w") as output:
        monkeypatch.setattr(sys, "stdout", output)
        assert cli.main(["status"]) == code


def test_a_worker_that_closed_its_pipe_has_died(tmp_path):
    closed = OSError(errno.EINVAL, "Invalid")
    channel = SimpleNamespace(send=raising(closed), receive=raising(EOFError), close=lambda: None)
    side = SimpleNamespace(name="base", top=tmp_path, project=SimpleNamespace(scratch=tmp_path))
    worker = Worker(side, SimpleNamespace(end=lambda is_leaving: 3), channel, 0)
    worker.send(None)
    with pytest.raises(AutoresearchError, match="died with exit code 3"):
        worker.receive()


def test_read_only_files_are_removed(tmp_path, monkeypatch):
    def unlink(path, *, dir_fd=None, real=os.unlink):
        if not os.stat(path, dir_fd=dir_fd).st_mode & 0o200:
            raise PermissionError
        real(path, dir_fd=dir_fd)

    (tmp_path / ".git/objects").mkdir(parents=True)
    for name in (".git/objects/pack", ".env"):
        (tmp_path / name).touch(0o444)
    monkeypatch.setattr(os, "unlink", unlink)
    for name in (".git", ".env", "absent"):
        copies.remove(tmp_path / name)
    assert not {".git", ".env"}.intersection(os.listdir(tmp_path))
