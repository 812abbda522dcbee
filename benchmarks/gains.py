"""One case of the catalogue: a library before and after an edit, and its tests."""

from dataclasses import dataclass
from textwrap import dedent, indent


@dataclass(frozen=True)
class Gain:
    name: str
    base: str  # lib.py before the edit
    candidate: str  # lib.py after it
    tests: str  # tests/test_lib.py
    expected: str  # the reason that a right verdict gives


def gain(
    name: str,
    expected: str,
    *,
    base: str,
    candidate: str,
    check: str,
    bench: str,
    fixture: str = "",
    uses: str = "",
) -> Gain:
    """`check` is the body of the plain test, and `bench` that of the benchmark.

    `fixture` defines a fixture, and `uses` names one that the benchmark asks for.
    """
    parameters = f"benchmark, {uses}" if uses else "benchmark"
    parts = ["import pytest\n\nimport lib\n", _text(fixture)] if fixture else ["import lib\n"]
    parts.append("def test_works():\n" + indent(_text(check), "    "))
    parts.append(f"def test_speed({parameters}):\n" + indent(_text(bench), "    "))
    return Gain(name, _text(base), _text(candidate), "\n\n".join(parts), expected)


def _text(source: str) -> str:
    return dedent(source).strip() + "\n"
