"""The files and ports outside its own copy that a side uses, and so may share with the other."""

import marshal
import os
import stat
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any

from pytest_autoresearch.model.options import SIDE
from pytest_autoresearch.worker.answers import forked
from pytest_autoresearch.worker.isolation import is_installed, is_under
from pytest_autoresearch.worker.protocol import Isolation, Use

_STARTS = frozenset({"os.fork", "os.posix_spawn", "os.system", "subprocess.Popen"})
# After any of these, two workers of one side might get in each other's way.
_SHARING = frozenset(
    {"os.remove", "os.rename", "os.rmdir", "os.symlink", "os.truncate"}
    | _STARTS
    | {"socket.bind", "socket.connect", "socket.sendto", "sqlite3.connect"}
)
_HEARD = _SHARING | {"exec", "open"}
_MOST_PATHS = 2_000
_IMPORT = ""
_TEST = " "


def _sockets() -> set[str]:
    found = set()
    with suppress(OSError):
        for descriptor in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                found.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return {target for target in found if target.startswith("socket:")}


def _is_a_librarys_own(path: str) -> bool:
    """A library is opening a file in a folder of its name, as in `~/.triton/cache`."""
    folder, frame = os.path.dirname(path).lower(), sys._getframe().f_back
    # numba goes by the age of one source file, whatever it has inlined.
    while frame and not path.endswith((".nbi", ".nbc")):
        package = str(frame.f_globals.get("__name__")).partition(".")[0].lower()
        is_library = "-packages" in frame.f_code.co_filename and "pytest" not in package
        if is_library and package.strip("_").partition("_")[0] in folder:
            return True
        frame = frame.f_back
    return False


class Touched:
    """Python cannot take an audit hook back, so only a run's first workers have one."""

    def __init__(self, isolation: Isolation, scratch: str, run_began: float) -> None:
        self._linked, self._tree = isolation.linked, isolation.tree
        self._own = (isolation.tree, scratch, "/proc", "/sys")
        self._run_began, self._began = run_began, time.time()
        # By fixture, test or import: each path or port, and whether it was written to.
        self._by_user: dict[str, dict[str, bool]] = defaultdict(dict)
        self._user = _IMPORT
        # Those that a library keeps for itself, and knows when to make anew.
        self._of_libraries: set[str] = set()
        self._of_commands: set[str] = set()
        self._sharers: set[str] = set()
        self._starters: set[str] = set()
        self._private = (scratch, tempfile.gettempdir(), os.devnull, ":memory:")
        self._sockets = _sockets()
        is_installed(scratch)  # Its first call imports a module, which the hook would hear.
        sys.addaudithook(self._hear)

    def during_call(self) -> None:
        """A compiled client, such as a database's, connects unheard."""
        if _sockets() - self._sockets:
            self._sharers.add(_TEST)

    def is_self_contained(self, fixtures: Iterable[str]) -> bool:
        return self._sharers.isdisjoint((_IMPORT, _TEST, *fixtures))

    def starts_processes(self, fixtures: Iterable[str]) -> bool:
        return not self._starters.isdisjoint((_IMPORT, _TEST, *fixtures))

    def begin_test(self) -> None:
        self._user = _TEST
        self._by_user[_TEST].clear()
        self._sharers.discard(_TEST)
        self._starters.discard(_TEST)

    @contextmanager
    def in_fixture(self, name: str) -> Iterator[None]:
        outer, self._user = self._user, name
        self._by_user[name].clear()
        try:
            yield
        finally:
            self._user = outer

    def add_opened(self, opened: Mapping[str, bool]) -> None:
        """The files that a command has opened, and whether for writing."""
        paths = self._by_user[_TEST]
        for path, is_written in opened.items():
            if path not in paths and not is_installed(path) and "__pycache__" not in path:
                self._of_commands.add(path)
                paths[path] = is_written

    def _add_words(self, words: Iterable[Any]) -> None:
        """Any word of a program's command line may name a file."""
        for word in words:
            for piece in os.fsdecode(word).replace("=", " ").replace(">", " ").split():
                if os.path.isabs(piece):
                    self._add(piece, is_written=False)

    def by_test(self, fixtures: Iterable[str]) -> dict[str, Use]:
        uses: dict[str, Use] = {}
        users = (_IMPORT, _TEST, *fixtures)
        # A server that it started may have lost its port to the other side's, and say nothing.
        may_serve = self.starts_processes(users)
        for user in users:
            for path, is_written in list(self._by_user.get(user, {}).items()):
                if not os.path.isabs(path):
                    if is_written or may_serve:
                        uses[path] = Use.WRITTEN
                elif is_under(path, self._tree) and is_under(os.path.realpath(path), self._tree):
                    if not path.endswith(".py"):
                        inside = os.path.relpath(path, self._tree).replace(os.sep, "/")
                        uses[inside] = Use.OWN if is_written else uses.get(inside, Use.OWN_READ)
                elif use := self._use_of(real := os.path.realpath(path), is_written):
                    if path in self._of_commands or (
                        use != Use.WRITTEN and path in self._of_libraries
                    ):
                        is_new = use == Use.WRITTEN
                        use = Use.WRITTEN_BY_A_PROGRAM if is_new else Use.READ_BY_A_PROGRAM
                    uses[real] = Use.WRITTEN if uses.get(real) == Use.WRITTEN else use
        return uses

    def _use_of(self, path: str, is_written: bool) -> Use | None:
        if any(is_under(path, folder) for folder in self._own):
            return None
        try:
            facts = os.stat(path)
        except (OSError, ValueError):
            return Use.WRITTEN if is_written else None
        if not (stat.S_ISREG(facts.st_mode) or stat.S_ISSOCK(facts.st_mode)):
            return None
        # Compiled code and other processes write unheard.
        if is_written or facts.st_mtime >= self._began:
            return Use.WRITTEN
        return Use.WRITTEN_EARLIER if facts.st_mtime >= self._run_began else Use.READ

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _HEARD:
            return
        if self._user == _IMPORT and sys._getframe(1).f_globals.get("__name__") == "argparse":
            return  # It opens the report files that the command line names, which go unwritten.
        if event == "exec":
            if isinstance(args[0], CodeType):
                self._note_use_of_the_name(args[0])
            return
        if event != "open" or args[2] & (os.O_WRONLY | os.O_RDWR):
            self._note_sharing(event, args)
        if event == "open" and not args[2] & os.O_APPEND:
            self._add(args[0], bool(args[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event == "open":
            self._refuse_if_linked(args[0])  # Sides may well share a log.
        elif event == "os.rename":
            self._add(args[1], is_written=True)
        elif event == "sqlite3.connect":
            self._add(args[0], is_written=False)
        elif event == "subprocess.Popen":
            self._add_words(args[1] if isinstance(args[1], list | tuple) else [args[1]])
        elif event in ("socket.bind", "socket.connect"):
            address, is_bound = args[1], event == "socket.bind"
            if not isinstance(address, tuple):
                self._add(address, is_written=is_bound)
            elif len(address) > 1 and address[1]:
                ports, port = self._by_user[self._user], f"port {address[1]}"
                ports[port] = is_bound or ports.get(port, False)

    def _note_use_of_the_name(self, code: CodeType) -> None:
        """Whatever the project names after its side, it shares with that side's other workers."""
        if is_under(code.co_filename, self._tree) and SIDE.encode() in marshal.dumps(code):
            self._sharers.add(_IMPORT)

    def _note_sharing(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "os.fork" and sys._getframe(2).f_globals is vars(forked):
            return  # That is our own look at an answer.
        if event in _STARTS:
            self._starters.add(self._user)
        if event.startswith(("open", "os.", "sqlite3")) and args and event != "os.system":
            if not isinstance(args[0], str | bytes | os.PathLike):
                return  # A descriptor, which was opened before.
            path = os.fsdecode(args[0])
            in_open_folder = event in ("os.remove", "os.rmdir") and args[-1] != -1
            if in_open_folder or path.startswith(self._private) or "__pycache__" in path:
                return
        self._sharers.add(self._user)

    def _add(self, path: Any, is_written: bool) -> None:
        if not isinstance(path, str | bytes | os.PathLike) or "\0" in (name := os.fsdecode(path)):
            return
        if is_written:
            self._refuse_if_linked(name)
        paths = self._by_user[self._user]
        if len(paths) < _MOST_PATHS and not is_installed(name) and "__pycache__" not in name:
            name = os.path.abspath(name)
            if name not in paths and _is_a_librarys_own(name):
                self._of_libraries.add(name)
            paths[name] = is_written or paths.get(name, False)

    def _refuse_if_linked(self, path: Any) -> None:
        if not self._linked or isinstance(path, int):
            return
        real = os.path.realpath(os.fsdecode(path))
        if "__pycache__" not in real and any(is_under(real, shared) for shared in self._linked):
            raise PermissionError(
                f"{real} is large or linked, and both sides have the same file, so a "
                "benchmark may not write to it. Have it write to `tmp_path`."
            )
