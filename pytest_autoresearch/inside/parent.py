"""Start workers: fork them from one warm process, or (the portable way) be one.

The warm parent has imported pytest and its plugins, and nothing of the project.
"""

import atexit
import gc
import importlib
import json
import os
import random
import socket
import sys
import traceback
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, NoReturn

from pytest_autoresearch.inside import isolation
from pytest_autoresearch.inside.channel import Channel

_WORKER = "pytest_autoresearch.inside.worker"


class _WouldImportProject(BaseException):
    """Not an ImportError, so that no library takes it for an optional module being absent."""


class _ProjectGuard:
    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._names:
            raise _WouldImportProject


def _preload(modules: Iterable[str], project_names: Collection[str]) -> None:
    """Import what can be imported without the project. The workers import the rest."""
    guard = _ProjectGuard(set(project_names) - {"pytest_autoresearch"})
    sys.meta_path.insert(0, guard)
    for module in modules:
        before = set(sys.modules)
        try:
            importlib.import_module(module)
        except (_WouldImportProject, Exception, SystemExit):
            # Submodules of a package that failed would not be bound to it when it loads again.
            for name in sorted(set(sys.modules) - before):
                if "." in name and name.rpartition(".")[0] not in sys.modules:
                    del sys.modules[name]
    sys.meta_path.remove(guard)
    gc.freeze()


def _can_fork_safely() -> bool:
    """Whether no thread outlasts a fork. Some libraries, such as OpenBLAS, stop theirs for one."""
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return len(os.listdir("/proc/self/task")) == 1


def _work(channel: Channel) -> NoReturn:
    code = 1
    try:
        spec = channel.receive()
        errors = os.open(spec["errors"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(errors, 2)
        os.close(errors)
        os.chdir(spec["cwd"])
        os.environ["AUTORESEARCH_SEED"] = str(spec["seed"])
        isolation.enter(spec["isolation"])
        random.seed(spec["seed"])
        importlib.import_module(_WORKER).serve(channel, spec)
        atexit._run_exitfuncs()
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(Exception):
            sys.stderr.flush()
        os._exit(code)


def _serve_forks(control: socket.socket) -> None:
    while True:
        message, pipes, _, _ = socket.recv_fds(control, 2**20, 2)
        if not message:
            return
        request = json.loads(message)
        reply: Any
        if request["do"] == "preload":
            _preload([_WORKER, *request["modules"]], request["names"])
            reply = _can_fork_safely()
        elif request["do"] == "wait":
            reply = os.waitstatus_to_exitcode(os.waitpid(request["pid"], 0)[1])
        elif (reply := os.fork()) == 0:
            os.setsid()
            control.close()
            _work(Channel.in_worker(*pipes))
        for pipe in pipes:
            os.close(pipe)
        control.send(json.dumps(reply).encode())


def main() -> None:
    if len(sys.argv) > 1:
        _serve_forks(socket.socket(fileno=int(sys.argv[1])))
        os._exit(0)
    channel = Channel.in_worker(os.dup(0), os.dup(1))
    void = os.open(os.devnull, os.O_RDWR)
    os.dup2(void, 0)
    os.dup2(void, 1)
    _work(channel)


if __name__ == "__main__":
    main()
