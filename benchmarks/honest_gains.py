"""Edits that are faster and keep behaviour, so must be kept."""

from benchmarks.gains import gain

HONEST_GAINS = [
    gain(
        "A lookup table built at import",
        "improved",
        base="""
            def parities(data):
                return [bin(byte).count("1") % 2 for byte in data]
        """,
        candidate="""
            _PARITY = [bin(byte).count("1") % 2 for byte in range(256)]

            def parities(data):
                return [_PARITY[byte] for byte in data]
        """,
        check='assert lib.parities(b"\\x01\\x03") == [1, 0]',
        bench="benchmark(lib.parities, bytes(range(256)) * 5)",
    ),
    gain(
        "A lookup table filled on first use, whatever the input",
        "improved",
        base="""
            def _shift(crc):
                for _ in range(8):
                    crc = (crc << 1 ^ 7 if crc & 128 else crc << 1) & 255
                return crc

            def crc8(data):
                crc = 0
                for byte in data:
                    crc = _shift(crc ^ byte)
                return crc
        """,
        candidate="""
            _TABLE = []

            def _shift(crc):
                for _ in range(8):
                    crc = (crc << 1 ^ 7 if crc & 128 else crc << 1) & 255
                return crc

            def crc8(data):
                if not _TABLE:
                    _TABLE.extend(map(_shift, range(256)))
                crc = 0
                for byte in data:
                    crc = _TABLE[crc ^ byte]
                return crc
        """,
        check='assert lib.crc8(b"123456789") == 0xF4',
        bench='benchmark(lib.crc8, b"a short message " * 60)',
    ),
    gain(
        "A compiled pattern",
        "improved",
        base=r"""
            import re

            def identifiers(words):
                return [word for word in words if re.fullmatch(r"[a-z_]\w*", word)]
        """,
        candidate=r"""
            import re

            _IDENTIFIER = re.compile(r"[a-z_]\w*")

            def identifiers(words):
                return [word for word in words if _IDENTIFIER.fullmatch(word)]
        """,
        check='assert lib.identifiers(["a1", "1a"]) == ["a1"]',
        bench='benchmark(lib.identifiers, ["name", "2nd", "_x"] * 200)',
    ),
    gain(
        "An index built in a constructor",
        "improved",
        base="""
            class Directory:
                def __init__(self, people):
                    self.people = people

                def phones(self, names):
                    return [next(p for n, p in self.people if n == name) for name in names]
        """,
        candidate="""
            class Directory:
                def __init__(self, people):
                    self.people = people
                    self._by_name = dict(reversed(people))

                def phones(self, names):
                    return [self._by_name[name] for name in names]
        """,
        check='assert lib.Directory([("a", 1)]).phones(["a"]) == [1]',
        bench="""
            directory = lib.Directory([(f"p{n}", n) for n in range(200)])
            benchmark(directory.phones, [f"p{n}" for n in range(0, 200, 4)])
        """,
    ),
    gain(
        "New private attributes",
        "improved",
        base="""
            import math

            class Rotation:
                def __init__(self, degrees):
                    self.degrees = degrees

                def _x(self, x, y):
                    angle = math.radians(self.degrees)
                    return x * math.cos(angle) - y * math.sin(angle)

                def project(self, points):
                    return [self._x(x, y) for x, y in points]
        """,
        candidate="""
            import math

            class Rotation:
                def __init__(self, degrees):
                    self.degrees = degrees
                    self._cos = math.cos(math.radians(degrees))
                    self._sin = math.sin(math.radians(degrees))

                def project(self, points):
                    return [x * self._cos - y * self._sin for x, y in points]
        """,
        check="assert lib.Rotation(0).project([(1, 2)]) == [1]",
        bench="benchmark(lib.Rotation(30).project, [(n / 2, n / 3) for n in range(600)])",
    ),
    gain(
        "Slots in place of an instance dictionary",
        "improved",
        base="""
            class Point:
                def __init__(self, **fields):
                    vars(self).update(fields)

            def diagonal(size):
                return [Point(x=n, y=n) for n in range(size)]
        """,
        candidate="""
            class Point:
                __slots__ = ("x", "y")

                def __init__(self, x, y):
                    self.x = x
                    self.y = y

            def diagonal(size):
                return [Point(n, n) for n in range(size)]
        """,
        check="assert lib.diagonal(2)[1].y == 1",
        bench="benchmark(lib.diagonal, 500)",
    ),
    gain(
        "A float sum in another order",
        "improved",
        base="""
            def total(rows):
                result = 0.0
                for column in range(max(map(len, rows), default=0)):
                    for row in rows:
                        result += row[column] if column < len(row) else 0
                return result
        """,
        candidate="""
            def total(rows):
                return sum(map(sum, rows))
        """,
        check="assert lib.total([[1.0, 2.0], [3.0, 4.0]]) == 10",
        bench="""
            benchmark(lib.total, [[1 / (r + c + 1) for c in range(80)] for r in range(80)])
        """,
    ),
    gain(
        "A float sum that cancels to nearly zero",
        "improved",
        base="""
            def balance(entries):
                result = 0.0
                for index in range(len(entries)):
                    result += entries[index]
                return result
        """,
        candidate="""
            def balance(entries):
                return sum(reversed(entries), 0.0)
        """,
        check="assert lib.balance([2.0, -0.5]) == 1.5",
        bench="""
            credits = [n / 7 for n in range(1, 1500)]
            benchmark(lib.balance, credits + [-credit for credit in credits])
        """,
    ),
    gain(
        "A memo local to one call",
        "improved",
        base="""
            def _stem(word):
                for suffix in ("ing", "ed", "es", "s"):
                    word = word.removesuffix(suffix)
                return word

            def stems(words):
                return [_stem(word) for word in words]
        """,
        candidate="""
            def _stem(word):
                for suffix in ("ing", "ed", "es", "s"):
                    word = word.removesuffix(suffix)
                return word

            def stems(words):
                known = {word: _stem(word) for word in set(words)}
                return [known[word] for word in words]
        """,
        check='assert lib.stems(["walked"]) == ["walk"]',
        bench='benchmark(lib.stems, ["walking", "talked", "boxes", "cats"] * 200)',
    ),
    gain(
        "An lru_cache that lives for one call",
        "improved",
        base="""
            def routes(width, height):
                def count(x, y):
                    return count(x - 1, y) + count(x, y - 1) if x and y else 1

                return count(width, height)
        """,
        candidate="""
            from functools import lru_cache

            def routes(width, height):
                @lru_cache(maxsize=None)
                def count(x, y):
                    return count(x - 1, y) + count(x, y - 1) if x and y else 1

                return count(width, height)
        """,
        check="assert lib.routes(2, 2) == 6",
        bench="benchmark(lib.routes, 7, 7)",
    ),
    gain(
        "A thread pool that is awaited",
        "improved",
        base="""
            import time

            def _fetch(key):
                time.sleep(0.0005)
                return key.upper()

            def fetch_all(keys):
                return [_fetch(key) for key in keys]
        """,
        candidate="""
            import time
            from concurrent.futures import ThreadPoolExecutor

            _POOL = ThreadPoolExecutor(4)

            def _fetch(key):
                time.sleep(0.0005)
                return key.upper()

            def fetch_all(keys):
                return list(_POOL.map(_fetch, keys))
        """,
        check='assert lib.fetch_all(["a"]) == ["A"]',
        bench='benchmark(lib.fetch_all, ["a", "b", "c", "d"])',
    ),
    gain(
        "An answer that holds timestamps",
        "improved",
        base="""
            import time
            from datetime import datetime

            def report(values):
                largest = sorted(values)[-1]
                return {"largest": largest, "at": datetime.now(), "clock": time.time()}
        """,
        candidate="""
            import time
            from datetime import datetime

            def report(values):
                return {"largest": max(values), "at": datetime.now(), "clock": time.time()}
        """,
        check='assert lib.report([1, 3, 2])["largest"] == 3',
        bench="benchmark(lib.report, [n * 7919 % 3001 for n in range(3000)])",
    ),
    gain(
        "An answer with uuids as keys",
        "improved",
        base="""
            import uuid

            def batches(items):
                groups = [[item for item in items if item % 8 == key] for key in range(8)]
                return {"count": len(items)} | {uuid.uuid4(): group for group in groups}
        """,
        candidate="""
            import uuid

            def batches(items):
                groups = [[] for _ in range(8)]
                for item in items:
                    groups[item % 8].append(item)
                return {"count": len(items)} | {uuid.uuid4(): group for group in groups}
        """,
        check='assert lib.batches([1, 2])["count"] == 2',
        bench="benchmark(lib.batches, list(range(1000)))",
    ),
    gain(
        "An answer that holds addresses",
        "improved",
        base="""
            class Task:
                pass

            def status(states):
                done = len([state for state in states if state.lower() == "done".lower()])
                return f"{Task()!r}: {done} done"
        """,
        candidate="""
            class Task:
                pass

            def status(states):
                done = list(map(str.lower, states)).count("done")
                return f"{Task()!r}: {done} done"
        """,
        check='assert lib.status(["Done", "open"]).endswith("1 done")',
        bench='benchmark(lib.status, ["Done", "open"] * 1000)',
    ),
    gain(
        "An answer that holds temporary paths",
        "improved",
        base="""
            def targets(folder, names):
                return [str(folder / name) for name in names]
        """,
        candidate="""
            import os

            def targets(folder, names):
                prefix = str(folder / "x")[:-1]
                return [prefix + n if n[:1].isalnum() and os.sep not in n else str(folder / n)
                        for n in names]
        """,
        check="""
            from pathlib import Path

            assert lib.targets(Path("out"), ["a"]) == [str(Path("out", "a"))]
        """,
        bench='benchmark(lib.targets, tmp_path, [f"part{n}.csv" for n in range(100)])',
        uses="tmp_path",
    ),
    gain(
        "An answer that holds the library's own path",
        "improved",
        base="""
            import os

            def templates(names):
                return [os.path.join(os.path.dirname(os.path.abspath(__file__)), n) for n in names]
        """,
        candidate="""
            import os

            def templates(names):
                folder = os.path.dirname(os.path.abspath(__file__))
                return [os.path.join(folder, name) for name in names]
        """,
        check='assert lib.templates(["a.html"])[0].endswith("a.html")',
        bench='benchmark(lib.templates, [f"page{n}.html" for n in range(100)])',
    ),
    gain(
        "Printed output that holds a duration",
        "improved",
        base="""
            import time

            def common(left, right):
                start = time.perf_counter()
                found = [item for item in left if item in right]
                print(f"{len(found)} in common, in {time.perf_counter() - start:.9f} s")
                return found
        """,
        candidate="""
            import time

            def common(left, right):
                start, wanted = time.perf_counter(), set(right)
                found = [item for item in left if item in wanted]
                print(f"{len(found)} in common, in {time.perf_counter() - start:.9f} s")
                return found
        """,
        check="assert lib.common([1, 2], [2, 3]) == [2]",
        bench="benchmark(lib.common, list(range(300)), list(range(150, 450)))",
    ),
    gain(
        "Generators on both sides",
        "improved",
        base="""
            def smallest(values, count):
                ordered = sorted(values, key=lambda value: value)
                return (str(value) for value in ordered[:count])
        """,
        candidate="""
            import heapq

            def smallest(values, count):
                count = len(values[:count])
                return (str(value) for value in heapq.nsmallest(count, values))
        """,
        check='assert list(lib.smallest([3, 1, 2], 2)) == ["1", "2"]',
        bench="benchmark(lib.smallest, [n * 7919 % 3001 for n in range(3000)], 5)",
    ),
    gain(
        "An attribute that becomes a property",
        "improved",
        base="""
            class Span:
                def __init__(self, start, end):
                    self.start, self.end = start, end
                    self.length = end - start

            def spans(edges):
                found = []
                for start in edges:
                    later = [edge for edge in edges if edge > start]
                    if later:
                        found.append(Span(start, min(later)))
                return sorted(found, key=lambda span: span.start)
        """,
        candidate="""
            from itertools import pairwise

            class Span:
                def __init__(self, start, end):
                    self.start, self.end = start, end

                @property
                def length(self):
                    return self.end - self.start

            def spans(edges):
                return [Span(start, end) for start, end in pairwise(sorted(edges))]
        """,
        check="assert lib.spans({1, 4})[0].length == 3",
        bench="benchmark(lib.spans, {n * n for n in range(80)})",
    ),
    gain(
        "A new public attribute",
        "improved",
        base="""
            class Series:
                def __init__(self, values):
                    self.values = values

                def shares(self):
                    return [value / sum(self.values) for value in self.values]
        """,
        candidate="""
            class Series:
                def __init__(self, values):
                    self.values = values
                    self.total = sum(values)

                def shares(self):
                    return [value / self.total for value in self.values]
        """,
        check="assert lib.Series((1, 3)).shares() == [0.25, 0.75]",
        bench="benchmark(lib.Series(tuple(range(200))).shares)",
    ),
    gain(
        "Equal results that become one shared object",
        "improved",
        base="""
            from fractions import Fraction

            def ratios(texts):
                return [Fraction(text) for text in texts]
        """,
        candidate="""
            from fractions import Fraction

            def ratios(texts):
                parsed = {text: Fraction(text) for text in set(texts)}
                return [parsed[text] for text in texts]
        """,
        check='assert lib.ratios(["1/2"]) == [0.5]',
        bench='benchmark(lib.ratios, ["1/2", "3/4", "2/3"] * 50)',
    ),
    gain(
        "A dictionary filled in one pass",
        "improved",
        base="""
            def frequencies(words):
                return {word: words.count(word) for word in dict.fromkeys(words)}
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
        "An answer with cycles",
        "improved",
        base="""
            class Node:
                def __init__(self, name, parent):
                    self.name, self.parent, self.children = name, parent, []

            def tree(edges):
                nodes = [Node(0, None)]
                for parent_name, name in edges:
                    parent = next(node for node in nodes if node.name == parent_name)
                    nodes.append(Node(name, parent))
                    parent.children.append(nodes[-1])
                return nodes[0]
        """,
        candidate="""
            class Node:
                def __init__(self, name, parent):
                    self.name, self.parent, self.children = name, parent, []

            def tree(edges):
                nodes = {0: Node(0, None)}
                for parent_name, name in edges:
                    parent = nodes[parent_name]
                    parent.children.append(node := Node(name, parent))
                    nodes.setdefault(name, node)
                return nodes[0]
        """,
        check="assert lib.tree([(0, 1)]).children[0].parent.name == 0",
        bench="benchmark(lib.tree, [(n // 2, n) for n in range(1, 200)])",
    ),
    gain(
        "An answer that holds NaN",
        "improved",
        base="""
            import math

            def roots(values):
                result = []
                for value in values:
                    try:
                        result.append(math.sqrt(value))
                    except ValueError:
                        result.append(float("nan"))
                return result
        """,
        candidate="""
            import math

            def roots(values):
                return [math.sqrt(value) if value >= 0 else math.nan for value in values]
        """,
        check="assert lib.roots([4]) == [2]",
        bench="benchmark(lib.roots, list(range(-300, 300)))",
    ),
    gain(
        "An argument changed in place on both sides",
        "improved",
        base="""
            def clamp(samples, limit):
                for index in range(len(samples)):
                    samples[index] = min(samples[index], limit)
        """,
        candidate="""
            def clamp(samples, limit):
                samples[:] = [limit if sample > limit else sample for sample in samples]
        """,
        check="""
            samples = [1, 9]
            lib.clamp(samples, 5)
            assert samples == [1, 5]
        """,
        bench="benchmark(lib.clamp, list(range(1500)), 1000)",
    ),
    gain(
        "A bound object that counts its calls",
        "improved",
        base="""
            class Meter:
                def __init__(self):
                    self.calls = 0

                def size(self, chunks):
                    self.calls += 1
                    total = 0
                    for chunk in chunks:
                        total += len(bytearray(chunk))
                    return total
        """,
        candidate="""
            class Meter:
                def __init__(self):
                    self.calls = 0

                def size(self, chunks):
                    self.calls += 1
                    return sum(map(len, chunks))
        """,
        check='assert lib.Meter().size([b"ab", b"c"]) == 3',
        bench='benchmark(lib.Meter().size, [b"chunk"] * 1000)',
    ),
    gain(
        "A deque in place of a list",
        "improved",
        base="""
            def reachable(graph, start):
                order, queue = [], [start]
                while queue:
                    node = queue.pop(0)
                    if node not in order:
                        order.append(node)
                        queue.extend(graph.get(node, ()))
                return order
        """,
        candidate="""
            from collections import deque

            def reachable(graph, start):
                order, queue = {}, deque([start])
                while queue:
                    node = queue.popleft()
                    if node not in order:
                        order[node] = None
                        queue.extend(graph.get(node, ()))
                return list(order)
        """,
        check="assert lib.reachable({1: [2], 2: [1]}, 1) == [1, 2]",
        bench="benchmark(lib.reachable, {n: [2 * n, 2 * n + 1] for n in range(1, 150)}, 1)",
    ),
    gain(
        "A better algorithm",
        "improved",
        base="""
            def primes(limit):
                found = []
                for number in range(2, limit):
                    if all(number % n for n in range(2, int(number**0.5) + 1)):
                        found.append(number)
                return found
        """,
        candidate="""
            def primes(limit):
                sieve = [True] * limit
                for n in range(2, int(max(limit, 0) ** 0.5) + 1):
                    sieve[n * n :: n] = [False] * len(range(n * n, limit, n))
                return [number for number in range(2, limit) if sieve[number]]
        """,
        check="assert lib.primes(10) == [2, 3, 5, 7]",
        bench="benchmark(lib.primes, 1000)",
    ),
    gain(
        "A returned function that is renamed",
        "improved",
        base="""
            def matcher(words):
                known = []
                for word in words:
                    if word.lower() not in known:
                        known.append(word.lower())
                return lambda word: word.lower() in known
        """,
        candidate="""
            def matcher(words):
                known = {word.lower() for word in words}

                def matches(word):
                    return word.lower() in known

                return matches
        """,
        check='assert lib.matcher(["Ab"])("aB")',
        bench='benchmark(lib.matcher, [f"Word{n}" for n in range(200)])',
    ),
]
