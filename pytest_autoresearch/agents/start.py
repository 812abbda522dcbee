"""Start a session, or take up the one that is there: branch, baseline and document."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pytest_autoresearch.agents import discovery, facts, first_benchmarks, hot_spots, prompt
from pytest_autoresearch.agents.pytest_run import run_pytest
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal import log, runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Init, Judged
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.journal.standing import read_session
from pytest_autoresearch.model import draft
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.settings import BY_NOISE, parse
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.text import one_line, some
from pytest_autoresearch.workspace import session_branch, snapshot

Say = Callable[[str], object]
_WHAT_TO_MEASURE = {"benchmarks", "command", "metric"}


def initialise(
    files: SessionFiles,
    goal: str,
    settings: Mapping[str, str],
    children: Children,
    say: Say,
    pytest_args: Sequence[str] = (),
    recorded_command: str = "",
) -> Session:
    goal = one_line(goal)
    if not goal:
        raise AutoresearchError("The goal is empty. Say in a few words what should improve.")
    runtime.require_no_loop(files)
    repo, session = Repo(files.root), Session(files.log)
    repo.require_settled()
    is_open = not (session.recorded or settings.keys() & _WHAT_TO_MEASURE)
    if is_open:
        first_benchmarks.refuse_an_uncommitted_draft(files, repo)
    require_clean(repo, session)
    if recorded_command and (files.root / draft.MODULE).exists():
        say(f"Nothing is recorded, as {draft.MODULE} is there. To record anew, delete it.")
    elif recorded_command:
        raise AutoresearchError(
            first_benchmarks.write(files, repo, recorded_command, [], settings, say)
        )
    refuse_conflicts(files.root, settings)
    previous = repo.branch()
    branch = _branch_to_resume(repo, session) or session_branch.name_for(repo, goal)
    is_new = not session_branch.exists(repo, branch)
    if session.recorded:
        say(f"Resuming the session in {files.log}.")
        if settings or session.segment.name != goal:
            say("Its goal and settings stay as they are. `autoresearch clear` ends it.")
        flags = []
    else:
        defaults = {"objective": goal, "min_effect": BY_NOISE, **settings}
        if not defaults.keys() & {"benchmarks", "command"}:
            defaults |= _discover(files, repo, children, say)
        flags = [f"--autoresearch-default={name}={value}" for name, value in defaults.items()]

    if branch != previous:
        session_branch.enter(repo, branch)
    try:
        if session.commit != repo.head():
            say("Running the tests and recording the baseline.")
            session = record_baseline(files, children, [*flags, *pytest_args], say)
    except BaseException as error:
        if is_new:
            session_branch.abandon(repo, branch, previous)
        if is_open and isinstance(error, Refusal) and error.reason == Reason.NO_BENCHMARKS:
            cause, _, other_ways = str(error).partition("\n")
            say(f"The project has no benchmarks. {other_ways}\n")
            try:
                told = first_benchmarks.write(files, repo, "", pytest_args, settings, say)
            except AutoresearchError as failure:
                told = f"{cause} {failure}"
            raise AutoresearchError(told) from None
        raise
    if session.branch != branch:
        log.append(files.log, Init(branch=branch))
    prompt.create(files, session, goal)
    hot_spots.bring_up_to_date(files, children, repo.head())
    say(f"Branch: {branch}")
    notes = session.last_baseline.record.notes if session.last_baseline else []
    standing = facts.standing(read_session(files).segment)
    for line in (*facts.metric(session)[:2], standing, *notes):
        say(line)
    return session


def pending_changes(repo: Repo, session: Session) -> list[str]:
    """Until a baseline of HEAD pins them, all untracked files are the user's own."""
    if session.commit != repo.head():
        return snapshot.take(repo, lambda _: True).paths
    return snapshot.take(repo, session.pinned.users_own.__contains__).paths


def require_clean(repo: Repo, session: Session) -> None:
    if changed := pending_changes(repo, session):
        judged = ", or have them judged with `pytest --autoresearch`" if session.recorded else ""
        raise AutoresearchError(
            f"There are uncommitted changes in {some(changed)}. Commit or stash them first{judged}."
        )


def require_branch(repo: Repo) -> str:
    repo.require_settled()
    if branch := repo.branch():
        return branch
    raise AutoresearchError(
        "HEAD is detached, and the keeps need a branch. `autoresearch init GOAL` makes one."
    )


def refuse_conflicts(root: Path, given: Mapping[str, str]) -> None:
    """The settings in pytest's configuration file win over those given to `init`."""
    if not given:
        return
    from pytest_autoresearch.run.configuration import read_configuration

    configuration = read_configuration(root)
    written = configuration.written
    # Parsed, since `2%` and `2.0%` are no conflict.
    wanted, actual = parse({**written, **given}), parse({**given, **written})
    conflicts = [
        f"autoresearch_{name} is `{one_line(str(written[name]))}`, not `{one_line(value)}`"
        for name, value in given.items()
        if name in written and getattr(wanted, name) != getattr(actual, name)
    ]
    if conflicts:
        raise AutoresearchError(
            f"In {configuration.inifile}, {'; '.join(conflicts)}. That file wins over the options "
            "of `init`, so nothing was done. Change the file and commit it, or leave the option "
            "out."
        )


def record_baseline(
    files: SessionFiles, children: Children, flags: Sequence[str], say: Say
) -> Session:
    def pass_on_progress(line: str) -> None:
        if line.startswith("autoresearch: "):
            say(line)

    record, finished = run_pytest(files, flags, children, on_line=pass_on_progress)
    record = record or Judged(message=f"pytest ended with {finished.how}.", output=finished.tail)
    if record.reason != Reason.BASELINE:
        said = f"No baseline was recorded. {record.message}\n{record.output}".strip()
        init = f"{facts.own_command(files.root)} init "
        raise Refusal(
            Reason(record.reason or Reason.ERROR), said.replace("autoresearch init ", init)
        )
    return Session(files.log)


def _branch_to_resume(repo: Repo, session: Session) -> str | None:
    if session.recorded is None:
        return None
    earlier = (run.record.branch for run in reversed(session.runs))
    for branch in (repo.branch(), session.branch, *earlier):
        if str(branch).startswith(session_branch.PREFIX):
            return str(branch) if session_branch.exists(repo, str(branch)) else None
    return None


def _discover(files: SessionFiles, repo: Repo, children: Children, say: Say) -> dict[str, str]:
    chosen, broken = discovery.find_benchmarks(repo, files.root, children)
    if broken:
        say(f"Left out, since pytest collects no test from them: {some(broken, 10)}.")
    return {"benchmarks": shlex.join(chosen)} if chosen else {}
