"""Have jobs judged on the workers of a Dask scheduler, which share no disk with us."""

import importlib.metadata
import io
import re
import secrets
import sys
import tarfile
import threading
import time
from contextlib import suppress
from typing import Any

import distributed
from msgspec import structs

from pytest_autoresearch.git.repo import ABSENT, Repo
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.job import ComparisonJob, Job
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.run import cluster_task
from pytest_autoresearch.run.executors import NoVerdict, longest_wait
from pytest_autoresearch.sides.imports import Imports
from pytest_autoresearch.sides.inputs import stamps
from pytest_autoresearch.storage import from_json, to_json
from pytest_autoresearch.text import some

_CONNECT_SECONDS = 5
_POLL_SECONDS = 0.2
# A worker tells the scheduler of itself at least every five seconds.
_SILENT_SECONDS = 20
_WORKERS_RETURN_SECONDS = 60
_ATTEMPTS = 3
_MOST_INPUT_BYTES = 2**30
_IMPORT = re.compile(rb"^\s*(?:import|from)\s+(\w+)", re.MULTILINE)
# As text, since another Python could not load a function of ours.
_SURVEY = (
    "(list(__import__('sys').version_info[:2]),"
    " [name for name in names if name in __import__('sys').modules"
    " or __import__('importlib.util').util.find_spec(name)],"
    " __import__('shutil').which('git'))"
)


class _WorkerLost(Exception):
    pass


class ClusterExecutor:
    """Picks the workers itself, to give each one job at a time and the cargo only once."""

    def __init__(self, repo: Repo, address: str, plugins: list[str]) -> None:
        self._repo, self._address, self._name = repo, address, secrets.token_hex(8)
        self._needed = {"pytest_autoresearch", *(name.partition(".")[0] for name in plugins)}
        self._turn, self._is_closed = threading.Lock(), False
        self._busy: set[str] = set()
        self._lost: set[str] = set()
        # By worker, the packages that we have and it lacks; and when it last showed life.
        self._lacking: dict[str, set[str]] = {}
        self._seen: dict[str, tuple[float, float]] = {}
        self._looked_at = 0.0
        self._cargo: tuple[str, bytes, bytes] | None = None
        self._shipped: set[str] = set()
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
            self._require_workers()
        except BaseException:
            self._client.close()
            raise

    def _require_workers(self) -> None:
        until = time.monotonic() + _CONNECT_SECONDS
        while not (workers := self._living()):
            if time.monotonic() > until:
                raise self._no_workers()
            time.sleep(_POLL_SECONDS)
        for worker in workers:
            with suppress(_WorkerLost):
                self._require_fit(worker)

    def _no_workers(self) -> AutoresearchError:
        command = f"`dask worker {self._address} --nthreads 1`"
        return AutoresearchError(f"The scheduler has no worker. Start one with {command}.")

    def _require_fit(self, worker: str) -> None:
        if worker in self._lacking:
            return
        names = list(
            filter(str.isidentifier, {*importlib.metadata.packages_distributions(), *self._needed})
        )
        try:
            found = self._client.run(
                eval, _SURVEY, {"names": names}, workers=[worker], callback_timeout=_SILENT_SECONDS
            )
            version, modules, git = found[worker]
        except (OSError, KeyError) as error:
            raise _WorkerLost from error
        lacking = set(names).difference(modules)
        ours = ".".join(map(str, sys.version_info[:2]))
        if (theirs := ".".join(map(str, version))) != ours:
            raise AutoresearchError(
                f"The worker {worker} has Python {theirs}. Start it with {ours}."
            )
        self._refuse_lack(worker, (lacking & self._needed) | (set() if git else {"git"}))
        self._lacking[worker] = lacking

    def _refuse_lack(self, worker: str, names: set[str]) -> None:
        if names:
            raise AutoresearchError(
                f"The worker {worker} lacks {some(sorted(names), 10)}. Start it in an environment "
                "that can run the project's tests."
            )

    def _living(self) -> set[str]:
        with self._turn:
            if (now := time.monotonic()) - self._looked_at > _POLL_SECONDS:
                try:
                    workers = self._client.scheduler_info(n_workers=-1)["workers"]
                except (OSError, KeyError, AttributeError):
                    raise AutoresearchError(f"The scheduler at {self._address} is gone.") from None
                self._looked_at, before, self._seen = now, self._seen, {}
                for worker, facts in workers.items():
                    is_new = worker not in before or before[worker][0] != facts["last_seen"]
                    self._seen[worker] = (facts["last_seen"], now) if is_new else before[worker]
            heard = {w for w, (_, when) in self._seen.items() if now - when < _SILENT_SECONDS}
            return heard - self._lost

    def judge(self, job: Job) -> Verdict:
        job, pack = self._packed(job)
        for _ in range(_ATTEMPTS):
            worker = self._take_worker()
            try:
                return self._judge_on(worker, job, pack)
            except _WorkerLost:
                self._lost.add(worker)
            finally:
                self._busy.discard(worker)
        raise NoVerdict(f"{_ATTEMPTS} workers died or hung while they judged it.")

    def _take_worker(self) -> str:
        until = time.monotonic() + _WORKERS_RETURN_SECONDS
        while not self._is_closed:
            if living := self._living():
                until = time.monotonic() + _WORKERS_RETURN_SECONDS
            elif time.monotonic() > until:
                raise self._no_workers()
            with self._turn:
                if free := living - self._busy:
                    self._busy.add(worker := min(free))
                    return worker
            time.sleep(_POLL_SECONDS)
        raise NoVerdict("The run was interrupted.")

    def _judge_on(self, worker: str, job: Job, pack: bytes) -> Verdict:
        self._require_fit(worker)
        answer = self._call(worker, job, pack, None) or self._call(worker, job, pack, self._cargo)
        verdict = from_json(answer, Verdict)
        if verdict.reason in (Reason.ERROR, Reason.TESTS, Reason.BASE_FAILS):
            # What fails on the base too may be for any import, and otherwise only for a new one.
            is_of_base = verdict.reason == Reason.BASE_FAILS
            self._refuse_lack(worker, self._imports(job, is_of_base) & self._lacking[worker])
        return verdict

    def _call(self, worker: str, job: Job, pack: bytes, cargo: object) -> Any:
        arguments = (self._name, to_json(job), pack, cargo)
        future = self._client.submit(cluster_task.judge, *arguments, workers=[worker], pure=False)
        until = time.monotonic() + longest_wait(job)
        try:
            while not self._is_closed:
                with suppress(TimeoutError):
                    return future.result(timeout=1)
                if worker not in self._living() or time.monotonic() > until:
                    raise _WorkerLost
            raise NoVerdict("The run was interrupted.")
        except AutoresearchError:
            raise
        except Exception as error:
            raise _WorkerLost from error
        finally:
            with suppress(Exception):
                future.cancel()

    def _imports(self, job: Job, of_all_files: bool) -> set[str]:
        repo = self._repo
        paths = [c.path for c in repo.changes(job.base, job.candidate) if c.new.mode != ABSENT]
        files = (
            p for p in (repo.paths(job.candidate) if of_all_files else paths) if p.endswith(".py")
        )
        names = {name for path in files for name in _IMPORT.findall(repo.read(job.candidate, path))}
        own = {part.removesuffix(".py") for p in repo.paths(job.candidate) for part in p.split("/")}
        return {name.decode() for name in names} - own

    def _packed(self, job: Job) -> tuple[Job, bytes]:
        """With the objects that it needs besides the cargo's. No history travels."""
        anchor = job.anchor.commit if isinstance(job, ComparisonJob) and job.anchor else None
        commits = list(filter(None, (job.base, job.candidate, job.tests_from, anchor)))
        with self._turn:
            if not self._cargo:
                self._load_cargo(job)
        rules = structs.replace(job.rules, import_roots=self._roots)
        return structs.replace(job, rules=rules), self._pack(self._objects(commits) - self._shipped)

    def _load_cargo(self, job: Job) -> None:
        repo, inputs = self._repo, io.BytesIO()
        paths = repo.paths(job.base)
        if ".gitmodules" in paths:
            raise AutoresearchError("Submodules do not travel to a cluster. Leave out --scheduler.")
        self._roots = Imports.find([] if repo.is_bare else [str(repo.top)], job.rules, paths).roots
        files = stamps(repo.top, job.inputs.untracked, bool(job.rules.settings.build))
        with tarfile.open(fileobj=inputs, mode="w", dereference=True) as archive:
            for path in (*files, *job.inputs.session_files):
                if inputs.tell() + files.get(path, (0, 0))[0] > _MOST_INPUT_BYTES:
                    raise AutoresearchError(
                        f"The untracked files, such as {path}, come to over 1 GiB, which is more "
                        "than travels to a cluster. Move away what the tests do not need."
                    )
                if (repo.top / path).exists():
                    archive.add(repo.top / path, path)
        self._shipped = self._objects([job.base])
        object_format = repo.run("rev-parse", "--show-object-format")
        self._cargo = (object_format, self._pack(self._shipped), inputs.getvalue())

    def _objects(self, commits: list[str]) -> set[str]:
        listing = ("rev-list", "--objects", "--no-walk", "--no-object-names")
        return set(self._repo.run(*listing, *commits, "--").split())

    def _pack(self, objects: set[str]) -> bytes:
        names = "".join(f"{name}\n" for name in objects).encode()
        return self._repo.raw("pack-objects", "-q", "--stdout", stdin=names)

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        with suppress(Exception):  # A worker that cannot be reached ends its job by itself.
            workers, limit = list(self._living()), _CONNECT_SECONDS
            self._client.run(
                cluster_task.leave, self._name, workers=workers, callback_timeout=limit
            )
        self._client.close()
