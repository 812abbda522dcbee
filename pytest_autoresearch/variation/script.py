"""A case as the statements that are run, with a variable for all that is compared afterwards."""

import ast
import re
from typing import NamedTuple

from pytest_autoresearch.model.answers import RESULT

_VARIABLE = re.compile(r"(v|arg)\d+")


class Script(NamedTuple):
    module: ast.Module
    # What the call is given, and so may have changed.
    variables: list[str]

    @classmethod
    def of(cls, source: str) -> "Script":
        module = ast.parse(source)
        last = module.body.pop()
        assert isinstance(last, ast.Expr | ast.Assign)
        hoisted: list[ast.stmt] = []

        def named(value: ast.expr) -> ast.expr:
            if not isinstance(value, ast.List | ast.Dict | ast.Set | ast.Call):
                return value
            hoisted.append(_assignment(name := f"arg{len(hoisted) + 1}", value))
            return ast.copy_location(ast.Name(name, ast.Load()), value)

        call = last.value
        if isinstance(call, ast.Call):
            call.args = list(map(named, call.args))
            for keyword in call.keywords:
                keyword.value = named(keyword.value)
        names = (node.id for node in ast.walk(call) if isinstance(node, ast.Name))
        module.body += [*hoisted, _assignment(RESULT, call)]
        return cls(module, list(dict.fromkeys(filter(_VARIABLE.fullmatch, names))))

    def only_prepares(self, line: int) -> bool:
        """Whether that is an earlier call, whose result is dropped."""
        return any(isinstance(each, ast.Expr) and each.lineno == line for each in self.module.body)


def _assignment(name: str, value: ast.expr) -> ast.Assign:
    target = ast.copy_location(ast.Name(name, ast.Store()), value)
    return ast.copy_location(ast.Assign([target], value), value)
