"""A pytest plugin under which the gate's time passes only when the project's code says so."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

from pytest_autoresearch.referee import gate_process

_SPENT = Path(os.environ["XDG_STATE_HOME"]).with_name("seconds")


def spend(seconds):
    with _SPENT.open("a") as spent:
        spent.write("." * seconds)


def _now():
    return _SPENT.stat().st_size if _SPENT.exists() else 0


gate_process.time = SimpleNamespace(monotonic=_now, sleep=time.sleep)
