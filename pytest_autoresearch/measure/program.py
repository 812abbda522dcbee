"""One run of the script or the commands that print a metric, in a copy that no other run has."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pytest_autoresearch.git import copies
from pytest_autoresearch.measure import fixed_seeds
from pytest_autoresearch.measure.pairing import refuse_leaks
from pytest_autoresearch.measure.printed import Printed
from pytest_autoresearch.measure.seeding import import_path, seeding
from pytest_autoresearch.measure.values import Values, merge
from pytest_autoresearch.model.job import Rules, Selection
from pytest_autoresearch.model.kinds import is_environment
from pytest_autoresearch.model.options import COMMAND
from pytest_autoresearch.model.samples import Sample
from pytest_autoresearch.model.seeds import SeedOrder, SeedRun
from pytest_autoresearch.model.settings import MEMORY, TIME, Settings
from pytest_autoresearch.passwords import masked_text
from pytest_autoresearch.process import gpus
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.process.usage import Usage
from pytest_autoresearch.sides.commands import failure_of, run_in
from pytest_autoresearch.sides.tree import Tree
from pytest_autoresearch.storage import Json
from pytest_autoresearch.text import one_line
from pytest_autoresearch.worker import command, isolation
from pytest_autoresearch.worker.seeding import autoresearch_seeds


def programs_of(rules: Rules) -> dict[str, str | Path]:
    """By the name of its values: the script, or else each command."""
    if script := rules.measure_script:
        return {script.removeprefix(rules.root): Path(script)}
    return {COMMAND + masked_text(line): line for line in rules.settings.command}


def is_program_alone(rules: Rules, selection: Selection) -> bool:
    """Whether no test, hook or timed command has anything to add to what the program prints."""
    has_one_kind = bool(rules.measure_script) != bool(rules.settings.command)
    has_tests = selection.paths or rules.has_metrics_hook
    return rules.settings.is_reported and has_one_kind and not has_tests


@contextmanager
def own_copy(side: Tree) -> Iterator[Tree]:
    """So that no run meets another's checkpoint or log, whether left behind or being written."""

    def environments(folder: str, names: list[str]) -> list[str]:
        found = [name for name in names if is_environment(Path(folder, name))]
        left_out.extend(Path(folder, name) for name in found)
        return found

    def copy_file(source: str, target: str) -> None:
        # A file with several names is a large input, which all copies share.
        (os.link if os.stat(source).st_nlink > 1 else shutil.copy2)(source, target)

    assert side.temporary
    folder, left_out = Path(tempfile.mkdtemp(dir=side.project.scratch)), list[Path]()
    top, temporary = folder / side.top.name, Path(tempfile.mkdtemp(dir=side.temporary))
    try:
        shutil.copytree(side.top, top, True, environments, copy_file)
        for place in left_out:
            (top / place.relative_to(side.top)).symlink_to(place, target_is_directory=True)
        yield replace(side, top=top, temporary=temporary, linked=[*side.linked, str(side.top)])
    finally:
        copies.remove(folder)
        copies.remove(temporary)


class Program:
    def __init__(self, children: Children, settings: Settings) -> None:
        self._children, self._settings = children, settings
        self.pids: set[int] = set()

    def run(self, side: Tree, order: SeedOrder, given: dict[str, str]) -> SeedRun:
        """`given` are the variables of its GPU."""
        settings, values = self._settings, Values()
        usages, plain, reports = list[Usage](), list[str](), list[Json]()
        for name, program in programs_of(side.project.rules).items():
            with tempfile.TemporaryDirectory(dir=side.project.scratch) as folder:
                env = _environment(side, order.seed) | given | {autoresearch_seeds.REPORTS: folder}
                printed, usage = self._run_one(side, name, program, env, order.is_check)
                told = _reports(Path(folder))
            # A Python knows its own peak, which may have fallen between two looks.
            usage.peak_bytes = max([usage.peak_bytes, *(each["peak_bytes"] for each in told)])
            # Waiting for a CPU is the machine's doing, unless the program's own work filled it.
            unqueued = usage.seconds - sum(each["queued_seconds"] for each in told)
            seconds = max(unqueued, min(usage.cpu_seconds, usage.seconds), usage.seconds / 100)
            merge(values, name, [printed.values])
            for metric, amount in ((TIME, seconds), (MEMORY, usage.peak_bytes)):
                if metric in settings.needed_metrics[1:]:
                    values.setdefault(metric, {})[name] = (amount / settings.scale(metric),)
            usages.append(usage)
            plain += printed.plain
            reports += told
        loaded = _loaded(side, reports)
        varied = {(_inside(side, file), line) for each in reports for file, line in each["lines"]}
        visible = given.get(gpus.VISIBLE, os.environ.get(gpus.VISIBLE))
        return SeedRun(
            tree="",
            seed=order.seed,
            values=Sample(values).of_last_side(),
            is_check=order.is_check,
            ended=time.time(),
            seconds=sum(each.seconds for each in usages),
            cpu_seconds=sum(each.cpu_seconds for each in usages),
            peak_bytes=max(each.peak_bytes for each in usages),
            picks_gpus=any(each["gpus"] not in (visible, "", "-1") for each in reports),
            plain=plain,
            loaded=loaded,
            is_seeded=bool(varied),
            fixed_seeds=_fixed_seeds(side, loaded, varied),
        )

    def _run_one(
        self, side: Tree, name: str, program: str | Path, env: dict[str, str], pauses: bool
    ) -> tuple[Printed, Usage]:
        printed, pids = Printed(self._settings), list[int]()
        if isinstance(program, str):
            name, program = f"`{one_line(program, 120)}`", command.moved(program, side.isolation())

        def started(pid: int) -> None:
            pids.append(pid)
            self.pids.add(pid)

        timeout = side.project.rules.timeout * (2 if pauses else 1)
        try:
            with Usage(pids.copy, pauses) as usage:
                done = run_in(side, self._children, program, env, printed.read, timeout, started)
        finally:
            self.pids.difference_update(pids)
        if failure := failure_of(done, side, f"On the {side.name}, {name}"):
            raise failure
        return printed, usage


def _environment(side: Tree, seed: int) -> dict[str, str]:
    env, assured = side.environment(), side.temporary or side.project.scratch
    return seeding(side) | {
        "PYTHONHASHSEED": env.get("PYTHONHASHSEED", str(seed)),
        "AUTORESEARCH_SEED": str(seed),
        "PYTHONPATH": import_path(side),
        "PATH": command.search_path(side.rootdir, side.isolation(), env, str(assured)),
    }


def _reports(folder: Path) -> list[Json]:
    found = []
    for file in folder.iterdir():
        with suppress(ValueError):  # A daemon may be writing its own.
            found.append(json.loads(file.read_bytes()))
    return found


def _loaded(side: Tree, reports: list[Json]) -> list[str]:
    files = {name: file for each in reports for name, file in each["files"].items()}
    audit = isolation.audit_files(files, side.isolation())
    refuse_leaks(side.name, audit.leaked)
    scripts = (_inside(side, each["script"]) for each in reports)
    return sorted({*audit.loaded, *(path for path in scripts if (side.top / path).is_file())})


def _inside(side: Tree, file: str) -> str:
    """Empty for a file that is not the project's."""
    path = Path(os.path.realpath(file))
    return path.relative_to(side.top).as_posix() if path.is_relative_to(side.top) else ""


def _fixed_seeds(side: Tree, loaded: list[str], varied: Collection[tuple[str, int]]) -> list[str]:
    rules, paths, found = side.project.rules, dict.fromkeys(loaded), []
    if not rules.settings.is_by_seed:
        return []
    for program in programs_of(rules).values():
        if isinstance(program, Path):
            paths[program.as_posix()] = None
            program = (side.top / program).read_text(errors="replace")
        elif fixed_seeds.is_fixed(program, bool(varied)):
            found.append(f"the command `{one_line(program, 100)}`")
        named = (str(side.rootdir / file) for file in fixed_seeds.started_by(program))
        paths |= dict.fromkeys(_inside(side, file) for file in named)
    is_waived = rules.settings.has_fixed_seeds
    open_paths = (path for path in paths if path and not is_waived(path.removeprefix(rules.root)))
    found = [*fixed_seeds.in_files(side.top, open_paths, varied, bool(varied)), *found]
    return [] if is_waived("*") else found[:3]
