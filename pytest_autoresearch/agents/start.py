"""Start a session, or take up the one that is there: branch, baseline and document."""

import shlex
from collections.abc import Callable, Mapping, Sequence

from pytest_autoresearch.agents import configured, discovery, facts, hot_spots, prompt
from pytest_autoresearch.client import ask_referee
from pytest_autoresearch.errors import AutoresearchError
from pytest_autoresearch.journal import log, runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.rules import users_own
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.processes import Children, describe_exit
from pytest_autoresearch.repo import session_branch, snapshot
from pytest_autoresearch.repo.git import Repo
from pytest_autoresearch.text import one_line, some

Say = Callable[[str], object]


def initialise(
    files: SessionFiles, goal: str, settings: Mapping[str, str], children: Children, say: Say
) -> Session:
    goal = one_line(goal)
    if not goal:
        raise AutoresearchError("The goal is empty. Say in a few words what should improve.")
    runtime.require_no_loop(files)
    repo, session = Repo(files.root), Session(files.log)
    repo.require_settled()
    require_clean(repo, session)
    configured.refuse_conflicts(files.root, settings)
    previous = repo.branch()
    branch = _branch_to_resume(repo, session) or session_branch.name_for(repo, goal)
    is_new = not session_branch.exists(repo, branch)
    if session.recorded:
        say(f"Resuming the session in {files.log}.")
        if settings or session.segment.name != goal:
            say("Its goal and settings stay as they are. `autoresearch clear` ends it.")
        flags = []
    else:
        defaults = {"objective": goal, **settings}
        if "benchmarks" not in defaults:
            defaults |= _discover(files, repo, children, say)
        flags = [f"--autoresearch-default={name}={value}" for name, value in defaults.items()]

    if branch != previous:
        session_branch.enter(repo, branch)
    try:
        if not is_recorded(repo, session):
            say("Running the tests and recording the baseline.")
            session = record_baseline(files, children, flags)
    except BaseException:
        if is_new:
            session_branch.abandon(repo, branch, previous)
        raise
    if session.branch != branch:
        log.append(files.log, {"type": "init", "branch": branch, "timestamp": log.now()})
    prompt.create(files, session, goal)
    hot_spots.bring_up_to_date(files, children, repo.head())
    say(f"Branch: {branch}")
    for line in (*facts.metric(session)[:2], facts.standing(session.segment)):
        say(line)
    return session


def pending_changes(repo: Repo, session: Session) -> list[str]:
    """Until a baseline of HEAD pins them, all untracked files are the user's own."""
    if not is_recorded(repo, session):
        return snapshot.take(repo, lambda _: True).paths
    return snapshot.take(repo, users_own(session).__contains__).paths


def require_clean(repo: Repo, session: Session) -> None:
    if changed := pending_changes(repo, session):
        judged = ", or have them judged with `pytest --autoresearch`" if session.recorded else ""
        raise AutoresearchError(
            f"There are uncommitted changes in {some(changed)}. Commit or stash them first{judged}."
        )


def is_recorded(repo: Repo, session: Session) -> bool:
    return session.recorded is not None and session.recorded.entry["candidate"] == repo.head()


def record_baseline(files: SessionFiles, children: Children, flags: Sequence[str]) -> Session:
    answer = ask_referee(files, flags, children)
    entry = answer.entry or {
        "message": f"pytest ended with {describe_exit(answer.code)}.",
        "output": answer.tail,
    }
    if entry.get("reason") != "baseline":
        message = f"No baseline was recorded. {entry.get('message', '')}\n{entry.get('output', '')}"
        lacks_time = entry.get("reason") == "no_benchmarks" and "measures time" in message
        if lacks_time and (found := discovery.reporting_metrics(Repo(files.root), files.root)):
            message = (
                f"{message.strip()}\nTo improve what {some(found)} reports with `record_metric`, "
                "name it: `autoresearch init GOAL --metric NAME`."
            )
        raise AutoresearchError(message.strip())
    return Session(files.log)


def _branch_to_resume(repo: Repo, session: Session) -> str | None:
    if session.recorded is None:
        return None
    earlier = (run.entry.get("branch") for run in reversed(session.runs))
    for branch in (repo.branch(), session.branch, *earlier):
        if str(branch).startswith(session_branch.PREFIX):
            return str(branch) if session_branch.exists(repo, str(branch)) else None
    return None


def _discover(files: SessionFiles, repo: Repo, children: Children, say: Say) -> dict[str, str]:
    chosen, broken = discovery.find_benchmarks(repo, files.root, children)
    if broken:
        say(f"Left out, since pytest collects no test from them: {some(broken, 10)}.")
    return {"benchmarks": shlex.join(chosen)} if chosen else {}
