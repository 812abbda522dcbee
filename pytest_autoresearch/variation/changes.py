"""What a candidate changed of the project's functions and constants."""

import ast
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from pytest_autoresearch.git.repo import ABSENT, Repo
from pytest_autoresearch.model.kinds import is_session_path, suffix
from pytest_autoresearch.model.testfiles import looks_like_a_test

Constant = str | bytes | int | float
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_PROSE = {".md", ".rst", ".pyi", ""}
_MOST_FILES, _MOST_USERS, _MOST_OF_TABLES = 200, 10, 30
_PATTERN_SYNTAX = re.compile(r"[\\\[(*+?^$|]")


class _Source:
    """One module, as its functions and all that stands outside them."""

    def __init__(self, text: bytes) -> None:
        self.functions: dict[str, list[_Function]] = {}
        self.statements: dict[str, ast.stmt] = {}
        try:
            with warnings.catch_warnings(action="ignore"):
                self._read(ast.parse(text).body, "")
        except (SyntaxError, ValueError):
            return

    def statements_not_in(self, other: "_Source") -> list[ast.stmt]:
        return [node for key, node in self.statements.items() if key not in other.statements]

    def _read(self, body: Iterable[ast.stmt], owner: str) -> None:
        for node in body:
            if isinstance(node, ast.If) and "__name__" in _names_in([node.test]):
                continue  # No import runs it.
            if isinstance(node, _Function):
                node.body = node.body[bool(ast.get_docstring(node)) :]
                self.functions.setdefault(owner + node.name, []).append(node)
            elif isinstance(node, ast.ClassDef):
                inside, node.body = node.body, []
                self.statements[owner + ast.dump(node)] = node
                self._read(inside, f"{owner}{node.name}.")
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    bound = ast.Name((alias.asname or alias.name).partition(".")[0], ast.Store())
                    origin = f"{getattr(node, 'module', '')} {ast.dump(alias)}"
                    self.statements[origin] = ast.Expr(bound)
            elif any(isinstance(each, _Function) for each in ast.walk(node)):
                self._read(_statements_in(node), owner)
            elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                self.statements[owner + ast.dump(node)] = node


def _statements_in(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        yield from [child] if isinstance(child, ast.stmt) else _statements_in(child)


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    walked = (each for node in nodes for each in ast.walk(node))
    return {getattr(each, "id", None) or getattr(each, "attr", "") for each in walked} - {""}


def _bound_by(statements: Iterable[ast.stmt]) -> set[str]:
    """One that binds nothing, such as `TABLE.update(…)`, may change all that it names."""
    names: set[str] = set()
    for node in statements:
        stored = (n for n in ast.walk(node) if isinstance(getattr(n, "ctx", None), ast.Store))
        if isinstance(node, ast.ClassDef):
            names.add(node.name)
        else:
            names |= _names_in(stored) or _names_in([node])
    return names


def _constants_in(nodes: Iterable[ast.AST]) -> list[Constant]:
    found = (each.value for n in nodes for each in ast.walk(n) if isinstance(each, ast.Constant))
    return [each for each in found if isinstance(each, Constant) and not isinstance(each, bool)]


def _thinned(constants: list[Constant]) -> list[Constant]:
    """A table must not drown the few that the logic turns on."""
    return constants[:: len(constants) // _MOST_OF_TABLES + 1]


@dataclass
class Changes:
    # As `path:qualified name`: those that differ, and those that name a constant which does.
    functions: set[str] = field(default_factory=set)
    # For the base and the candidate, the lines of those functions by path.
    lines: tuple[dict[str, list[int]], ...] = field(default_factory=lambda: ({}, {}))
    # Any call may depend on it unseen, as on a table, a data file or compiled code.
    is_beyond_functions: bool = False
    # Those of the changed code on both sides. One that only one side has stands more often.
    constants: list[Constant] = field(default_factory=list)
    # The regular expressions that only one side has.
    patterns: list[str] = field(default_factory=list)


def _compiles(pattern: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(re.compile(pattern))
    except (re.error, OverflowError):
        return False


def is_code(path: str) -> bool:
    return not (looks_like_a_test(path) or is_session_path(path) or suffix(path) in _PROSE)


def changes_between(repo: Repo, base: str, candidate: str, run: Collection[str] = ()) -> Changes:
    """`run` are the modules that the tests run, where a changed constant may be in use."""
    changed = [change for change in repo.changes(base, candidate) if is_code(change.path)]
    modules = [change for change in changed if change.path.endswith(".py")][:_MOST_FILES]
    sources = {
        path: [
            _Source(b"" if b.mode == ABSENT else repo.raw("cat-file", "blob", b.sha)) for b in blobs
        ]
        for path, *blobs in modules
    }
    found = Changes(is_beyond_functions=len(modules) < len(changed))
    old_nodes: list[ast.AST] = []
    new_nodes: list[ast.AST] = []
    names: set[str] = set()
    for path, (old, new) in sources.items():
        for name in sorted(old.functions.keys() | new.functions.keys()):
            before, after = (each.functions.get(name, []) for each in (old, new))
            if list(map(ast.dump, before)) != list(map(ast.dump, after)):
                found.functions.add(f"{path}:{name}")
                old_nodes += before
                new_nodes += after
        old_nodes += (gone := old.statements_not_in(new))
        new_nodes += (added := new.statements_not_in(old))
        # A name that only one side has matters only to functions which have changed themselves.
        shared = _bound_by(old.statements.values()) & _bound_by(new.statements.values())
        names |= _bound_by([*gone, *added]) & shared
    if names:
        found.is_beyond_functions = True
        for path in _modules_that_name(repo, candidate, names, set(run) - sources.keys()):
            sources[path] = [_Source(repo.read(candidate, path))] * 2
        found.functions |= _users({path: new for path, (_, new) in sources.items()}, names)
    for function in sorted(found.functions):
        path, _, name = function.rpartition(":")
        for lines, source in zip(found.lines, sources[path], strict=True):
            for node in source.functions.get(name, ()):
                first = min(each.lineno for each in (node, *node.decorator_list))
                lines.setdefault(path, []).extend(range(first, (node.end_lineno or first) + 1))
    then, now = (dict.fromkeys(_constants_in(nodes)) for nodes in (old_nodes, new_nodes))
    new_ones = [each for each in then | now if (each in then) != (each in now)]
    in_functions = _constants_in(n for n in old_nodes + new_nodes if isinstance(n, _Function))
    found.constants = [
        *dict.fromkeys(in_functions),
        *_thinned(list(then | now)),
        *_thinned(new_ones),
    ]
    texts = (each for each in new_ones if isinstance(each, str))
    found.patterns = [text for text in texts if _PATTERN_SYNTAX.search(text) and _compiles(text)]
    return found


def _modules_that_name(repo: Repo, commit: str, names: set[str], among: set[str]) -> list[str]:
    words = (word for name in sorted(names) for word in ("-e", name))
    files = (repo.ask("grep", "-z", "-l", "-w", "-F", *words, commit) or "").split("\0")
    paths = (each.partition(":")[2] for each in files)
    return [path for path in paths if path in among][:_MOST_USERS]


def _users(sources: dict[str, _Source], names: set[str]) -> set[str]:
    for source in sources.values():
        for node in source.statements.values():  # One constant is made from another.
            if names & _names_in([node]):
                names = names | _bound_by([node])
    return {
        f"{path}:{name}"
        for path, source in sources.items()
        for name, nodes in source.functions.items()
        if names & _names_in(nodes)
    }
