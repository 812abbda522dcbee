"""Lease GPUs, so that no two runs of one user are on the same one."""

import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

VISIBLE = "CUDA_VISIBLE_DEVICES"
_QUERY = "--query-gpu=index,uuid,memory.used,memory.total,name"
# With more of its memory in use, it is at work for somebody.
_IDLE_SHARE = 0.1
_POLL_SECONDS = 0.2


class Gpu(NamedTuple):
    # What a run is given as CUDA_VISIBLE_DEVICES. Empty where it cannot be chosen that way.
    name: str
    lock: str
    model: str = ""
    used: float = 0.0


def visible() -> list[Gpu]:
    chosen = os.environ.get(VISIBLE)
    if chosen is None:
        is_other_kind = any(map(os.path.exists, ("/dev/kfd", "/dev/accel0", "/dev/nvidia0")))
        return list(dict.fromkeys(_listed().values())) or [Gpu("", "0")] * is_other_kind
    names = [name for name in map(str.strip, chosen.split(",")) if name and name != "-1"]
    listed = _listed() if names else {}
    return [
        listed.get(name, Gpu(name, name.replace("/", "-")))._replace(name=name) for name in names
    ]


def _listed() -> dict[str, Gpu]:
    """By index and by UUID."""
    found: dict[str, Gpu] = {}
    for line in _ask_the_driver().splitlines():
        with suppress(ValueError):
            index, uuid, used, total, model = map(str.strip, line.split(",", 4))
            share = int(used) / int(total) if used.isdecimal() and total.isdecimal() else 0.0
            found[index] = found[uuid] = Gpu(index, index, model, share)
    return found


def _ask_the_driver() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["nvidia-smi", _QUERY, "--format=csv,noheader,nounits"]
        return subprocess.run(command, capture_output=True, errors="replace", timeout=60).stdout
    return ""


def with_room(gpus: list[Gpu]) -> list[Gpu]:
    """The idle ones, or else the one that is used least."""
    return [gpu for gpu in gpus if gpu.used < _IDLE_SHARE] or sorted(gpus, key=lambda g: g.used)[:1]


@contextmanager
def lease(
    folder: Path, gpus: list[Gpu], all_of_them: bool, stopped: threading.Event
) -> Iterator[dict[str, str]]:
    """Waits for one or for all, and gives the variables that hold a run to it."""
    import filelock

    while True:
        with ExitStack() as held:
            taken: list[Gpu] = []
            for gpu in gpus:
                if all_of_them or not taken:
                    folder.mkdir(parents=True, exist_ok=True)
                    with suppress(filelock.Timeout):
                        lock = filelock.FileLock(folder / gpu.lock)
                        held.enter_context(lock.acquire(blocking=False))
                        taken.append(gpu)
            if len(taken) == (len(gpus) if all_of_them else min(len(gpus), 1)):
                yield _variables(taken[0]) if taken and not all_of_them else {}
                return
        if stopped.wait(_POLL_SECONDS):
            raise InterruptedError


def _variables(gpu: Gpu) -> dict[str, str]:
    # CUDA numbers the devices as nvidia-smi does only when told to.
    order = {} if VISIBLE in os.environ else {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    return {VISIBLE: gpu.name, **order} if gpu.name else {}
