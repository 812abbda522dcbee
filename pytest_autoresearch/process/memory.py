"""How much memory more workers may take."""

from contextlib import suppress
from pathlib import Path


def available() -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    # A container's limit does not show in that.
    with suppress(OSError, ValueError):
        limit, used = (
            Path("/sys/fs/cgroup", f"memory.{n}").read_text() for n in ("max", "current")
        )
        return min(free, int(limit) - int(used))
    return free
