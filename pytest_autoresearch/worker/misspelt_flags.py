"""Flags that nobody defines, and what was probably meant."""

import difflib
from collections.abc import Sequence

import pytest

from pytest_autoresearch.worker import pytest_internals


def undefined(parser: pytest.Parser, args: Sequence[str]) -> list[str]:
    """The flags that neither pytest nor a plugin loaded so far has added to the parser."""
    unknown = parser.parse_known_and_unknown_args(args)[1]
    return [arg.partition("=")[0] for arg in unknown if arg.startswith("-")]


def first_complaint(parser: pytest.Parser, args: Sequence[str]) -> str:
    """Of an undefined flag that resembles one of ours, if there is any."""
    flag = next(filter(_resembles_ours, undefined(parser, args)), None)
    return complaint(parser, flag) if flag else ""


def _resembles_ours(flag: str) -> bool:
    start = flag.lstrip("-").lower()[: len("autoresearch")]
    return bool(difflib.get_close_matches(start, ["autoresearch"], cutoff=0.8))


def complaint(parser: pytest.Parser, flag: str) -> str:
    nearest = difflib.get_close_matches(flag.lower(), pytest_internals.defined_flags(parser), n=1)
    advice = f"Did you mean {nearest[0]}?" if nearest else "`pytest --help` lists the flags."
    return f"There is no flag {flag}. {advice}"
