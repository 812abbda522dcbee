"""The one store of results that can serve again, under a key of all that they depend on."""

import hashlib
import json
import os
import re
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.ids import module_of
from pytest_autoresearch.model.job import Job
from pytest_autoresearch.model.kinds import is_litter
from pytest_autoresearch.model.testfiles import is_test_module
from pytest_autoresearch.process.cpus import machine
from pytest_autoresearch.referee.protected import Protected
from pytest_autoresearch.sides.listing import Stamp, listing, stamp_of
from pytest_autoresearch.storage import from_json, to_json

T = TypeVar("T")
# These tell one terminal or login from the next. Any other variable may be read by a benchmark.
_OF_THE_TERMINAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|GPG_TTY|STY|PYTEST_CURRENT_TEST"
    r"|(TERM|ITERM|TMUX|SSH|VSCODE|KITTY|WT|XDG_SESSION|DBUS|GNOME_TERMINAL)(_.*)?"
)


class RememberedResults(Generic[T]):
    """For jobs that differ from this one only in their commits, wherever `place` judges them.

    The files in `outputs` are the command's own, and no input of the next.
    """

    def __init__(
        self, repo: Repo, job: Job, kind: type[T], place: str = "", outputs: Collection[Path] = ()
    ) -> None:
        rules = job.rules
        depends_on = {
            "kind": kind.__name__,
            "rules": [rules, job.selection],
            "tests": _tests(repo, job),
            "inputs": {} if repo.is_bare else _inputs(repo.top, job, outputs),
            "variables": {k: v for k, v in os.environ.items() if not _OF_THE_TERMINAL.fullmatch(k)},
            "python": [sys.version, sys.prefix, _installed(repo.top)],
            "machine": [machine(), place],
        }
        text = json.dumps(msgspec.to_builtins(depends_on), sort_keys=True)
        key = hashlib.sha256(text.encode()).hexdigest()[:32]
        self._kind, self._path = kind, repo.git_dir / "autoresearch-results" / f"{key}.jsonl"

    def __iter__(self) -> Iterator[T]:
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError, msgspec.ValidationError):  # Torn by an interruption.
                yield from_json(line, self._kind)

    def add(self, result: T) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("a") as lines:
            lines.write(f"\n{to_json(result)}")


def _tests(repo: Repo, job: Job) -> list[str]:
    """The files that every side is given, with their blobs."""
    commit, rules = job.tests_from or "HEAD", job.rules
    lines = {line.partition("\t")[2]: line for line in repo.fields("ls-tree", "-r", "-z", commit)}
    modules = {
        path.removeprefix(rules.root) for path in lines if is_test_module(path, rules.test_names)
    }
    modules.update(map(module_of, job.selection.paths) if job.selection else ())
    protected = Protected(rules, modules, lines, partial(repo.read, commit))
    return [line for path, line in lines.items() if protected.covers(path)]


def _inputs(top: Path, job: Job, outputs: Collection[Path]) -> dict[str, Stamp | None]:
    found: dict[str, Stamp | None] = {}
    for path in listing(top, job.inputs.untracked, bool(job.rules.settings.build)).files:
        if top / path not in outputs:
            found |= _stamps(top / path)
    return found


def _installed(top: Path) -> dict[str, Stamp | None]:
    """An installation's record has its files' digests. Code used in place has no such record."""
    found: dict[str, Stamp | None] = {}
    homes = [Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib")]
    folders = {Path(entry).resolve() for entry in sys.path}
    for each in metadata.distributions():
        if record := each.read_text("RECORD"):
            folders.discard(Path(str(each.locate_file(""))).resolve())
        found[hashlib.sha256(f"{each.version} {record}".encode()).hexdigest()] = None
        origin = json.loads(each.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            folder = Path(url2pathname(urlsplit(origin["url"]).path))
            folders |= {folder, folder / "src"}
    for folder in folders:
        if not any(map(folder.is_relative_to, (top, *homes))):
            packages = (init.parent for init in folder.glob("*/__init__.py"))
            for code in (*folder.glob("*.py"), *packages):
                found |= _stamps(code) if code != top else {}
    return found


def _stamps(place: Path) -> dict[str, Stamp | None]:
    files = (path for path in place.rglob("*") if path.is_file()) if place.is_dir() else [place]
    below = ((file, file.relative_to(place).as_posix()) for file in files)
    return {str(file): stamp_of(file) for file, name in below if not is_litter(name)}
