"""Give each side the version that it pins of a library in use, where a change has set that."""

import importlib.metadata
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from pytest_autoresearch.measure.program import is_program_alone
from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import ComparisonJob, Policy, Selection
from pytest_autoresearch.model.outcomes import Reason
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
from pytest_autoresearch.sides.pinned_versions import (
    is_lock,
    is_pin_file,
    pins_in,
    set_by_keeps,
    usual_name,
)
from pytest_autoresearch.text import one_line, some


class Dependencies:
    def __init__(self, prepared: PreparedJob) -> None:
        self._prepared, job, resources = prepared, prepared.job, prepared.resources
        self._repo, self._commits = resources.repo, {BASE: job.base, CANDIDATE: job.candidate}
        self._packages = Packages(
            resources.folder.parent / "packages", self._repo.top, resources.children
        )
        self._files = {path for path in prepared.tracked if is_pin_file(path, job.rules.root)}
        kept = set_by_keeps(self._repo, job.base, self._files) if self._files else {}
        kept = {name: pin for name, pin in kept.items() if not is_installed_as(name, pin)}
        # Only the files that changed, so that one which was forgotten hides nothing.
        self._changed = {path for path in prepared.changed if is_pin_file(path, job.rules.root)}
        self._pins = {
            side: kept | (pins_in(self._repo, commit, self._changed) if self._changed else {})
            for side, commit in self._commits.items()
        }
        then, now = self._pins.values()
        self._differing = {name for name in then | now if str(then.get(name)) != str(now.get(name))}
        # The libraries of which a side may need another version than is installed.
        self._needed = self._differing | kept.keys()

    def require(self, selection: Selection) -> list[str]:
        """For a job that has no verdict to leave open. Returns what there is to tell."""
        results = self.check(selection)
        for result in results:
            if result.outcome != Outcome.PASSED:
                raise Refusal(Reason.WRONG_CODE, result.evidence)
        return [result.evidence for result in results]

    def before_the_gate(self) -> None:
        """What cannot be had here is told by `check`, if the benchmarks need it."""
        if self._needed & self._pins[CANDIDATE].keys():
            with suppress(Unavailable):
                self._provide(CANDIDATE, self._among(self._named_anywhere))

    def check(self, selection: Selection) -> list[CheckResult]:
        if not self._needed:
            return []
        names = self._in_use(selection) if self._differing else self._among(self._named_anywhere)
        if not names:
            return []
        if evidence := self._disagreement(names & self._differing):
            return [CheckResult(Check.DEPENDENCIES, Outcome.NOT_DONE, evidence, sorted(names))]
        try:
            for side in self._commits:
                self._provide(side, names)
        except Unavailable as error:
            wanted, said = error.args
            evidence = (
                f"A side pins {wanted}, which could not be installed "
                f"({one_line(said, 300)}). Make it available to pip or uv."
            )
            return [CheckResult(Check.DEPENDENCIES, Outcome.NOT_DONE, evidence, sorted(names))]
        differing = [
            f"{name} {self._version(BASE, name)} on the base and {self._version(CANDIDATE, name)}"
            " on the candidate"
            for name in sorted(names & self._differing)
        ]
        kept = [f"{name} {self._version(BASE, name)}" for name in sorted(names - self._differing)]
        told = [f"Each side ran its own version: {some(differing, 10)}."] if differing else []
        if kept:
            told.append(f"As a keep has pinned it, {some(kept, 10)} ran, installed apart.")
        return [CheckResult(Check.DEPENDENCIES, Outcome.PASSED, " ".join(told), sorted(names))]

    def _disagreement(self, names: set[str]) -> str:
        """A gain from one of several lists may be none for those who install another."""
        job, now = self._prepared.job, self._pins[CANDIDATE]
        is_experiment = isinstance(job, ComparisonJob) and job.policy == Policy.EXPERIMENT
        if not (names and is_experiment) or any(map(is_lock, self._changed)):
            return ""
        for path in sorted(self._files - self._changed):
            for name, pin in pins_in(self._repo, job.candidate, [path]).items():
                if name in names and name in now and str(pin) != str(now[name]):
                    return f"{path} still pins {name} at {pin}. Change it there too."
        return ""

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
        rules = prepared.job.rules
        if not (rules.measure_script or is_program_alone(rules, selection)):
            found = prepared.tests(sides, selection, excused=sides).imports(prepared.job.seed)
        if found:
            # What pytest had loaded before shows only in the project's own import statements.
            return self._among(found.packages | self._named_in(found.files))
        # A side may have failed for want of what only it asks for.
        on_one_side = self._pins[BASE].keys() ^ self._pins[CANDIDATE].keys()
        return self._among(self._named_anywhere) | {n for n in on_one_side if not installed(n)}

    @cached_property
    def _named_anywhere(self) -> set[str]:
        return self._named_in(None)

    def _named_in(self, files: set[str] | None) -> set[str]:
        commits = set(self._commits.values())
        return {name for commit in commits for name in imported_by(self._repo, commit, files)}

    def _among(self, modules: Iterable[str]) -> set[str]:
        """Of the pins that are needed, those of these modules and of what they require."""
        pending = [name for module in modules for name in self._owners.get(module, [module])]
        found: set[str] = set()
        while pending:
            name = usual_name(pending.pop())
            if name in found or _is_test_tool(name):
                continue
            found.add(name)
            if distribution := installed(name):
                pending += (each.name for each in requirements_of(distribution))
        # Of one that is not installed, only the name tells what its module is called.
        return {n for n in self._needed if {n, re.sub("^(python-|py)", "", n)} & found}

    @cached_property
    def _owners(self) -> dict[str, list[str]]:
        return dict(importlib.metadata.packages_distributions())


def _is_test_tool(name: str) -> bool:
    return name == "pytest" or name.startswith("pytest-")
