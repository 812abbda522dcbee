"""Record the Python processes of a command, which start their own recorders."""

import atexit
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from pytest_autoresearch.worker.profilers.choice import recorder_for
from pytest_autoresearch.worker.profilers.recorder import Recorder
from pytest_autoresearch.worker.protocol import Aspect, Recorded, decode, encode

_ORDER = "AUTORESEARCH_RECORD"
_START_UP = str(Path(__file__).with_name("start_up"))


def recording_by(module: str, env: dict[str, str]) -> dict[str, str]:
    """The variables with which every Python first calls that module's `record_this_process`."""
    path = filter(None, (_START_UP, env.get("PYTHONPATH")))
    return {"PYTHONPATH": os.pathsep.join(path), "AUTORESEARCH_RECORDED_BY": module}


class Programs(Recorder):
    """`env` is the command's, and is changed while a run is to be recorded."""

    def __init__(self, aspect: Aspect, tree: str, seconds: float, env: dict[str, str]) -> None:
        super().__init__(tree, seconds)
        self._aspect, self._env, self._plain = aspect, env, dict(env)
        self._found: list[Recorded] = []

    def __enter__(self) -> None:
        self._folder = tempfile.TemporaryDirectory()
        order = [self._aspect, self._tree, self._seconds, self._folder.name]
        self._env |= recording_by(__name__, self._plain) | {_ORDER: json.dumps(order)}

    def __exit__(self, *_: object) -> None:
        self._env.clear()
        self._env |= self._plain
        with self._folder as folder:
            self._found += (decode(file.read_bytes()) for file in Path(folder).glob("*.json"))

    def results(self, runs: int) -> list[Recorded]:
        return [replace(each, runs=runs) for each in self._found]


def record_this_process() -> None:
    aspect, tree, seconds, folder = json.loads(os.environ[_ORDER])
    recorder, pid = recorder_for(aspect, tree, seconds), os.getpid()

    def finish() -> None:
        recorder.__exit__()
        if os.getpid() == pid and os.path.isdir(folder):
            draft = Path(folder, str(pid))
            draft.write_bytes(encode(recorder.results(1)[0]))
            draft.rename(draft.with_suffix(".json"))

    atexit.register(finish)
    recorder.__enter__()
