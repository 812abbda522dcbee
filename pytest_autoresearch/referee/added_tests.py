"""Whether an edit to a test module only adds tests, and leaves those that were there alone."""

import ast
import re
from typing import TypeGuard

from pytest_autoresearch.referee.python_source import parsed

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = _Function | ast.ClassDef
_FIXTURE = re.compile(r"[\w.]*fixture\b")
_SET_UP = re.compile(r"(?i)(async)?(setup|teardown)_?(class|module|method|function)?")
_OUR_HOOKS = "pytest_autoresearch_"
# pytest and unittest act on these names without being asked.
_SPECIAL = ("pytest", "setup", "teardown", "asyncset", "asynctear", "load_tests", "__")


def only_adds_tests(old: bytes, new: bytes) -> bool:
    before, after = parsed(old), parsed(new)
    return bool(before and after and _harmless_additions(before, after))


def only_changes_set_up(old: bytes, new: bytes) -> bool:
    """As `only_adds_tests`, but fixtures and set-up methods may come, go and change."""
    before, after = parsed(old), parsed(new)
    if not (before and after):
        return False
    tests = {node.name for node in ast.walk(before) if _is_function(node) and not _sets_up(node)}
    for node in (*ast.walk(before), *ast.walk(after)):
        if isinstance(node, ast.Module | ast.ClassDef):
            node.body = [each for each in node.body if not _sets_up(each) or each.name in tests]
    # An import that only the fixtures need comes and goes with them.
    used = {node.id for node in ast.walk(before) if isinstance(node, ast.Name)}
    for module in (before, after):
        module.body = [each for each in _split(module.body) if not _is_unused_import(each, used)]
    return _harmless_additions(before, after) is not None


def keeps_our_hooks(old: bytes, new: bytes) -> bool:
    """Those of a conftest, which judge the candidate."""

    def hooks(source: bytes) -> list[str]:
        nodes = ast.walk(parsed(source) or ast.Pass())
        return [ast.dump(n) for n in nodes if _is_function(n) and n.name.startswith(_OUR_HOOKS)]

    return hooks(old) == hooks(new)


def _is_function(node: ast.AST) -> TypeGuard[_Function]:
    return isinstance(node, _Function)


def _sets_up(node: ast.AST) -> TypeGuard[_Function]:
    return _is_function(node) and (
        bool(_SET_UP.fullmatch(node.name))
        or any(_FIXTURE.match(ast.unparse(each)) for each in node.decorator_list)
    )


def _is_unused_import(statement: ast.stmt, used: set[str]) -> bool:
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return False
    return {"*", *used}.isdisjoint(_names_in(statement.names[0]))


def _harmless_additions(before: ast.Module, after: ast.Module) -> list[ast.stmt] | None:
    """None if there is any other change."""
    # A new name must not take the place of any that the old code uses, such as a fixture's.
    taken = {name for node in ast.walk(before) for name in _names_in(node)}
    added = _added(_split(before.body), _split(after.body))
    return added if all(_is_harmless(each, taken) for each in added or ()) else None


def _names_in(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(id=name) | ast.arg(arg=name) | ast.Constant(value=str(name)):
            return [name]
        case ast.alias():
            return [node.asname or node.name.partition(".")[0]]
    return [node.name] if isinstance(node, _Definition) else []


def _split(body: list[ast.stmt]) -> list[ast.stmt]:
    """An import of several names, as one statement for each."""
    singles: list[ast.stmt] = []
    for each in body:
        if isinstance(each, ast.ImportFrom):
            singles += (ast.ImportFrom(each.module, [name], each.level) for name in each.names)
        elif isinstance(each, ast.Import):
            singles += (ast.Import([name]) for name in each.names)
        else:
            singles.append(each)
    return singles


def _added(old: list[ast.stmt], new: list[ast.stmt]) -> list[ast.stmt] | None:
    """None unless all of the old statements are still there, in their order."""
    left, added = list(old), []
    for statement in new:
        if left and ast.dump(left[0]) == ast.dump(statement):
            del left[0]
        elif left and (methods := _added_methods(left[0], statement)):
            del left[0]
            added += methods
        else:
            added.append(statement)
    return None if left else added


def _added_methods(old: ast.stmt, new: ast.stmt) -> list[ast.stmt] | None:
    if not (isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef)):
        return None
    heads = [
        (c.name, *map(ast.dump, (*c.bases, *c.keywords, *c.decorator_list))) for c in (old, new)
    ]
    added = _added(old.body, new.body) if heads[0] == heads[1] else None
    are_tests = all(getattr(each, "name", "").startswith("test") for each in added or ())
    return added if are_tests else None


def _is_harmless(statement: ast.stmt, taken: set[str]) -> bool:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        names = _names_in(statement.names[0])
        if isinstance(statement, ast.Import) and not statement.names[0].asname:
            return True  # It binds a package to its own name.
    elif isinstance(statement, _Definition):
        names = [statement.name]
        if any(
            "autouse" in ast.dump(each) or "name=" in ast.unparse(each)
            for each in statement.decorator_list
        ):
            return False
    elif isinstance(statement, ast.Assign) and all(
        isinstance(t, ast.Name) for t in statement.targets
    ):
        names = [name for target in statement.targets for name in _names_in(target)]
    else:
        return False
    return not any(
        name in taken or name == "*" or name.lower().startswith(_SPECIAL) for name in names
    )
