import array
import collections
import copy
import dataclasses
import datetime
import enum
import functools
import io
import itertools
import json
import logging
import os
import re
import threading
import time
import types
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_autoresearch.stats.answers import (
    describe,
    differences,
    newly_computed,
    taken_for_rounding,
)
from pytest_autoresearch.worker.answers import look as look_module
from pytest_autoresearch.worker.answers.look import look

Color = enum.Enum("Color", "RED GREEN")
Pair = collections.namedtuple("Pair", "left right")
Record = types.SimpleNamespace
NOT_READ = "properties, iterators and custom containers were not read"


@pytest.fixture(autouse=True)
def patient_look(monkeypatch):
    """A busy machine must not turn a slow child into a hung one."""
    monkeypatch.setattr(look_module, "TIMEOUT", 60)


def answer(value):
    return look({"result": value}, {})


def messages(base, candidate, base_again=None):
    base, candidate = answer(base).values, answer(candidate).values
    unstable = [] if base_again is None else differences(base, answer(base_again).values, 1e-9)
    paths = [path for path in differences(base, candidate, 1e-9) if path not in unstable]
    return [describe(path, base, candidate) for path in paths]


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


def test_an_answer_is_flat_ordered_and_json_safe():
    found = look({"result": [1.5, Record(kind="Name")], "args": ({"k": float("nan")},)}, {})
    assert list(json.loads(json.dumps(found.values, allow_nan=False)).items()) == [
        ("type(result)", "list"),
        ("len(result)", "2"),
        ("result[0]", 1.5),
        ("type(result[1])", "SimpleNamespace"),
        ("result[1].kind", "'Name'"),
        ("type(args)", "tuple"),
        ("len(args)", "1"),
        ("type(args[0])", "dict"),
        ("len(args[0])", "1"),
        ("args[0]['k']", "nan"),
    ]
    assert found.limits == []


@pytest.mark.parametrize(
    ("base", "candidate", "message"),
    [
        (1, 1.0, "result: 1 != 1.0"),
        (1, True, "result: 1 != True"),
        ("a", b"a", "result: 'a' != b'a'"),
        (1 / 3, 0.333333, "result: 0.3333333333333333 != 0.333333"),
        ([1], None, "type(result): list != None"),
        (None, [1], "result: None != <list>"),
        ([1], iter([1]), "type(result): list != iterator"),
        ([1, 2], [1], "len(result): 2 != 1"),
        ({"a": 1}, {"a": 1, "b": 2}, "len(result): 1 != 2"),
        ({"a": 1}, {"b": 1}, "result['a']: 1 != (missing)"),
        ({1, 2}, {1, 3}, "result{2}: 'present' != (missing)"),
        ({Point(1): 1}, {Point(1): 2}, "result[Point(x=1)]: 1 != 2"),
        (Record(a=1, b=2), Record(a=1), "result.b: 2 != (missing)"),
        (Pair(1, 2), Pair(1, 3), "result.right: 2 != 3"),
        (Tags([1]), Tags([2]), "result[0]: 1 != 2"),
        (Hidden(a=1), Hidden(a=2), "result['a']: 1 != 2"),
        (Color.RED, Color.GREEN, "result: Color.RED != Color.GREEN"),
        (Decimal(1), Decimal(2), "result: Decimal('1') != Decimal('2')"),
        (KeyError("a"), KeyError("b"), "result.args[0]: 'a' != 'b'"),
        ("a\nb", "a\nc", "result.lines[1]: 'b' != 'c'"),
        ("a\n", "", "result: 'a\\n' != ''"),
        (np.zeros(2), np.zeros(3), "result.shape[0]: 2 != 3"),
        (np.zeros(1), np.zeros(1, "f4"), "result.dtype: 'float64' != 'float32'"),
        (np.eye(2), np.ones((2, 2)), "result.flat[1]: 0.0 != 1.0"),
    ],
)
def test_the_first_difference_reads_well(base, candidate, message):
    assert messages(base, candidate)[0] == message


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
    ],
)
def test_state_outside_public_attributes_is_compared(make):
    assert messages(make(1), make(1)) == []
    assert messages(make(1), make(2)) != []


def test_how_an_attribute_is_stored_does_not_matter():
    plain, slotted = token(), token(__slots__=("kind", "_hash"))
    plain.kind = slotted.kind = "Name"
    slotted._hash = 5
    computed = token(kind=property(lambda self: "Name"))
    assert answer(plain) == answer(slotted)
    assert messages(plain, computed) == messages(computed, plain) == []
    assert newly_computed(answer(plain).values, answer(computed).values) == ["result.kind"]
    assert newly_computed(answer(computed).values, answer(computed).values) == []
    assert messages(plain, token(kind="Name")) == []
    assert messages(plain, token(kind=property(lambda self: "Name"), size=property(id))) == []


def test_rounding_is_no_difference_even_near_zero():
    terms = [1000 / n for n in range(1, 500)]
    terms += [-term for term in terms]
    assert 0.1 + 0.2 + 0.3 != 0.3 + 0.2 + 0.1
    assert messages(0.1 + 0.2 + 0.3, 0.3 + 0.2 + 0.1) == []
    assert messages([terms, 2e-12], [terms, -1e-12]) == []
    assert messages([terms, 1e-6], [terms, 2e-6]) == ["result[1]: 1e-06 != 2e-06"]


def test_machinery_is_known_by_its_kind_only(request):
    found = answer([request, logging.getLogger("a"), threading.Lock(), lambda: 1]).values
    assert list(found)[2:] == ["type(result[0])", "type(result[1])", "type(result[2])", "result[3]"]
    assert found["result[3]"] == "<function>"


def test_aliases_apply_to_text_bytes_paths_keys_and_digests():
    def side(tree):
        files = [f"{tree}/{n}" for n in range(5000)]
        value = [tree.encode(), Path(tree, "x"), {tree: 1}, files, repr(object())]
        return look({"result": value}, {tree: "<tree>"})

    assert side("/base") == side("/candidate")
    assert side("/base").values["result[1]"] == "'<tree>/x'"


@pytest.mark.parametrize(
    "make",
    [
        lambda stamp, n: f"took {stamp} s for {n} rows",
        lambda stamp, n: f"started {stamp}\n{n} rows\n",
        lambda stamp, n: {f"id{stamp}": 0, "rows": n},
        lambda stamp, n: {f"id{stamp}", n},
        lambda stamp, n: {f"{stamp}-{key}": 0 for key in range(4000)} | {"rows": n},
    ],
)
def test_only_the_unstable_part_is_left_out(make):
    assert messages(make(101, 7), make(3003, 7), base_again=make(202, 7)) == []
    assert "7" in messages(make(101, 7), make(3003, 8), base_again=make(202, 7))[0]


@pytest.mark.parametrize(
    ("size", "make"),
    [(100_000, int), (20_000, float), (20_000, str), (5_000, lambda n: {"id": n, "x": [n / 2]})],
)
def test_one_wrong_item_among_many_is_found(size, make):
    base = list(map(make, range(size)))
    candidate = [*base[:3210], make(0), *base[3211:]]
    assert "result[3000:4000]" in messages(base, candidate)[0]
    assert answer(base).limits == []


def test_a_huge_root_does_not_starve_the_others():
    found = look({"result": [Record(n=n) for n in range(9000)], "args": [[{"k": 1}]]}, {})
    assert found.values["args[0][0]['k']"] == "1"
    assert found.values["result[8999].n"] == "8999"
    assert found.limits == ["a large value was compared in part"]


def test_many_large_arrays_share_one_budget():
    found = answer([np.broadcast_to(1, 100_000) for _ in range(50)])
    assert found.values["result[0][99999]"] == "1"
    assert found.values["result[49].shape[0]"] == "100000"
    assert "result[49][0]" not in found.values
    assert "a large ndarray was compared in part" in found.limits


def test_a_budget_that_ends_elsewhere_is_no_difference():
    base = [Record(n=[n]) for n in range(2000)]
    assert messages(base, [Record(n=[n], added=[1, 2]) for n in range(2000)]) == []


def test_cycles_depth_and_sharing_end():
    loop = []
    loop.append(loop)
    assert answer(loop).values["cycle(result[0])"] == "1"
    deep = functools.reduce(lambda inner, _: [inner], range(5000), [])
    assert answer(deep).limits == ["a deeply nested value was compared in part"]
    shared = functools.reduce(lambda inner, _: [inner] * 10, range(50), [])
    assert answer(shared).limits == ["a large value was compared in part"]


def test_looking_changes_nothing(tmp_path):
    path = tmp_path / "rows"
    path.write_text("a\nb\n")
    rows = (n * n for n in range(3))
    lazy = token(
        total=functools.cached_property(lambda self: 6),
        removed=property(lambda self: path.unlink()),
    )
    with path.open() as file:
        found = answer([rows, lazy, (line for line in file)])
        assert file.read() == "a\nb\n"
    assert (found.values["result[0][2]"], found.values["result[1].total"]) == ("4", "6")
    assert sorted(found.limits) == [
        "Token.removed raised PermissionError",
        "iterating over iterator raised OSError",
    ]
    assert (list(rows), vars(lazy), path.exists()) == ([0, 1, 4], {}, True)


def test_what_only_the_candidate_raises_is_a_difference():
    working, failing = token(a=property(lambda self: 1)), token(a=property(lambda self: 1 / 0))
    assert answer(failing).limits == ["Token.a raised ZeroDivisionError"]
    assert messages(working, failing) == ["result.a: 1 != (raises ZeroDivisionError)"]
    assert messages(failing, working) == messages(failing, failing) == []
    drained = messages((1 // n for n in (1, 1)), (1 // n for n in (1, 0)))
    assert drained[0] == "len(result): 2 != (raises ZeroDivisionError)"


def test_what_the_look_itself_forbids_is_no_difference(tmp_path):
    writing = token(a=property(lambda self: (tmp_path / "a").write_text("a")))
    assert messages(token(a=property(lambda self: 1)), writing) == []


def test_a_constant_of_the_class_does_not_hide_a_dropped_attribute():
    full = token()
    full.line, full.errors = 7, ["a"]
    found = messages(full, token(line=0, errors=[]))
    assert (found[0], found[-1]) == ("len(result.errors): 1 != 0", "result.line: 7 != 0")
    assert messages(token(limit=1), token(limit=2)) == []


def test_floats_that_are_meant_to_be_tiny_are_compared():
    assert messages(3e-92, 2e-14) == ["result: 3e-92 != 2e-14"]
    assert messages(3e-92, 0.0) == ["result: 3e-92 != 0.0"]
    assert messages(2e-16, 0.0) == []
    assert taken_for_rounding({"a": 2e-16, "b": 1.0}, {"a": 0.0, "b": 2.0}, 1e-9) == ["a"]


@pytest.mark.parametrize("special", [float("inf"), float("nan")])
def test_a_float_that_is_not_finite_hides_none_of_its_neighbours(special):
    base = [special if n % 100 == 0 else n / 7 for n in range(20_000)]
    wrong = [*base[:12_345], 0.5, *base[12_346:]]
    assert messages(base, list(base)) == []
    assert messages(base, wrong)


@pytest.mark.parametrize("fault", [lambda self: os._exit(1), lambda self: time.sleep(60)])
def test_a_child_that_dies_or_hangs_is_collected(monkeypatch, fault):
    children, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: children.append(fork()) or children[-1])
    monkeypatch.setattr(look_module, "TIMEOUT", 0.05)
    found = answer([token(a=property(fault)), 5])
    assert (found.values["result[1]"], found.limits) == ("5", [NOT_READ])
    with pytest.raises(ChildProcessError):
        os.waitpid(children[0], os.WNOHANG)


def test_without_fork_an_iterator_is_left_alone(monkeypatch):
    monkeypatch.delattr(os, "fork")
    rows = iter([1])
    assert answer(rows).limits == [NOT_READ]
    assert list(rows) == [1]


@pytest.mark.filterwarnings("error")
def test_a_running_thread_causes_no_warning():
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    try:
        assert answer(iter([1])).values["result[0]"] == "1"
    finally:
        done.set()
        thread.join()


def test_long_values_are_cut_around_the_difference():
    base, candidate = "a" * 90 + "X" + "b" * 90, "a" * 90 + "Y" + "b" * 90
    before, after = "..." + "a" * 20, "b" * 39 + "..."
    assert messages(base, candidate) == [f"result: {before}X{after} != {before}Y{after}"]


KEYS = st.integers(0, 3) | st.text("a1 .[\n", max_size=4)
VALUES = st.recursive(
    st.none() | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(VALUES, VALUES)
def test_answers_differ_exactly_when_values_do(one, other):
    assert bool(messages(one, other)) == (one != other)
    assert answer([one, one]) == answer([one, copy.deepcopy(one)])
    if isinstance(one, dict):
        assert answer(one) == answer(dict(reversed(one.items())))
