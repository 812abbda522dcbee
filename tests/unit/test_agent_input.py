"""An agent's program, its note and the ideas that it is given."""

import pytest

from pytest_autoresearch.agents.note import read_note
from pytest_autoresearch.agents.program import runnable
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.ideas import add_idea, read_ideas
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.views.concerns import misread


@pytest.mark.parametrize(
    ("script", "mode", "told"),
    [
        (b"#!/bin/sh\n", 0o644, "chmod \\+x"),
        (b"#!/bin/sh\r\n", 0o755, "CRLF"),
        (b"echo hello\n", 0o755, "does not begin with a `#!` line"),
        (b"#!/no/such/shell\n", 0o755, "names /no/such/shell"),
    ],
)
def test_a_script_that_cannot_start_is_told_why(tmp_path, script, mode, told):
    (tmp_path / "agent").write_bytes(script)
    (tmp_path / "agent").chmod(mode)
    with pytest.raises(AutoresearchError, match=told):
        runnable(tmp_path, ["./agent"], "{prompt}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_note_reads_the_same_with_a_bom_crlf_and_blank_lines(tmp_path, encoding):
    path = tmp_path / "note"
    text = "\ufeff\r\nHypothesis: a set\r\n\r\nDirection = lookups\r\nrevisits_run: #7\r\nIt helps."
    path.write_bytes(text.encode(encoding))
    asi = {"direction": "lookups", "revisits_run": "7", "details": "It helps."}
    assert read_note(path) == ("a set", asi)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_ideas_are_read_and_added_in_the_style_of_their_file(tmp_path, encoding, newline):
    path, text = tmp_path / "ideas.md", "\ufeff# Ideas\n\n- a naïve set\n- a trie"
    path.write_text(text, encoding, newline=newline)
    assert [add_idea(path, idea) for idea in ("A naïve set", "10 µs less")] == [False, True]
    assert read_ideas(path) == ["a naïve set", "a trie", "10 µs less"]
    assert path.read_bytes() == f"{text}\n- 10 µs less\n".replace("\n", newline).encode(encoding)


def test_ideas_in_mixed_encodings_are_read_or_the_line_is_named(tmp_path):
    files = SessionFiles.at(tmp_path)
    files.ideas.parent.mkdir()
    files.ideas.write_bytes(b"- a set\n" + "- a trie\r\n".encode("utf-16-le"))
    assert (read_ideas(files.ideas), misread(files)) == (["a set", "a trie"], [])
    files.ideas.write_bytes("- a set\n- naïve\n".encode("cp1252"))
    assert misread(files)[0].startswith("Line 2 of ideas.md is not UTF-8")
