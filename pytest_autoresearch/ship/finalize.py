"""Plan the branches, have the referee judge each, and only then create them, all at once."""

from collections.abc import Callable, Sequence

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.repo.branches import branch_names, commit_tree, create_branches
from pytest_autoresearch.repo.git import Repo
from pytest_autoresearch.ship.groups import Group
from pytest_autoresearch.ship.history import History, read_history
from pytest_autoresearch.ship.judge import Judge
from pytest_autoresearch.ship.names import default_title, free_names
from pytest_autoresearch.ship.plan import Plan, make_plan
from pytest_autoresearch.ship.wording import commit_message
from pytest_autoresearch.text import some


def finalize(
    files: SessionFiles,
    session: Session,
    wanted: Sequence[Group],
    *,
    dry_run: bool,
    progress: Callable[[str], object],
) -> Entry:
    """Returns the object of `finalize --json`."""
    repo = Repo(files.root)
    history = read_history(repo, session)
    plan = make_plan(repo, history, wanted)
    branches = _describe(repo, session, plan)
    judge = Judge(files, session, repo, history.start)
    latest = [session.run(part.group.runs[-1]) for part in plan.parts]
    last = max(latest, key=lambda run: run.number)
    whole = judge.planned(last)
    for branch, run in zip(branches, latest, strict=True):
        branch |= judge.planned(run)
    if not dry_run:
        progress("Gating and measuring the whole")
        whole = judge.measure(plan.whole, last)
        commits = {}
        for part, branch, run in zip(plan.parts, branches, latest, strict=True):
            if part.tree == plan.whole:
                branch |= whole
            else:
                progress(f"Gating and measuring {branch['name']}")
                branch |= judge.measure(part.tree, run)
            if branch["status"] == "fails" and whole["status"] != "fails":
                branch["status"] = "depends"
            subject = part.group.title or f"perf(autoresearch): {branch['title']}"
            message = commit_message(branch, subject, history.start, session)
            branch["commit"] = commit_tree(repo, part.tree, history.start, message)
            commits[branch["name"]] = branch["commit"]
        create_branches(repo, commits)
    return {
        "branches": branches,
        "whole": whole,
        "base": history.start,
        "final": history.final,
        "left_out": plan.left_out,
        "warnings": _warnings(history, plan, whole, judge.skipped) + session.warnings,
    }


def _describe(repo: Repo, session: Session, plan: Plan) -> list[Entry]:
    titles = [
        part.group.title or default_title([session.run(run) for run in part.group.runs])
        for part in plan.parts
    ]
    names = free_names(session.segment.name, titles, branch_names(repo))
    return [
        {"name": name, "title": title, "runs": list(part.group.runs), "files": part.files}
        | {"mixed_files": part.mixed, "commit": None}
        for name, title, part in zip(names, titles, plan.parts, strict=True)
    ]


def _warnings(history: History, plan: Plan, whole: Entry, skipped: list[str]) -> list[str]:
    found = []
    for runs, why in (
        (history.lost, "no longer in the branch's history"),
        (plan.undone, "undone by later commits"),
    ):
        if runs:
            found.append(f"Kept runs in no branch, as they are {why}: {some(map(str, runs), 30)}.")
    if skipped:
        found.append(
            f"Guards and checks that were skipped, as {history.start[:7]} itself does not pass "
            f"them: {some((f'`{line}`' for line in skipped), 10)}."
        )
    if whole["status"] == "fails" and plan.left_out:
        found.append(
            "The kept runs fail without your own commits. Merge those first, and rebase the "
            "branches onto them."
        )
    return found
