"""Plan the branches, have the referee judge each, and only then create them, all at once."""

from collections.abc import Callable, Sequence

from pytest_autoresearch.finalize.groups import Group
from pytest_autoresearch.finalize.history import History, read_history
from pytest_autoresearch.finalize.measuring import BranchMeter, planned
from pytest_autoresearch.finalize.names import default_title, free_names
from pytest_autoresearch.finalize.plan import Plan, make_plan, moved_onto
from pytest_autoresearch.finalize.wording import commit_message, pull_request
from pytest_autoresearch.git.branches import branch_names, commit_tree, create_branches
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import UNLISTED, SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.referee.resources import open_resources
from pytest_autoresearch.storage import Json, write_atomically
from pytest_autoresearch.text import some


def finalize(
    files: SessionFiles,
    session: Session,
    wanted: Sequence[Group],
    *,
    onto: str | None,
    dry_run: bool,
    progress: Callable[[str], object],
) -> Json:
    """Returns the object of `finalize --json`."""
    repo = Repo(files.root)
    history = read_history(repo, session)
    plan = make_plan(repo, history, wanted)
    base = history.start
    if onto is not None:
        if not (base := repo.resolve(onto) or ""):
            raise AutoresearchError(f"--onto {onto} is not a commit here. `git fetch` it first.")
        plan = moved_onto(repo, plan, history.start, base)
    branches = _describe(repo, session, plan)
    last = session.run(max(history.kept))
    latest = [session.run(part.group.runs[-1]) if part.group.runs else last for part in plan.parts]
    whole = planned(session, last)
    for branch, run in zip(branches, latest, strict=True):
        branch |= planned(session, run)
    skipped: list[str] = []
    if not dry_run:
        with open_resources(repo, "`autoresearch finalize`") as resources:
            meter = BranchMeter(files, session, resources, base)
            progress("Gating and measuring the whole")
            whole = meter.measure(plan.whole, last)
            commits = {}
            for part, branch, run in zip(plan.parts, branches, latest, strict=True):
                if part.tree == plan.whole:
                    branch |= whole
                else:
                    progress(f"Gating and measuring {branch['name']}")
                    branch |= meter.measure(part.tree, run)
                if branch["status"] == "fails" and whole["status"] != "fails":
                    branch["status"] = "depends"
                subject = part.group.title or f"perf(autoresearch): {branch['title']}"
                message = commit_message(branch, subject, base, session)
                branch["commit"] = commit_tree(repo, part.tree, base, message)
                commits[branch["name"]] = branch["commit"]
        skipped = meter.skipped
        for branch in branches:
            path = files.runtime / "pull-requests" / f"{branch['name'].partition('/')[2]}.md"
            write_atomically(path, pull_request(branch, base, session))
            branch["body"] = str(path)
        repo.hide_from_status(UNLISTED)
        create_branches(repo, commits)
    return {
        "branches": branches,
        "whole": whole,
        "base": base,
        "final": history.final,
        "left_out": plan.left_out,
        "warnings": _warnings(history, plan, whole, skipped) + session.warnings,
    }


def _describe(repo: Repo, session: Session, plan: Plan) -> list[Json]:
    titles = [
        part.group.title
        or default_title([session.run(run) for run in part.group.runs], session.segment.metric)
        for part in plan.parts
    ]
    names = free_names(session.segment.name, titles, branch_names(repo))
    return [
        {"name": name, "title": title, "runs": list(part.group.runs), "files": part.files}
        | {"mixed_files": part.mixed, "commit": None, "body": None}
        for name, title, part in zip(names, titles, plan.parts, strict=True)
    ]


def _warnings(history: History, plan: Plan, whole: Json, skipped: list[str]) -> list[str]:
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
