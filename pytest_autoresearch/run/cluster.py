"""Have jobs judged on the workers of a Dask scheduler, which share no disk with us."""

import secrets
import sys
import threading
import time
import warnings
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

import distributed
from msgspec import structs

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.job import ComparisonJob, Job
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee.resources import Progress
from pytest_autoresearch.run import cluster_task, lending, shipping
from pytest_autoresearch.run.executors import NoVerdict
from pytest_autoresearch.run.remembered import with_place
from pytest_autoresearch.sides.imports import Imports
from pytest_autoresearch.sides.inputs import withheld_note
from pytest_autoresearch.storage import from_json, to_json

_CONNECT_SECONDS = 5
_WORKERS_RETURN_SECONDS = 60


class ClusterExecutor:
    """Dask picks the worker, takes the project there, and tries another if that one dies."""

    def __init__(self, repo: Repo, address: str, plugins: list[str]) -> None:
        self._repo, self._address, self._name = repo, address, secrets.token_hex(8)
        self._plugins = {name.partition(".")[0] for name in plugins}
        self._lock, self._is_closed = threading.Lock(), False
        # The first job's base with the untracked files, as a future that every task depends on.
        self._project: Any = None
        self._shipped: set[str] = set()
        self._withheld: list[str] = []
        self._roots: list[str] = []
        try:
            self._client: Any = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, TypeError, distributed.comm.CommClosedError) as error:
            raise AutoresearchError(
                f"No Dask scheduler answers at {address} ({error}). Start `dask scheduler`."
            ) from None
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            self._client.close()
            raise self._no_workers() from None

    def judge(self, job: Job, progress: Progress = lambda _: None) -> Verdict:
        progress("with the cluster")
        if not job.store:
            return self._judge(job)
        # Each seed is a task of its own.
        job = structs.replace(job, store=with_place(job.store, self._address))
        width = max(1, sum(self._client.nthreads().values()))
        return lending.judge(self._repo, job, self._judge, width)

    def _judge(self, job: Job) -> Verdict:
        with self._lock:
            if not self._project:
                self._ship_project(job)
        job = structs.replace(job, rules=structs.replace(job.rules, import_roots=self._roots))
        anchor = job.anchor.commit if isinstance(job, ComparisonJob) and job.anchor else None
        commits = list(filter(None, (job.base, job.candidate, job.tests_from, anchor)))
        task = cluster_task.Task(
            self._name,
            to_json(job),
            shipping.pack_commits(self._repo, commits, self._shipped),
            sys.version_info[:2],
            self._plugins,
            shipping.installed_modules(),
        )
        answer, lacking = self._result(self._submit(cluster_task.judge, task, self._project))
        verdict = from_json(answer, Verdict)
        if verdict.reason in (Reason.ERROR, Reason.TESTS, Reason.BASE_FAILS):
            # What fails on the base too may be for any import, and otherwise only for a new one.
            imported = shipping.imports(self._repo, job, verdict.reason == Reason.BASE_FAILS)
            cluster_task.refuse_lack("A Dask worker", imported & lacking)
        if verdict.reason == Reason.BASE_FAILS and self._withheld:
            note = withheld_note("A Dask worker", self._withheld)
            return structs.replace(verdict, message=f"{verdict.message} {note}")
        return verdict

    def _ship_project(self, job: Job) -> None:
        repo, tops = self._repo, [] if self._repo.is_bare else [str(self._repo.top)]
        self._roots = Imports.find(tops, job.rules, repo.paths(job.base)).roots
        project, self._withheld = shipping.pack_project(repo, job)
        self._shipped = shipping.objects_of(repo, [job.base])
        # Not scattered: Dask could not bring that back after the death of the worker that has it.
        self._project = self._submit(cluster_task.hold, project)

    def _submit(self, function: object, *arguments: object) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False)

    def _result(self, future: Any) -> tuple[str, set[str]]:
        last_worker_seen = time.monotonic()
        try:
            while not (future.done() or self._is_closed):
                with suppress(TimeoutError):
                    future.exception(timeout=1)
                if self._client.nthreads():
                    last_worker_seen = time.monotonic()
                elif time.monotonic() - last_worker_seen > _WORKERS_RETURN_SECONDS:
                    raise self._no_workers()
            if self._is_closed:
                raise NoVerdict("The run was interrupted.")
            error = future.exception()
        except (OSError, CancelledError, RuntimeError) as lost:
            if self._is_closed:
                raise NoVerdict("The run was interrupted.") from None
            raise AutoresearchError(f"The scheduler at {self._address} is gone ({lost}).") from None
        if isinstance(error, AutoresearchError):
            raise error
        if error:
            raise NoVerdict(f"Its task on a Dask worker failed: {type(error).__name__}: {error}")
        result: tuple[str, set[str]] = future.result()
        return result

    def _no_workers(self) -> AutoresearchError:
        command = f"`dask worker {self._address} --nthreads 1`"
        return AutoresearchError(f"The scheduler has no worker. Start one with {command}.")

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        with suppress(Exception):  # A worker that cannot be reached ends its job by itself.
            self._client.run(cluster_task.stop, self._name, callback_timeout=_CONNECT_SECONDS)
        self._client.close()
