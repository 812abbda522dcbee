"""Which recorded calls can be repeated, and how much of each can be prepared off the clock."""

import ast
import itertools
import re
from dataclasses import dataclass, replace

from pytest_autoresearch.drafting.timer import TimedCall
from pytest_autoresearch.variation.messages import Ending, Trial, TryCases
from pytest_autoresearch.variation.runners import Runner

# A longer literal goes into a file.
_WIDEST = 100
_SECONDS, _LEAST_OF_THE_FIRST = 2.0, 0.25
_LITERALS = (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Set)


@dataclass(frozen=True)
class Input:
    """Its variables are named as in a recorded call: `v1`, `v2` and so on."""

    recorded: TimedCall
    data: dict[str, object]
    # The lines that make what the call is given.
    setup: list[str]
    call: str
    # The call changes or uses up what it is given, so the set-up is timed with it.
    is_fresh: bool = False

    @classmethod
    def of(cls, recorded: TimedCall) -> "Input":
        numbers, data = itertools.count(100), dict[str, object]()

        class LongLiterals(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> ast.AST:
                if isinstance(node, _LITERALS) and len(ast.unparse(node)) > _WIDEST:
                    try:
                        data[name := f"v{next(numbers)}"] = ast.literal_eval(node)
                        return ast.Name(name)
                    except ValueError:
                        pass
                return self.generic_visit(node)

        def made_before(value: ast.expr) -> ast.expr:
            if not isinstance(value, ast.Call):
                return value
            setup.append(f"{(name := f'v{next(numbers)}')} = {ast.unparse(value)}")
            return ast.Name(name)

        *earlier, last = (LongLiterals().visit(ast.parse(line)) for line in recorded.lines)
        assert isinstance(last, ast.Module)
        assert isinstance(last.body[0], ast.Expr)
        setup, call = list(map(ast.unparse, earlier)), last.body[0].value
        if isinstance(call, ast.Call) and "asyncio" not in recorded.modules:
            call.args = list(map(made_before, call.args))
            for keyword in call.keywords:
                keyword.value = made_before(keyword.value)
        source = ast.unparse(call)
        return cls(recorded, data, setup, f"list({source})" if recorded.is_lazy else source)

    @property
    def variables(self) -> list[str]:
        made = (ast.parse(line).body[0] for line in self.setup)
        return [*self.data, *(ast.unparse(s.targets[0]) for s in made if isinstance(s, ast.Assign))]

    def made_anew(self) -> "Input":
        """For each call, also the values that are read from files."""
        data, copies = dict[str, object](), []
        for name, value in self.data.items():
            is_mutable = not isinstance(value, str | bytes)
            data[kept := f"{name}0" if is_mutable else name] = value
            is_flat = is_mutable and not re.search(r"[\[{]", repr(value)[1:])
            copies += [f"{name} = copy.{'copy' if is_flat else 'deepcopy'}({kept})"] * is_mutable
        modules = [*self.recorded.modules, *["copy"] * bool(copies)]
        recorded = replace(self.recorded, modules=modules)
        return Input(recorded, data, [*copies, *self.setup], self.call, is_fresh=True)

    def source(self, *lines: str) -> str:
        data = (f"{name} = {value!r}" for name, value in self.data.items())
        return "\n".join([*data, *self.setup, *lines])


def repeatable(recorded: TimedCall, runner: Runner) -> Input | None:
    """If it gives one answer, and takes as much work, however often it runs."""
    input = Input.of(recorded)
    call = input.call

    def trial(*lines: str) -> Trial | None:
        order = TryCases([input.source(*lines)], _SECONDS + 10 * recorded.seconds, 0, apart=False)
        (found,) = runner.start(order)
        return found if found.ending == Ending.RETURNED and not found.drew_random_numbers else None

    if "pickle" in recorded.modules or not (first := trial(call)):
        return None
    second, idle = trial(call), trial("None")
    if not (second and idle) or first.answer != second.answer:
        return None
    work = second.steps - idle.steps
    if work < (first.steps - idle.steps) * _LEAST_OF_THE_FIRST:
        return None  # The project remembers its result, or the time went into a set-up.
    given = f"[{', '.join(input.variables)}]"
    before, after, twice = trial(given), trial(call, given), trial(call, call)
    is_left_alone = before and after and before.answer == after.answer
    is_alike = twice and twice.answer == second.answer and 2 * (twice.steps - second.steps) >= work
    if is_left_alone and is_alike:
        return input
    input = input.made_anew()
    once, anew = trial(input.call), trial(input.call, *input.setup, input.call)
    return input if once and anew and once.answer == anew.answer else None
