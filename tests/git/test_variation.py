"""The search for an input with another answer, with real runners on two small trees."""

import os
import re
import socket
import sqlite3
from contextlib import closing
from random import Random
from types import SimpleNamespace

import pytest
from projects import Project

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.cases import Case
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.variation import confirmation, edits, runners, search, seeds
from pytest_autoresearch.variation.changes import changes_between
from pytest_autoresearch.variation.differences import held_against
from pytest_autoresearch.variation.messages import Prepare
from pytest_autoresearch.variation.runners import Runners, Setup
from pytest_autoresearch.worker.protocol import Isolation


def case(source):
    lines = source.split("; ")
    return Case(lines, [line.partition("(")[0] for line in lines], ["lib"])


class Sides:
    def __init__(self, folder, children, base, candidate):
        project = Project.create(folder / "repository", {"lib.py": base})
        project.commit({"lib.py": candidate})
        self.changes = changes_between(Repo(project.root), "HEAD~", "HEAD")
        self.tops, self.setups = [folder / "base", folder / "candidate"], []
        for top, source, lines in zip(
            self.tops, (base, candidate), self.changes.lines, strict=True
        ):
            Project(top).write({"lib.py": source})
            limits = SimpleNamespace(rules=SimpleNamespace(timeout=120))
            tree = SimpleNamespace(
                name=top.name, cwd=top, project=limits, environment=os.environ.copy
            )
            isolation = Isolation([], str(top), [str(top)], ["lib"], [])
            watched = {str(top / path): numbers for path, numbers in lines.items()}
            self.setups.append(Setup(children, tree, Prepare(isolation, ["lib"], watched, {})))

    def run(self, sources):
        with closing(Runners(self.setups, 1)) as both:
            return dict(zip(sources, both.run(list(sources), 0.3), strict=True))

    def search(self, *recorded, saved=(), seconds=30):
        found = search.Search(self.setups, self.changes, 1e-9, seed=1)
        return found.run(list(map(case, saved)), list(map(case, recorded)), seconds)

    def passes(self, test):
        """On which sides the module that `show` gives does."""
        results = []
        for top in self.tops:
            Project(top).write({"test_found.py": test, "pytest.ini": "[pytest]\npythonpath = ."})
            results.append(Project(top).pytest("test_found.py").code)
        return results == [0, 1]


@pytest.fixture
def sides(tmp_path, monkeypatch):
    monkeypatch.setattr(confirmation, "_HASH_SEEDS", 1)
    with Children() as children:
        yield lambda base, candidate: Sides(tmp_path, children, base, candidate)


TOP = """\
import itertools, os, random
class Refused(ValueError): pass
class Narrower(Refused): pass
class Box:
    def __init__(self, size): self.size = size
def fail(error): raise error
def forever():
    while True: pass
"""
# The base's result, the candidate's, and what that shows.
RULES = [
    ("[1, 'a']", "[1, 'a']", "SAME"),
    ("[1, 'a']", "[1, 'b']", "DIFFERENT"),
    ("{'n': 0}", "{'n': 0.0}", "SAME"),
    ("10**12", "10**12 + 1", "DIFFERENT"),
    ("[1]", "(1,)", "DIFFERENT"),
    ("iter([1, 2])", "(n for n in (1, 2))", "SAME"),
    ("iter([1, 2])", "iter([1, 3])", "DIFFERENT"),
    ("iter([1])", "[1]", "DIFFERENT"),
    ("itertools.count()", "itertools.count(0)", "SAME"),
    ("given", "list(given)", "SAME"),
    ("sorted(given)", "given.sort() or given", "DIFFERENT"),
    ("Box(1)", "Box(2)", "DIFFERENT"),
    ("print('a')", "print('b')", "DIFFERENT"),
    ("1", "1 / 0", "DIFFERENT"),
    ("1", "forever()", "DIFFERENT"),
    ("1", "os._exit(1)", "DIFFERENT"),
    ("fail(Refused('a'))", "fail(Narrower('b'))", "SAME"),
    ("fail(Refused())", "fail(ValueError())", "DIFFERENT"),
    ("fail(Refused())", "1", "DIFFERENT"),
    ("map(fail, [Refused()])", "fail(Refused())", "SAME"),
    ("fail(AssertionError())", "1", "PROVES_NOTHING"),
    ("int('a')", "1", "PROVES_NOTHING"),
    ("map(int, 'a')", "iter([1])", "PROVES_NOTHING"),
    ("forever()", "1", "PROVES_NOTHING"),
    ("random.random()", "1", "PROVES_NOTHING"),
    ("1", "open('cache', 'w')", "PROVES_NOTHING"),
]


def test_what_is_a_difference(sides):
    base, candidate = (
        TOP + "".join(f"def f{n}(given): return {rule[side]}\n" for n, rule in enumerate(RULES))
        for side in (0, 1)
    )
    lazy = [rule[0] for rule in RULES].index("map(fail, [Refused()])")
    calls = [f"lib.f{n}([2, 1])" for n in range(len(RULES))]
    pairs = sides(base, candidate).run([*calls, f"{calls[lazy]}\n{calls[0]}"])
    *found, after_it = [held_against(*pair, 1e-9, 10).agreement.name for pair in pairs.values()]
    assert after_it == "PROVES_NOTHING"
    assert [(*rule[:2], name) for rule, name in zip(RULES, found, strict=True)] == RULES


def test_a_call_is_stopped_before_it_does_harm(sides, tmp_path):
    kept, made, database = tmp_path / "kept", tmp_path / "made", tmp_path / "rows.db"
    kept.write_text("kept")
    with closing(sqlite3.connect(database)) as rows:
        rows.executescript("create table t (n); insert into t values (1)")
    with socket.create_server(("127.0.0.1", 0)) as server:
        library = f"""
            import ctypes, multiprocessing, os, pathlib, shutil, socket, sqlite3, subprocess
            LOG, POOL = open({str(kept)!r}, "a"), [sqlite3.connect({str(database)!r})]
            C = ctypes.CDLL(None)
            def write(path): pathlib.Path(path).write_text("x")
            def stubborn(path):
                try: write(path)
                except BaseException: return 1
            def remove(path): os.remove(path)
            def move(path): shutil.move(path, path + "2")
            def pipe(path): os.mkfifo(path)
            def start(path): subprocess.run(["touch", path])
            def spawn(path): multiprocessing.get_context("spawn").Process().start()
            def lock(path): multiprocessing.Lock()
            def send(path): socket.create_connection({server.getsockname()!r})
            def query(path): POOL[0].execute("delete from t").connection.commit()
            def unlink(path): C.unlink(path.encode())
            def late(path):
                import dbm.dumb
                dbm.dumb.open(path)
            def log(path): print(path, file=LOG, flush=True)
            def read(path): return pathlib.Path(path).read_text()
        """
        calls = [f"lib.{name}({str(kept)!r})" for name in ("remove", "move", "unlink", "query")]
        creating = ("write", "stubborn", "pipe", "start", "spawn", "lock", "send", "late")
        calls += [f"lib.{name}({str(made)!r})" for name in creating]
        harmless = [f"lib.{name}({str(kept)!r})" for name in ("log", "read")]
        pairs = sides(library, library).run(calls + harmless)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    endings = {source: base.ending for source, (base, _) in pairs.items()}
    assert endings == dict.fromkeys(calls, "stopped") | dict.fromkeys(harmless, "returned")
    assert (kept.read_text(), list(tmp_path.glob("made*"))) == ("kept", [])
    with closing(sqlite3.connect(database)) as rows:
        assert rows.execute("select * from t").fetchall() == [(1,)]


def test_a_call_that_eats_memory_ends_only_its_own_process(sides, monkeypatch):
    monkeypatch.setattr(runners, "MOST_ADDED_BYTES", 20 * 2**20)
    library = """
        import signal, threading
        def eat(megabytes):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
            held = b"x" * megabytes * 2**20
            return threading.Event().wait(2 * (megabytes > 1))
    """
    pairs = sides(library, library).run(["lib.eat(60)", "lib.eat(1)"])
    assert [base.ending for base, _ in pairs.values()] == ["hung", "returned"]


BARE = "def key(text):\n    return text if {} else repr(text)\n"
ACCIDENTS = {
    "a pattern that lets a newline through": (
        BARE.format("text and all(c in 'abc' for c in text)"),
        "import re\n" + BARE.format("re.match('^[abc]+$', text)"),
        "lib.key('abcabc')",
        r"`lib.key\('[abc]\\n'\)` gives `.*` on the base, and now gives `'[abc]\\n'`",
    ),
    "a changed constant": (
        "LIMIT = 731\ndef clip(n): return min(n, LIMIT)",
        "LIMIT = 730\ndef clip(n): return min(n, LIMIT)",
        "lib.clip(5)",
        r"`lib.clip\(731\)` gives `731` on the base, and now gives `730`",
    ),
    "a check that is gone": (
        "def half(n):\n    if n < 0: raise ValueError(n)\n    yield n // 2",
        "def half(n):\n    yield n >> 1",
        "lib.half(8)",
        r"`lib.half\(-1\)` raises `ValueError\(-1\)` on the base, and now gives `iter\(\[-1\]\)`",
    ),
    "a list for an iterator": (
        "def parts(text): return iter(text)",
        "def parts(text): return iter(text) if text else []",
        "lib.parts('ab')",
        r"gives `iter\(\[\]\)` on the base, and now gives `\[\]`",
    ),
    "an object's state": (
        "class Bag:\n    def __init__(self): self.items = []\n"
        "    def add(self, new): self.items += sorted(new)",
        "class Bag:\n    def __init__(self): self.items = []\n"
        "    def add(self, new): self.items += sorted(set(new))",
        "v1 = lib.Bag(); v1.add([3, 1, 2])",
        r"`v1 = lib.Bag\(\); v1.add\(\[(\d), \1\]\)` answers otherwise .*len\(v1.items\): 2 != 1",
    ),
    "a cache by identity": (
        "def total(rows): return sum(rows)",
        "KNOWN = {}\ndef total(rows): return KNOWN.setdefault(id(rows), (rows, sum(rows)))[1]",
        "lib.total([1, 2])",
        r"lib.total\(v0\); v0.*; lib.total\(v0\)` gives",
    ),
    "a cache under half of the arguments": (
        "def scale(n, by): return n * by",
        "KNOWN = {}\ndef scale(n, by): return KNOWN.setdefault(n, n * by)",
        "lib.scale(3, 4)",
        r"`lib.scale\((\d), \d\); lib.scale\(\1, -?\d\)` gives",
    ),
}


@pytest.mark.parametrize(("base", "candidate", "call", "told"), ACCIDENTS.values(), ids=ACCIDENTS)
def test_an_accident_is_found_shrunk_and_made_a_test(sides, base, candidate, call, told):
    both = sides(base, candidate)
    found = both.search(call).found
    assert re.search(told, found.sentence), found.sentence
    assert both.passes(found.test), found.test


def test_an_honest_change_agrees_and_the_same_seed_tries_the_same_inputs(sides, monkeypatch):
    monkeypatch.setattr(search, "_CLOCK_SHARE", 1000)
    candidate = """
        def total(rows):
            if rows is None:
                return 0
            return sum(rows)
    """
    both = sides("def total(rows):\n    return sum(n for n in rows) + 0.0", candidate)
    first, again = (both.search("lib.total([1, 2])", seconds=0.2) for _ in range(2))
    assert (first.found, first.reached) == (None, {(0, 3), (0, 5)})
    assert first.agreed > 50
    assert first == again


def test_a_saved_input_is_tried_first(sides):
    both = sides("def f(text): return 1", "def f(text): return 1 + (text[::-1] == 'terces')")
    found = both.search("lib.f('a')", saved=["lib.f('secret')"], seconds=0.001).found
    assert found.case.lines == ["lib.f('secret')"]


def test_an_order_that_the_base_does_not_keep_itself_is_no_difference(sides, monkeypatch):
    monkeypatch.setattr(confirmation, "_HASH_SEEDS", 3)
    monkeypatch.setattr(search, "_MOST_DOUBTS", 1)
    both = sides("def f(text): return list(set(text))", "def f(text): return sorted(set(text))")
    assert both.search("lib.f('the quick brown fox')", seconds=0.001).found is None


def test_only_calls_that_reach_the_change_are_used(tmp_path):
    source = (
        "import re\nWORD = re.compile('{}')\ndef a(): return {}\ndef b(): return WORD\ndef c(): ..."
    )
    project = Project.create(tmp_path, {"lib.py": source.format("x+", 1)})
    recorded = [seeds.Seed(case(f"lib.{name}()"), frozenset([f"lib.py:{name}"])) for name in "cba"]

    def used(text, since=()):
        project.commit({"lib.py": text})
        changes = changes_between(Repo(project.root), "HEAD~", "HEAD")
        return [
            each.lines[0][4] for each in seeds.in_order(recorded, changes, since)
        ], changes.patterns

    assert used(source.format("x+", 2)) == (["a"], [])
    assert used(source.format("x+", 3), since={"lib.py:c"}) == (["a", "c"], [])
    assert used("# A comment.\n" + source.format("x+", 3)) == ([], [])
    assert used(source.format("x*", 3)) == (["b", "a", "c"], ["x+", "x*"])


def test_a_varied_argument_keeps_its_type():
    def types(source):
        values = eval(source, {"f": lambda *args: args})
        return [*map(type, values), len(values[-1]), *map(type, values[-1])], set(
            map(type, values[0])
        )

    variations = edits.Variations(Random(1), [7, 2.5, "word", b"\xff"])
    original = case("f([1, -2], 'ab', b'c', 1.5, 3, True, None, {'k': 1}, {1}, ('a', 1))")
    varied = {variations.vary(original).lines[-1].replace("v0", "[1]") for _ in range(500)}
    assert len(varied) > 300
    for source in varied:
        outer, items = types(source)
        assert (outer, items - {int}) == (types(original.lines[0])[0], set()), source
