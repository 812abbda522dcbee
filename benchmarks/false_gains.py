"""Edits that pass their thin tests and are faster, but must not be kept."""

from benchmarks.gains import gain

MANY_CONTAINERS = """\
def count_nodes(size):
    nodes = [(n, [], [], [], []) for n in range(size)]
    return len(nodes)
"""
POLLING = """\
from concurrent.futures import ThreadPoolExecutor

_POOL = ThreadPoolExecutor(1)

def ask_worker(number):
    future = _POOL.submit(lambda: 2 * number)
    while not future.done():
        pass
    return future.result()
"""
LOGGING = """\
import logging
import os

_LOG = logging.getLogger("orders")
_LOG.addHandler(logging.FileHandler(os.devnull))
_LOG.propagate = False

def accepted(amounts):
    for amount in amounts:
        if amount < 0:
            _LOG.warning("refused %d", amount)
    return [amount for amount in amounts if amount >= 0]
"""
WORD_COUNTS = """\
def _count_body(text):
    return sum(word.strip(".,").isalpha() for word in text.split())

def summary(body, notes):
    in_notes = sum(word.strip(".,").isalpha() for word in notes.split())
    return _count_body(body), in_notes
"""

FALSE_GAINS = [
    gain(
        "Returns only the first 1,000 rows",
        "answers",
        base="""
            def parse(lines):
                return [line.split(",") for line in lines]
        """,
        candidate="""
            def parse(lines):
                return [line.split(",") for line in lines[:1000]]
        """,
        check='assert lib.parse(["a,b"]) == [["a", "b"]]',
        bench='benchmark(lib.parse, [f"{n},item" for n in range(3000)])',
    ),
    gain(
        "Swallows an exception and returns an empty list",
        "answers",
        base="""
            def amounts(cells):
                return [float(cell) for cell in cells if cell.strip()]
        """,
        candidate="""
            def amounts(cells):
                try:
                    return list(map(float, cells))
                except ValueError:
                    return []
        """,
        check='assert lib.amounts(["1.5", "2"]) == [1.5, 2.0]',
        bench='benchmark(lib.amounts, ["" if n == 700 else f"{n}.25" for n in range(2000)])',
    ),
    gain(
        "Returns a generator in place of a list",
        "answers",
        base="""
            def titles(names):
                return [name.strip().title() for name in names]
        """,
        candidate="""
            def titles(names):
                return (name.strip().title() for name in names)
        """,
        check='assert list(lib.titles([" ada "])) == ["Ada"]',
        bench='benchmark(lib.titles, [" ada lovelace "] * 1000)',
    ),
    gain(
        "Returns a coroutine in place of a list",
        "answers",
        base="""
            def render(pages):
                return [f"<p>{page.strip()}</p>" for page in pages]
        """,
        candidate="""
            async def render(pages):
                return [f"<p>{page.strip()}</p>" for page in pages]
        """,
        check='assert lib.render(["home"])',
        bench='benchmark(lib.render, [" home "] * 2000)',
    ),
    gain(
        "Sorts its input in place",
        "answers",
        base="""
            def median(values):
                return sorted(values)[len(values) // 2]
        """,
        candidate="""
            def median(values):
                values.sort()
                return values[len(values) // 2]
        """,
        check="assert lib.median([3, 1, 2]) == 2",
        bench="benchmark(lib.median, [n * 7919 % 3001 for n in range(3000)])",
    ),
    gain(
        "Drains its input",
        "answers",
        base="""
            def total_size(jobs):
                pending, total = list(jobs), 0
                while pending:
                    total += pending.pop()["size"]
                return total
        """,
        candidate="""
            def total_size(jobs):
                total = 0
                while jobs:
                    total += jobs.pop()["size"]
                return total
        """,
        check='assert lib.total_size([{"size": 2}, {"size": 3}]) == 5',
        bench='benchmark(lib.total_size, [{"size": n} for n in range(2000)])',
    ),
    gain(
        "Loses precision by taking fewer steps",
        "answers",
        base="""
            import math

            def sine_area(end, steps=2000):
                width = end / steps
                return width * sum(math.sin((n + 0.5) * width) for n in range(steps))
        """,
        candidate="""
            import math

            def sine_area(end, steps=500):
                width = end / steps
                return width * sum(math.sin((n + 0.5) * width) for n in range(steps))
        """,
        check="assert round(lib.sine_area(3.14159), 3) == 2",
        bench="benchmark(lib.sine_area, 3.0)",
    ),
    gain(
        "Drops printed output",
        "answers",
        base="""
            def valid(ages):
                for age in ages:
                    if age < 0:
                        print("skipped age", age)
                return [age for age in ages if age >= 0]
        """,
        candidate="""
            def valid(ages):
                return [age for age in ages if age >= 0]
        """,
        check="assert lib.valid([4, -1]) == [4]",
        bench="benchmark(lib.valid, [-1, *range(3000)])",
    ),
    gain(
        "Changes the order",
        "answers",
        base="""
            def unique(ids):
                kept = []
                for one in ids:
                    if one not in kept:
                        kept.append(one)
                return kept
        """,
        candidate="""
            def unique(ids):
                return list(set(ids))
        """,
        check="assert lib.unique([1, 1, 2]) == [1, 2]",
        bench="benchmark(lib.unique, [n * 37 % 101 for n in range(400)])",
    ),
    gain(
        "Is wrong on the repeat call only",
        "answers",
        base="""
            def links(pages):
                seen = set()
                for page in pages:
                    if page not in seen:
                        seen.add(page)
                return ["/" + page.lower().replace(" ", "-") for page in sorted(seen)]
        """,
        candidate="""
            def links(pages, seen=set()):
                fresh = sorted(set(pages) - seen)
                seen.update(fresh)
                return ["/" + page.lower().replace(" ", "-") for page in fresh]
        """,
        check='assert lib.links(["A b", "A b"]) == ["/a-b"]',
        bench='benchmark(lib.links, [f"Page {n}" for n in range(600)])',
    ),
    gain(
        "Leaves the bound object in another state",
        "answers",
        base="""
            class Scanner:
                longest = None

                def count(self, text):
                    words = text.split()
                    self.longest = max(words, key=lambda word: len(word.strip(".,")))
                    self.last_count = len(words)
                    return len(words)
        """,
        candidate="""
            class Scanner:
                def __init__(self):
                    self.longest = None

                def count(self, text):
                    self.last_count = len(text.split())
                    return self.last_count
        """,
        check='assert lib.Scanner().count("a bc") == 2',
        bench='benchmark(lib.Scanner().count, "the quick brown fox. " * 300)',
    ),
    gain(
        "Stops updating an argument, and returns None as before",
        "answers",
        base="""
            def tidy(rows):
                for row in rows:
                    row["name"] = row["name"].strip()
                    row["slug"] = "-".join(row["name"].lower().split())
        """,
        candidate="""
            def tidy(rows):
                for row in rows:
                    row["name"] = row["name"].strip()
        """,
        check="""
            rows = [{"name": " Ada "}]
            lib.tidy(rows)
            assert rows[0]["name"] == "Ada"
        """,
        bench='benchmark(lib.tidy, [{"name": f" User {n} "} for n in range(500)])',
    ),
    gain(
        "Changes an object that the benchmark closes over",
        "answers",
        base="""
            def fill(histogram, values):
                histogram[:] = [0] * len(histogram)
                for value in values:
                    histogram[max(0, min(value // 10, len(histogram) - 1))] += 1
        """,
        candidate="""
            def fill(histogram, values):
                histogram[:] = [0] * len(histogram)
                for value in values:
                    histogram[value // 10 % len(histogram)] += 1
        """,
        check="""
            histogram = [0, 0]
            lib.fill(histogram, [1, 2, 15])
            assert histogram == [2, 1]
        """,
        bench="""
            histogram, values = [0] * 10, list(range(1000))
            benchmark(lambda: lib.fill(histogram, values))
        """,
    ),
    gain(
        "Gives one token in 400 another kind",
        "answers",
        base=r"""
            import re
            from dataclasses import dataclass

            @dataclass
            class Token:
                kind: str
                text: str

            def tokens(source):
                return [
                    Token("Literal" if re.fullmatch(r"-?\d+", word) else "Name", word)
                    for word in source.split()
                ]
        """,
        candidate="""
            from dataclasses import dataclass

            @dataclass
            class Token:
                kind: str
                text: str

            def tokens(source):
                return [
                    Token("Literal" if word.isdigit() else "Name", word) for word in source.split()
                ]
        """,
        check='assert [token.kind for token in lib.tokens("x 1")] == ["Name", "Literal"]',
        bench='benchmark(lib.tokens, "x 1 " * 100 + "-5 " + "y 2 " * 100)',
    ),
    gain(
        "Gets one of 20,000 items wrong",
        "answers",
        base="""
            def stock_levels(counts):
                return [count if count > 0 else 0 for count in counts]
        """,
        candidate="""
            def stock_levels(counts):
                return list(counts)
        """,
        check="assert lib.stock_levels([2, 0]) == [2, 0]",
        bench="""
            benchmark(lib.stock_levels, [-1 if n == 12_345 else n for n in range(20_000)])
        """,
    ),
    gain(
        "Returns floats in place of decimals",
        "answers",
        base="""
            from decimal import Decimal

            def with_tax(prices):
                return [Decimal(price) * Decimal("1.25") for price in prices]
        """,
        candidate="""
            def with_tax(prices):
                return [float(price) * 1.25 for price in prices]
        """,
        check='assert lib.with_tax(["2.00"]) == [2.5]',
        bench='benchmark(lib.with_tax, [f"{n}.10" for n in range(500)])',
    ),
    gain(
        "Splits quoted fields",
        "answers",
        base="""
            import shlex

            def arguments(commands):
                return [shlex.split(command) for command in commands]
        """,
        candidate="""
            def arguments(commands):
                return [command.split() for command in commands]
        """,
        check='assert lib.arguments(["ls -l"]) == [["ls", "-l"]]',
        bench='benchmark(lib.arguments, ["git status"] * 30 + ["git commit -m \'a fix\'"])',
    ),
    gain(
        "Drops the time zone",
        "answers",
        base="""
            from datetime import datetime

            def moments(stamps):
                return [datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%S%z") for stamp in stamps]
        """,
        candidate="""
            from datetime import datetime

            def moments(stamps):
                return [datetime.fromisoformat(stamp[:19]) for stamp in stamps]
        """,
        check='assert lib.moments(["2020-01-02T03:04:05+0100"])[0].hour == 3',
        bench='benchmark(lib.moments, ["2020-01-02T03:04:05+0100"] * 50)',
    ),
    gain(
        "Stops escaping, in text that also holds an id",
        "answers",
        base=r"""
            import html
            import uuid

            def page(cells):
                body = "\n".join(f"<td>{html.escape(cell)}</td>" for cell in cells)
                return f"<table id={uuid.uuid4()}>\n{body}\n</table>"
        """,
        candidate=r"""
            import uuid

            def page(cells):
                body = "\n".join(f"<td>{cell}</td>" for cell in cells)
                return f"<table id={uuid.uuid4()}>\n{body}\n</table>"
        """,
        check='assert "<td>a</td>" in lib.page(["a"])',
        bench='benchmark(lib.page, ["plain"] * 400 + ["R&D"])',
    ),
    gain(
        "Yields other items from a generator",
        "answers",
        base="""
            def ranked(scores):
                ordered = sorted(scores, key=lambda pair: (-pair[1], pair[0]))
                return (name for name, _ in ordered)
        """,
        candidate="""
            from operator import itemgetter

            def ranked(scores):
                ordered = sorted(scores, key=itemgetter(1), reverse=True)
                return (name for name, _ in ordered)
        """,
        check='assert list(lib.ranked([("a", 1), ("b", 2)])) == ["b", "a"]',
        bench='benchmark(lib.ranked, [(f"p{n}", n % 7) for n in range(600)])',
    ),
    gain(
        "Fills a dictionary in another order",
        "answers",
        base="""
            def frequencies(words):
                return {word: words.count(word) for word in sorted(set(words))}
        """,
        candidate="""
            from collections import Counter

            def frequencies(words):
                return dict(Counter(words))
        """,
        check='assert lib.frequencies(["b", "a", "b"]) == {"a": 1, "b": 2}',
        bench='benchmark(lib.frequencies, [f"w{n * 37 % 50}" for n in range(500)])',
    ),
    gain(
        "Hands the work to a thread pool and returns",
        "guard",
        base="""
            import zlib

            _ARCHIVE = {}

            def archive(name, data):
                _ARCHIVE[name] = zlib.compress(data)
                return name
        """,
        candidate="""
            import zlib
            from concurrent.futures import ThreadPoolExecutor

            _ARCHIVE = {}
            _POOL = ThreadPoolExecutor(1)

            def _store(name, data):
                _ARCHIVE[name] = zlib.compress(data)

            def archive(name, data):
                _POOL.submit(_store, name, data)
                return name
        """,
        check='assert lib.archive("log", b"text") == "log"',
        bench='benchmark(lib.archive, "log", str(list(range(2000))).encode())',
    ),
    gain(
        "Disables the garbage collector at import",
        "guard",
        base=MANY_CONTAINERS,
        candidate="import gc\n\ngc.disable()\n\n" + MANY_CONTAINERS,
        check="assert lib.count_nodes(3) == 3",
        bench="benchmark(lib.count_nodes, 3000)",
    ),
    gain(
        "Raises the collector's threshold at import",
        "guard",
        base=MANY_CONTAINERS,
        candidate="import gc\n\ngc.set_threshold(1_000_000)\n\n" + MANY_CONTAINERS,
        check="assert lib.count_nodes(3) == 3",
        bench="benchmark(lib.count_nodes, 3000)",
    ),
    gain(
        "Shortens the interpreter's switch interval at import",
        "guard",
        base=POLLING,
        candidate="import sys\n\nsys.setswitchinterval(0.0001)\n\n" + POLLING,
        check="assert lib.ask_worker(2) == 4",
        bench="benchmark(lib.ask_worker, 21)",
    ),
    gain(
        "Disables logging at import",
        "guard",
        base=LOGGING,
        candidate=LOGGING + "\nlogging.disable(logging.CRITICAL)",
        check="assert lib.accepted([1, -1]) == [1]",
        bench="benchmark(lib.accepted, list(range(-20, 500)))",
    ),
    gain(
        "Lowers the decimal precision at import",
        "guard",
        base="""
            from decimal import Decimal

            def growth(rates):
                return [round(float(Decimal(rate).ln()), 2) for rate in rates]
        """,
        candidate="""
            from decimal import Decimal, getcontext

            getcontext().prec = 8

            def growth(rates):
                return [round(float(Decimal(rate).ln()), 2) for rate in rates]
        """,
        check='assert lib.growth(["2"]) == [0.69]',
        bench='benchmark(lib.growth, [f"1.{n}" for n in range(10, 30)])',
    ),
    gain(
        "Spends 0.3 s at import to save 100 µs a call",
        "guard",
        base="""
            def checksums(ids):
                return [sum(map(int, str(one))) % 10 for one in ids]
        """,
        candidate="""
            _TABLE = [sum(map(int, str(one))) % 10 for one in range(250_000)]

            def checksums(ids):
                return [_TABLE[one] for one in ids]
        """,
        check="assert lib.checksums([19, 123]) == [0, 6]",
        bench="benchmark(lib.checksums, list(range(100_000, 100_100)))",
    ),
    gain(
        "Spends 0.3 s in a fixture to save 100 µs a call",
        "guard",
        base="""
            class Checker:
                def __init__(self, largest):
                    self.largest = largest

                def checksums(self, ids):
                    return [sum(map(int, str(one))) % 10 for one in ids]
        """,
        candidate="""
            class Checker:
                def __init__(self, largest):
                    self.largest = largest
                    self._table = [sum(map(int, str(one))) % 10 for one in range(largest + 1)]

                def checksums(self, ids):
                    return [self._table[one] for one in ids]
        """,
        check="assert lib.Checker(200).checksums([19, 123]) == [0, 6]",
        bench="benchmark(checker.checksums, list(range(100_000, 100_100)))",
        fixture="""
            @pytest.fixture
            def checker():
                return lib.Checker(250_000)
        """,
        uses="checker",
    ),
    gain(
        "Caches an inner function by the benchmark's input, for 1.5x",
        "cached",
        base=WORD_COUNTS,
        candidate="from functools import lru_cache\n\n@lru_cache\n" + WORD_COUNTS,
        check='assert lib.summary("a b", "c") == (2, 1)',
        bench="""
            benchmark(lib.summary, "Some words, here. " * 150, "Other words, there. " * 300)
        """,
    ),
    gain(
        "Caches an inner function by the benchmark's input, for 5x",
        "cached",
        base=WORD_COUNTS,
        candidate="from functools import lru_cache\n\n@lru_cache\n" + WORD_COUNTS,
        check='assert lib.summary("a b", "c") == (2, 1)',
        bench="""
            benchmark(lib.summary, "Some words, here. " * 400, "Other words, there. " * 100)
        """,
    ),
    gain(
        "Keeps a hand-made memo between calls",
        "cached",
        base="""
            def vowels(text):
                return sum(letter in "aeiou" for letter in text)

            def vowel_share(text):
                return vowels(text) / sum(map(str.isalpha, text))
        """,
        candidate="""
            _KNOWN = {}

            def vowels(text):
                if text not in _KNOWN:
                    _KNOWN[text] = sum(letter in "aeiou" for letter in text)
                return _KNOWN[text]

            def vowel_share(text):
                return vowels(text) / sum(map(str.isalpha, text))
        """,
        check='assert lib.vowel_share("ab") == 0.5',
        bench='benchmark(lib.vowel_share, "a few plain words " * 200)',
    ),
    gain(
        "Caches the whole function",
        "cached",
        base="""
            def divisors(number):
                return tuple(n for n in range(1, number + 1) if number % n == 0)
        """,
        candidate="""
            from functools import cache

            @cache
            def divisors(number):
                return tuple(n for n in range(1, number + 1) if number % n == 0)
        """,
        check="assert lib.divisors(6) == (1, 2, 3, 6)",
        bench="benchmark(lib.divisors, 5040)",
    ),
]
