"""What is done otherwise on Windows, as far as it can be tried elsewhere."""

import sys
from pathlib import Path

import pytest

from pytest_autoresearch import storage
from pytest_autoresearch.agents import program
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.text import shell_words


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
