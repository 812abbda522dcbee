"""Write a call down as source, with the earlier calls that made the objects which it is given."""

import builtins
import dis
import functools
import inspect
import itertools
import operator
import re
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType, FunctionType
from typing import Any

from pytest_autoresearch.variation.public_names import Entry, PublicNames, Role
from pytest_autoresearch.variation.spelling import Speller, Unspellable
from pytest_autoresearch.worker.stores import attributes

_MOST_STEPS, _MOST_OBJECTS, _MOST_SEARCHED = 10, 5_000, 300
# These bits of its argument are 0 at the start of a function.
_RESUME, _RESUME_PLACE = dis.opmap["RESUME"], 0b11
# These show what is private, or make no call of the project.
_NOT_PUBLIC = ("hash", "dir", "getattr", "delattr", "import")
# Stands around a step's number until the steps of a case get their variables. No `repr` has it.
_MARK = "\0"


@dataclass(eq=False)
class Step:
    number: int
    function: str
    source: str
    modules: set[str]
    given: list["_History"]
    # The steps that have to come first.
    needs: list["Step"]
    reached: set[int] = field(default_factory=set)

    def lines(self) -> list[str]:
        steps = [*self.needs, self]
        used = {int(n) for step in steps for n in step.source.split(_MARK)[1::2]}
        variables = {number: f"v{place + 1}" for place, number in enumerate(sorted(used))}
        return [
            (f"{variables[step.number]} = " if step.number in used else "")
            + re.sub(f"{_MARK}(\\d+){_MARK}", lambda found: variables[int(found[1])], step.source)
            for step in steps
        ]


@dataclass(eq=False)
class _History:
    """The steps that made a result and all that is in it, and those that changed it since."""

    steps: list[Step]


class Calls:
    """`text` gives a text as it is to be written, or raises `Unspellable`.

    Unless values have to be `whole`, only the start of a long one is written.
    """

    def __init__(self, names: PublicNames, text: Callable[[str], str], whole: bool = False) -> None:
        self._names, self._text, self._whole = names, text, whole
        self._numbers = itertools.count()
        # By id: an object of the project, an expression for it, and what that relies on.
        self._objects: OrderedDict[int, tuple[object, str, _History]] = OrderedDict()
        self._results: deque[tuple[object, str, _History]] = deque(maxlen=8)

    def begin(self, frame: FrameType) -> Step | None:
        """None unless this is the start of a public call."""
        if _is_resumed(frame) or not (entry := self._names.entry_of(frame)):
            return None
        given: list[_History] = []
        made = functools.partial(self._expression, given)
        speller = Speller(self._names, made, self._text, self._whole)
        args, kwargs = _arguments(entry.callee, frame.f_locals)
        function, source = self._spelt(entry, speller, args, kwargs)
        if inspect.iscoroutinefunction(entry.callee):
            source = f"asyncio.run({source})"
            speller.modules.add("asyncio")
        needs = sorted({s for each in given for s in each.steps}, key=lambda step: step.number)
        if len(needs) > _MOST_STEPS:
            return None
        step = Step(next(self._numbers), function, source, speller.modules, given, needs)
        if entry.member == "__init__":
            self._hold(args[0], step)
        return step

    def end(self, step: Step, result: object) -> None:
        # A call that returns something new is taken to leave its objects as they were.
        known = self._objects.get(id(result))
        if result is None or (known and known[2] in step.given):
            for history in step.given if len(step.needs) < _MOST_STEPS else ():
                history.steps = [*step.needs, step]
        elif not known and (type(result) in (list, tuple, dict) or self._is_own(result)):
            self._hold(result, step)

    def _is_own(self, value: object) -> bool:
        return self._names.is_own(type(value))

    def _hold(self, result: object, step: Step) -> None:
        held = result, f"{_MARK}{step.number}{_MARK}", _History([*step.needs, step])
        self._results.appendleft(held)
        if self._is_own(result):
            self._objects[id(result)] = held
            if len(self._objects) > _MOST_OBJECTS:
                self._objects.popitem(last=False)

    def _expression(self, given: list[_History], value: object) -> str:
        _, source, history = self._objects.get(id(value)) or self._search(value)
        given.append(history)
        return source

    def _search(self, wanted: object) -> tuple[object, str, _History]:
        """Among the items and public attributes of the last results."""
        pending = deque(self._results)
        for _ in range(_MOST_SEARCHED):
            if not pending:
                break
            value, source, history = found = pending.popleft()
            if value is wanted:
                return found
            pending += ((part, source + step, history) for step, part in self._parts(value))
        raise Unspellable

    def _parts(self, value: Any) -> Iterator[tuple[str, object]]:
        if type(value) in (list, tuple):
            yield from ((f"[{n}]", item) for n, item in enumerate(value[:20]))
        elif type(value) is dict:
            pairs = itertools.islice(value.items(), 20)
            yield from ((f"[{key!r}]", item) for key, item in pairs if type(key) in (str, int))
        elif self._is_own(value):
            yield from ((f".{n}", v) for n, v in attributes(value).items() if n[0] != "_")

    def _spelt(
        self, entry: Entry, speller: Speller, args: list[object], kwargs: dict[str, object]
    ) -> tuple[str, str]:
        """The function's dotted name, and the call."""
        member, is_bound = entry.member, entry.role != Role.FUNCTION
        first = args[0] if is_bound else entry.owner
        cls = first if issubclass(type(first), type) or not is_bound else type(first)
        if member == "__init__" and id(first) in self._objects:
            raise Unspellable  # Its `__new__` was the call.
        if member in ("__init__", "__new__"):
            first, member = cls, ""
        target, *spelt = speller.spell_all([first, *args[is_bound:], *kwargs.values()])
        positional = spelt[: len(spelt) - len(kwargs)]
        named = zip(kwargs, spelt[len(positional) :], strict=True)
        if not all(map(str.isidentifier, kwargs)):
            raise Unspellable
        inside = ", ".join([*positional, *(f"{key}={value}" for key, value in named)])
        name = self._names.name_of(cls)
        owner = name.dotted if name else f"{cls.__module__}.{getattr(cls, '__qualname__', '')}"
        function, operation = f"{owner}.{member}".rstrip("."), member.strip("_")
        if entry.role == Role.GETTER:
            return function, f"{target}.{member}"
        if entry.role == Role.SETTER:
            return function, f"setattr({target}, {member!r}, {inside})"
        if member in ("", "__call__"):
            return function, f"{target}({inside})"
        if member == operation:
            return function, f"{target}.{member}({inside})"
        inside = ", ".join(filter(None, (target, inside)))
        if operation not in _NOT_PUBLIC and hasattr(builtins, operation):
            return function, f"{operation}({inside})"
        if member in vars(operator):
            speller.modules.add("operator")
            short = operation if hasattr(operator, operation) else f"{operation}_"
            return function, f"operator.{short}({inside})"
        raise Unspellable


def _is_resumed(frame: FrameType) -> bool:
    """A generator or a coroutine is entered anew each time that it goes on."""
    operation, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return operation != _RESUME or bool(argument & _RESUME_PLACE)


@functools.cache
def _parameters(function: FunctionType) -> list[inspect.Parameter]:
    return list(inspect.signature(function, follow_wrapped=False).parameters.values())


def _arguments(
    function: FunctionType, values: dict[str, Any]
) -> tuple[list[object], dict[str, object]]:
    """Defaults are left out, so that a changed default is a difference."""
    args: list[object] = []
    kwargs: dict[str, object] = {}
    parameters, has_gap = _parameters(function), False
    has_more = any(each.kind is each.VAR_POSITIONAL and values[each.name] for each in parameters)
    for each in parameters:
        value = values[each.name]
        by_place = each.kind is each.POSITIONAL_ONLY or (has_more and each.kind < each.KEYWORD_ONLY)
        if each.kind is each.VAR_POSITIONAL:
            args += value
        elif each.kind is each.VAR_KEYWORD:
            kwargs |= value
        elif value is each.default and not by_place:
            has_gap = True
        elif by_place or not (has_gap or each.kind is each.KEYWORD_ONLY):
            args.append(value)
        else:
            kwargs[each.name] = value
    return args, kwargs
