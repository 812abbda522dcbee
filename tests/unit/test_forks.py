"""Whose fault a crash in a forked process is."""

from types import SimpleNamespace

import pytest

from pytest_autoresearch.model.outcomes import Status
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee import forks
from pytest_autoresearch.referee.resources import Resources


@pytest.mark.parametrize(
    ("attempts", "expected", "forks_next_time"),
    [
        ("keep", "keep", True),
        ("crash crash", "crash", True),
        ("crash keep crash", "keep", False),
        ("crash keep keep", "crash", True),
        ("crash discard", "discard", True),
    ],
    ids=["no crash", "afresh too", "only in a fork", "now and then", "a loser"],
)
def test_a_fork_is_to_blame_only_if_it_crashes_again(tmp_path, attempts, expected, forks_next_time):
    pending, forked = attempts.split(), []

    def attempt(_, may_fork):
        forked.append(may_fork)
        status = Status(pending.pop(0))
        crashed = [SimpleNamespace(is_forked=may_fork)] if status == Status.CRASH else []
        return Verdict(status, None, ""), crashed

    resources = Resources(None, tmp_path / "tree", None, None, lambda _: None)
    assert forks.unless_to_blame(attempt, resources).status == expected
    assert forked == [True, False, True][: len(attempts.split())]
    pending.append("keep")
    forks.unless_to_blame(attempt, resources)
    assert forked[-1] == forks_next_time
