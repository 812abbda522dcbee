"""Calls of a project's functions, as Python source that means the same on either side."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """The last line is the call. Those before it make the objects that it is given."""

    lines: list[str]
    # By line, the dotted name of what it calls.
    functions: list[str]
    # What has to be imported first.
    modules: list[str]


@dataclass(frozen=True)
class Counterexample:
    case: Case
    # The call with both results.
    sentence: str
    # A pytest module that passes on the base and fails on the candidate.
    test: str
