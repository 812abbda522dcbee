"""The one store of results that can serve again, under a key of all that they depend on."""

import hashlib
import json
import os
import re
import sys
import sysconfig
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.model.ids import module_of
from pytest_autoresearch.model.job import Job
from pytest_autoresearch.model.kinds import is_litter
from pytest_autoresearch.model.testfiles import is_test_module
from pytest_autoresearch.process import gpus
from pytest_autoresearch.process.cpus import machine
from pytest_autoresearch.referee.pinning import digests
from pytest_autoresearch.referee.protected import Protected
from pytest_autoresearch.run.context import RunContext
from pytest_autoresearch.sides.listing import Stamp, listing, stamp_of
from pytest_autoresearch.storage import Results

T = TypeVar("T")
# These tell one terminal or login from the next. Any other variable may be read by a benchmark.
_OF_THE_TERMINAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|GPG_TTY|STY|PYTEST_(CURRENT_TEST|VERSION)"
    r"|AUTORESEARCH_(RUNNING|LOOP|NOTE_FILE)"
    r"|(TERM|ITERM|TMUX|SSH|VSCODE|KITTY|WT|XDG_SESSION|DBUS|GNOME_TERMINAL)(_.*)?"
)
_OF_THE_REPORT = re.compile(r"-[qvsx]+|--(tb|color)=.*")
_MEASURING = [
    "needed_metrics",
    "command",
    "benchmarks",
    "score_pattern",
    "build",
    "link",
    "fixed_seeds",
    "exclusive",
]


class RememberedResults(Results[T]):
    """For jobs that differ from this one only in their commits, wherever `place` judges them.

    The files in `outputs` are the command's own, and no input of the next.
    """

    def __init__(
        self, repo: Repo, job: Job, kind: type[T], place: str = "", outputs: Collection[Path] = ()
    ) -> None:
        facts = [kind.__name__, job.rules, job.selection, _tests(repo, job), place]
        super().__init__(repo.git_dir, _key(repo, job, facts, outputs), kind)


def seed_store(context: RunContext) -> str:
    """The key of what any tree gives on any seed. No threshold or limit has a part in that."""
    job, rules, top = context.draft, context.rules, context.repo.top
    if not rules.settings.is_by_seed:
        return ""
    helpers = (path for path in job.inputs.session_files if not path.endswith(".md"))
    facts = [
        [getattr(rules.settings, name) for name in _MEASURING],
        [rules.root, rules.folder, rules.options, rules.configuration, rules.codspeed],
        [arg for arg in rules.args if not _OF_THE_REPORT.fullmatch(arg)],
        digests(top, helpers),
        [gpu.model for gpu in gpus.visible()],
    ]
    return _key(context.repo, job, facts, list(filter(None, [context.flags.json])))


def with_place(key: str, place: str) -> str:
    return _digest([key, place])


def _key(repo: Repo, job: Job, facts: object, outputs: Collection[Path]) -> str:
    return _digest(
        {
            "facts": facts,
            "inputs": {} if repo.is_bare else _inputs(repo.top, job, outputs),
            "variables": {k: v for k, v in os.environ.items() if not _OF_THE_TERMINAL.fullmatch(k)},
            "python": [sys.version, sys.prefix, _installed(repo.top)],
            "machine": machine(),
        }
    )


def _digest(facts: object) -> str:
    text = json.dumps(msgspec.to_builtins(facts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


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
        if not (top / path in outputs or _is_printed_to(top / path)):
            found |= _stamps(top / path)
    return found


def _is_printed_to(path: Path) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))
    return False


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
            from urllib.request import url2pathname  # Which brings in ssl and http.

            folder = Path(url2pathname(urlsplit(origin["url"]).path))
            folders |= {folder, folder / "src"}
    # That is on the path only where pytest was started as a script.
    for folder in folders - {Path(sysconfig.get_path("scripts")).resolve()}:
        if not any(map(folder.is_relative_to, (top, *homes))):
            packages = (init.parent for init in folder.glob("*/__init__.py"))
            for code in (*folder.glob("*.py"), *packages):
                found |= _stamps(code) if code != top else {}
    return found


def _stamps(place: Path) -> dict[str, Stamp | None]:
    files = (path for path in place.rglob("*") if path.is_file()) if place.is_dir() else [place]
    below = ((file, file.relative_to(place).as_posix()) for file in files)
    return {str(file): stamp_of(file) for file, name in below if not is_litter(name)}
