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


def run(arguments, cwd, env, merged=True):
    """The exit code, standard output and standard error. `merged` sends both to the first."""
    # The server finds what it preloads only this way.
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent)):
        forkserver.ensure_running()
    with tempfile.TemporaryDirectory() as folder:
        output, errors = Path(folder, "output"), Path(folder, "errors")
        errors.touch()
        streams = (output, output if merged else errors)
        process = _CONTEXT.Process(target=_become, args=(arguments, cwd, env, streams))
        process.start()
        process.join(240)
        process.kill()
        process.join()
        return process.exitcode, output.read_text(), errors.read_text()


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
    if not env.get("IN_FULL"):
        sys.modules["quick_starts"].apply()
    runpy.run_module(arguments[0], run_name="__main__")
