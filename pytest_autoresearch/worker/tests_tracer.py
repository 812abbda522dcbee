"""Loaded with `-p` into a gate: notes which lines of the tests' files run, and what they call."""

import dis
import json
import os
import random
import sys
import threading
from collections import Counter
from collections.abc import Generator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import pytest

from pytest_autoresearch.model.options import TRACE
from pytest_autoresearch.model.testfiles import looks_like_a_test
from pytest_autoresearch.worker import isolation, quiet
from pytest_autoresearch.worker.items import id_of

_TREE, _OUTPUT = json.loads(os.environ[TRACE])
_MODULES: set[str] = set()
# By the test that is being called, if any, file and line, and whether that is in the test itself.
# Line 0 is a function's return.
_LINES: Counter[tuple[str, str, int, bool]] = Counter()
_CALLED: dict[int, CodeType] = {}
_test, _function = "", ""


def _own(file: str) -> str:
    is_own = file.startswith(_TREE + os.sep) and not isolation.is_installed(file)
    return file[len(_TREE) + 1 :].replace(os.sep, "/") if is_own else ""


@cache
def _is_of_the_tests(file: str) -> bool:
    return file in _MODULES or looks_like_a_test(_own(file))


def _on_call(frame: FrameType, _event: str, _: object) -> Any:
    if _is_of_the_tests((code := frame.f_code).co_filename):
        return _on_line
    _CALLED[id(code)] = code
    return None


def _on_line(frame: FrameType, event: str, _: object) -> Any:
    code = frame.f_code
    if event == "line":
        _LINES[_test, code.co_filename, frame.f_lineno, code.co_name == _function] += 1
    elif event == "return" and code.co_name == _function:
        # An exception and a `yield` leave a frame too.
        has_returned = dis.opname[code.co_code[frame.f_lasti]].startswith("RETURN")
        _LINES[_test, code.co_filename, 0, True] += has_returned
    return _on_line


def _trace() -> None:
    sys.settrace(_on_call)
    threading.settrace(_on_call)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    random.seed(0)
    _trace()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    quiet.set_options(config.option, {"hypothesis_seed": "0", "randomly_seed": 0})


def pytest_collection_finish(session: pytest.Session) -> None:
    _MODULES.update(str(item.path) for item in session.items if isinstance(item, pytest.Function))
    _is_of_the_tests.cache_clear()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    global _test, _function
    _test, _function = id_of(item, _TREE), getattr(item, "originalname", "")
    random.seed(0)
    try:
        return (yield)
    finally:
        _test = _function = ""
        _trace()  # The test may have set a tracer of its own.


def pytest_sessionfinish() -> None:
    sys.settrace(None)
    counts = list(_LINES.items())
    lines = [(test, _own(file), line, is_test, n) for (test, file, line, is_test), n in counts]
    called = {(_own(code.co_filename), code.co_qualname) for code in list(_CALLED.values())}
    Path(_OUTPUT).write_text(json.dumps([lines, [each for each in called if each[0]]]))
