"""A branch's change as pieces that can be taken out by themselves. Pure: no git, no I/O."""

import ast
import difflib
import keyword
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

# By path, a module before and after.
Texts = Mapping[str, tuple[bytes, bytes]]
_WORD = re.compile(rb"[^\W\d]\w*")
_NEAR = 1


@dataclass(frozen=True)
class Hunk:
    path: str
    # Lines are counted from 0.
    old: range
    new: range
    removed: tuple[bytes, ...]
    added: tuple[bytes, ...]

    def __str__(self) -> str:
        first, last = self.new.start + 1, self.new.stop
        return f"{self.path}:{first}" + (f"-{last}" if last > first else "")

    @property
    def marks(self) -> set[tuple[str, bool, bytes]]:
        """What it has in common with the same edit in another diff."""
        sides = ((False, self.removed), (True, self.added))
        return {
            (self.path, is_new, line.strip())
            for is_new, lines in sides
            for line in lines
            if line.strip()
        }


Piece = frozenset[Hunk]


def hunks_of(texts: Texts) -> list[Hunk]:
    found = []
    for path, versions in texts.items():
        old, new = (text.splitlines(keepends=True) for text in versions)
        for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
            if kind != "equal":
                found += _split(
                    Hunk(path, range(a, b), range(c, d), tuple(old[a:b]), tuple(new[c:d]))
                )
    return found


def _split(hunk: Hunk) -> list[Hunk]:
    """Each added import stands alone, as one may be needed and its neighbour not."""
    imports = [n for n, line in enumerate(hunk.added) if re.match(rb"(import|from) [^(\\]*$", line)]
    if hunk.removed or not imports:
        return [hunk]
    ends = sorted({0, len(hunk.added), *imports, *(n + 1 for n in imports)})
    return [
        Hunk(hunk.path, hunk.old, hunk.new[start:stop], (), hunk.added[start:stop])
        for start, stop in pairwise(ends)
    ]


def without(texts: Texts, hunks: Iterable[Hunk]) -> dict[str, bytes]:
    """The modules that change when these are taken out."""
    lines: dict[str, list[bytes]] = {}
    for hunk in sorted(hunks, key=lambda each: (each.new.start, each.new.stop), reverse=True):
        own = lines.setdefault(hunk.path, texts[hunk.path][1].splitlines(keepends=True))
        own[hunk.new.start : hunk.new.stop] = hunk.removed
    return {path: b"".join(own) for path, own in lines.items()}


def pieces_of(texts: Texts, hunks: Sequence[Hunk]) -> list[Piece]:
    """Hunks that share a name which the change brings in, or does away with, stay together.

    One may empty the cache that another adds, and no benchmark would miss it.
    """
    before, after = (_defined(text[side] for text in texts.values()) for side in (0, 1))
    scopes = {path: _functions(new) for path, (_, new) in texts.items()}
    pieces: list[tuple[set[Hunk], set[object]]] = []
    for hunk in hunks:
        words = {w.decode() for line in hunk.removed + hunk.added for w in _WORD.findall(line)}
        ties: set[object] = set(words & (before ^ after))
        # A function's own variables are new wherever that function did not have them.
        for node in _around(hunk, scopes[hunk.path]):
            old = (
                _names(each) for each in _functions(texts[hunk.path][0]) if each.name == node.name
            )
            ties |= {(hunk.path, node.lineno, w) for w in words & _locals(node).difference(*old)}
        if not hunk.marks:  # Blank lines go with the hunk before them.
            ties = pieces[-1][1] if pieces else ties
        tied = [each for each in pieces if ties & each[1] or ties is each[1]]
        pieces = [each for each in pieces if not any(each is other for other in tied)]
        pieces.append(({hunk}.union(*(h for h, _ in tied)), ties.union(*(t for _, t in tied))))
    return [frozenset(own) for own, _ in pieces]


def is_prose(texts: Texts, hunks: Collection[Hunk]) -> bool:
    """Whether they change nothing but comments, docstrings and layout."""
    return all(_code(text) == _code(texts[path][1]) for path, text in without(texts, hunks).items())


def explained_by(texts: Texts, prose: Hunk, hunks: Iterable[Hunk]) -> bool:
    """Whether one of these is in its function, or right beside it."""
    functions = _functions(texts[prose.path][1])
    own = _around(prose, functions)
    return any(
        (own and _around(hunk, functions)[-1:] == own[-1:])
        or max(hunk.new.start - prose.new.stop, prose.new.start - hunk.new.stop) <= _NEAR
        for hunk in hunks
        if hunk.path == prose.path
    )


def shares_state(texts: Texts, taken: Collection[Hunk], left: Collection[Hunk]) -> bool:
    """Whether the functions of the two call each other, or use one attribute or global."""
    state = _defined((new for _, new in texts.values()), only_state=True)

    def reach(hunks: Iterable[Hunk]) -> tuple[set[str], set[str]]:
        nodes = [n for hunk in hunks for n in _around(hunk, _functions(texts[hunk.path][1]))]
        return {node.name for node in nodes}, set[str]().union(*map(_names, nodes))

    (own, named), (others, named_by_others) = reach(taken), reach(left)
    return bool(own & named_by_others or others & named or named & named_by_others & state)


_Function = ast.FunctionDef | ast.AsyncFunctionDef


def _nodes(text: bytes) -> list[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):
        return []


def _code(text: bytes) -> str | bytes:
    if not (nodes := _nodes(text)):
        return text
    for node in nodes:
        if isinstance(node, ast.Module | ast.ClassDef | _Function) and ast.get_docstring(node):
            del node.body[0]
    return ast.dump(nodes[0])


def _functions(text: bytes) -> list[_Function]:
    return [node for node in _nodes(text) if isinstance(node, _Function)]


def _around(hunk: Hunk, functions: Iterable[_Function]) -> list[_Function]:
    first, last = hunk.new.start + bool(hunk.new), max(hunk.new.stop, hunk.new.start)
    return [f for f in functions if f.lineno <= last and first <= (f.end_lineno or f.lineno)]


def _names(node: ast.AST) -> set[str]:
    fields = (getattr(each, key, None) for each in ast.walk(node) for key in ("id", "attr", "arg"))
    return {name for name in fields if isinstance(name, str) and not keyword.iskeyword(name)}


def _locals(function: _Function) -> set[str]:
    stored = (n for n in ast.walk(function) if isinstance(getattr(n, "ctx", None), ast.Store))
    return {node.id for node in stored if isinstance(node, ast.Name)} | _names(function.args)


def _defined(texts: Iterable[bytes], only_state: bool = False) -> set[str]:
    """The names that are known outside one function."""
    names: set[str] = set()
    for nodes in map(_nodes, texts):
        inner = {id(n) for node in nodes if isinstance(node, _Function) for n in ast.walk(node)}
        for node in nodes:
            match node:
                case ast.Attribute(attr=name, ctx=ast.Store()):
                    names.add(name)
                case ast.Attribute(value=ast.Name("self" | "cls"), attr=name) if only_state:
                    names.add(name)
                case ast.Name(id=name, ctx=ast.Store()) if id(node) not in inner:
                    names.add(name)
                case ast.Global():
                    names.update(node.names)
                case ast.alias() if not only_state:
                    names.add((node.asname or node.name).partition(".")[0])
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() if not only_state:
                    names.add(node.name)
    return names
