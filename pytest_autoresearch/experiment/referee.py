"""Keep a candidate's hands off whatever judges it."""

import fnmatch
import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from pytest_autoresearch.errors import Refusal
from pytest_autoresearch.experiment.gate import Gate
from pytest_autoresearch.experiment.stage import Stage
from pytest_autoresearch.journal import rules
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import STALE_LIMIT, as_number
from pytest_autoresearch.measure.script import script_text
from pytest_autoresearch.repo.git import ABSENT, Change
from pytest_autoresearch.text import some

_TEST_FOLDERS = {"test", "tests"}
_LIKELY_TEST_FOLDERS = {"testing", "bench", "benches", "benchmark", "benchmarks", "perf"}
_NEW_SEGMENT = "`pytest --autoresearch --autoresearch-new-segment`"


class Referee:
    """Knows the referee's files. Paths are the repository's; `modules` are relative to rootdir."""

    def __init__(self, stage: Stage, modules: Iterable[str], paths: Collection[str]) -> None:
        self._prefix = stage.prefix
        self._modules = {stage.prefix + module for module in modules}
        self._extra = GitIgnoreSpec.from_lines(stage.settings.protected)
        self._test_names = stage.invocation.config.getini("python_files")
        self._configuration = {stage.rules.get("inifile"), _inifile(stage)}
        self._folders = tuple(self._test_folders(stage.repo.top, paths))

    def _test_folders(self, top: Path, paths: Collection[str]) -> list[str]:
        def folders(path: str) -> list[str]:
            above = (f"{parent}/" for parent in PurePosixPath(path).parents[:-1])
            return [f for f in above if f.startswith(self._prefix) and f != self._prefix]

        def holds_only_tests(folder: str) -> bool:
            return all(
                path in self._modules
                or self.is_named_as_test(path)
                or path.endswith("/conftest.py")
                or (path.endswith("/__init__.py") and not _has_content(top / path))
                for path in sources
                if path.startswith(folder)
            )

        sources = [path for path in paths if path.endswith((".py", ".pyx", ".c"))]
        homes = {folders(module)[0] for module in self._modules if folders(module)}
        around = {folder for module in self._modules for folder in folders(module)}
        # Also unvisited by this gate, unless it is the very package that is being tested.
        named = (f"{self._prefix}{name}/" for name in _TEST_FOLDERS | _LIKELY_TEST_FOLDERS)
        unvisited = [
            folder
            for folder in named
            if any(p.startswith(folder) and self.is_named_as_test(p) for p in sources)
        ]
        return unvisited + [
            folder
            for folder in around
            if (name := PurePosixPath(folder).name.lower()) in _TEST_FOLDERS
            or (name in _LIKELY_TEST_FOLDERS and folder in homes)
            or holds_only_tests(folder)
        ]

    def is_named_as_test(self, path: str) -> bool:
        patterns = (*self._test_names, "bench_*.py")
        return any(fnmatch.fnmatch(path.rpartition("/")[2], pattern) for pattern in patterns)

    def covers(self, path: str) -> bool:
        if path.startswith(self._prefix):
            chosen = self._extra.check_file(path.removeprefix(self._prefix)).include
            if chosen is not None:
                return chosen
        return (
            path in self._modules
            or path in self._configuration
            or path.rpartition("/")[2] == "conftest.py"
            or path.startswith(self._folders)
        )

    def is_new_test_module(self, change: Change) -> bool:
        return (
            change.old.mode == ABSENT
            and change.path.rpartition("/")[2] != "conftest.py"
            and self.is_named_as_test(change.path)
            and not self._extra.match_file(change.path.removeprefix(self._prefix))
        )


def _has_content(path: Path) -> bool:
    return path.is_file() and bool(path.read_bytes().strip())


def _inifile(stage: Stage) -> str | None:
    inifile = stage.invocation.inifile
    inside = inifile and inifile.is_relative_to(stage.repo.top)
    return inifile.relative_to(stage.repo.top).as_posix() if inifile and inside else None


def _digests(stage: Stage, files: Iterable[Path]) -> dict[str, str]:
    return {
        path.relative_to(stage.repo.top).as_posix(): hashlib.sha256(script_text(path)).hexdigest()[
            :16
        ]
        for path in files
    }


def _untracked_conftests(stage: Stage, gate: Gate) -> set[str]:
    loaded = (Path(file).resolve() for file in gate.conftests)
    inside = {
        path.relative_to(gate.tree.top).as_posix()
        for path in loaded
        if path.is_relative_to(gate.tree.top) and "site-packages" not in path.parts
    }
    return inside.difference(stage.snapshot.tracked)


def _digests_on_disk(stage: Stage, paths: Iterable[str]) -> dict[str, str]:
    return _digests(stage, filter(Path.is_file, (stage.repo.top / path for path in paths)))


def pin(stage: Stage, gate: Gate, benchmarks: list[str], untracked: list[str]) -> Entry:
    """The rules that a baseline records."""
    invocation = stage.invocation
    modules = gate.test_modules | {test.partition("::")[0] for test in benchmarks}
    tracked = set(stage.snapshot.tracked)
    own_tests = {stage.prefix + module for module in modules} - tracked
    below = invocation.cwd.is_relative_to(invocation.rootdir)
    return {
        "settings": stage.settings.pinned(),
        "options": invocation.judging_options(),
        "args": invocation.args,
        "folder": "/".join(invocation.cwd.relative_to(invocation.rootdir).parts) if below else "",
        "inifile": _inifile(stage),
        "scripts": _digests(stage, stage.files.scripts()),
        "tests": _digests_on_disk(stage, _untracked_conftests(stage, gate) | own_tests),
        "imported": sorted(gate.imported - tracked),
        "hooks": gate.hooks,
        "benchmarks": benchmarks,
        "modules": rules.pack(sorted(modules)),
        "passed": rules.pack(gate.passed),
        "untracked": rules.pack(untracked),
    }


def changed_rules(stage: Stage) -> list[str]:
    """How the settings and scripts differ from the pinned ones, in words."""
    pinned = {f"autoresearch_{k}": v for k, v in stage.rules["settings"].items()}
    now = {f"autoresearch_{k}": v for k, v in stage.settings.pinned().items()}
    now = {name: value for name, value in now.items() if name in pinned}
    pinned |= stage.rules["options"]
    now |= stage.invocation.judging_options()
    scripts = _digests(stage, stage.files.scripts())
    return [
        *(
            f"{name} is {_shown(now.get(name))} but was {_shown(pinned.get(name))}"
            for name in _differing(pinned, now)
        ),
        *(f"{name} changed" for name in _differing(stage.rules["scripts"], scripts)),
    ]


def same_measuring_script(stage: Stage) -> bool:
    path = stage.files.measure.relative_to(stage.repo.top).as_posix()
    pinned: dict[str, str] = stage.rules["scripts"]
    return pinned.get(path) == _digests(stage, stage.files.scripts()).get(path)


def _differing(old: Entry, new: Entry) -> list[str]:
    return [name for name in old | new if old.get(name) != new.get(name)]


def _shown(value: object) -> str:
    return "unset" if value in (None, "", []) else json.dumps(value, ensure_ascii=False)


def check_before_gate(stage: Stage) -> None:
    _check_limits(stage)
    _check_files(stage, ())
    if differences := changed_rules(stage):
        raise Refusal(
            "referee_changed",
            f"The rules differ from the baseline's: {'; '.join(differences)}. "
            f"Go back to them, or adopt the new ones with {_NEW_SEGMENT}.",
        )
    editable = GitIgnoreSpec.from_lines(stage.settings.editable or ["*"])
    referee = Referee(stage, (), ())
    outside = [
        change.path
        for change in stage.snapshot.changes
        if not change.path.startswith(stage.prefix)
        or not (
            editable.match_file(change.path.removeprefix(stage.prefix))
            or referee.is_new_test_module(change)
        )
    ]
    if outside:
        scope = ", ".join(stage.settings.editable) or f"all under {stage.prefix}"
        raise Refusal(
            "out_of_scope",
            f"{some(outside)} changed, outside autoresearch_editable ({scope}). "
            "Undo or stash that, or commit it and record a baseline.",
        )


def check_after_gate(stage: Stage, gate: Gate) -> None:
    """Only for a green gate: a red one passes fewer tests for a reason of its own."""
    _check_files(stage, gate.test_modules)
    pinned = stage.rules["tests"]
    now = _digests_on_disk(stage, _untracked_conftests(stage, gate).union(pinned))
    if edited := _differing(pinned, now):
        raise Refusal(
            "referee_changed",
            f"The untracked {some(edited)} is not as at the baseline. "
            f"Put it back, or adopt it with {_NEW_SEGMENT}.",
        )
    if missing := Counter(rules.unpack(stage.rules["passed"])) - gate.passed:
        raise Refusal(
            "referee_changed",
            f"The gate did not pass {missing.total()} of the tests that the baseline passed: "
            f"{some(missing)}. Run with the baseline's selection and skip nothing, "
            f"or adopt the smaller gate with {_NEW_SEGMENT}.",
        )


def check_benchmarks(stage: Stage, measured: Collection[str]) -> None:
    if missing := [test for test in stage.rules["benchmarks"] if test not in measured]:
        raise Refusal(
            "referee_changed",
            f"The baseline measured {some(missing)}, which is now skipped or gone. "
            f"Bring it back, or go on without it with {_NEW_SEGMENT}.",
        )


def _check_files(stage: Stage, collected: Iterable[str]) -> None:
    taken = stage.snapshot
    added = {change.path for change in taken.changes if change.old.mode == ABSENT}
    modules = {*rules.unpack(stage.rules["modules"]), *collected}
    is_named_as_test = Referee(stage, (), ()).is_named_as_test
    keeps = (run.entry for run in stage.session.segment.runs if run.kept)
    kept = {path for keep in keeps for path in keep.get("files", ())}
    modules |= {path.removeprefix(stage.prefix) for path in kept if is_named_as_test(path)}
    modules -= {path.removeprefix(stage.prefix) for path in added}
    referee = Referee(stage, modules, list({*taken.tracked, *taken.paths} - added))
    touched = [
        change.path
        for change in taken.changes
        if referee.covers(change.path) and not referee.is_new_test_module(change)
    ]
    if touched:
        raise Refusal(
            "referee_changed",
            f"{some(touched)} judges the experiment, so it cannot be part of it. Undo that change, "
            "or commit it by itself and record a baseline.",
        )


def _check_limits(stage: Stage) -> None:
    runs = stage.session.segment.runs
    limit = stage.settings.max_iterations or max_iterations_in_config(stage)
    if limit and sum(not run.is_baseline for run in runs) >= limit:
        raise Refusal(
            "limit_reached",
            f"This segment has had its {limit:g} experiments. Raise autoresearch_max_iterations, "
            f"or start another with {_NEW_SEGMENT}.",
        )
    latest = runs[-STALE_LIMIT - 1 :]
    if len(latest) > STALE_LIMIT and not any(run.kept for run in latest):
        raise Refusal(
            "limit_reached",
            f"More than {STALE_LIMIT} runs in a row kept nothing. Rethink the approach, then "
            f"start another segment with {_NEW_SEGMENT}.",
        )


def max_iterations_in_config(stage: Stage) -> float | None:
    """Read the other tools' configuration file, and refuse one that is meant for elsewhere."""
    path = stage.files.config
    if not path.is_file() or not script_text(path).strip():
        return None
    try:
        config = json.loads(path.read_bytes())
        folder = (stage.files.root / (config.get("workingDir") or ".")).resolve()
    except (ValueError, AttributeError, TypeError) as error:
        why = f" ({error})" if isinstance(error, ValueError) else ""
        message = f"{path} is not a JSON object of settings{why}. Fix or remove it."
        raise Refusal("bad_setting", message) from None
    if folder != stage.files.root:
        message = f"{path} sets workingDir, so this session belongs in {folder}. Run pytest there."
        raise Refusal("bad_setting", message)
    limit = config.get("maxIterations")
    if limit is not None and (as_number(limit) or 0) < 1:
        message = f"maxIterations in {path} cannot be {limit!r}. It takes a whole number from 1."
        raise Refusal("bad_setting", message)
    return as_number(limit)
