"""Give a commit the tests of another, although those may import names that it lacks."""

import ast
import copy
from collections.abc import Callable

from pytest_autoresearch.git.repo import ABSENT, SYMLINK, Blob, Repo
from pytest_autoresearch.referee.python_source import parsed

_Import = ast.Import | ast.ImportFrom


def with_tests_of(
    repo: Repo, commit: str, origin: str, is_test: Callable[[str], bool]
) -> str | None:
    """The commit's tree, with the test files that `origin` has. None if it has them already."""
    blobs = {}
    for path, old, new in repo.changes(commit, origin):
        if not is_test(path):
            continue
        blobs[path] = new
        if path.endswith(".py") and new.mode not in (ABSENT, SYMLINK):
            before = b"" if old.mode == ABSENT else repo.read(commit, path)
            source = _tolerating_new_imports(before, repo.read(origin, path))
            blobs[path] = Blob(new.mode, repo.run("hash-object", "-w", "--stdin", stdin=source))
    return repo.edit_tree(commit, blobs) if blobs else None


def _tolerating_new_imports(old: bytes, new: bytes) -> bytes:
    """The new source, with each import that the old one lacks allowed to fail."""
    if not ((before := parsed(old)) and (module := parsed(new))):
        return new
    known = {ast.dump(single) for statement in before.body for single in _split(statement)}
    body = [single for statement in module.body for single in _split(statement)]
    module.body = [
        _tolerant(each) if _may_fail(each) and ast.dump(each) not in known else each
        for each in body
    ]
    return new if module.body == body else ast.unparse(module).encode()


def _may_fail(statement: ast.stmt) -> bool:
    return isinstance(statement, _Import) and getattr(statement, "module", "") != "__future__"


def _split(statement: ast.stmt) -> list[ast.stmt]:
    """An import of several names, as one statement for each."""
    if not isinstance(statement, _Import):
        return [statement]
    singles: list[ast.stmt] = []
    for name in statement.names:
        single = copy.copy(statement)
        single.names = [name]
        singles.append(single)
    return singles


def _tolerant(statement: ast.stmt) -> ast.stmt:
    return ast.parse(f"try: {ast.unparse(statement)}\nexcept ImportError: pass").body[0]
