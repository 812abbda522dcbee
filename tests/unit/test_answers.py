import array
import collections
import contextlib
import copy
import dataclasses
import datetime
import enum
import functools
import io
import itertools
import logging
import math
import os
import re
import sqlite3
import subprocess
import sys
import threading
import time
import types
import uuid
import weakref
import zlib
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_autoresearch.model.answers import Answer
from pytest_autoresearch.stats.answers import compare
from pytest_autoresearch.stats.floats import as_setting
from pytest_autoresearch.worker.answers import forked
from pytest_autoresearch.worker.answers.files import WrittenFiles
from pytest_autoresearch.worker.answers.look import FIRST, WHOLE, Limits, look
from pytest_autoresearch.worker.answers.reader import NEEDS_CODE, NEEDS_DEVICE, TOO_LARGE

Color = enum.Enum("Color", "RED GREEN")
Pair = collections.namedtuple("Pair", "left right")
Record = types.SimpleNamespace
# A busy machine must not turn a slow child into a hung one.
SMALL = Limits(FIRST.size, 60)


def answer(value, limits=WHOLE, key=None, **others):
    return Answer.from_bytes(look(value, others, {}, limits, key))


def compared(base, candidate, base_again=None, tolerance=1e-9, limits=WHOLE):
    base, candidate = (v if type(v) is Answer else answer(v, limits) for v in (base, candidate))
    further = [] if base_again is None else [(answer(base_again), candidate)]
    return compare(base, candidate, tolerance, further)


def difference(*sides, **how):
    """The first, of answers that could be read whole."""
    found = compared(*sides, **how)
    assert found.unread == {}
    return found.differences[0].text if found.differences else None


def unread(value, limits=WHOLE):
    found = compared(value, value, limits=limits)
    assert found.differences == []
    return found.unread.get("result")


def token(**members):
    return type("Token", (), members)()


@dataclasses.dataclass(frozen=True)
class Point:
    x: int


class Hidden(collections.abc.Mapping):
    def __init__(self, **data):
        self._data = data

    def __getitem__(self, key):
        return self._data[key]

    def __iter__(self):
        return iter(self._data)

    def __len__(self):
        return len(self._data)


class Tags(list):
    pass


def private(value, **members):
    made = token(**members)
    made._value = value
    return made


def speaking(protocol, values):
    """An array of some other library, which has only this way to its values."""
    held = np.array(values)
    if protocol == "tolist":
        return token(shape=held.shape, tolist=lambda self: held.tolist())
    if protocol == "__dlpack__":
        forward = {"__dlpack__": lambda self, **how: held.__dlpack__(**how)}
        return token(**forward, __dlpack_device__=lambda self: held.__dlpack_device__())
    if protocol == "__array__":
        return token(__array__=lambda self: held)
    return token(__array_interface__=held.__array_interface__, _held=held)


@pytest.mark.parametrize(
    ("base", "candidate", "message"),
    [
        (1, 1.0, "result: 1 != 1.0"),
        (1, True, "result: 1 != True"),
        ("a", b"a", "result: 'a' != b'a'"),
        (1 / 3, 0.333333, "result: 0.3333333333333333 != 0.333333"),
        ([1], None, "result: list(1) != None"),
        (None, [1], "result: None != list(1)"),
        ([1], iter([1]), "result: list(1) != iterator(1)"),
        ([1, 2], [1], "len(result): 2 != 1"),
        ({"a": 1}, {"a": 1, "b": 2}, "len(result): 1 != 2"),
        ({"a": 1}, {"b": 1}, "result.keys()[0]: 'a' != 'b'"),
        ({1: 0}, {True: 0}, "result.keys()[0]: 1 != True"),
        ({1, 2}, {1, 3}, "result{2}: 2 != 3"),
        ({Point(1): 1}, {Point(1): 2}, "result[Point(x=1)]: 1 != 2"),
        (Record(a=1, b=2), Record(a=1), "result.b: 2 != <missing>"),
        (Pair(1, 2), Pair(1, 3), "result.right: 2 != 3"),
        (Tags([1]), Tags([2]), "result[0]: 1 != 2"),
        (Hidden(a=1), Hidden(a=2), "result['a']: 1 != 2"),
        (Color.RED, Color.GREEN, "result: 'RED' != 'GREEN'"),
        (Decimal(1), Decimal(2), "result: \"Decimal('1')\" != \"Decimal('2')\""),
        (KeyError("a"), KeyError("b"), "result.args[0]: 'a' != 'b'"),
        ("a\nb", "a\nc", "result.lines[1]: 'b' != 'c'"),
        ("a\n", "", "result: 'a\\n' != ''"),
        (np.zeros(2), np.zeros(3), "result.shape[0]: 2 != 3"),
        (np.zeros(1), np.zeros(1, "f4"), "result.dtype: 'float64' != 'float32'"),
        (np.eye(2), np.ones((2, 2)), "result.flat[1]: 0.0 != 1.0"),
        (
            pd.Categorical(["a"], ordered=True),
            pd.Categorical(["a"]),
            "result.ordered: True != False",
        ),
        (pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"a": [1, 3]}), "result[:, 0][1]: 2 != 3"),
        (
            {"a": 1, "b": 2},
            {"b": 2, "a": 1},
            "result has its keys in another order: 'a' no longer comes before 'b'",
        ),
    ],
)
def test_the_first_difference_reads_well(base, candidate, message):
    assert difference(base, candidate) == message


@pytest.mark.parametrize(
    "make",
    [
        lambda n: 10**5000 + n,
        lambda n: "x" * 50_000 + str(n),
        lambda n: complex(0, n),
        lambda n: Fraction(n, 7),
        lambda n: datetime.datetime(2020, 1, n),
        lambda n: uuid.UUID(int=n),
        lambda n: Path(f"a/{n}"),
        lambda n: re.compile("a" * n),
        lambda n: re.match("a+", "a" * n),
        lambda n: range(n),
        lambda n: bytearray(n),
        lambda n: collections.deque([n]),
        lambda n: collections.Counter(a=n),
        lambda n: collections.OrderedDict.fromkeys([n, 3 - n]),
        lambda n: array.array("i", [n]),
        lambda n: io.BytesIO(bytes(n)),
        lambda n: io.StringIO(str(n)),
        lambda n: {(0, n): 1},
        lambda n: {0: n}.values(),
        lambda n: itertools.count(n),
        lambda n: token(__repr__=lambda self: f"Token({n})"),
        lambda n: np.float32(n),
        lambda n: np.longdouble(n),
        lambda n: itertools.cycle([0] * 5000 + [n]),
        lambda n: collections.UserString(str(n)),
        lambda n: Hidden(**dict.fromkeys("ab" if n == 1 else "ba")),
        lambda n: {(-n, 0), (-3, 0)},
        lambda n: private(n, __str__=lambda self: str(self._value)),
        lambda n: private(n, __str__=lambda self: str(self._value), kind=property(lambda _: 0)),
        lambda n: private([n]),
        lambda n: token(__getattr__=lambda self, name: n, __dir__=lambda self: ["weight"]),
        lambda n: np.array([1j * n]),
        lambda n: np.array([n], ">i4"),
        lambda n: np.array([n], "f2"),
        lambda n: np.array(["a" * n], "U2"),
        lambda n: np.array([(n, 0.5)], "i4,f8"),
        lambda n: np.array([[0, 0], [n, 0]]).T,
        lambda n: np.datetime64(n, "ns"),
        lambda n: np.ma.array([1, 1, 1], mask=np.arange(3) == n),
        lambda n: pd.Series([1], name=n),
        lambda n: pd.Series([1], index=[n]),
        lambda n: pd.Series([2**60 + n, None], dtype="Int64"),
        lambda n: pd.Series(pd.to_datetime([n], utc=True)),
        lambda n: pd.Timestamp(n),
        lambda n: pd.MultiIndex.from_tuples([(0, n)]),
        lambda n: pd.DataFrame({"a": pd.Categorical(["a"], ordered=n == 1)}),
        lambda n: pd.Series(pd.Categorical(["a"], categories=["a", str(n)])),
        lambda n: pd.DataFrame({"a": ["x", str(n)]}),
        lambda n: speaking("__array__", [0.5, n]),
        lambda n: speaking("__array_interface__", [0.5, n]),
        lambda n: speaking("__dlpack__", [0.5, n]),
        lambda n: speaking("tolist", [0.5, n]),
    ],
)
def test_state_outside_public_attributes_is_compared(make):
    assert difference(make(1), make(1)) is None
    assert difference(make(1), make(2))


def test_how_an_attribute_is_stored_does_not_matter():
    plain, slotted = token(), token(__slots__=("kind", "_hash"))
    plain.kind = slotted.kind = "Name"
    slotted._hash = 5
    computed = token(kind=property(lambda self: "Name"))
    added = token(kind=property(lambda self: "Name"), size=property(lambda self: os.remove("")))
    for other in (slotted, computed, added, token(kind="Name")):
        assert difference(plain, other) is None
    assert difference(slotted, plain) is difference(computed, plain) is None
    assert compared(plain, computed).newly_computed == {"Token.kind"}
    assert compared(computed, computed).newly_computed == set()


def test_keys_with_an_added_attribute_are_still_paired():
    def members(**added):
        made = [token() for _ in range(50)]
        for number, each in enumerate(made):
            vars(each).update(number=number, **added)
        return set(made)

    assert difference(members(), members(cached=1)) is None


def test_private_state_counts_only_in_a_result_that_shows_nothing_else():
    (found,) = compared(private(1), private(2)).differences
    assert (found.text, found.is_private) == ("result._value: 1 != 2", True)
    shown = {"__repr__": lambda self: "Token"}
    assert difference(private(1, **shown), private(2, **shown)) is None
    assert difference(answer(0, self=private(1)), answer(0, self=private(2))) is None


def test_compiled_state_that_nothing_shows_is_not_taken_for_the_same():
    assert "shows nothing of its state" in unread(zlib.compressobj())


def test_numpy_scalars_are_the_numbers_that_they_equal():
    scalars = [np.float64(0.5), np.float32(0.5), np.int64(1), np.True_, np.str_("a")]
    assert difference(scalars, [0.5, 0.5, 1, True, "a"]) is None
    assert difference(np.float64(1), 1) == "result: 1.0 != 1"


def test_rounding_is_no_difference_even_near_zero():
    terms = [1000 / n for n in range(1, 500)]
    terms += [-term for term in terms]
    assert 0.1 + 0.2 + 0.3 != 0.3 + 0.2 + 0.1
    assert difference(0.1 + 0.2 + 0.3, 0.3 + 0.2 + 0.1) is None
    forth, back = (functools.reduce(float.__add__, each) for each in (terms, terms[::-1]))
    assert forth != back
    assert difference(answer(forth, args=terms), answer(back, args=terms)) is None
    assert difference([math.sin(math.pi), 1.0], [0.0, 1.0]) is None
    matrix = np.random.default_rng(1).random((40, 40)) + 10 * np.eye(40)
    assert difference(matrix @ np.linalg.inv(matrix), np.eye(40)) is None
    assert difference([terms, 1e-6], [terms, 2e-6]) == "result[1]: 1e-06 != 2e-06"


@pytest.mark.parametrize("beside", [[], [1.0, 2.0], [n / 7 for n in range(1000)], [1.8e9, 0.5]])
@pytest.mark.parametrize(("base", "candidate"), [(9e-13, 1e-15), (3e-92, 2e-14), (3e-92, 0.0)])
def test_floats_that_are_meant_to_be_tiny_are_compared(base, candidate, beside):
    sides = (answer(each, args=beside) for each in (base, candidate))
    assert difference(*sides) == f"result: {base} != {candidate}"


@pytest.mark.parametrize(
    ("base", "candidate", "named"),
    [
        ([1.0, 2.0], [1.00001, 2.0005], "0.0003"),
        (9e-13, 1e-15, "0.999"),
        (1.0, -1.0, None),
        (1.0, math.nan, None),
        ([1.0, "a"], [1.1, "b"], None),
    ],
)
def test_the_tolerance_that_is_named_allows_every_difference(base, candidate, named):
    assert as_setting(compared(base, candidate).differences[0].tolerance) == named
    if named:
        assert difference(base, candidate, tolerance=float(named)) is None


def test_machinery_is_known_by_its_kind_only(request):
    def machinery(name):
        return [request, logging.getLogger(name), threading.Lock(), lambda: 1, weakref.ref(request)]

    assert difference(machinery("a"), machinery("b")) is None
    assert len(answer(machinery("a")).nodes) == 7


def test_aliases_apply_to_text_bytes_paths_and_keys():
    def side(tree):
        value = [tree.encode(), Path(tree, "x"), {tree: 1}, f"{tree}/a", repr(object())]
        return look(value, {}, {tree: "<tree>"}, WHOLE)

    assert side("/base") == side("/candidate")
    assert b"<tree>/x" in side("/base")


@pytest.mark.parametrize(
    "make",
    [
        lambda stamp, n: f"took {stamp} s for {n} rows",
        lambda stamp, n: f"started {stamp}\n{n} rows\n",
        lambda stamp, n: b"\xff %d %d" % (stamp, n),
        lambda stamp, n: {f"id{stamp}": 0, "rows": n},
        lambda stamp, n: {f"id{stamp}": n},
        lambda stamp, n: {f"id{stamp}", n},
        lambda stamp, n: {f"{stamp}-{key}": 0 for key in range(4000)} | {"rows": n},
        lambda stamp, n: {"a": n, "b": 0} if stamp == 101 else {"b": 0, "a": n},
        lambda stamp, n: [n, *range(stamp)],
        lambda stamp, n: np.array([stamp] * 5000 + [n]),
    ],
)
def test_only_the_unstable_part_is_left_out(make):
    assert difference(make(101, 7), make(3003, 7), make(202, 7)) is None
    assert compared(make(101, 7), make(3003, 7), make(202, 7)).unstable
    assert "7" in difference(make(101, 7), make(3003, 8), make(202, 7))


def test_a_log_that_grows_from_pair_to_pair_is_left_out():
    assert difference("a\nb\n", "gate\na\nb\n", "a\nb\na\nb\n") is None


@pytest.mark.parametrize(
    ("size", "make", "whole"),
    [
        (2**20, float, list),
        (2**20, float, np.array),
        (50_000, str, list),
        (5_000, lambda n: {"id": n, "x": [n / 2]}, list),
        (5_000, lambda n: Record(n=n), iter),
    ],
)
def test_one_wrong_item_among_many_is_found_and_a_first_look_says_it_was_not(size, make, whole):
    base = list(map(make, range(size)))
    candidate = [*base[:4321], make(4320), *base[4322:]]
    assert difference(whole(base), whole(candidate)).startswith("result[4321]")
    assert (
        compared(whole(base), whole(candidate), limits=SMALL).unread["result"].endswith(TOO_LARGE)
    )
    assert len(look(whole(base), {}, {}, SMALL)) < 2 * SMALL.size


def test_a_huge_value_does_not_starve_the_others():
    base, candidate = (answer(np.zeros(10**6), SMALL, args=[{"k": n}]) for n in (1, 2))
    assert compared(base, candidate).differences[0].text == "args[0]['k']: 1 != 2"


def test_a_budget_that_ends_elsewhere_is_no_difference():
    base = [Record(n=[n], by={n: {n}}) for n in range(2000)]
    found = compared(base, [Record(**vars(each), added=[1, 2]) for each in base], limits=SMALL)
    assert (found.differences, bool(found.unread)) == ([], True)


def test_cycles_depth_and_sharing_are_compared_whole():
    def loop(n):
        made = [n]
        made.append(made)
        return made

    def deep(n):
        return functools.reduce(lambda inner, _: [inner], range(5000), [n])

    def shared(n):
        return functools.reduce(lambda inner, _: [inner] * 10, range(50), [n])

    for make in (loop, deep, shared):
        assert difference(make(1), make(1)) is None
        assert difference(make(1), make(2)).endswith("[0]: 1 != 2")


class Vector:
    def __init__(self, *parts):
        self._parts = parts

    length = property(lambda self: math.hypot(*self._parts))
    doubled = property(lambda self: Vector(*(2 * part for part in self._parts)))
    negated = functools.cached_property(lambda self: Vector(*(-part for part in self._parts)))


class Link:
    def __init__(self, value, rest):
        self._value, self._rest = value, rest

    value = property(lambda self: self._value)
    rest = property(lambda self: self._rest)


class Cursor:
    def __init__(self, cell):
        self._cell = cell

    value = property(lambda self: self._cell[0])
    rest = property(lambda self: self._cell[1] and Cursor(self._cell[1]))


def test_properties_that_derive_objects_without_end_are_followed_once():
    assert difference(Vector(3, 4), Vector(3, 4)) is None
    assert difference(Vector(3, 4), Vector(6, 8))


@pytest.mark.parametrize(("link", "wrap"), [(Link, lambda v: v), (lambda *cell: cell, Cursor)])
def test_properties_that_lead_to_stored_objects_are_followed_to_the_end(link, wrap):
    def chain(last):
        return wrap(functools.reduce(lambda rest, n: link(n, rest), [last, *range(300)], None))

    assert difference(chain(1), chain(2)).endswith(".rest.value: 1 != 2")


def test_looking_changes_nothing(tmp_path):
    path = tmp_path / "rows"
    path.write_text("a\nb\n")
    rows = (n * n for n in range(3))
    lazy = token(total=functools.cached_property(lambda self: 6))
    with path.open() as file:
        found = answer([rows, lazy, (line for line in file)])
        assert file.read() == "a\nb\n"
    assert difference(found, [iter([0, 1, 4]), token(total=6), iter(["a\n", "b\n"])]) is None
    assert "writes" in unread(token(removed=property(lambda self: path.unlink())))
    assert (list(rows), vars(lazy), path.exists()) == ([0, 1, 4], {}, True)


def test_the_type_of_what_a_property_raises_is_its_value():
    def giving(code):
        return token(a=property(lambda self: code()))

    working, failing = giving(lambda: 1), giving(lambda: 1 / 0)
    assert difference(failing, giving(lambda: 1 % 0)) is None
    assert unread(giving(lambda: open("/no/such/file"))) is None  # noqa: SIM115
    assert difference(working, failing) == "result.a: 1 != <raises ZeroDivisionError>"
    assert difference(failing, giving(lambda: [][0])).endswith("!= <raises IndexError>")
    drained = difference((1 // n for n in (1, 1)), (1 // n for n in (1, 0)))
    assert drained == "result[1]: 1 != <raises ZeroDivisionError>"


def test_a_key_that_fails_on_both_sides_is_no_match():
    broken = answer(5, key=sorted)
    assert unread(broken) == "result: its key raised TypeError"
    assert difference(answer([2, 1], key=sorted), answer((1, 2), key=sorted)) is None
    assert compared(answer([1], key=sorted), broken).differences


def test_what_the_look_itself_forbids_is_not_compared(tmp_path):
    writing = token(a=property(lambda self: (tmp_path / "a").write_text("a")))
    found = compared(token(a=property(lambda self: 1)), writing)
    assert (found.differences, found.unread["result"][:9]) == ([], "result.a:")


def test_a_constant_of_the_class_does_not_hide_a_dropped_attribute():
    full = token()
    full.line, full.errors = 7, ["a"]
    assert difference(full, token(line=0, errors=["a"])) == "result.line: 7 != 0"
    assert difference(full, token(line=7, errors=[])) == "len(result.errors): 1 != 0"
    assert difference(full, token(line=7, errors=["b"])) == "result.errors[0]: 'a' != 'b'"
    assert difference(token(limit=1), token(limit=2)) is None


@pytest.mark.parametrize("whole", [list, np.array])
@pytest.mark.parametrize("special", [float("inf"), float("nan")])
def test_a_float_that_is_not_finite_hides_none_of_its_neighbours(special, whole):
    base = [special if n % 100 == 0 else n / 7 for n in range(20_000)]
    wrong = [*base[:12_345], 0.5, *base[12_346:]]
    assert difference(whole(base), whole(base)) is None
    assert difference(whole(base), whole(wrong)).startswith("result[12345]")


@pytest.mark.parametrize("fault", [lambda self: os._exit(1), lambda self: time.sleep(60)])
def test_a_child_that_dies_or_hangs_is_collected_and_the_rest_is_compared(monkeypatch, fault):
    children, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: children.append(fork()) or children[-1])
    sides = ([token(a=property(fault)), n] for n in (5, 6))
    found = compared(*sides, limits=Limits(FIRST.size, 0.05))
    assert found.differences[0].text == "result[1]: 5 != 6"
    assert found.unread == {"result": f"result[0]: {NEEDS_CODE}"}
    with pytest.raises(ChildProcessError):
        os.waitpid(children[0], os.WNOHANG)


def test_an_endless_iterator_ends_at_the_limit_of_size_or_memory(monkeypatch):
    assert unread((n for n in itertools.count()), SMALL) == f"result: {TOO_LARGE}"
    monkeypatch.setattr(forked, "MOST_ADDED_BYTES", 2**24)
    assert answer([n] * 5000 for n in itertools.count()).nodes[1].unread == NEEDS_CODE


def test_a_value_that_the_reader_stumbles_over_is_not_compared():
    unhashable = type("Meta", (type,), {"__eq__": lambda *_: False})("Odd", (), {})
    assert unread(unhashable()) == "result: reading it raised TypeError"


def test_without_fork_an_iterator_is_left_alone(monkeypatch):
    monkeypatch.delattr(os, "fork")
    rows = iter([1])
    assert unread(rows) == f"result: {NEEDS_CODE}"
    assert list(rows) == [1]


def test_code_that_runs_without_a_fork_may_not_write(tmp_path):
    with pytest.raises(forked.SideEffect):
        forked.call_here((tmp_path / "file").touch)
    (tmp_path / "file").touch(exist_ok=False)


def test_files_are_found_whoever_writes_them_and_a_database_by_its_rows(tmp_path):
    for name in ("same", "rewritten", "deleted"):
        (tmp_path / name).write_text("old")
    written = WrittenFiles([str(tmp_path)])
    (tmp_path / "rewritten").write_text("new")
    (tmp_path / "deleted").unlink()
    (tmp_path / "__pycache__").mkdir()
    (tmp_path / "__pycache__" / "a.pyc").write_text("")
    code = "open('by a child', 'wb').write(bytes([255]))"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=tmp_path, check=True)
    with contextlib.closing(sqlite3.connect(tmp_path / "a#.db")) as database:
        database.executescript(
            "pragma journal_mode=wal; create table t(n); insert into t values (1)"
        )
        found = written.contents(2**20)
    assert {Path(path).name: content for path, content in found.items()} == {
        "a#.db": {"t": [(1,)]},
        "by a child": b"\xff",
        "deleted": None,
        "rewritten": "new",
    }
    assert TOO_LARGE in unread(written.contents(2))


@pytest.mark.filterwarnings("error")
def test_a_running_thread_causes_no_warning():
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    try:
        assert unread(iter([1])) is None
    finally:
        done.set()
        thread.join()


def test_long_values_are_cut_around_the_difference():
    base, candidate = "a" * 90 + "X" + "b" * 90, "a" * 90 + "Y" + "b" * 90
    before, after = "..." + "a" * 20, "b" * 39 + "..."
    assert difference(base, candidate) == f"result: {before}X{after} != {before}Y{after}"


KEYS = st.integers(0, 3) | st.text("a1 .[\n", max_size=4)
VALUES = st.recursive(
    st.none() | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(VALUES, VALUES)
def test_answers_differ_exactly_when_values_do(one, other):
    assert bool(difference(one, other)) == (repr(one) != repr(other))
    assert difference([one, one], [one, copy.deepcopy(one)]) is None


class OnGpu:
    """What CuPy's arrays do: no implicit copy, and no way to the device from a fork."""

    __module__ = "cupy"
    __dlpack__ = reduced_view = None

    def __init__(self, values):
        self._values, self._pid = np.array(values), os.getpid()
        self.shape, self.dtype = self._values.shape, self._values.dtype

    def reshape(self, size):
        return self

    def __getitem__(self, part):
        self._require_device()
        return OnGpu(self._values[part])

    def get(self):
        return self._values

    def _require_device(self):
        if os.getpid() != self._pid:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")


def test_arrays_on_a_gpu_are_read_and_code_that_needs_it_is_not_taken_for_equal(monkeypatch):
    class Network:
        def __init__(self, *weights):
            self._held = {"weight": OnGpu(weights)}

        weight = property(lambda self: self._held["weight"])

    monkeypatch.setattr(sys.modules[look.__module__], "device_waits", lambda: [tuple])
    assert difference(OnGpu([1, 2]), OnGpu([1, 3])) == "result[1]: 2 != 3"
    assert difference(Network(1, 2), Network(1, 3)) == "result.weight[1]: 2 != 3"
    assert TOO_LARGE in unread(Network(*range(10**5)), SMALL)
    assert NEEDS_DEVICE in unread(array[:1] for array in [OnGpu([1, 2])])
