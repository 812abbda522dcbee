"""What follows a verdict in the project's own processes: a build, result files and hooks."""

from contextlib import closing
from pathlib import Path

from pytest_autoresearch.journal.records import Judged, RunRecord
from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.model.errors import Failure, Refusal
from pytest_autoresearch.model.job import Label
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.samples import CANDIDATE
from pytest_autoresearch.model.verdict import Measurement
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.referee.gate_process import Gate
from pytest_autoresearch.referee.resources import Resources
from pytest_autoresearch.run.context import RunContext
from pytest_autoresearch.sides.imports import Imports
from pytest_autoresearch.sides.tree import Project, Tree
from pytest_autoresearch.storage import Json
from pytest_autoresearch.values import Result, Run
from pytest_autoresearch.worker.protocol import EXPORT, Export


def conclude(
    context: RunContext, resources: Resources, record: Judged, found: Measurement
) -> list[str]:
    """The outcome stands whatever happens here. Returns what went wrong."""
    notes, flags = [], context.flags
    try:
        if isinstance(record, RunRecord) and record.status != Status.KEEP and not flags.dry_run:
            notes += _rebuild(resources, record.files)
        if resources.gate and record.reason != Reason.INTERRUPTED:
            if found.pairs and (path := flags.benchmark_json):
                timed = (each for each in found.measured if each.id in found.seconds)
                described = {each.id: each.description for each in timed if each.description}
                export = Export(str(path), _commit_info(context, record), described, found.seconds)
                resources.gate.call(EXPORT, export)
            resources.gate.call_after_run(
                record.as_result(record.status, record.reason, record.message)
            )
    except Refusal as refusal:
        notes.append(" ".join([str(refusal), *refusal.output.strip().splitlines()[-1:]]))
    except (KeyboardInterrupt, OSError):
        notes.append("What follows the verdict, such as a build or a hook, was cut short.")
    return notes


def _rebuild(resources: Resources, reverted: list[str]) -> list[str]:
    try:
        if sides := resources.sides:
            sides.checkout(reverted)
            if sides.is_built:
                sides.gate_writes.after_gate()
    except Failure as failure:
        return [f"Build the working tree again by hand. {failure}"]
    return []


def _commit_info(context: RunContext, record: Judged) -> Json:
    """The commit that was measured, in pytest-benchmark's words."""
    taken, flags = context.snapshot, context.flags
    named = flags.candidate
    is_saved = isinstance(record, RunRecord) and not flags.dry_run
    commit = record.candidate if isinstance(record, RunRecord) else named or taken.head
    facts = context.repo.run(
        "log", "-1", "--no-show-signature", "--format=%H %cI %aI", commit, "--"
    )
    sha, time, author_time = facts.split()
    return {
        "id": sha,
        "time": time,
        "author_time": author_time,
        "dirty": bool(taken.changes) and not (named or is_saved),
        "branch": named or taken.branch or "(detached head)",
    }


def call_after_run(
    context: RunContext, label: Label, result: Result, children: Children, scratch: Path
) -> str | None:
    """For the merge queue, whose gates are gone by now. Returns what went wrong."""
    repo, rules, taken = context.repo, context.rules, context.snapshot
    checkouts = [str(repo.top)]
    project = Project(rules, checkouts, Imports.find(checkouts, rules, taken.tracked), scratch)
    tree = Tree(project, CANDIDATE, repo.top)
    facts = (label.kind, label.number, label.description, tree.rootdir, taken.head)
    run = Run(*facts, tuple(taken.paths), label.dry_run)
    try:
        with (
            closing(Launcher(children, project, None)) as launcher,
            closing(Gate(tree, launcher, run, only=[])) as gate,
        ):
            if "after_run" not in (report := gate.wait()).hooks and report.fault:
                return f"pytest_autoresearch_after_run was not called. {report.fault.message}"
            gate.call("after_run", result)
    except Refusal as refusal:
        return " ".join([str(refusal), *refusal.output.strip().splitlines()[-1:]])
    return None
