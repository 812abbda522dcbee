"""The one job builder: from pytest's configuration and the working tree to rules and inputs."""

import os
import re
import shlex
from pathlib import Path

from msgspec import structs

from pytest_autoresearch import passwords
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.git.submodules import submodules
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.measure.program import programs_of
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import (
    TIMEOUT_WITHOUT_BASELINE,
    TOP,
    GatePlace,
    Inputs,
    Job,
    Rules,
    Selection,
)
from pytest_autoresearch.model.kinds import FOLDER
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.model.testfiles import is_conftest
from pytest_autoresearch.referee.pinning import digests
from pytest_autoresearch.run import benchmark_files
from pytest_autoresearch.run.configuration import Configuration
from pytest_autoresearch.run.flags import Flags
from pytest_autoresearch.sides.listing import is_unsafe_link
from pytest_autoresearch.storage import converted
from pytest_autoresearch.worker.isolation import roots_among
from pytest_autoresearch.worker.pytest_internals import keyword_matcher
from pytest_autoresearch.workspace.snapshot import Snapshot

_NO_FLAGS = Flags()
_LEAST_TIMEOUT, _TIMEOUT_FACTOR = 60.0, 10
_METRICS_HOOK = re.compile(rb"pytest_autoresearch_metrics")
_ASKS_FOR_CODSPEED = re.compile(
    rb"""["']--codspeed["']|option\.codspeed|get\w+\(["']codspeed["']"""
)


def draft_job(
    configuration: Configuration,
    settings: Settings,
    top: Path,
    tracked: list[str],
    baseline: Pins,
    flags: Flags = _NO_FLAGS,
) -> Job:
    """Every job starts as this, which has no commits and no inputs yet.

    `top` is that of the tree whose configuration was read. The rules are not held to the baseline.
    """
    rules = _rules(configuration, settings, top, tracked, baseline, flags)
    selection = None  # This leaves the choice of benchmarks to the gate.
    suites = _usual_suites(rules, top, tracked)
    if rules.settings.benchmarks or suites:
        selection = configuration.selection(rules.settings.benchmarks, suites)
    elif rules.settings.command:
        selection = Selection([])
    elif rules.codspeed:  # The gate, which runs without that flag, may see none.
        selection = configuration.selection(configuration.typed_selection)
    return Job("", "", rules, selection=selection)


def _usual_suites(rules: Rules, top: Path, tracked: list[str]) -> list[str]:
    """asv's are measured unasked only where the project has nothing else."""
    if not rules.asv_suites or programs_of(rules):
        return []
    inside = [path.removeprefix(rules.root) for path in tracked if path.startswith(rules.root)]
    if benchmark_files.using_fixtures(top / rules.root, inside):
        return []
    return [suite.removeprefix(rules.root) for suite in rules.asv_suites]


def without_gate(
    draft: Job, configuration: Configuration, benchmarks: list[str], keyword: str | None = None
) -> Job:
    """Where no setting selects any, it measures these `benchmarks`, or else all."""
    selection, settings = draft.selection, draft.rules.settings
    if not selection:
        selection = Selection.of(benchmarks) if benchmarks else configuration.selection([])
    if keyword:
        selection, settings = _narrowed(selection, settings, keyword)
    rules = structs.replace(draft.rules, settings=settings)
    return structs.replace(draft, rules=rules, gate=GatePlace.NOWHERE, selection=selection)


def _rules(
    configuration: Configuration,
    settings: Settings,
    top: Path,
    tracked: list[str],
    baseline: Pins,
    flags: Flags,
) -> Rules:
    files = SessionFiles.at(configuration.rootdir)

    def relative(path: Path) -> str:
        return "/".join(path.relative_to(top).parts) if path.is_relative_to(top) else str(path)

    def portable(arg: str) -> str:
        flag, equals, value = arg.partition("=") if arg.startswith("-") else ("", "", arg)
        real = Path(os.path.realpath(value))
        is_inside = os.path.isabs(value) and real.is_relative_to(top)
        return f"{flag}{equals}{TOP}/{relative(real)}" if is_inside else arg

    has_program = files.measure.is_file() or bool(settings.command)
    if settings.score_pattern and not has_program:
        message = (
            "autoresearch_score_pattern reads the output of autoresearch_command, or of "
            f"{files.measure}. Add one of them."
        )
        raise Refusal(Reason.BAD_SETTING, message)
    inifile = relative(configuration.inifile) if configuration.inifile else None
    gate_options = dict(configuration.gate_options)
    if inifile and inifile not in tracked:
        digest = digests(top, [inifile])[inifile]
        gate_options["the untracked configuration file's digest"] = digest
    if baseline.settings and not (flags.new_segment or flags.base):
        codspeed = bool(baseline.codspeed)
    else:
        codspeed = _wants_codspeed(configuration, settings, top, tracked)
    usual = max(_LEAST_TIMEOUT, _TIMEOUT_FACTOR * baseline.seconds)
    rules = Rules(
        settings=settings,
        root=f"{relative(configuration.rootdir)}/".lstrip("/"),
        folder=relative(configuration.cwd),
        inifile=inifile,
        args=list(map(portable, configuration.args)),
        plugins=configuration.plugins,
        test_names=list(configuration.pytest_options["python_files"]),
        import_roots=roots_among(configuration.import_path, [str(top)]),
        asv_suites=list(map(relative, benchmark_files.asv_suites(configuration.rootdir))),
        measure_script=relative(files.measure) if files.measure.is_file() else None,
        checks_script=relative(files.checks) if files.checks.is_file() else None,
        has_metrics_hook=has_program and _conftests_have(_METRICS_HOOK, top, tracked),
        scripts=digests(top, map(relative, files.scripts())),
        options=configuration.judging_options,
        configuration=gate_options,
        codspeed=codspeed,
        accept_neutral=flags.accept_neutral,
        timeout=settings.timeout or (usual if baseline.settings else TIMEOUT_WITHOUT_BASELINE),
    )
    return _with_masks(rules)


def _with_masks(rules: Rules) -> Rules:
    passwords.learn_run(rules.args, structs.asdict(rules.settings))
    passwords.learn_environment(os.environ)
    rules = converted(rules, passwords.masked)
    typed = [rules.args, rules.settings.checks, rules.settings.command, [rules.settings.build]]
    if lacking := passwords.unknown(typed):
        raise Refusal(
            Reason.BAD_SETTING,
            f"The password in `{lacking[0]}` is kept only where it was typed, and is not known "
            "here. Run `pytest --autoresearch --autoresearch-new-segment` with the real one.",
        )
    return structs.replace(rules, passwords=passwords.behind(typed))


def _wants_codspeed(
    configuration: Configuration, settings: Settings, top: Path, tracked: list[str]
) -> bool:
    if configuration.codspeed is None:
        return False
    if configuration.codspeed or "--codspeed" in settings.benchmarks:
        return True
    return _conftests_have(_ASKS_FOR_CODSPEED, top, tracked)


def _conftests_have(pattern: re.Pattern[bytes], top: Path, tracked: list[str]) -> bool:
    conftests = (top / path for path in tracked if is_conftest(path))
    return any(pattern.search(file.read_bytes()) for file in conftests if file.is_file())


def _narrowed(selection: Selection, settings: Settings, keyword: str) -> tuple[Selection, Settings]:
    """To the tests and commands that match a `-k` expression."""
    try:
        matches = keyword_matcher(keyword)
    except ValueError as error:
        message = f"-k {shlex.quote(keyword)} is not an expression that pytest knows: {error}."
        raise Refusal(Reason.BAD_SETTING, message) from None
    both = filter(None, (selection.options.get("keyword"), keyword))
    options = selection.options | {"keyword": " and ".join(f"({each})" for each in both)}
    commands = list(filter(matches, settings.command))
    return Selection(selection.paths, options), structs.replace(settings, command=commands)


def make_inputs(repo: Repo, files: SessionFiles, taken: Snapshot) -> Inputs:
    session = {*files.scripts(), *filter(Path.is_file, (files.root / FOLDER).glob("*"))}
    session_files = sorted(path.relative_to(repo.top).as_posix() for path in session - {files.log})
    ignored = repo.ignored()
    for path, _, inner in submodules(repo, "HEAD") if taken.submodules else ():
        untracked = inner.fields("ls-files", "-z", "-o", "--directory") if inner else []
        ignored += [f"{path}/{name}" for name in untracked]
    # What a committed link leads to is as untracked as an ignored file.
    ignored += (path for path in taken.links if is_unsafe_link(repo.top, path))
    return Inputs(ignored, taken.left_out, session_files)
