"""Names that the candidate leaves undefined, whether or not a test gets there."""

import ast
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from pytest_autoresearch.git.repo import ABSENT, SYMLINK, Blob, Change, Repo
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.referee.python_source import parsed
from pytest_autoresearch.text import some

_CATCH_ALL = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception"}
_WAY_OUT = "Define or import it. If something else provides it, mark the line `# noqa: F821`."


class _Module(NamedTuple):
    """As it runs: without annotations, and without what only a type checker sees."""

    # The names that it binds anywhere, and those that other modules can import.
    bound: set[str]
    exported: set[str]
    # By name, a line that uses it in vain; or perhaps not, beside an `import *`.
    undefined: dict[str, int]
    doubtful: dict[str, int]
    # It may have any attribute.
    is_open: bool


def check(repo: Repo, candidate: str, changes: list[Change]) -> list[CheckResult]:
    lost, unknown, gone = list[str](), list[str](), dict[str, set[str]]()
    if not (sources := [change for change in changes if change.path.endswith(".py")]):
        return []
    for path, old, new in sources:
        before, after = (_read(_source(repo, blob), path) for blob in (old, new))
        if before and not after:
            unknown.append(f"any name in {path}, which cannot be parsed")
        if not after:
            continue
        defined, excused = set[str](), set[str]()
        if before:
            defined, excused = before.bound, {*before.undefined, *before.doubtful}
            if not after.is_open and (names := before.exported - after.exported):
                gone[path] = names
        for name, line in (after.undefined | after.doubtful).items():
            is_sure = name in after.undefined
            if name not in excused and (is_sure or name in defined):
                (lost if is_sure and name in defined else unknown).append(
                    f"`{name}` at {path}:{line}"
                )
    lost += _still_imported(repo, candidate, gone)

    results = []
    if lost:
        evidence = (
            f"The candidate leaves {some(lost)} undefined, which the base defined. {_WAY_OUT}"
        )
        results.append(CheckResult(Check.NAMES, Outcome.FAILED, evidence))
    if unknown:
        evidence = f"No definition was found for {some(unknown)}. {_WAY_OUT}"
        results.append(CheckResult(Check.NAMES, Outcome.NOT_DONE, evidence))
    return results or [CheckResult(Check.NAMES, Outcome.PASSED)]


def _source(repo: Repo, blob: Blob) -> bytes:
    return b"" if blob.mode in (ABSENT, SYMLINK) else repo.raw("cat-file", "blob", blob.sha)


class _AsItRuns(ast.NodeTransformer):
    def generic_visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
                node.body = [ast.copy_location(ast.Pass(), node)]
            case ast.arg():
                node.annotation = None
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                node.returns = None
            case ast.AnnAssign():
                node.annotation = ast.copy_location(ast.Constant(None), node)
        return super().generic_visit(node)


def _read(source: bytes, path: str) -> _Module | None:
    from pyflakes import checker, messages  # Slow to import.

    if not (tree := parsed(source)):
        return None
    _AsItRuns().visit(tree)
    found = checker.Checker(tree, path, withDoctest=False)
    # pyflakes also looks inside strings that stand for types.
    used = {(n.id, n.lineno) for n in ast.walk(tree) if isinstance(n, ast.Name)}
    lines = source.splitlines()

    def reported(*kinds: type) -> dict[str, int]:
        return {
            name: each.lineno
            for each in reversed(found.messages)
            if type(each) in kinds and not _is_excused(lines, each.lineno)
            for name in each.message_args[:1]
            if (name, each.lineno) in used or isinstance(each, messages.UndefinedExport)
        }

    def names(scope: dict[str, object]) -> set[str]:
        return {name for name, binding in scope.items() if not isinstance(binding, checker.Builtin)}

    top = next(scope for scope in found.deadScopes if isinstance(scope, checker.ModuleScope))
    return _Module(
        bound=set().union(*map(names, found.deadScopes)),
        exported=names(top),
        undefined=reported(
            messages.UndefinedName, messages.UndefinedLocal, messages.UndefinedExport
        ),
        doubtful=reported(messages.ImportStarUsage),
        is_open=top.importStarred or "__getattr__" in top,
    )


def _is_excused(lines: list[bytes], number: int) -> bool:
    _, noqa, codes = lines[number - 1].lower().partition(b"# noqa")
    return bool(noqa) and (b"f82" in codes or not codes.startswith(b":"))


def _still_imported(repo: Repo, commit: str, gone: dict[str, set[str]]) -> list[str]:
    """Where other modules ask for the names that are `gone`, by path."""
    words = [word for name in set().union(*gone.values()) for word in ("-e", name)]
    listed = words and repo.ask("grep", "-lzwF", "--no-color", "--full-name", *words, commit)
    users = [each.partition(":")[2] for each in (listed or "").split("\0") if each.endswith(".py")]
    paths, lost = set(repo.paths(commit) if users else ()), []
    homes = {_dotted(path, paths): names for path, names in gone.items()}
    modules = {_dotted(path, paths) for path in paths if path.endswith(".py")}
    for path in users:
        source = repo.read(commit, path)
        if not (tree := parsed(source)):
            continue
        package = _dotted(path, paths).split(".")[: None if path.endswith("/__init__.py") else -1]
        for module, name, line in _imported(_AsItRuns().visit(tree), package):
            is_lost = name in homes.get(module, ()) and f"{module}.{name}" not in modules
            if is_lost and not _is_excused(source.splitlines(), line):
                lost.append(f"`{module}.{name}` at {path}:{line}")
    return list(dict.fromkeys(lost))


def _dotted(path: str, paths: set[str]) -> str:
    file = PurePosixPath(path)
    parts = [] if file.stem == "__init__" else [file.stem]
    for folder in file.parents[:-1]:
        if f"{folder}/__init__.py" not in paths:
            break
        parts.insert(0, folder.name)
    return ".".join(parts)


def _imported(tree: ast.AST, package: list[str]) -> Iterator[tuple[str, str, int]]:
    """Each module, name and line of a `from module import name` or a `module.name`."""
    nodes, aliases = list(_unguarded(tree)), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for each in node.names:
                top = each.name.partition(".")[0]
                aliases[each.asname or top] = each.name if each.asname else top
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) - node.level + 1] if node.level else []
            module = ".".join(filter(None, [*above, node.module]))
            for each in node.names:
                aliases[each.asname or each.name] = f"{module}.{each.name}"
                yield module, each.name, each.lineno
    # A variable of the same name may stand in for the module.
    shadowed = {n.arg for n in nodes if isinstance(n, ast.arg)}
    shadowed |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            first, dot, rest = ast.unparse(node.value).partition(".")
            if first in aliases and first not in shadowed:
                yield aliases[first] + dot + rest, node.attr, node.lineno


def _unguarded(tree: ast.AST) -> Iterator[ast.AST]:
    """All nodes, but for those in a `try` that expects a name to be missing."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Try) and any(map(_catches_all, node.handlers)):
            children = [child for child in children if child not in node.body]
        waiting += children


def _catches_all(handler: ast.ExceptHandler) -> bool:
    caught = ast.walk(handler.type) if handler.type else [ast.Name("Exception")]
    return any(isinstance(each, ast.Name) and each.id in _CATCH_ALL for each in caught)
