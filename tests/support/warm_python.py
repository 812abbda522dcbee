"""Run `python -m MODULE` in a fork of a process that has its imports behind it."""

import multiprocessing
import os
import runpy
import sys
import tempfile
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "warm_imports"])


class Started:
    """What the tests use of a `Popen`. `merged` sends standard error to standard output."""

    def __init__(self, arguments, cwd, env, merged=True):
        # The server finds what it preloads only this way.
        with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent)):
            forkserver.ensure_running()
        self._folder = tempfile.TemporaryDirectory()
        output, errors = self._streams = [Path(self._folder.name, name) for name in "12"]
        errors.touch()
        streams = (output, output if merged else errors)
        self._process = _CONTEXT.Process(target=_become, args=(arguments, cwd, env, streams))
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()
        self._folder.cleanup()

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, timeout=240):
        self._process.join(timeout)
        if self.poll() is None:
            self.kill()
            raise TimeoutError(self._streams[0].read_text())
        return self.returncode

    def communicate(self, timeout=240):
        self.wait(timeout)
        return [path.read_text() for path in self._streams]


def _become(arguments, cwd, env, streams):
    # The server passes over an ImportError, and every start would be slow without a word.
    assert "warm_imports" in sys.modules, "see what `import warm_imports` raises"
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), number)
    sys.dont_write_bytecode = False
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv[:] = arguments
    sys.modules["quick_starts"].apply()
    runpy.run_module(arguments[0], run_name="__main__")
