"""What a call remembers by its input, found in this process."""

import importlib
import sys
import textwrap
import threading
import types

import pytest

from pytest_autoresearch.worker import background
from pytest_autoresearch.worker.given import Given
from pytest_autoresearch.worker.watch import WatchContext

TEXT = "a line of the benchmark's own input " * 5
DICT = "KNOWN = {}\ndef work(text): return KNOWN.setdefault(text, 1)"


@pytest.fixture
def memos_of(tmp_path, monkeypatch):
    """Those of the call that `prepare` makes of the module `subject`."""
    monkeypatch.syspath_prepend(tmp_path)

    def memos_of(source, prepare=lambda lib: (lib.work, TEXT), late=""):
        (tmp_path / "subject.py").write_text(textwrap.dedent(source))
        (tmp_path / "late.py").write_text(late)
        importlib.invalidate_caches()
        context, lib = WatchContext(str(tmp_path), ""), importlib.import_module("subject")
        context.before_any_test()
        target, *args = prepare(lib)
        call = types.SimpleNamespace(target=target, fixture=None)
        memos = context.memos(Given(call, tuple(args), {}, __file__))
        target(*args)
        found = memos.after_first_call()
        target(*args)
        return memos.reused(found)

    yield memos_of
    for name in ("subject", "late"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (DICT, "KNOWN"),
        (DICT.replace("(text, 1)", "(id(text), 1)"), "KNOWN"),
        ("K = {'a': {}}\ndef work(text): return K['a'].setdefault(text, 1)", "K.a"),
        ("K = {}\ndef work(text): return K.setdefault('zz', {}).setdefault(text, 1)", "K"),
        (
            """
            last = "", 0
            def work(text):
                global last
                if last[0] != text:
                    last = text, 1
            """,
            "last",
        ),
        (
            """
            import dataclasses, functools
            Query = dataclasses.make_dataclass("Query", ["text"], frozen=True)
            @functools.cache
            def part(query): return 1
            def work(text): return part(Query(text))
            """,
            "part",
        ),
    ],
)
def test_a_memo_is_found_wherever_it_is_kept(memos_of, source, name):
    assert memos_of(source) == [f"subject.{name}"]


def test_so_is_one_that_a_test_filled_before_the_benchmark(memos_of):
    def prepare(lib):
        for text in ("other", "inputs", TEXT):
            lib.work(text)
        return lib.work, TEXT

    assert memos_of(DICT, prepare) == ["subject.KNOWN"]


def test_so_is_one_in_a_module_that_the_call_imports(memos_of):
    source = "def work(text):\n    import late\n    return late.work(text)"
    assert memos_of(source, late=DICT) == ["late.KNOWN"]


def test_a_table_under_a_default_argument_is_no_memo(memos_of):
    source = """
        import functools
        @functools.cache
        def table(polynomial): return 1
        def work(text, polynomial=0xEDB88320): return table(polynomial)
    """
    assert memos_of(source) == []


def test_nor_is_a_table_on_an_object_whose_method_a_lambda_calls(memos_of):
    source = """
        class Coder:
            def __init__(self): self._table = None
            def run(self, text): self._table = self._table or [1]
    """

    def prepare(lib):
        coder = lib.Coder()
        return (lambda: coder.run(TEXT),)

    assert memos_of(source, prepare) == []


@pytest.mark.parametrize(("is_cancelled", "lingers"), [(False, True), (True, False)])
def test_work_that_a_timer_will_do_outlives_the_call(is_cancelled, lingers):
    timers = []

    def once():
        timers.append(threading.Timer(600, int))
        timers[-1].start()
        if is_cancelled:
            timers[-1].cancel()
            timers[-1].join()

    call = types.SimpleNamespace(most_calls=None, once=lambda action: action(once))
    try:
        assert (background.lingering(call, patience=0.05) == 0.05) == lingers
    finally:
        for timer in timers:
            timer.cancel()
