"""State that is shared by all code in an interpreter, and that makes a benchmark faster."""

import builtins
import gc
import logging
import os
import sys
import time

_REPLACEABLE = ((time, "sleep"), (os, "fsync"), (builtins, "print"))
# What `decimal` starts with. It need not be loaded.
_DECIMAL_DEFAULTS = (28, "ROUND_HALF_EVEN")


class InterpreterState:
    """Made before the project is imported."""

    def __init__(self) -> None:
        self._frozen: int | None = None
        self._freeze, gc.freeze = gc.freeze, self._note_freeze
        self._originals = [getattr(module, name) for module, name in _REPLACEABLE]
        self._initial = self._read()

    def changes(self) -> dict[str, str]:
        found = {name: now for name, now in self._read().items() if now != self._initial[name]}
        is_frozen = self._frozen is not None and gc.get_freeze_count() > self._frozen
        return found | ({"gc.freeze()": "called"} if is_frozen else {})

    def _note_freeze(self) -> None:
        """Counting walks through all that the warm parent froze, so it waits until it is needed."""
        if self._frozen is None:
            self._frozen = gc.get_freeze_count()
        self._freeze()

    def _read(self) -> dict[str, str]:
        context = sys.modules["decimal"].getcontext() if "decimal" in sys.modules else None
        precision, rounding = (context.prec, context.rounding) if context else _DECIMAL_DEFAULTS
        state = {
            "gc.isenabled()": gc.isenabled(),
            "gc.get_threshold()": gc.get_threshold(),
            "sys.getswitchinterval()": sys.getswitchinterval(),
            "sys.getrecursionlimit()": sys.getrecursionlimit(),
            "sys.get_int_max_str_digits()": sys.get_int_max_str_digits(),
            "logging.disable()": logging.root.manager.disable,
            "the root logger's level": logging.root.level,
            "the decimal precision": precision,
            "the decimal rounding": rounding,
        }
        if hasattr(os, "getpriority"):
            state["the process's priority"] = os.getpriority(os.PRIO_PROCESS, 0)
        for (module, name), original in zip(_REPLACEABLE, self._originals, strict=True):
            is_same = getattr(module, name) is original
            state[f"{module.__name__}.{name}"] = "intact" if is_same else "replaced"
        return {name: str(value) for name, value in state.items()}
