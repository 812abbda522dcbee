"""Have jobs judged: by processes of their own, several at a time, or here, one after another."""

import os
import queue
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.measure.warm import WarmParent
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.job import Job
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.process import cpus
from pytest_autoresearch.process.children import Children, describe_exit
from pytest_autoresearch.referee.judge import judge
from pytest_autoresearch.referee.resources import Progress, open_resources
from pytest_autoresearch.storage import from_json, read_state, to_json
from pytest_autoresearch.worker.parent import can_fork

# Its own steps have their limits. This is for a referee that is itself stuck.
_LEAST_SECONDS, _TIMEOUTS = 3600.0, 20
_PROGRESS_SECONDS = 0.25


class NoVerdict(AutoresearchError):
    """The referee died or hung."""


class Executor(Protocol):
    """But for `InThisProcess`, `judge` may be called from any thread, and waits for its turn."""

    def judge(self, job: Job, progress: Progress = ...) -> Verdict: ...

    def close(self) -> None: ...


def longest_wait(job: Job) -> float:
    return max(_LEAST_SECONDS, _TIMEOUTS * job.rules.timeout)


def judge_in_a_process(
    children: Children,
    job: Job,
    top: Path,
    cache_name: str,
    env: Mapping[str, str],
    progress: Progress = lambda _: None,
) -> Verdict:
    with (
        tempfile.TemporaryFile() as source,
        tempfile.TemporaryFile() as answer,
        tempfile.TemporaryFile() as errors,
        tempfile.TemporaryDirectory(prefix="autoresearch-") as folder,
    ):
        source.write(to_json(job).encode())
        source.seek(0)
        phase = Path(folder, "phase.json")
        command = [sys.executable, "-P", "-m", "pytest_autoresearch.referee"]
        command += [str(top), cache_name, str(phase)]
        process = children.start(
            command, cwd=top, env=env, stdin=source, stdout=answer, stderr=errors
        )
        try:
            how = _ending(process, longest_wait(job), phase, progress)
        finally:
            children.end(process)
        answer.seek(0)
        errors.seek(0)
        if process.returncode:
            said = errors.read()[-2000:].decode(errors="replace")
            raise NoVerdict(
                f"The referee ended with {how} before it gave a verdict.\n{said}".strip()
            )
        return from_json(answer.read(), Verdict)


def _ending(
    process: subprocess.Popen[bytes], seconds: float, phase: Path, progress: Progress
) -> str:
    until, told = time.monotonic() + seconds, None
    while time.monotonic() < until:
        if (now := read_state(phase) or {"phase": "starting"}) != told:
            progress((told := now)["phase"])
        with suppress(subprocess.TimeoutExpired):
            return describe_exit(process.wait(_PROGRESS_SECONDS))
    return "a timeout"


class LocalExecutor:
    def __init__(self, repo: Repo, jobs: int, cache_name: str) -> None:
        self._top, self._children, self._is_closed = repo.top, Children(), False
        self._cache_names = queue.LifoQueue[str]()
        for number in reversed(range(min(jobs, len(cpus.usable()) or os.cpu_count() or 1))):
            self._cache_names.put(f"-{cache_name}{number}")

    def judge(self, job: Job, progress: Progress = lambda _: None) -> Verdict:
        cache_name = self._cache_names.get()
        try:
            if self._is_closed:
                raise NoVerdict("The run was interrupted.")
            return judge_in_a_process(
                self._children, job, self._top, cache_name, os.environ, progress
            )
        finally:
            self._cache_names.put(cache_name)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._children.close()


class InThisProcess:
    """For jobs without a gate. It saves each the start of a referee, and of pytest."""

    def __init__(self, repo: Repo, cache_name: str) -> None:
        self._top, self._cache_name, self._children = repo.top, f"-{cache_name}0", Children()
        self._warm = WarmParent.start(self._children, repo.git_dir) if can_fork() else None

    def judge(self, job: Job, progress: Progress = lambda _: None) -> Verdict:
        # Opened anew, so that no job finds the temporary files of another's commits.
        with open_resources(
            Repo(self._top, may_be_bare=True), "A referee", progress, self._cache_name
        ) as resources:
            resources.warm = self._warm
            return judge(job, resources)

    def close(self) -> None:
        if self._warm:
            self._warm.close()
        self._children.close()
