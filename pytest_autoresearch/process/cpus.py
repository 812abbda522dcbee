"""Lease CPUs, so that two runs on one machine do not time their pairs on the same one."""

import math
import os
import platform
import random
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.003
# A holder that takes longer has been stopped, or has benchmarks of minutes.
_PATIENCE_SECONDS = 30.0


def usable(system: Path = Path("/sys"), groups: Path = Path("/proc/self/cgroup")) -> list[int]:
    """One CPU for each core that this process may run on, as far as its quota goes."""
    if sys.platform != "linux":
        return []
    by_core: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = _text(system / f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        by_core.setdefault(siblings or str(cpu), cpu)
    cpus = list(by_core.values())
    return random.sample(cpus, min(len(cpus), max(1, int(min(_quota(system, groups), len(cpus))))))


def machine() -> str:
    """For a reader of figures. It names no host."""
    model = re.search(r"^model name\s*: (.+)", _text(Path("/proc/cpuinfo")), re.MULTILINE)
    python = f"{platform.python_implementation()} {platform.python_version()}"
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} CPUs, {platform.system()}, {python}"


def _quota(system: Path, groups: Path) -> float:
    """The tightest of this process's control groups, in CPUs."""
    limits, top = [math.inf], system / "fs/cgroup"
    for line in _text(groups).splitlines():
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            words = _text(top / folder / "cpu.max").split() if not controllers else []
            if "cpu" in controllers.split(","):
                words = [
                    _text(top / "cpu" / folder / f"cpu.cfs_{n}_us") for n in ("quota", "period")
                ]
            if len(words) == 2 and all(map(str.isdecimal, words)):
                limits.append(int(words[0]) / int(words[1]))
    return min(limits)


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""


class Leases:
    """Each is a lock in `folder`, which the system frees when its holder dies."""

    def __init__(self, folder: Path, cpus: list[int]) -> None:
        self._folder, self.cpus = folder, cpus
        self._patience = _PATIENCE_SECONDS

    @contextmanager
    def take(self, most: int) -> Iterator[list[int]]:
        """As many as are free, after waiting for one."""
        with ExitStack() as held:
            yield self._await_some(held, most) if self.cpus else []

    def _await_some(self, held: ExitStack, most: int) -> list[int]:
        self._folder.mkdir(parents=True, exist_ok=True)
        until, taken = time.monotonic() + self._patience, list[int]()
        # Whoever is waiting holds the queue, so that one who has just let go cannot jump it.
        with ExitStack() as queue:
            is_next = False
            while not taken:
                if is_next := is_next or self._lock(queue, "queue"):
                    for cpu in random.sample(self.cpus, len(self.cpus)):
                        if len(taken) < most and self._lock(held, str(cpu)):
                            taken.append(cpu)
                if not taken and time.monotonic() >= until:
                    self._patience = 0.0
                    return [random.choice(self.cpus)]
                if not taken:
                    time.sleep(_POLL_SECONDS)
        return taken

    def _lock(self, held: ExitStack, name: str) -> bool:
        import filelock

        with suppress(filelock.Timeout):
            held.enter_context(filelock.FileLock(self._folder / name).acquire(blocking=False))
            return True
        return False
