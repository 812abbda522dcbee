"""A program as a benchmark, which runs the code of this worker's side."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_autoresearch.text import shell_words
from pytest_autoresearch.worker import isolation
from pytest_autoresearch.worker.calls import Call, now, work_clock
from pytest_autoresearch.worker.other_memory import ChildrensPeak
from pytest_autoresearch.worker.protocol import Audit, Batch, Isolation

_SHELL_SYNTAX = re.compile(r"""[|&;<>()$`*?\[~#%]|^\w+=""")
_IMPORTED = re.compile(rb"^# code object from (?!')(.+)$|^# .+\.pyc matches (.+)$", re.MULTILINE)
# What a shell ends with when it cannot start a program.
_NOT_STARTED = (126, 127)
# Starting and ending a process are waits too.
_IDLE_SECONDS = 0.002
_SAMPLE_SECONDS = 0.0005
_OPENING = os.path.join(os.path.dirname(__file__), "opening")


class CommandFailed(Exception):
    pass


class Command(Call):
    def __init__(self, line: str, rootdir: Path, side: Isolation, seed: int) -> None:
        super().__init__(self._run)
        line = moved(line, side)
        self._line, self._rootdir, self._side = line, rootdir, side
        self.env = _environment(rootdir, side, seed)
        self._clock = work_clock()
        self.takes_single_turns = True
        self.exit_code = 0
        self._words = shell_words(line)
        place = str(rootdir / first) if os.path.dirname(first := self._words[0]) else first
        program = shutil.which(place, path=self.env["PATH"])
        # Where a shell has nothing to do, its start is not timed.
        self._program = None if _SHELL_SYNTAX.search(line) else program

    def audit(self) -> tuple[Audit, dict[str, bool]]:
        """From one more run, in which any Python says what it imports, and what it opens."""
        with tempfile.TemporaryDirectory() as folder:
            said, opened = Path(folder, "said"), Path(folder, "opened")
            opened.touch()
            places = filter(None, (_OPENING, self.env.get("PYTHONPATH")))
            env = self.env | {"PYTHONVERBOSE": "1", "PYTHONPATH": os.pathsep.join(places)}
            with said.open("wb") as errors:
                env["AUTORESEARCH_OPENED"] = str(opened)
                self._start(env, stdout=subprocess.DEVNULL, stderr=errors).wait()
            imported = _IMPORTED.findall(said.read_bytes())
            uses = sorted(map(os.fsdecode, opened.read_bytes().split(b"\0")[:-1]))
        files = {os.fsdecode(b"".join(found)).strip() for found in imported}
        by_package = {_package_of(f): f for f in files if not f.startswith(_OPENING)}
        return isolation.audit_files(by_package, self._side), {u[1:]: u[0] == "w" for u in uses}

    def peak_memory(self) -> int:
        """Of one run: the most that the program and its children had resident at one time."""
        import psutil

        process, peak, exact = self._start(self.env), 1, ChildrensPeak()
        program = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = (program, *program.children(recursive=True))
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(_SAMPLE_SECONDS)
        self._note_exit(process.returncode)
        return max(peak, exact.whole())

    def _start(self, env: dict[str, str], **streams: Any) -> subprocess.Popen[bytes]:
        command = [self._program, *self._words[1:]] if self._program else self._line
        options = {"cwd": self._rootdir, "env": env, "stdin": subprocess.DEVNULL, **streams}
        return subprocess.Popen(command, shell=not self._program, **options)

    def _time(self, loops: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Batch:
        return self._run()

    def _run(self) -> Batch:
        began, began_at_work = now(), self._clock()
        process = self._start(self.env)
        if sys.platform == "linux":
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            wall, awake = now() - began, self._clock() - began_at_work
            running, queued = _schedule(process.pid)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            cpu = usage.ru_utime + usage.ru_stime
            slack = cpu / 10 + _IDLE_SECONDS
            batch = Batch(wall, cpu, awake - running - queued > slack or cpu - running > slack)
        else:
            process.wait()
            batch = Batch(now() - began, 0.0, waited=True)
        self._note_exit(process.returncode)
        return batch

    def _note_exit(self, code: int) -> None:
        self.exit_code, self.result = code, f"exit code {code}" if code else None
        if code in _NOT_STARTED:
            raise CommandFailed("A program that it names is not on PATH, or not executable.")
        if code < 0:
            raise CommandFailed(f"It was ended by signal {-code}.")


def moved(line: str, side: Isolation) -> str:
    for checkout in side.checkouts:
        line = line.replace(checkout + os.sep, side.tree + os.sep)
    return line


def _schedule(pid: int) -> tuple[float, float]:
    """The seconds that an ended process's first thread ran, and waited for a CPU."""
    with suppress(OSError):
        running, queued, _ = Path("/proc", str(pid), "schedstat").read_text().split()
        return int(running) / 1e9, int(queued) / 1e9
    return 0.0, 0.0


def _package_of(file: str) -> str:
    """A name for the module, which begins with its package where that is an installed one."""
    inside = re.split(r"(?:site|dist)-packages[/\\]", file)[-1]
    return inside.removesuffix(".py").replace(os.sep, ".") if inside != file else file


def _environment(rootdir: Path, side: Isolation, seed: int) -> dict[str, str]:
    env = dict(os.environ, PWD=str(rootdir))
    # Or one side would find bytecode where the other has to compile.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    # The same on both sides, and another wherever the workers' own is.
    env.setdefault("PYTHONHASHSEED", str(hash(str(seed)) % 2**32))
    return env | {"PATH": search_path(rootdir, side, env, tempfile.gettempdir())}


def search_path(rootdir: Path, side: Isolation, env: dict[str, str], temporary: str) -> str:
    folders = [isolation.moved(folder, side) for folder in os.get_exec_path(env)]
    return os.pathsep.join([*_own_scripts(rootdir, temporary), *folders])


def _own_scripts(rootdir: Path, temporary: str) -> list[str]:
    """A folder with the console scripts that this side declares, whatever is installed."""
    try:
        scripts = tomllib.loads((rootdir / "pyproject.toml").read_text("utf-8-sig"))["project"][
            "scripts"
        ]
    except (OSError, ValueError, KeyError):
        return []
    if sys.platform == "win32":
        return []
    folder = Path(temporary, "autoresearch-scripts")
    folder.mkdir(exist_ok=True)
    for name, entry in scripts.items():
        module, _, function = map(str.strip, entry.partition("[")[0].partition(":"))
        top = module.partition(".")[0]
        homes = (rootdir / "src", rootdir)
        roots = [
            str(home) for home in homes if (home / top).is_dir() or (home / f"{top}.py").is_file()
        ]
        code = (
            f"import sys; sys.argv[0] = {name!r}; sys.path[:0] = {roots[:1]!r}; "
            f"sys.exit(__import__({module!r}, fromlist=['_']).{function}())"
        )
        script = folder / os.path.basename(name)
        script.write_text(
            f'#!/bin/sh\nexec {shlex.join([sys.executable, "-P", "-c", code])} "$@"\n'
        )
        script.chmod(0o755)
    return [str(folder)]
