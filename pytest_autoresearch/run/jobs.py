"""Turn pytest's configuration and the working tree into a job's rules and inputs."""

import os
from pathlib import Path

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import TIMEOUT_WITHOUT_BASELINE, TOP, Inputs, Rules
from pytest_autoresearch.model.kinds import FOLDER
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.referee.pinning import digests
from pytest_autoresearch.run.invocation import Invocation
from pytest_autoresearch.sides.imports import roots_among
from pytest_autoresearch.workspace.snapshot import Snapshot

_LEAST_TIMEOUT, _TIMEOUT_FACTOR = 60.0, 10


def make_rules(
    invocation: Invocation, settings: Settings, top: Path, tracked: list[str], baseline: Pins
) -> Rules:
    """`top` is that of the tree which pytest was started in. The rules are not held to pins."""
    files = SessionFiles.at(invocation.rootdir)

    def relative(path: Path) -> str:
        return "/".join(path.relative_to(top).parts) if path.is_relative_to(top) else str(path)

    def portable(arg: str) -> str:
        flag, equals, value = arg.partition("=") if arg.startswith("-") else ("", "", arg)
        real = Path(os.path.realpath(value))
        is_inside = os.path.isabs(value) and real.is_relative_to(top)
        return f"{flag}{equals}{TOP}/{relative(real)}" if is_inside else arg

    if settings.score_pattern and not files.measure.is_file():
        message = f"autoresearch_score_pattern reads the output of {files.measure}. Add that."
        raise Refusal(Reason.BAD_SETTING, message)
    inifile = relative(invocation.inifile) if invocation.inifile else None
    configuration = invocation.gate_options()
    if inifile and inifile not in tracked:
        configuration["the untracked configuration file's digest"] = digests(top, [inifile])[
            inifile
        ]
    usual = max(_LEAST_TIMEOUT, _TIMEOUT_FACTOR * baseline.seconds)
    return Rules(
        settings=settings,
        root=f"{relative(invocation.rootdir)}/".lstrip("/"),
        folder=relative(invocation.cwd),
        inifile=inifile,
        args=list(map(portable, invocation.args)),
        plugins=invocation.plugins(),
        test_names=list(invocation.ini("python_files")),
        import_roots=roots_among(invocation.import_path, [str(top)]),
        measure_script=relative(files.measure) if files.measure.is_file() else None,
        checks_script=relative(files.checks) if files.checks.is_file() else None,
        scripts=digests(top, map(relative, files.scripts())),
        options=invocation.judging_options(),
        configuration=configuration,
        accept_neutral=invocation.options.autoresearch_accept_neutral,
        timeout=settings.timeout or (usual if baseline.settings else TIMEOUT_WITHOUT_BASELINE),
    )


def make_inputs(repo: Repo, files: SessionFiles, taken: Snapshot) -> Inputs:
    session = {*files.scripts(), *filter(Path.is_file, (files.root / FOLDER).glob("*"))}
    session_files = sorted(path.relative_to(repo.top).as_posix() for path in session - {files.log})
    return Inputs(repo.ignored(), taken.left_out, taken.submodules, session_files)
