"""Whether an edit to a test module only adds tests, and leaves those that were there alone."""

import ast

from pytest_autoresearch.referee.python_source import parsed

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# pytest and unittest act on these names without being asked.
_SPECIAL = ("pytest", "setup", "teardown", "asyncset", "asynctear", "load_tests", "__")


def only_adds_tests(old: bytes, new: bytes) -> bool:
    if not ((before := parsed(old)) and (after := parsed(new))):
        return False
    # A new name must not take the place of any that the old code uses, such as a fixture's.
    taken = {name for node in ast.walk(before) for name in _names_in(node)}
    added = _added(_split(before.body), _split(after.body))
    return bool(added) and all(_is_harmless(each, taken) for each in added or ())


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
