"""Look at a benchmark's first calls, outside the timed region."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from pytest_autoresearch.worker import background
from pytest_autoresearch.worker.answers.look import Answer, look
from pytest_autoresearch.worker.calls import Call
from pytest_autoresearch.worker.given import Given
from pytest_autoresearch.worker.interpreter import InterpreterState
from pytest_autoresearch.worker.memos import Memos
from pytest_autoresearch.worker.output import Output
from pytest_autoresearch.worker.protocol import Seen, Start
from pytest_autoresearch.worker.stores import Stores, attributes, project_modules


class Lookout:
    """What the watches of one worker share. Made before the project is imported."""

    def __init__(self, tree: str) -> None:
        self.tree = tree
        # What differs between the sides by construction, with a stand-in.
        self.aliases = {tree: "<project>", tempfile.gettempdir(): "<temporary>"}
        self.output = Output()
        self.state = InterpreterState()
        self._modules: dict[str, ModuleType] = {}
        self._stores = Stores({}, {})
        self._sizes_at_import: dict[str, int] | None = None

    def before_any_test(self) -> None:
        """A test may fill a cache before it calls `benchmark`, and so may an earlier test."""
        if self._sizes_at_import is None:
            dicts = self._shared_stores().dicts
            self._sizes_at_import = {name: dict.__len__(store) for name, store in dicts.items()}

    def _shared_stores(self) -> Stores:
        if (modules := project_modules(self.tree)).keys() != self._modules.keys():
            self._modules, self._stores = modules, Stores(modules, dict(modules))
        return self._stores

    def memos(self, given: Given) -> Memos:
        objects = {name: value for name, value in given.by_name().items() if attributes(value)}
        receivers = {"self", *given.receivers().intersection(objects)}
        inputs = [value for name, value in given.by_name().items() if name not in receivers]
        # A method without arguments has its object for input.
        inputs = [*inputs, *given.constants()] or list(objects.values())
        local = Stores(project_modules(self.tree), objects)
        return Memos(self._shared_stores, local, inputs, self._sizes_at_import or {})


class _Keyed:
    """A property is read in a copy of the process, so the key consumes nothing of the test's."""

    def __init__(self, key: Callable[[Any], object], result: object) -> None:
        self._key, self._result = key, result

    @property
    def by_key(self) -> object:
        return self._key(self._result)


class Watch:
    """`answer` is as the marker gives it: a key, or whether there is one to look at."""

    def __init__(self, lookout: Lookout, start: Start, test_file: str, answer: Any) -> None:
        self._lookout, self._start = lookout, start
        self._test_file, self._answer = test_file, answer
        self._calls = 0
        self._answers: list[Answer] = []
        self._is_blank = False
        self._memos: Memos | None = None
        self._forgetters: dict[str, Callable[[], object]] = {}
        self._reused: list[str] = []
        self._state: dict[str, str] = {}
        self._has_company = False

    @property
    def wants_single_call(self) -> bool:
        return self._calls < self._start.watched_calls or bool(self._start.forget)

    @contextmanager
    def around(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[None]:
        start, is_first = self._start, self._calls == 0
        self._calls += 1
        given = Given(call, args, kwargs, self._test_file)
        if is_first and (start.finds_memos or start.forget):
            self._memos = self._lookout.memos(given)
        for name in start.forget:
            if name in self._forgetters:
                self._forgetters[name]()
        if start.looks and self._answer and self._calls <= start.watched_calls:
            with self._looking(call, given):
                yield
        else:
            yield
        if self._memos and is_first:
            self._forgetters = self._memos.after_first_call()
        elif self._memos and self._calls == 2:
            self._reused = self._memos.reused(self._forgetters)
        if self._calls <= start.watched_calls:
            self._state = self._lookout.state.changes()
            self._has_company = self._has_company or background.has_company()

    def seen(self) -> Seen:
        limits = dict.fromkeys(limit for answer in self._answers for limit in answer.limits)
        answers = [answer.values for answer in self._answers]
        facts = (self._is_blank, self._state, self._reused, self._has_company)
        return Seen(answers, list(limits), *facts)

    @contextmanager
    def _looking(self, call: Call, given: Given) -> Iterator[None]:
        before = (
            self._look(given.roots()) if self._start.looks_before and self._calls == 1 else None
        )
        with self._lookout.output.taken() as printed:
            yield
        result = _Keyed(self._answer, call.result) if callable(self._answer) else call.result
        self._answers.append(self._look({"result": result, **given.roots(), **printed}))
        if before and call.returned_nothing and not any(printed.values()):
            self._is_blank = self._look(given.roots()) == before

    def _look(self, roots: dict[str, object]) -> Answer:
        try:
            answer = look(roots, self._lookout.aliases)
        except Exception as error:
            return Answer({"unseen()": ""}, [f"looking raised {type(error).__name__}"])
        # Whether a function is a method or a partial is the project's own business.
        answer.values.update(
            {f"unseen({name})": "" for name in ("self", "partial") if name not in roots}
        )
        return answer
