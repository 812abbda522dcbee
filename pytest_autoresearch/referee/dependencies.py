"""Where two commits pin other versions of a library that is in use, give each side its own."""

import importlib.metadata
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from packaging.utils import canonicalize_name

from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.job import Selection
from pytest_autoresearch.model.samples import BASE, CANDIDATE
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.sides.imports import imported_by
from pytest_autoresearch.sides.packages import (
    Packages,
    Unavailable,
    installed,
    is_installed_as,
    requirements_of,
)
from pytest_autoresearch.sides.pinned_versions import is_lock, is_pin_file, pins_in
from pytest_autoresearch.text import one_line, some


class Dependencies:
    def __init__(self, prepared: PreparedJob) -> None:
        self._prepared, job, resources = prepared, prepared.job, prepared.resources
        self._repo, self._commits = resources.repo, {BASE: job.base, CANDIDATE: job.candidate}
        self._packages = Packages(
            resources.folder.parent / "packages", self._repo.top, resources.children
        )
        # Only the files that changed, so that one which was forgotten hides nothing.
        files = [path for path in prepared.changed if is_pin_file(path, job.rules.root)]
        self._pins = {
            side: pins_in(self._repo, commit, files) if files else {}
            for side, commit in self._commits.items()
        }
        then, now = self._pins.values()
        self._differing = {name for name in then | now if str(then.get(name)) != str(now.get(name))}
        if self._differing and not any(map(is_lock, files)):
            # Of several lists, the environment may follow one that stayed as it is.
            rest = (p for p in prepared.tracked - set(files) if is_pin_file(p, job.rules.root))
            standing = pins_in(self._repo, job.candidate, (p for p in rest if not is_lock(p)))
            self._differing -= {
                name for name, pin in standing.items() if is_installed_as(name, pin)
            }

    def before_the_gate(self) -> None:
        """What cannot be had here is told by `check`, if the benchmarks need it."""
        if self._differing & self._pins[CANDIDATE].keys():
            with suppress(Unavailable):
                self._provide(CANDIDATE, self._among(self._named_in(None)))

    def check(self, selection: Selection) -> list[CheckResult]:
        if not (self._differing and (names := self._in_use(selection))):
            return []
        try:
            for side in self._commits:
                self._provide(side, names)
        except Unavailable as error:
            wanted, said = error.args
            evidence = (
                f"The sides pin other versions, and {wanted} could not be installed "
                f"({one_line(said, 300)}). Make it available to pip or uv."
            )
            return [CheckResult(Check.DEPENDENCIES, Outcome.NOT_DONE, evidence, sorted(names))]
        versions = (
            f"{name} {self._version(BASE, name)} on the base and {self._version(CANDIDATE, name)}"
            " on the candidate"
            for name in sorted(names)
        )
        evidence = f"Each side ran its own version: {some(versions, 10)}."
        return [CheckResult(Check.DEPENDENCIES, Outcome.PASSED, evidence, sorted(names))]

    def _version(self, side: str, name: str) -> str:
        have = installed(name)
        return str(self._pins[side].get(name) or (have.version if have else "not installed"))

    def _provide(self, side: str, names: set[str]) -> None:
        self._prepared.resources.progress("installing the pinned versions")
        folders = self._packages.provide(names & self._pins[side].keys(), self._pins[side])
        self._prepared.sides.give_packages(side, folders)
        if folders:  # A warm parent may have loaded the version that is installed.
            self._prepared.launcher.stop_forking()

    def _in_use(self, selection: Selection) -> set[str]:
        prepared, sides = self._prepared, list(self._commits)
        prepared.resources.progress("finding what the benchmarks import")
        found = None
        if not prepared.job.rules.measure_script:
            found = prepared.tests(sides, selection, excused=sides).imports(prepared.job.seed)
        if found:
            # What pytest had loaded before shows only in the project's own import statements.
            return self._among(found.packages | self._named_in(found.files))
        # A side may have failed for want of what only it asks for.
        on_one_side = self._pins[BASE].keys() ^ self._pins[CANDIDATE].keys()
        return self._among(self._named_in(None)) | {n for n in on_one_side if not installed(n)}

    def _named_in(self, files: set[str] | None) -> set[str]:
        commits = self._commits.values()
        return {name for commit in commits for name in imported_by(self._repo, commit, files)}

    def _among(self, modules: Iterable[str]) -> set[str]:
        """Of the pins that differ, those of these modules and of what they require."""
        pending = [name for module in modules for name in self._owners.get(module, [module])]
        found: set[str] = set()
        while pending:
            name = canonicalize_name(pending.pop())
            if name in found or _is_test_tool(name):
                continue
            found.add(name)
            if distribution := installed(name):
                pending += (each.name for each in requirements_of(distribution))
        # Of one that is not installed, only the name tells what its module is called.
        return {n for n in self._differing if {n, re.sub("^(python-|py)", "", n)} & found}

    @cached_property
    def _owners(self) -> dict[str, list[str]]:
        return dict(importlib.metadata.packages_distributions())


def _is_test_tool(name: str) -> bool:
    return name == "pytest" or name.startswith("pytest-")
