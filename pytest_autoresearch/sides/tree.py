"""The project as pytest was started on it, and the trees in which it can be run again."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from pytest_autoresearch.model.job import TOP, Rules
from pytest_autoresearch.model.options import RUNNING, SIDE
from pytest_autoresearch.sides.imports import Imports
from pytest_autoresearch.storage import write_atomically
from pytest_autoresearch.worker.isolation import moved
from pytest_autoresearch.worker.protocol import Isolation
from pytest_autoresearch.worker.pytest_internals import builtin_plugin

# Inherited from an outer pytest, these would switch timing off or coverage on. The first would
# keep machine code where nobody notices that its sources have changed.
_NOT_INHERITED = (
    "NUMBA_CACHE_DIR",
    "PYTEST_XDIST_",
    "PYTEST_CURRENT_TEST",
    "COV_CORE_",
    "COVERAGE_PROCESS_",
    "CODSPEED_",
)
# Also where the project's own code names another folder.
_NUMBA_IN_PYCACHE = {
    "NUMBA_CACHE_LOCATOR_CLASSES": "InTreeCacheLocator,UserWideCacheLocator,ZipCacheLocator"
}


def python() -> list[str]:
    """This interpreter with its flags, but without the working folder on its import path."""
    flags: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return [sys.executable, *flags, "-P"]


def inherited_environment() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    # So that `python` in a script or a check is the one that runs the tests.
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    return env | _NUMBA_IN_PYCACHE | {"PATH": path, RUNNING: "1"}


@dataclass(frozen=True)
class Project:
    rules: Rules
    # The tops of the repository's work trees, this run's own first.
    checkouts: list[str]
    imports: Imports
    scratch: Path
    # The folder to build as a wheel in each side, where no build command is set and one is needed.
    wheel_folder: str | None = None
    began: float = field(default_factory=time.time)

    def override(self, plugin: str, option: str) -> list[str]:
        """The arguments that set an option of a built-in plugin, unless that is switched off."""
        return ["-o", option] if builtin_plugin(plugin) in self.rules.plugins else []


@dataclass(frozen=True)
class Tree:
    """A place that holds one version of the project: the user's checkout, or a side."""

    project: Project
    name: str
    top: Path
    # The real paths of what it shares with a checkout or with the other side.
    linked: list[str] = field(default_factory=list)
    temporary: Path | None = None
    # The untracked files that it was given.
    inputs: frozenset[str] = frozenset()
    # Folders with the libraries that it pins at other versions than are installed.
    packages: list[str] = field(default_factory=list)
    # When its build ended, in nanoseconds.
    built_at: int = 0

    @property
    def rootdir(self) -> Path:
        return self.top / self.project.rules.root

    @property
    def cwd(self) -> Path:
        cwd = self.top / self.project.rules.folder
        return cwd if cwd.is_dir() else self.rootdir

    def isolation(self) -> Isolation:
        imports = self.project.imports
        roots = [str(self.top / root) for root in imports.roots]
        return Isolation(self.project.checkouts, str(self.top), roots, imports.names, self.linked)

    def environment(self) -> dict[str, str]:
        env, isolation = inherited_environment(), self.isolation()
        inherited = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
        places = [*isolation.roots, *self.packages]
        places += (moved(os.path.realpath(place), isolation) for place in inherited)
        if places:
            env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(places))
        if self.temporary:
            env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.temporary))
        return env | {"PWD": str(self.rootdir), SIDE: self.name}

    def pytest_args(self, label: str) -> list[str]:
        """The user's arguments. In a copy they point into it, and nothing is written elsewhere."""
        project, rules = self.project, self.project.rules
        args = [arg.replace(TOP, str(self.top)) for arg in rules.args]
        if str(self.top) in project.checkouts:
            return args
        inifile = self.top / (rules.inifile or "")
        if not inifile.is_file():
            inifile = project.scratch / "pytest.ini"  # Or pytest would look above the copy.
            if not inifile.exists():
                write_atomically(inifile, "[pytest]\n")
        private = project.scratch / f"{label}-{self.top.parent.name}"
        return [
            *(arg for arg in args if arg != "--"),
            f"--rootdir={self.rootdir}",
            f"--confcutdir={self.rootdir}",
            *("-c", str(inifile), f"--basetemp={private}"),
            *project.override("cacheprovider", f"cache_dir={private}-cache"),
        ]
