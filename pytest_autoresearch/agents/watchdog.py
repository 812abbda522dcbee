"""Restart a loop that is dead or hung, and do nothing else."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil

from pytest_autoresearch.agents import loop_state
from pytest_autoresearch.agents.loop_state import killed_loop
from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.process.children import own_group

_MISSED_INTERVALS = 3
_START_SECONDS = 30.0


def check(files: SessionFiles, interval: float) -> str | None:
    """Look once. Returns what was done, if anything had to be."""
    if not killed_loop(files):
        return None
    trouble = "was gone"
    if loop := runtime.living_loop(files):
        if not _is_silent(files, _MISSED_INTERVALS * interval):
            return None
        trouble = f"had no heartbeat for {time.time() - loop_state.last_beat(files):.0f} s"
        # SIGTERM would count as being stopped. The loop's own reaper ends what it started.
        with suppress(psutil.NoSuchProcess):
            psutil.Process(loop["pid"]).kill()
        _wait_for_death(files)
    # It may have finished in the meantime.
    return _restart(files, trouble) if killed_loop(files) else None


def _is_silent(files: SessionFiles, seconds: float) -> bool:
    beat = loop_state.last_beat(files)
    if time.time() - beat <= seconds:
        return False
    # After the machine wakes from sleep, a healthy loop's heartbeat is old for a moment.
    time.sleep(2 * loop_state.BEAT_SECONDS)
    return loop_state.last_beat(files) == beat and runtime.living_loop(files) is not None


def _wait_for_death(files: SessionFiles) -> None:
    give_up = time.monotonic() + _START_SECONDS
    while runtime.living_loop(files) and time.monotonic() < give_up:
        time.sleep(0.05)


def _restart(files: SessionFiles, trouble: str) -> str:
    output = files.runtime / "loop.log"
    with output.open("ab") as sink:
        # It has to outlive us, so it is not one of the `Children`.
        process = psutil.Popen(
            [sys.executable, "-P", "-m", "pytest_autoresearch", "loop", "--resume"],
            cwd=files.root,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=subprocess.STDOUT,
            **own_group(),
        )
    give_up = time.monotonic() + _START_SECONDS
    while not runtime.living_loop(files) and time.monotonic() < give_up:
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.05):
                raise AutoresearchError(f"The loop {trouble} and did not restart. See {output}.")
            break
    return f"The loop {trouble}. Restarted it as process {process.pid}; its output is in {output}."
