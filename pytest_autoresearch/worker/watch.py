"""Look at a benchmark's first calls, outside the timed region."""

import hashlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any

from pytest_autoresearch.model.answers import Observation
from pytest_autoresearch.worker import background
from pytest_autoresearch.worker.answers import look
from pytest_autoresearch.worker.answers.files import WrittenFiles
from pytest_autoresearch.worker.answers.reader import Reader
from pytest_autoresearch.worker.calls import Call, timed
from pytest_autoresearch.worker.given import Given
from pytest_autoresearch.worker.interpreter import InterpreterState
from pytest_autoresearch.worker.memos import Memos
from pytest_autoresearch.worker.output import Output
from pytest_autoresearch.worker.protocol import Batch, Start
from pytest_autoresearch.worker.stored_work import StoredWork, finish
from pytest_autoresearch.worker.stores import Stores, attributes, project_modules
from pytest_autoresearch.worker.unfinished import as_answer

# Inside a tuple, where tools that fake the file system in every module's globals do not look.
_SYSTEM = (io.FileIO, io.BufferedWriter)


def save(answer: bytes, folder: str) -> str:
    """In a file, so that the referee holds only one benchmark's answers at a time."""
    path = f"{folder}/answer-{hashlib.blake2b(answer, digest_size=16).hexdigest()}"
    with suppress(FileExistsError), _SYSTEM[1](_SYSTEM[0](path, "x")) as file:
        file.write(answer)
    return path


class WatchContext:
    """What the watches of one worker share. Made before the project is imported."""

    def __init__(self, tree: str, scratch: str) -> None:
        self.tree, self.scratch = tree, scratch
        # The folders that are this side's own, each with a stand-in that suits both sides.
        self.aliases = {tree: "<project>", tempfile.gettempdir(): "<temporary>"}
        self.output = Output(scratch)
        self.state = InterpreterState()
        self._modules: dict[str, ModuleType] = {}
        self._stores = Stores({}, {})
        self._sizes_at_import: dict[str, int] | None = None

    def folders(self, with_copy: bool) -> list[str]:
        return [folder for folder in self.aliases if with_copy or folder != self.tree]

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


class Watch:
    """`answer` is as the marker gives it: a key, or whether there is one to look at."""

    def __init__(self, context: WatchContext, start: Start, test_file: str, answer: Any) -> None:
        self._context, self._start = context, start
        self._test_file, self._answer = test_file, answer
        self._calls = 0
        self._answers: list[str] = []
        self._written: WrittenFiles | None = None
        self._is_blank = False
        self._memos: Memos | None = None
        self._forgetters: dict[str, Callable[[], object]] = {}
        self._reused: list[str] = []
        self._state: dict[str, str] = {}
        self._has_company = False
        self._property_seconds: dict[str, float] = {}
        self._stored: StoredWork | None = None
        self.steps_left: int | None = 0
        # Both are done in a pair of their own, which needs no more of the test.
        reads_in_place = start.reads_whole and not hasattr(os, "fork")
        self.uses_up_answers = reads_in_place or start.put_off is not None

    @property
    def wants_single_call(self) -> bool:
        start = self._start
        return self._calls < start.watched_calls or bool(start.forget) or start.put_off is not None

    @contextmanager
    def around(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[None]:
        start, is_first = self._start, self._calls == 0
        self._calls += 1
        given = Given(call, args, kwargs, self._test_file)
        if is_first and (start.finds_memos or start.forget):
            self._memos = self._context.memos(given)
        for name in start.forget:
            if name in self._forgetters:
                self._forgetters[name]()
        # Not of a first call that has a second, as it may make what later calls draw on.
        is_last = self._calls == min(start.watched_calls, call.most_calls or start.watched_calls)
        is_weighed = start.looks_before and call.finishes and is_last
        # A marker's key says what counts of the call.
        if (is_weighed or start.put_off is not None) and self._answer is True:
            self._stored = StoredWork()
        if start.looks and self._answer and self._calls <= start.watched_calls:
            with self._looking(call, given):
                yield
        else:
            yield
        call.drain_after_the_look()
        if start.put_off is not None:
            self._do_what_was_put_off(call, given, start.put_off)
        elif is_last:
            self.weigh_stored_work(call)
        if self._memos and is_first:
            self._forgetters = self._memos.after_first_call()
        elif self._memos and self._calls == 2:
            self._reused = self._memos.reused(self._forgetters)
        if self._calls <= start.watched_calls:
            self._state = self._context.state.changes()
            self._has_company = self._has_company or background.has_company()

    def weigh_stored_work(self, call: Call) -> None:
        if self._stored and self.steps_left is not None:
            steps = self._stored.weigh(call.result)
            self.steps_left = None if steps is None else self.steps_left + steps

    def _do_what_was_put_off(self, call: Call, given: Given, properties: list[str]) -> None:
        if self._stored:
            call.add(timed(partial(finish, *self._stored.left(call.result))))
        if properties:
            reader = Reader({}, look.WHOLE.size)
            reader.read(as_answer(call.result), given.roots())
            whole = timed(reader.run_code)
            seconds = sum(reader.property_seconds[name] for name in properties)
            call.add(Batch(seconds, seconds * whole.cpu / whole.wall, whole.waited))

    def observation(self) -> Observation:
        facts = (self._is_blank, callable(self._answer), self._state, self._reused)
        return Observation(self._answers, *facts, self._has_company, self._property_seconds)

    @contextmanager
    def _looking(self, call: Call, given: Given) -> Iterator[None]:
        context, before = self._context, None
        limits = look.WHOLE if self._start.reads_whole else look.FIRST
        if self._start.looks_before and self._calls == 1:
            nothing = {"stdout": "", "stderr": "", "files": {}}
            before = look.look(None, given.roots() | nothing, context.aliases, limits)
        if self._written is None:
            given.flush_files()
            self._written = WrittenFiles(context.folders(self._start.searches_copy))
        with context.output.taken() as printed:
            yield
        given.flush_files()
        others = {**given.roots(), **printed, "files": self._written.contents(limits.size)}
        key = self._answer if callable(self._answer) else None
        tell = self._property_seconds.update
        result = as_answer(call.result)
        answer = look.look(result, others, context.aliases, limits, key, tell, self.uses_up_answers)
        self._answers.append(save(answer, context.scratch))
        self._is_blank |= call.may_be_blank and answer == before
