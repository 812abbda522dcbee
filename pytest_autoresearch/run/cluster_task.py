"""What runs on a Dask worker. It only starts the referee, which needs a process to itself."""

import importlib.util
import os
import sys
import tempfile
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path

import dask.config
import distributed

from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.job import job_from_json
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.run import shipping
from pytest_autoresearch.run.executors import judge_in_a_process
from pytest_autoresearch.storage import to_json
from pytest_autoresearch.text import some

# A folder is removed when Dask lets go of its project, as it does when the client is gone.
_FOLDERS = weakref.WeakKeyDictionary[shipping.Project, tempfile.TemporaryDirectory[str]]()
_UNPACKING = threading.Lock()
# Each with the name of its client.
_AT_WORK: dict[Children, str] = {}


@dataclass(frozen=True)
class Task:
    client: str
    job: str
    commits: shipping.Commits
    python: tuple[int, int]
    plugins: set[str]
    clients_modules: set[str]


def hold(project: shipping.Project) -> shipping.Project:
    return project


def judge(task: Task, project: shipping.Project) -> tuple[str, set[str]]:
    """The verdict, and which of the client's modules this worker lacks."""
    worker = f"The Dask worker {distributed.get_worker().address}"
    if sys.version_info[:2] != task.python:
        theirs, ours = ("{}.{}".format(*version) for version in (sys.version_info, task.python))
        raise AutoresearchError(f"{worker} has Python {theirs}. Start it with {ours}.")
    names = (task.clients_modules | task.plugins) - sys.modules.keys()
    lacking = {name for name in names if not importlib.util.find_spec(name)}
    refuse_lack(worker, lacking & task.plugins)
    with _UNPACKING:
        if project not in _FOLDERS:
            folder = tempfile.TemporaryDirectory(prefix="autoresearch-", ignore_cleanup_errors=True)
            shipping.unpack_project(project, Path(folder.name, "project"))
            _FOLDERS[project] = folder
        shipping.unpack_commits(task.commits, top := Path(_FOLDERS[project].name, "project"))
    job, copies = job_from_json(task.job), f"-{threading.get_native_id()}"
    with Children() as children:
        _AT_WORK[children] = task.client
        try:
            return to_json(judge_in_a_process(children, job, top, copies, _environment())), lacking
        finally:
            del _AT_WORK[children]


def refuse_lack(worker: str, modules: set[str]) -> None:
    if modules:
        raise AutoresearchError(
            f"{worker} lacks {some(sorted(modules), 10)}. Start it in an environment that can run "
            "the project's tests."
        )


def stop(client: str) -> None:
    """Cancelling a future does not stop its task."""
    for children, whose in list(_AT_WORK.items()):
        if whose == client:
            children.close()


def _environment() -> dict[str, str]:
    """Without what Dask's nanny sets, which would change what is measured."""
    nanny = {"PYTHONHASHSEED": 6640, **dask.config.get("distributed.nanny.pre-spawn-environ", {})}
    return {
        name: value
        for name, value in os.environ.items()
        if value != str(nanny.get(name)) and not name.startswith("DASK_")
    }
