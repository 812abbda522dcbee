"""Make other cases from a case: varied ones to search with, and smaller ones to report."""

import ast
import copy
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random
from typing import Any, TypeVar

from pytest_autoresearch.model.cases import Case
from pytest_autoresearch.variation.changes import Constant

Items = TypeVar("Items", str, bytes, list[Any])
_Site = ast.Constant | ast.List | ast.Set | ast.Tuple | ast.Dict
# Their arguments spell one value, and mean nothing once they are edited.
_LEFT_ALONE = ("pickle.loads", "float")
_WHITE_SPACE = ["\n", "\n", "\n", " ", " ", "\t", "\r\n", "\r", "\0"]
_ODD_TEXTS = (
    _WHITE_SPACE,
    list("éÉßİ²٣中😀\x1b\x7f\xa0\u0301\u200d\u2028\U0010fffd"),
    list("aZ09_-.,:;=+*/\\'\"#$%()[]{}<>"),
)
_MOST_ITEMS, _MOST_KNOWN, _MOST_EDGED = 5_000, 300, 3


class _Signs(ast.NodeTransformer):
    """`-1` is one number."""

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        match node:
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return ast.Constant(-number)
        return node


def _parsed(case: Case) -> ast.Module:
    module = ast.parse(source := "\n".join(case.lines))
    return _Signs().visit(module) if "-" in source else module


def _as_case(module: ast.Module, like: Case, functions: list[str] | None = None) -> Case:
    return Case(list(map(ast.unparse, module.body)), functions or like.functions, like.modules)


def _sites(node: ast.AST) -> Iterator[_Site]:
    """The values that are written out as arguments."""
    inside: Sequence[ast.AST | None] = ()
    match node:
        case ast.Module():
            inside = node.body
        case ast.Expr() | ast.Assign() | ast.keyword():
            inside = [node.value]
        case ast.Call() if (name := ast.unparse(node.func)) not in _LEFT_ALONE:
            inside = [*node.args[2 * (name == "setattr") :], *node.keywords]
        case ast.Constant() if isinstance(node.value, Constant):
            yield node
        case ast.List() | ast.Set() | ast.Tuple():
            inside = node.elts
            # A short or mixed tuple is a record, whose length is a part of its type.
            if not isinstance(node, ast.Tuple) or (len(inside) > 3 and _is_uniform(node.elts)):
                yield node
        case ast.Dict():
            inside = [*node.keys, *node.values]
            yield node
    for each in filter(None, inside):
        yield from _sites(each)


def _is_uniform(nodes: Iterable[ast.expr]) -> bool:
    return len({type(each.value if isinstance(each, ast.Constant) else each) for each in nodes}) < 2


def _content(site: _Site) -> Any:
    if isinstance(site, ast.Dict):
        return list(zip(site.keys, site.values, strict=True))
    return site.value if isinstance(site, ast.Constant) else list(site.elts)


def _put(site: _Site, content: Any) -> None:
    if isinstance(site, ast.Dict):
        site.keys, site.values = [key for key, _ in content], [value for _, value in content]
    elif isinstance(site, ast.Constant):
        site.value = content
    else:
        site.elts = content


def values_in(case: Case) -> list[Constant]:
    return [site.value for site in _sites(_parsed(case)) if isinstance(site, ast.Constant)]  # type: ignore[misc]


def with_text(case: Case, old: str, new: str) -> Case:
    module = _parsed(case)
    for site in _sites(module):
        if isinstance(site, ast.Constant) and site.value == old:
            site.value = new
    return _as_case(module, case)


def at_the_edges(case: Case) -> Iterator[Case]:
    """The usual suspects, which chance would take hundreds of tries to hit."""
    module = _parsed(case)
    for site in list(_sites(module))[-_MOST_EDGED:]:
        value = _content(site)
        edges: list[Any] = [value[:0], value[:1]] if isinstance(value, str | bytes | list) else []
        if isinstance(value, str):
            edges += [f"{value}\n", f" {value}", f"{value}É", f"{value}٣"]
        elif type(value) in (int, float):
            edges += map(type(value), (0, -1))
        for edge in edges:
            _put(site, edge)
            yield _as_case(module, case)
        _put(site, value)


class Variations:
    """Every value keeps its type."""

    def __init__(self, random: Random, constants: Iterable[Constant]) -> None:
        self._random = random
        self._constants: dict[type, list[Any]] = defaultdict(list)
        self._known: dict[type, list[Any]] = defaultdict(list)
        for each in constants:
            self._constants[type(each)].append(each)
            if isinstance(each, str):  # A pattern or a message holds the words that matter.
                self._constants[str] += re.findall(r"\w+|\W", each[:200])
            elif isinstance(each, int) and 0 <= each < 0x110000 and not 0xD800 <= each < 0xE000:
                self._constants[str] += [chr(each)] * (each > 8)
        self._sizes = [size for size in self._constants[int] if 1 < size < _MOST_ITEMS]

    def learn(self, case: Case) -> None:
        """Its values may be spliced into others."""
        for value in values_in(case)[:10]:
            if len(known := self._known[type(value)]) < _MOST_KNOWN:
                known.append(value)

    def vary(self, case: Case) -> Case | None:
        """None where it has no value to vary."""
        random, module = self._random, _parsed(case)
        if not (sites := list(_sites(module))):
            return None
        before = _mutable_argument(module) if random.random() < 0.03 else None
        for _ in range(random.choice((1, 1, 1, 2, 2, 3, 4))):
            # A long list's items must not crowd out the list, or the arguments beside it.
            site = random.choice(sites if random.random() < 0.6 else _outermost(sites))
            _put(site, self._varied(_content(site), sites))
        return _called_twice(before, module, case) if before else _as_case(module, case)

    def _varied(self, value: Any, sites: list[_Site]) -> Any:
        random, kind = self._random, type(value)
        if kind is bool:
            return not value
        if kind is list:
            return self._reshaped(value, lambda: random.sample(value, min(len(value), 1)))
        others = [s.value for s in sites[:50] if type(getattr(s, "value", None)) is kind]  # type: ignore[union-attr]
        if kind in (int, float):
            near = random.choice(
                [value, random.choice([value, *self._constants[int], *self._constants[kind]])]
            )
            choices = [0, 1, -1, 2, -value, 2 * value, value / 2 if kind is float else value // 2]
            choices += [near - 1, near, near + 1, near + kind(random.uniform(-3, 3))]
            return kind(random.choice([*choices, random.choice(others or [3])]))
        if random.random() < 0.05:
            return random.choice([value.upper(), value.lower(), value.swapcase(), *others])
        return self._reshaped(value, lambda: self._piece(kind))

    def _piece(self, kind: type) -> Any:
        random = self._random
        sources = (*_ODD_TEXTS, self._constants[kind] or self._constants[str])
        piece = random.choice(random.choice([*sources, self._known[kind]]) or _WHITE_SPACE)
        if len(piece) > 3 and random.random() < 0.6:
            start = random.randrange(len(piece))
            piece = piece[start : start + random.choice((1, 2, 4, 8, 16))]
        return piece if type(piece) is kind else piece.encode(errors="ignore")

    def _reshaped(self, items: Any, piece: Callable[[], Any]) -> Any:
        """Of a text, bytes or a list."""
        random, size = self._random, len(items)
        start = random.choice((0, size, *(random.randint(0, size) for _ in range(3))))
        stop = min(size, start + random.choice((1, 1, 1, 2, 3, size // 2)))
        limits = random.choices(self._sizes or [size], k=3)  # The long ones cost most.
        near_limit = min(limits) + random.randint(-1, 1)
        edits: dict[Callable[[], Any], int] = {
            lambda: items[:start] + piece() + items[start:]: 16,
            lambda: items[:start] + piece() + items[stop:]: 12,
            lambda: items[: min(start, size - 1)] + items[stop:]: 8,
            lambda: items[:start]: 4,
            lambda: items[start:]: 4,
            lambda: items[: random.randint(0, 3)]: 5,
            lambda: items[:stop] + (items[start:stop] or items) + items[stop:]: 4,
            lambda: (items * (near_limit // max(size, 1) + 1))[:near_limit]: 2,
            lambda: items[start:] + items[:start]: 2,
            lambda: items[::-1]: 2,
        }
        return random.choices(list(edits), list(edits.values()))[0]()[:_MOST_ITEMS]


def _outermost(sites: list[_Site]) -> list[_Site]:
    containers = (site for site in sites if not isinstance(site, ast.Constant))
    inner = {id(child) for site in containers for child in ast.iter_child_nodes(site)}
    return [site for site in sites if id(site) not in inner]


def _last_call(module: ast.Module) -> ast.Call | None:
    call = getattr(module.body[-1], "value", None)
    return call if isinstance(call, ast.Call) else None


def _mutable_argument(module: ast.Module) -> tuple[int, ast.expr] | None:
    for place, value in enumerate(call.args if (call := _last_call(module)) else ()):
        if isinstance(value, ast.List | ast.Dict):
            return place, copy.deepcopy(value)
    return None


def _called_twice(before: tuple[int, ast.expr], module: ast.Module, like: Case) -> Case:
    """With one object that has changed in between, which misleads a cache by identity."""
    (place, old), call = before, _last_call(module)
    assert call
    new, call.args[place] = ast.unparse(call.args[place]), ast.Name("v0")
    fill = "extend" if isinstance(old, ast.List) else "update"
    *earlier, last = map(ast.unparse, module.body)
    lines = [f"v0 = {ast.unparse(old)}", last, "v0.clear()", f"v0.{fill}({new})", last]
    return Case([*earlier, *lines], like.functions + like.functions[-1:] * 4, like.modules)


def smaller(case: Case) -> Iterator[Case]:
    """Those that leave out most come first."""
    steps = list(zip(case.lines, case.functions, strict=True))
    for kept in filter(None, _shorter(steps)):
        lines, functions = map(list, zip(*kept, strict=True))
        yield Case([*lines[:-1], re.sub(r"^v\d+ = ", "", lines[-1])], functions, case.modules)
    module = _parsed(case)
    for site in list(_sites(module)):
        content = _content(site)
        for simpler in _simpler(content):
            _put(site, simpler)
            yield _as_case(module, case)
        _put(site, content)


def _simpler(value: Any) -> Iterable[Any]:
    if isinstance(value, int | float):
        nearer = (type(value)(each) for each in (0, 1, value // 2, value - 1 if value > 0 else -1))
        return [each for each in dict.fromkeys(nearer) if abs(each) < abs(value)]
    return _shorter(value)


def _shorter(items: Items) -> Iterator[Items]:
    size = len(items)
    while size:
        yield from (items[:start] + items[start + size :] for start in range(0, len(items), size))
        size //= 2
