"""The project as pytest was started on it, and the trees in which it can be run again."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from pytest_autoresearch.inside.isolation import Isolation
from pytest_autoresearch.measure.imports import Imports

# Inherited from an outer pytest, these would switch timing off or coverage on.
_NOT_INHERITED = (
    "PYTEST_XDIST_",
    "PYTEST_CURRENT_TEST",
    "COV_CORE_",
    "COVERAGE_PROCESS_",
    "CODSPEED_",
)


def python() -> list[str]:
    """This interpreter with its flags, but without the working folder on its import path."""
    flags: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return [sys.executable, *flags, "-P"]


def inherited_environment() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    # So that `python` in a script or a check is the one that runs the tests.
    return env | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])}


@dataclass(frozen=True)
class Project:
    top: Path
    rootdir: Path
    cwd: Path
    inifile: Path | None
    args: list[str]
    plugins: list[str]
    imports: Imports
    scratch: Path

    def override(self, plugin: str, option: str) -> list[str]:
        """The arguments that set an option of a built-in plugin, unless that is switched off."""
        return ["-o", option] if f"_pytest.{plugin}" in self.plugins else []

    @property
    def checkout(self) -> "Tree":
        return Tree(self, "candidate", self.top)


@dataclass(frozen=True)
class Tree:
    """A place that holds one version of the project: the user's checkout, or a side."""

    project: Project
    name: str
    top: Path
    linked: list[str] = field(default_factory=list)

    @property
    def is_copy(self) -> bool:
        return self.top != self.project.top

    def moved(self, path: Path) -> Path:
        """Where a path of the checkout is in this tree."""
        inside = path.is_relative_to(self.project.top)
        return self.top / path.relative_to(self.project.top) if inside else path

    @property
    def rootdir(self) -> Path:
        return self.moved(self.project.rootdir)

    @property
    def cwd(self) -> Path:
        cwd = self.moved(self.project.cwd)
        return cwd if cwd.is_dir() else self.rootdir

    def isolation(self) -> Isolation:
        return {
            "checkout": str(self.project.top),
            "tree": str(self.top),
            "roots": [str(self.top / root) for root in self.project.imports.roots],
            "names": self.project.imports.names,
            "linked": [os.path.realpath(self.project.top / path) for path in self.linked],
        }

    def environment(self) -> dict[str, str]:
        env = inherited_environment()
        inherited = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
        places = [*self.isolation()["roots"], *(self.moved(Path(p).resolve()) for p in inherited)]
        if places:
            env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(map(str, places)))
        return env | {"PWD": str(self.rootdir)}

    def pytest_args(self, label: str) -> list[str]:
        """The user's arguments. In a copy they point into it, and nothing is written elsewhere."""
        project = self.project
        if not self.is_copy:
            return project.args
        inifile = project.inifile and self.moved(project.inifile)
        if not (inifile and inifile.is_file()):
            inifile = project.scratch / "pytest.ini"  # Or pytest would look above the copy.
            inifile.write_text("[pytest]\n")
        private = project.scratch / f"{label}-{self.top.parent.name}"
        return [
            *(self._moved_argument(arg) for arg in project.args if arg != "--"),
            f"--rootdir={self.rootdir}",
            f"--confcutdir={self.rootdir}",
            *("-c", str(inifile), f"--basetemp={private}"),
            *project.override("cacheprovider", f"cache_dir={private}-cache"),
        ]

    def _moved_argument(self, arg: str) -> str:
        flag, equals, value = arg.partition("=") if arg.startswith("-") else ("", "", arg)
        if not os.path.isabs(value):
            return arg
        return f"{flag}{equals}{self.moved(Path(os.path.realpath(value)))}"
