"""The `after_run` hook for the merge queue, whose gates are gone by the time a run is logged."""

from contextlib import closing
from pathlib import Path

from pytest_autoresearch.measure.launcher import Launcher
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Label
from pytest_autoresearch.model.samples import CANDIDATE
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.referee.gate_process import Gate
from pytest_autoresearch.run.context import RunContext
from pytest_autoresearch.sides.imports import Imports
from pytest_autoresearch.sides.tree import Project, Tree
from pytest_autoresearch.values import Result, Run


def call_after_run(
    context: RunContext, label: Label, result: Result, children: Children, scratch: Path
) -> str | None:
    """In a pytest process of its own, in the user's checkout. Returns what went wrong."""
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
