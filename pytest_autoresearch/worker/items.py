"""Which of pytest's items are benchmarks, and how each is known in any process and tree."""

import enum
import fnmatch
import math
import posixpath
import re
import reprlib
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from types import CodeType, FunctionType
from typing import Any

import pytest

from pytest_autoresearch.worker import benchmark_internals, pytest_internals
from pytest_autoresearch.worker.answers.classes import layout_of, package_of
from pytest_autoresearch.worker.protocol import Marker
from pytest_autoresearch.worker.stores import attributes

ID = pytest.StashKey[str]()
_TIMING_FIXTURES = frozenset({"benchmark", "codspeed_benchmark"})
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+| id='\d{6,}'")
_MOST_PARTS, _DEEPEST = 20, 3


def stable_id(nodeid: str, tree: str) -> str:
    """A parameter's id may hold an address, or a path into this tree."""
    name, bracket, case = nodeid.partition("[")
    for spelling in (tree, tree.encode("unicode_escape").decode()):
        case = case.replace(spelling, ".")
    return name + bracket + _ADDRESS.sub("", case)


def identify(items: Sequence[pytest.Item], tree: str) -> None:
    """Before any are deselected or shuffled: those that differ only in an address are numbered."""
    ids = {item.nodeid: stable_id(item.nodeid, tree) for item in items}
    shared, seen = Counter(ids.values()), Counter[str]()
    for nodeid, test in ids.items():
        if shared[test] > 1:
            ids[nodeid] = f"{test[:-1]}{seen[test]}]"
            seen[test] += 1
    for item in items:
        item.stash[ID] = ids[item.nodeid]


def id_of(item: pytest.Item, tree: str) -> str:
    """Another plugin may have renamed it since, as xdist does for a group."""
    known = item.stash.get(ID, "")
    return known if _ADDRESS.search(item.nodeid) and known else stable_id(item.nodeid, tree)


def uses_timing_fixture(item: pytest.Item) -> bool:
    if _TIMING_FIXTURES.intersection(getattr(item, "fixturenames", ())):
        return True
    functions = [getattr(item, "function", None), *pytest_internals.fixture_functions(item)]
    return any(_asks_for_it(f.__code__) for f in functions if isinstance(f, FunctionType))


def _asks_for_it(code: CodeType) -> bool:
    return "getfixturevalue" in code.co_names and not _TIMING_FIXTURES.isdisjoint(code.co_consts)


def uses_a_fixture_of_ours(item: pytest.Item) -> bool:
    return "record_metric" in getattr(item, "fixturenames", ()) or uses_timing_fixture(item)


def is_marked(item: pytest.Item) -> bool:
    return any(marker.name in _TIMING_FIXTURES for marker in item.iter_markers())


def whole_tests(items: Collection[pytest.Item], named: Sequence[str]) -> set[pytest.Item]:
    """Plain tests that are marked, or `named` by a node id which holds no other benchmark."""
    whole = {item for item in items if is_marked(item)}
    for nodeid in named:
        held = [item for item in items if _is_within(item, nodeid)]
        if not any(map(uses_a_fixture_of_ours, held)):
            whole.update(held)
    return {item for item in whole if not uses_a_fixture_of_ours(item)}


def _is_within(item: pytest.Item, nodeid: str) -> bool:
    pattern, _, wanted = nodeid.replace("\\", "/").partition("::")
    file, _, name = item.nodeid.replace("\\", "/").partition("::")
    pattern = posixpath.normpath(pattern)
    in_file = pattern in (file, item.path.as_posix()) or fnmatch.fnmatch(file, pattern)
    return in_file and (name == wanted or name.startswith((f"{wanted}[", f"{wanted}::")))


def marker_of(item: pytest.Item) -> Marker:
    """The nearest marker that gives an option wins."""
    markers = list(item.iter_markers("autoresearch"))
    given = {name: value for marker in reversed(markers) for name, value in marker.kwargs.items()}
    checks: dict[str, Callable[[Any], bool]] = {
        "role": lambda value: str(value).lower() == "guard",
        "answer": lambda value: isinstance(value, bool) or callable(value),
        "exclusive": lambda value: isinstance(value, bool),
        "weight": lambda value: type(value) in (int, float) and 0 < value < math.inf,
        "max_regression": lambda value: type(value) in (str, int, float),
    }
    valid = {name: v for name, v in given.items() if name in checks and checks[name](v)}
    mistakes = [repr(argument) for marker in markers for argument in marker.args]
    mistakes += [f"{name}={value!r}" for name, value in given.items() if name not in valid]
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return Marker(
        is_guard="role" in valid,
        is_exclusive=valid.get("exclusive", False),
        weight=valid.get("weight", 1),
        max_regression=str(valid.get("max_regression", "")),
        mistake=", ".join(mistakes),
        case=f"{zlib.crc32(_by_value(parameters, _DEEPEST + 1).encode(errors='replace')):08x}",
    )


def answer_key(item: pytest.Item) -> Any:
    keys = (m.kwargs["answer"] for m in item.iter_markers("autoresearch") if "answer" in m.kwargs)
    return next(keys, True)


def _by_value(value: Any, depth: int) -> str:
    """Alike in every process, and found without running the project's code."""
    kind = type(value)
    if kind in (str, bytes):
        return f"{value[:1000]!r}{len(value)}"
    if kind is int:
        return hex(value)
    if issubclass(kind, enum.Enum):
        return f"{kind.__name__}.{value._name_}"
    if kind is FunctionType and value.__name__ == "<lambda>":
        return f"{value.__code__.co_firstlineno}{value.__code__.co_code!r}"
    if issubclass(kind, type | FunctionType):
        return str(value.__qualname__)
    if package_of(kind) in sys.stdlib_module_names and not _has_parts(value):
        return _ADDRESS.sub("", repr(value)[:1000])
    parts = [_by_value(part, depth - 1) for part in _parts(value)] if depth else []
    return f"{kind.__name__}({sorted(parts) if issubclass(kind, set | frozenset) else parts})"


def _has_parts(value: object) -> bool:
    return issubclass(type(value), list | tuple | set | frozenset | dict) or bool(attributes(value))


def _parts(value: Any) -> Iterator[object]:
    kind = type(value)
    for container in (list, tuple, set, frozenset, dict):
        if issubclass(kind, container):
            base: Any = container
            yield (size := base.__len__(value))
            # Which members of a set come first is chance.
            if size <= _MOST_PARTS or container not in (set, frozenset):
                held = dict.items(value) if container is dict else base.__iter__(value)
                yield from islice(held, _MOST_PARTS)
            return
    yield from islice(attributes(value).values(), _MOST_PARTS)
    for slot in layout_of(kind).slots.values():
        with suppress(AttributeError):
            yield slot.__get__(value)


def description_of(item: pytest.Item | None, test: str, fixture: Any) -> dict[str, Any]:
    """pytest-benchmark's account of a benchmark, as far as JSON can hold it."""
    if stats := benchmark_internals.stats_of(fixture) if fixture else None:
        return {
            name: _plain(value, _DEEPEST + 1) for name, value in stats.as_dict(stats=False).items()
        }
    callspec, marker = (
        getattr(item, "callspec", None),
        item and item.get_closest_marker("benchmark"),
    )
    return {
        "group": marker.kwargs.get("group") if marker else None,
        "name": item.name if item else test,
        "fullname": test,
        "params": callspec and _plain(callspec.params, _DEEPEST + 1),
        "param": callspec and callspec.id,
        "extra_info": {},
        "options": {},
    }


def _plain(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, bool | str | float):
        return value
    if isinstance(value, int):
        return value if value.bit_length() < 600 else hex(value)
    if depth and isinstance(value, dict):
        return {
            str(_plain(key, 1)): _plain(held, depth - 1) for key, held in islice(value.items(), 100)
        }
    if depth and isinstance(value, list | tuple):
        return [_plain(held, depth - 1) for held in value[:100]]
    try:
        return reprlib.repr(value) if _has_parts(value) else str(value)[:1000]
    except Exception:
        return f"<{type(value).__name__}>"
