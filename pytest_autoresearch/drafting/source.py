"""The chosen inputs as a pytest-benchmark module, with its longer values in files beside it."""

import ast
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from pprint import pformat

from pytest_autoresearch.drafting.choice import Chosen
from pytest_autoresearch.drafting.inputs import Input
from pytest_autoresearch.model.draft import DATA_FOLDER, MODULE

_HEAD = '''\
"""The calls that took the most time in {workload}, with the inputs that they had there.

A guard has inputs that are held out. It is not scored, and shows how much of a gain carries over.
"""
'''
_READER = f"""\
def recorded(name):
    text = (Path(__file__).parent / "{PurePosixPath(DATA_FOLDER).name}" / name).read_text("utf-8")
    return ast.literal_eval(text) if name.endswith(".literal") else text
"""
_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "add": "+"}
_OPERATORS = {name: f"{{}} {sign} {{}}" for name, sign in _SIGNS.items()}
_OPERATORS |= {"getitem": "{}[{}]", "contains": "{1} in {0}"}
_VARIABLE = re.compile(r"v\d+")


def files_for(chosen: Sequence[Chosen], workload: str) -> dict[str, str]:
    files: dict[str, str] = {}
    tests, modules = list[str](), set[str]()
    short_names = Counter(_name(each.function, 1) for each in chosen)
    for each in chosen:
        name = _name(each.function, 1 if short_names[_name(each.function, 1)] == 1 else 9)
        tests.append(_Test(name, files).source(f"test_{name}", each.scored))
        if each.held_out:
            test = _Test(name, files).source(f"test_{name}_held_out", each.held_out)
            tests.append(f'@pytest.mark.autoresearch(role="guard")\n{test}')
        modules.update(*(input.recorded.modules for input in (*each.scored, *each.held_out)))
    modules -= set() if any("operator." in test for test in tests) else {"operator"}
    own = {module for module in modules if module.partition(".")[0] not in sys.stdlib_module_names}
    standard = [
        f"import {module}\n"
        for module in sorted(modules - own | {"ast"} if files else modules - own)
    ]
    groups = [
        _HEAD.format(workload=workload),
        "".join(standard) + "from pathlib import Path\n" * bool(files),
        "import pytest\n" * any(each.held_out for each in chosen),
        "".join(f"import {module}\n" for module in sorted(own)),
    ]
    parts = ["\n".join(filter(None, groups)), *[_READER] * bool(files), *tests]
    return {MODULE: "\n\n".join(parts), **files}


def _name(function: str, least: int) -> str:
    """Of `lib.Version.__lt__`, `version_lt`."""
    parts = function.split(".")
    is_method = len(parts) > 1 and parts[-2][:1].isupper()
    words = "_".join(part.strip("_") for part in parts[-least - is_method :])
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", words).lower()


class _Operators(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        module, _, name = ast.unparse(node.func).partition(".")
        if module != "operator" or name not in _OPERATORS:
            return node
        source = _OPERATORS[name].format(*(f"({ast.unparse(arg)})" for arg in node.args))
        return ast.parse(source, mode="eval").body


class _Test:
    def __init__(self, name: str, files: dict[str, str]) -> None:
        self._name, self._files, self._counts = name, files, Counter[str]()
        # By file, its variable.
        self._read: dict[str, str] = {}
        self._before: list[str] = []
        self._timed: list[str] = []
        self._results: list[str] = []

    def source(self, test: str, inputs: list[Input]) -> str:
        for each in inputs:
            self._add(each)
        lines = [
            f"def {test}(benchmark):",
            *(f"    {line}" for line in self._before),
            *[""] * bool(self._before),
            "    def calls():",
            *(f"        {line}" for line in self._timed),
            "        return [",
            *(f"            {result}," for result in self._results),
            "        ]",
            "",
            "    benchmark(calls)",
        ]
        return "\n".join(lines) + "\n"

    def _add(self, input: Input) -> None:
        names: dict[str, str] = {}

        def renamed(line: str) -> str:
            module = ast.parse(line)
            for node in ast.walk(module):
                if isinstance(node, ast.Name):
                    node.id = names.get(node.id, node.id)
            return ast.unparse(_Operators().visit(module))

        for variable, value in input.data.items():
            if (file := self._file(value)) not in self._read:
                self._read[file] = self._variable("text" if isinstance(value, str) else "value")
                self._before.append(f"{self._read[file]} = recorded({file!r})")
            names[variable] = self._read[file]
        for line in input.setup:
            variable, _, made = line.partition(" = ")
            if _VARIABLE.fullmatch(variable):
                maker = re.sub(r"[^\w.]", "", made.partition("(")[0]).rpartition(".")[2]
                names[variable] = self._variable(_name(maker, 1).replace("getitem", "item"))
            (self._timed if input.is_fresh else self._before).append(renamed(line))
        self._results.append(renamed(input.call))
        if input.is_fresh:  # What the call did to them is its answer.
            nodes = ast.walk(ast.parse(input.call))
            given = {node.id for node in nodes if isinstance(node, ast.Name)} - input.data.keys()
            self._results += (n for v, n in names.items() if v in given and n[:5] != "iter_")

    def _variable(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}_{self._counts[stem]}"

    def _file(self, value: object) -> str:
        # Git and editors change other line ends, and what is not printable.
        is_text = isinstance(value, str) and re.sub("[\n\t]", "", value).isprintable()
        content = (
            str(value)
            if is_text
            else pformat(value, width=100, compact=True, sort_dicts=False) + "\n"
        )
        suffix = ".txt" if is_text else ".literal"
        known = (p for p, text in self._files.items() if text == content and p.endswith(suffix))
        path = next(known, f"{DATA_FOLDER}/{self._name}_{len(self._files) + 1}{suffix}")
        self._files[path] = content
        return PurePosixPath(path).name
