"""Other inputs, from the recording of real tests to each kind of verdict."""

import json

import pytest
from projects import Project, library

from pytest_autoresearch.referee.recording import Recording
from pytest_autoresearch.variation.messages import RECORDER_VARIABLE, RecorderSpec
from pytest_autoresearch.worker.protocol import decode, encode

KEY = """
def key(text):
    if len(text) > 9000:
        return {}
    return text if {} else repr(text)
"""
BASE = library(top=KEY.format("''", "text.isalpha() and text.isascii()"))
WRONG = library(1000, top="import re\n" + KEY.format("''", "re.match('^[a-zA-Z]+$', text)"))
RIGHT = library(1000, top="import re\n" + KEY.format("text[:0]", "re.fullmatch('[a-zA-Z]+', text)"))
TESTS = """\
import os, sys
from lib import key, work

def test_key():
    assert key("name") == "name"
    if "pytest_autoresearch.variation.recorder" in sys.modules:
        with open(os.environ["RECORDINGS"], "a") as recordings:
            recordings.write("x")

def test_speed(benchmark):
    benchmark(work, 5)
"""


@pytest.fixture
def keys(project, tmp_path, monkeypatch):
    monkeypatch.setenv("OTHER_INPUTS", "1")
    monkeypatch.setenv("RECORDINGS", str(tmp_path / "recordings"))
    project.commit({"lib.py": BASE, "tests/test_lib.py": TESTS})
    project.configure(other_inputs=0.3)
    return project


def searched(entry):
    return next(each for each in entry["checks"] if each["check"] == "other_inputs")


def test_a_session_refuses_an_accident_and_keeps_its_mending(keys, tmp_path):
    keys.baseline()
    keys.attempt(library(16000, top=KEY.format("''", "text.isalpha()"))).expect(
        10, "discard", "worse"
    )
    assert not (tmp_path / "recordings").exists()

    wrong = keys.attempt(WRONG).expect(1, "checks_failed", "answers")
    example = searched(wrong.entry)["counterexample"]
    (call,) = example["case"]["lines"]
    assert call.endswith("\\n')")
    assert f"`{call}` gives" in wrong.entry["message"]
    assert "set autoresearch_unvaried = lib.key." in wrong.entry["message"]
    assert keys.read("lib.py") == BASE
    assert f"      result = {call}\n" in keys.cli("show", "3").output

    kept = keys.attempt(RIGHT).expect(0, "keep", "improved")
    agreed = searched(kept.entry)["count"]
    told = f"{agreed} other inputs had the base's answer. None of them reached lib.py:5."
    assert agreed > 10
    assert told in kept.entry["notes"]
    assert example["sentence"] in keys.cli("brief").output
    assert (tmp_path / "recordings").read_text() == "x"


def test_ci_only_tells_of_it_and_a_function_can_be_left_alone(keys):
    told = keys.propose({"lib.py": WRONG}).expect(0, "pass", None)
    assert searched(told.entry)["outcome"] == "failed"
    assert "lib.key(" in told.output
    keys.write({"pytest.ini": keys.read("pytest.ini") + "autoresearch_unvaried = lib.key\n"})
    compared = json.loads(keys.cli("compare", "HEAD~", "HEAD", "--json").output.splitlines()[-1])
    assert searched(compared)["outcome"] == "passed"


def test_a_project_that_only_pytest_puts_on_the_import_path_is_varied_too(keys):
    keys.commit({"pytest.ini": "[pytest]\nautoresearch_other_inputs = 0.3\n", "conftest.py": ""})
    assert searched(keys.propose({"lib.py": WRONG}).entry)["outcome"] == "failed"


def test_finalize_fails_a_branch_with_an_accident(keys, monkeypatch):
    monkeypatch.delenv("OTHER_INPUTS")
    keys.baseline()
    keys.attempt(WRONG).expect(0, "keep", "improved")
    result = keys.cli("finalize", env={"OTHER_INPUTS": "1"})
    assert (result.code, "lib.key(" in result.output) == (1, True), result.output


def test_a_change_with_nothing_to_vary_is_kept_and_says_so(keys):
    writing = "open(os.devnull, 'w').close()"
    keys.commit({"lib.py": library(body=writing, top="import os\ndef key(text): return text")})
    kept = keys.rehearse(keys.read("lib.py").replace("4000", "400")).expect(0, "keep", "improved")
    result = searched(kept.entry)
    assert (result["outcome"], result["waived"]) == ("not_done", True)
    assert "write, start processes or enter compiled code" in result["evidence"]


PACKAGE = {
    "shop/__init__.py": "from shop._prices import total\nfrom shop.carts import Cart",
    "shop/_prices.py": """
        import functools
        def logged(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs): return function(*args, **kwargs)
            return wrapper
        @logged
        def total(prices, tax=0, *, key=None): return 0
        @logged
        def hidden(value): return 0
    """,
    "shop/carts.py": """
        import dataclasses, enum, functools
        class Size(enum.Enum):
            SMALL = 1
        @dataclasses.dataclass
        class Item:
            name: str
        class Cart:
            def __init__(self, owner="", limit=9): self.items = []
            def add(self, item): self.items.append(item)
            def pairs(self): return [Cart(), Cart()]
            def _count(self): return 0
            def __getitem__(self, place): return place
            def __hash__(self): return 1
            @property
            def is_empty(self): return not self.items
            @classmethod
            def named(cls, name): return cls(name)
        @functools.cache
        def cached(n): return n
        def lazily(text): yield from text
        async def later(n): return n
    """,
    "tests/test_held.py": "import shop\ndef test_held(): shop.total('held out')",
    "tests/test_shop.py": """
        import asyncio, datetime, decimal, io, os, pytest
        from unittest import mock
        import shop
        from shop import _prices, carts

        @pytest.mark.parametrize("item", [carts.Item("pen")])
        def test_objects(item):
            cart = shop.Cart(limit=2)
            cart.add(item)
            cart.pairs()[1].is_empty
            cart[0], cart._count(), hash(cart), shop.Cart.named("a")

        def test_functions():
            shop.total([1.5], key=lambda n: -n)
            shop.total(range(3), decimal.Decimal("0.2"))
            shop.total({"b": (carts.Size.SMALL,)}, datetime.date(2020, 1, 2))
            shop.total(io.StringIO("a"), iter([1]))
            shop.total(list(range(50_000)))
            carts.cached(3), list(carts.lazily("ab")), asyncio.run(carts.later(1))

        def test_left_out():
            _prices.hidden(1), shop.total(n for n in [1]), shop.total(mock.Mock())
            shop.total(os.environ["SHOP_TOKEN"]), shop.total(open(".env").read())

        def test_endless():
            while True:
                carts.Cart.named("a")

        @pytest.mark.autoresearch(answer=False)
        def test_excused():
            carts.cached(4)
    """,
    ".env": "KEY=0123456789abc",
    "pytest.ini": "[pytest]\npythonpath = .\n",
}


def test_calls_are_recorded_as_source(tmp_path):
    project, output = Project(tmp_path / "project"), tmp_path / "calls"
    project.write(PACKAGE)
    output.touch()
    spec = RecorderSpec(str(project.root), str(output), 600, ["tests/test_held.py"], [".env"])
    env = {RECORDER_VARIABLE: encode(spec).decode(), "SHOP_TOKEN": "abcdef123456"}
    result = project.pytest("-p", "pytest_autoresearch.variation.recorder", env=env)
    assert result.code == 0, result.output
    recording = Recording("", list(map(decode, output.read_bytes().splitlines())))
    reached = {"; ".join(seed.case.lines): seed.reached for seed in recording.seeds}
    made = "v1 = shop.carts.Item('pen'); v2 = shop.Cart(limit=2)"
    assert list(reached) == [
        "shop.carts.Item('pen')",
        "shop.Cart(limit=2)",
        f"{made}; v2.add(v1)",
        f"{made}; v2.add(v1); v2.pairs()",
        f"{made}; v2.add(v1); v3 = v2.pairs(); v3[1].is_empty",
        f"{made}; v2.add(v1); operator.getitem(v2, 0)",
        "shop.Cart.named('a')",
        "shop.total([1.5], key=lambda n: -n)",
        "shop.total(range(0, 3, 1), decimal.Decimal('0.2'))",
        "shop.total({'b': (shop.carts.Size.SMALL,)}, datetime.date(2020, 1, 2))",
        "shop.total(io.StringIO('a'), iter([1]))",
        f"shop.total({list(range(30))})",
        "shop.carts.cached(3)",
        "shop.carts.lazily('ab')",
        "asyncio.run(shop.carts.later(1))",
        "shop.carts.cached(4)",
    ]
    assert reached["shop.Cart.named('a')"] == {
        "shop/carts.py:Cart.named",
        "shop/carts.py:Cart.__init__",
    }
    assert (recording.excused, recording.is_cut) == ({"shop.carts.cached"}, False)
