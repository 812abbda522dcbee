"""An agent's program and its note."""

import pytest

from pytest_autoresearch.agents.note import read_note
from pytest_autoresearch.agents.program import runnable
from pytest_autoresearch.model.errors import AutoresearchError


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
