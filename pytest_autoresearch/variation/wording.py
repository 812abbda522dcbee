"""A counterexample as one line, and as a test."""

import ast
import base64
import re
from collections.abc import Callable, Iterator
from textwrap import indent

from pytest_autoresearch.model.answers import RESULT, Answer
from pytest_autoresearch.model.cases import Case
from pytest_autoresearch.stats.answers import Difference
from pytest_autoresearch.variation.messages import Ending, Trial
from pytest_autoresearch.variation.script import Script
from pytest_autoresearch.variation.trials import MOST_ITEMS

Try = Callable[[list[str]], tuple[Trial, ...]]
_LONGEST_LINE = 400
_LAST_STEP = re.compile(r"(\.\w+(\(\))?|\[[^\[\]]*\])$")


def sentence(case: Case, base: Trial, candidate: Trial, difference: Difference | None) -> str:
    line = "; ".join(case.lines)
    if len(line) > _LONGEST_LINE:
        line = f"{line[: _LONGEST_LINE // 2]} … {line[-_LONGEST_LINE // 2 :]}"
    if difference and (base.shown == candidate.shown or " at 0x" in base.shown):
        return f"`{line}` answers otherwise than the base: {difference.text}."
    return f"`{line}` {_told(base)} on the base, and now {_told(candidate)}."


def _told(trial: Trial) -> str:
    if trial.ending == Ending.HUNG:
        return "hangs, crashes or runs out of memory"
    return f"{'gives' if trial.ending == Ending.RETURNED else 'raises'} `{trial.shown}`"


def as_test(case: Case, base: Trial, difference: Difference | None, run: Try) -> str:
    lines = list(map(ast.unparse, Script.of("\n".join(case.lines)).module.body))
    modules = [*case.modules, "itertools", "pytest"]
    is_lazy = f"hasattr({RESULT}, '__next__')"
    lazy = [each.shown == "True" for each in run([*lines, is_lazy])]
    if difference and lazy[0] != lazy[1]:
        lines.append(f"assert {'' if lazy[0] else 'not '}{is_lazy}")
    else:
        lines += [f"{RESULT} = list(itertools.islice({RESULT}, {MOST_ITEMS}))"] * any(lazy)
        lines += [_assertion(lines, difference, run)] if difference else []
    if base.ending == Ending.REJECTED:
        modules.append(base.classes[0].partition(":")[0])
        raised = base.classes[0].replace(":", ".").removeprefix("builtins.")
        lines = [f"with pytest.raises({raised}):", *(f"    {line}" for line in lines)]
    body = indent("\n".join(lines), "    ")
    imports = "".join(f"import {each}\n" for each in sorted(set(modules)) if f"{each}." in body)
    name = "_".join(re.findall(r"[^\W_]+", case.functions[-1].rpartition(".")[2].lower()))
    fixtures = "capsys" if "capsys." in lines[-1] else ""
    return f"{imports}\n\ndef test_{name}_as_before({fixtures}):\n{body}\n"


def _assertion(lines: list[str], difference: Difference, run: Try) -> str:
    """The first that is seen to hold on the base and not on the candidate."""
    for stream in ("out", "err"):
        if difference.path.startswith(f"std{stream}"):
            printed = _roots(run([*lines, "None"])[0])[f"std{stream}"]
            return f"assert capsys.readouterr().{stream} == {printed!r}"
    for expression in _expressions(difference.path):
        base, candidate = (
            _roots(each).get(RESULT) for each in run([*lines, f"repr({expression})"])
        )
        if isinstance(base, str) and base != candidate and " at 0x" not in base:
            if _is_literal(base) and not (_is_literal(candidate) and _equal(base, candidate)):
                return f"assert {expression} == {base}"
            return f"assert repr({expression}) == {base!r}"
    return f"raise NotImplementedError({f'Assert the first of these: {difference.text}'!r})"


def _expressions(path: str) -> Iterator[str]:
    """The whole value where that says enough, or else the part that differs, or one above it."""
    inner = path.removeprefix("len(").removesuffix(")") if path.startswith("len(") else path
    root = re.split(r"\W", inner)[0]
    yield from (root, path, f"len(list({inner}))", f"str({root})")
    while (shorter := _LAST_STEP.sub("", inner)) != inner:
        yield from (f"type({inner}).__name__", inner := shorter)
    yield f"type({root}).__name__"


def _roots(trial: Trial) -> dict[str, object]:
    if trial.ending != Ending.RETURNED:
        return {}
    return Answer.from_bytes(base64.b64decode(trial.answer)).nodes[0].attributes


def _is_literal(text: object) -> bool:
    try:
        ast.literal_eval(str(text))
    except (ValueError, SyntaxError):
        return False
    return True


def _equal(one: object, other: object) -> bool:
    return bool(ast.literal_eval(str(one)) == ast.literal_eval(str(other)))
