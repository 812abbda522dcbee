"""Plan the branches, have the referee judge each, and only then create them, all at once."""

import math
from collections.abc import Callable, Sequence

from pytest_autoresearch.finalize.groups import Group
from pytest_autoresearch.finalize.history import History, read_history
from pytest_autoresearch.finalize.measuring import MEASUREMENT_KEYS, BranchMeter, planned
from pytest_autoresearch.finalize.names import default_title, free_names
from pytest_autoresearch.finalize.plan import Part, Plan, make_plan, moved_onto
from pytest_autoresearch.finalize.steps import trees_by_run
from pytest_autoresearch.finalize.trimming import Keep, Trimmed, trimmed
from pytest_autoresearch.finalize.wording import commit_message, pull_request
from pytest_autoresearch.git.branches import branch_names, commit_tree, create_branches
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import UNLISTED, SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.testfiles import looks_like_a_test
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee.resources import open_resources
from pytest_autoresearch.storage import Json, write_atomically
from pytest_autoresearch.text import one_line, some


def finalize(
    files: SessionFiles,
    session: Session,
    wanted: Sequence[Group],
    *,
    onto: str | None,
    trims: bool,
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
    drafts = [_Draft(repo, session, history, base, part) for part in plan.parts]
    last = session.run(max(history.kept))
    whole, skipped = planned(session, last), list[str]()
    _name(repo, session, drafts)  # So that a name which is in the way is told before any wait.
    if not dry_run:
        with open_resources(repo, "`autoresearch finalize`") as resources:
            meter = BranchMeter(files, session, resources, base, history.final)
            for draft in drafts:
                draft.measure(meter, trims, progress)
            whole = _whole(repo, plan, drafts, lambda tree: meter.measure(tree, last), progress)
        skipped = meter.skipped
        _name(repo, session, drafts)
        for draft in drafts:
            if draft.facts["status"] == "fails" and whole["status"] != "fails":
                draft.facts["status"] = "depends"
            draft.commit(files, meter.lends_benchmarks(draft.tree))
        repo.hide_from_status(UNLISTED)
        create_branches(repo, {draft.facts["name"]: draft.facts["commit"] for draft in drafts})
    return {
        "branches": [draft.facts for draft in drafts],
        "whole": whole,
        "base": base,
        "final": history.final,
        "left_out": plan.left_out,
        "warnings": _warnings(history, plan, whole, skipped) + session.warnings,
    }


class _Draft:
    """One branch before it is made. Its `facts` are what `--json` has of it."""

    def __init__(
        self, repo: Repo, session: Session, history: History, base: str, part: Part
    ) -> None:
        self._repo, self._session, self._history, self._base = repo, session, history, base
        self.part, self._runs = part, list(map(session.run, part.group.runs))
        self._like = self._runs[-1] if self._runs else session.run(max(history.kept))
        title = part.group.title or default_title(self._runs, session.segment.metric)
        self.facts: Json = {"name": "", "title": title, "runs": list(part.group.runs)}
        self.facts |= {"mixed_files": part.mixed, "commit": None, "body": None}
        self.facts |= planned(session, self._like)
        self._ship(Trimmed(part.tree, []))

    def _ship(self, version: Trimmed) -> None:
        self.tree = version.tree
        lines = self._repo.fields("diff", "-z", "--numstat", "--no-renames", self._base, self.tree)
        rows = [line.replace("-\t", "0\t", 2).split("\t", 2) for line in lines]
        code = [row for row in rows if not looks_like_a_test(row[2])] or rows
        self.facts |= {"files": [row[2] for row in rows], "dropped": version.dropped}
        self.facts |= {
            "added": sum(int(r[0]) for r in code),
            "removed": sum(int(r[1]) for r in code),
        }

    @property
    def gain_a_line(self) -> float:
        """Until it is measured, by its runs' own figures."""
        facts = self.facts
        if facts["status"] == "planned":
            ratio = math.prod(run.record.ratio or 1 for run in self._runs)
        else:
            ratio = (facts["ratio"] or 1) if facts["status"] == "improved" else 1
        return abs(math.log(ratio)) / max(1, int(facts["added"] + facts["removed"]))

    def measure(self, meter: BranchMeter, trims: bool, progress: Callable[[str], object]) -> None:
        title, whole = one_line(self.facts["title"]), self.part.tree
        progress(f"Gating and measuring: {title}")
        self.facts |= meter.measure(whole, self._like)
        if not (trims and self.facts["status"] == "improved" and meter.is_cheap(self._like)):
            return

        def trial(tree: str) -> Verdict | None:
            progress("Trying it with less")
            return meter.holds_its_gain(whole, tree, self._like)

        keeps = (
            Keep(self._history.kept[run.number], run.record.reason == Reason.NEUTRAL)
            for run in self._runs
        )
        if (less := trimmed(self._repo, self._base, whole, keeps, trial)).dropped:
            progress("Gating and measuring what is left")
            if (measured := meter.measure(less.tree, self._like))["status"] == "improved":
                self.facts |= measured
                self._ship(less)

    def commit(self, files: SessionFiles, lent: str | None) -> None:
        repo, facts, tip = self._repo, self.facts, self._base
        versions = (self._base, self.part.tree, self.tree)
        trees = trees_by_run(repo, self._history, facts["runs"], *versions) if self._runs else {}
        runs = list(map(self._session.run, trees))
        for run, tree in zip(runs, trees.values(), strict=True):
            subject = self.part.group.title if len(runs) == 1 else ""
            message = commit_message(
                run, subject, self._session, facts if run is runs[-1] else None
            )
            tip = commit_tree(repo, tree, tip, message)
        facts["commit"] = tip if runs else commit_tree(repo, self.tree, tip, f"{facts['title']}\n")
        path = files.runtime / "pull-requests" / f"{facts['name'].partition('/')[2]}.md"
        write_atomically(path, pull_request(facts, runs, self._base, lent, self._session))
        facts["body"] = str(path)


def _name(repo: Repo, session: Session, drafts: list[_Draft]) -> None:
    """Numbered by what they gain for each line that a reviewer has to read."""
    drafts.sort(key=lambda draft: -draft.gain_a_line)
    titles = [draft.facts["title"] for draft in drafts]
    for draft, name in zip(
        drafts, free_names(session.segment.name, titles, branch_names(repo)), strict=True
    ):
        draft.facts["name"] = name


def _whole(
    repo: Repo,
    plan: Plan,
    drafts: list[_Draft],
    measure: Callable[[str], Json],
    progress: Callable[[str], object],
) -> Json:
    trims = (change for draft in drafts for change in repo.changes(draft.part.tree, draft.tree))
    tree = repo.edit_tree(plan.whole, {change.path: change.new for change in trims})
    for draft in drafts:
        if draft.tree == tree:
            return {key: draft.facts[key] for key in MEASUREMENT_KEYS}
    progress("Gating and measuring all together")
    return measure(tree)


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
