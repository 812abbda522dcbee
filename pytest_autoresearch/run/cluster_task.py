"""What runs on a Dask worker. It only starts the referee, which needs a process to itself."""

import io
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import dask.config

from pytest_autoresearch.model.job import job_from_json
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.run.executors import judge_in_a_process
from pytest_autoresearch.storage import to_json

# By the name of its client.
_REPOSITORIES: dict[str, tempfile.TemporaryDirectory[str]] = {}
_AT_WORK: dict[str, Children] = {}


def judge(client: str, job: str, pack: bytes, cargo: tuple[str, bytes, bytes] | None) -> str | None:
    """None if this worker needs the `cargo` first: the object format, a pack and the inputs."""
    if cargo:
        _unload(client, *cargo)
    if client not in _REPOSITORIES:
        return None
    top = Path(_REPOSITORIES[client].name, "project")
    _git(top, "unpack-objects", "-q", stdin=pack)
    with Children() as children:
        _AT_WORK[client] = children
        return to_json(judge_in_a_process(children, job_from_json(job), top, "", _environment()))


def leave(client: str) -> None:
    """Cancelling a future does not stop its task."""
    if children := _AT_WORK.pop(client, None):
        children.close()
    if folder := _REPOSITORIES.pop(client, None):
        folder.cleanup()


def _unload(client: str, object_format: str, pack: bytes, inputs: bytes) -> None:
    folder = tempfile.TemporaryDirectory(prefix="autoresearch-", ignore_cleanup_errors=True)
    (top := Path(folder.name, "project")).mkdir()
    _git(top, "init", "-q", f"--object-format={object_format}")
    _git(top, "index-pack", "--stdin", stdin=pack)
    with tarfile.open(fileobj=io.BytesIO(inputs)) as archive:
        archive.extractall(top, filter="tar")
    _REPOSITORIES[client] = folder


def _git(top: Path, *args: str, stdin: bytes = b"") -> None:
    subprocess.run(["git", *args], cwd=top, input=stdin, capture_output=True, check=True)


def _environment() -> dict[str, str]:
    """Without what Dask's nanny sets, which would change what is measured."""
    nanny = {"PYTHONHASHSEED": 6640, **dask.config.get("distributed.nanny.pre-spawn-environ", {})}
    return {
        name: value
        for name, value in os.environ.items()
        if value != str(nanny.get(name)) and not name.startswith("DASK_")
    }
