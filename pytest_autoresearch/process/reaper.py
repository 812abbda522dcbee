"""End process trees. As a program: end those of a run that died without doing so itself.

The run writes `+PID` and `-PID` lines to this program's standard input. When that closes, even
through SIGKILL, whatever is still listed is ended.
"""

import os
import signal
import sys
from contextlib import suppress

GRACE_SECONDS = 1.0


def end_tree(pid: int, grace: float = 0.0) -> None:
    """End a process that we started, its descendants, and orphans left in its process group."""
    import psutil

    family = []
    with suppress(psutil.Error):
        leader = psutil.Process(pid)
        family = [leader, *leader.children(recursive=True)]
    if grace:
        for process in family:
            with suppress(psutil.Error):
                process.terminate()
        psutil.wait_procs(family, grace)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    end_group(pid)


def cpu_seconds(pid: int) -> float:
    """Of a process and its descendants."""
    import psutil

    with suppress(psutil.Error):
        leader = psutil.Process(pid)
        return sum(sum(each.cpu_times()[:4]) for each in (leader, *leader.children(recursive=True)))
    return 0.0


def end_group(pid: int) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def main() -> None:
    listed: dict[int, float] = {}
    for line in sys.stdin:
        pid, _, grace = line[1:].partition(" ")
        if line.startswith("+"):
            listed[int(pid)] = float(grace)
        else:
            listed.pop(int(pid), None)
    if listed and sys.flags.no_site:
        import site

        site.main()  # Most runs leave nobody, and their reaper has no need to find psutil.
    for survivor in sorted(listed, key=listed.__getitem__):
        end_tree(survivor, listed[survivor])


if __name__ == "__main__":
    main()
