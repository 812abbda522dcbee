"""Run a build, a check or a script in a tree."""

import codecs
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from pytest_autoresearch.git.runner import run_git
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.kinds import as_utf8
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.process.children import Children, Finished
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.worker.streams import UTF8_STREAMS


def plain_text(path: Path) -> bytes:
    """A file's content, whatever its line ends or byte-order mark."""
    return as_utf8(path.read_bytes()).removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def run_in(
    tree: Tree,
    children: Children,
    command: str | Path | list[str],
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], object] | None = None,
    timeout: float | None = None,
    on_start: Callable[[int], object] = lambda _: None,
) -> Finished:
    """Run a command line through the shell, or the tree's script with bash, whatever its mode."""
    return children.run(
        _bash(tree.top / command) if isinstance(command, Path) else command,
        cwd=tree.rootdir,
        env={**tree.environment(), **UTF8_STREAMS, **(env or {})},
        timeout=timeout or tree.project.rules.timeout,
        on_line=on_line,
        on_start=on_start,
    )


def _bash(script: Path) -> list[str]:
    bash = _bash_of_git(script) if sys.platform == "win32" else "bash"
    if script.is_file() and (text := plain_text(script)) != script.read_bytes():
        return [bash, "-c", text.decode(errors="surrogateescape"), script.as_posix()]
    return [bash, script.as_posix()]


def _bash_of_git(script: Path) -> str:
    """Given a bare `bash`, Windows starts WSL's launcher, whatever is on PATH."""
    programs = Path(os.fsdecode(run_git(Path(), "--exec-path").strip()))
    for folder in programs.parents[:3]:
        if (bash := folder / "bin" / "bash.exe").is_file():
            return str(bash)
    raise Refusal(
        Reason.BAD_SETTING,
        f"{script.name} needs bash, and the git on PATH came without one. Install Git for Windows, "
        "or use autoresearch_checks and autoresearch_command.",
    )


def failure_of(
    done: Finished, tree: Tree, what: str, reason: Reason = Reason.ERROR
) -> Failure | None:
    if done.timed_out:
        message = f"{what} ran past autoresearch_timeout ({tree.project.rules.timeout:g} s)."
        return Failure(Reason.TIMEOUT, message, done.tail, tree.name)
    if done.code:
        return Failure(reason, f"{what} ended with {done.how}.", done.tail, tree.name)
    return None
