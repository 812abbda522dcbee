"""Plan the branches, have the referee judge each, and only then create them, all at once."""

from collections.abc import Callable, Sequence

from pytest_autoresearch.client import ask_referee
from pytest_autoresearch.errors import AutoresearchError
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.processes import Children, describe_exit
from pytest_autoresearch.repo.branches import branch_names, commit_tree, create_branches
from pytest_autoresearch.repo.git import Repo
from pytest_autoresearch.ship.groups import Group
from pytest_autoresearch.ship.history import History, read_history
from pytest_autoresearch.ship.names import default_title, free_names
from pytest_autoresearch.ship.plan import Plan, make_plan
from pytest_autoresearch.ship.wording import commit_message
from pytest_autoresearch.text import some

_FIGURES = ("ratio", "interval", "delta", "delta_interval", "message")
_PLANNED: Entry = {"status": "planned", "unconfirmed": False, **dict.fromkeys(_FIGURES)}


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
    whole = _PLANNED
    if not dry_run:
        judge = _Judge(files, repo, history.start)
        progress("Gating and measuring the whole")
        whole = judge(plan.whole)
        commits = {}
        for part, branch in zip(plan.parts, branches, strict=True):
            if part.tree == plan.whole:
                branch |= whole
            else:
                progress(f"Gating and measuring {branch['name']}")
                branch |= judge(part.tree)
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
        "warnings": _warnings(history, plan, whole) + session.warnings,
    }


def _describe(repo: Repo, session: Session, plan: Plan) -> list[Entry]:
    titles = [
        part.group.title or default_title([session.run(run) for run in part.group.runs])
        for part in plan.parts
    ]
    names = free_names(session.segment.name, titles, branch_names(repo))
    return [
        {"name": name, "title": title, "runs": list(part.group.runs), "files": part.files}
        | {"mixed_files": part.mixed, "commit": None, **_PLANNED}
        for name, title, part in zip(names, titles, plan.parts, strict=True)
    ]


class _Judge:
    """Gates a tree and measures it against the start, in copies, logging nothing."""

    def __init__(self, files: SessionFiles, repo: Repo, start: str) -> None:
        self._files, self._repo, self._start = files, repo, start

    def __call__(self, tree: str) -> Entry:
        draft = commit_tree(self._repo, tree, self._start, "Draft of a review branch\n")
        flags = [f"--autoresearch-base={self._start}", f"--autoresearch-candidate={draft}"]
        with Children() as children:
            answer = ask_referee(self._files, [*flags, "--autoresearch-dry-run"], children)
        entry = answer.entry
        if entry is None:
            raise AutoresearchError(
                f"No branch was made: pytest ended with {describe_exit(answer.code)} "
                f"before it could measure.\n{answer.tail}"
            )
        if entry["status"] == "refused":
            raise AutoresearchError(f"No branch was made. {entry['message']}")
        passed = "improved" if entry.get("improved") else "no_effect"
        status = {"pass": passed, "regression": "regression"}.get(entry["status"], "fails")
        figures = {key: entry.get(key) for key in _FIGURES}
        return {"status": status, "unconfirmed": bool(entry.get("unconfirmed")), **figures}


def _warnings(history: History, plan: Plan, whole: Entry) -> list[str]:
    found = []
    for runs, why in (
        (history.lost, "no longer in the branch's history"),
        (plan.undone, "undone by later commits"),
    ):
        if runs:
            found.append(f"Kept runs in no branch, as they are {why}: {some(map(str, runs), 30)}.")
    if whole["status"] == "fails" and plan.left_out:
        found.append(
            "The kept runs fail without your own commits. Merge those first, and rebase the "
            "branches onto them."
        )
    return found
