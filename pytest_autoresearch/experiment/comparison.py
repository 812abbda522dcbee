"""Compare with a commit that needs no baseline, using the candidate's tests on both sides."""

from contextlib import suppress

from pytest_autoresearch.errors import Failure, Refusal
from pytest_autoresearch.experiment import blame, entries, judging
from pytest_autoresearch.experiment.gate import Gate
from pytest_autoresearch.experiment.lenient_imports import tolerating_new_imports
from pytest_autoresearch.experiment.referee import Referee
from pytest_autoresearch.experiment.stage import Stage
from pytest_autoresearch.experiment.trial import KEPT_FOR
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.measure.compare import Outcome, measure, new_seed
from pytest_autoresearch.measure.meter import Meter
from pytest_autoresearch.measure.pairing import Selection, open_pair
from pytest_autoresearch.repo.git import ABSENT, GITLINK, SYMLINK, Blob, Change, Repo
from pytest_autoresearch.text import count, some


def against_base(stage: Stage, base: str, candidate: str | None) -> Entry:
    """The CI gate. `candidate` is a commit to judge in place of the working tree."""
    fields = _compare(stage, base, candidate, is_comparison=True)
    verdict = stage.outcome.verdict if stage.outcome else None
    if "status" not in fields:
        regressed = verdict is not None and verdict.reason == "regression"
        fields["status"] = "regression" if regressed else "pass"
        fields["open"] = verdict is not None and verdict.reason == "open"
        fields["improved"] = verdict is not None and verdict.improved
    head = candidate or stage.snapshot.head
    return {
        "type": "comparison",
        "regression": fields["status"] == "regression",
        "base": base,
        "commit": head[:7],
        **fields,
    }


def rehearse(stage: Stage) -> Entry:
    """A dry run without a baseline: what an experiment would have come to."""
    fields = _compare(stage, stage.snapshot.head, None, is_comparison=False)
    if "status" not in fields:
        verdict = stage.outcome.verdict if stage.outcome else None
        fields["reason"] = verdict.reason if verdict else "inconclusive"
        fields["status"] = "keep" if fields["reason"] in KEPT_FOR else "discard"
    return stage.run_entry("", fields)


def _compare(stage: Stage, base: str, candidate: str | None, is_comparison: bool) -> Entry:
    repo = stage.repo
    tree = repo.tree_of(candidate) if candidate else stage.snapshot.tree
    changes = repo.changes(base, tree)
    if moved := [
        change.path for change in changes if change.new.mode == GITLINK == change.old.mode
    ]:
        stage.notes.append(f"Both sides use the submodule {some(moved)} as it is checked out now.")
    stage.require_buildable(changes)
    stage.announce("comparison" if is_comparison else "experiment", base, [c.path for c in changes])
    stage.lay_out({"base": repo.tree_of(base), "candidate": tree})
    try:
        if candidate:
            gate = stage.start_gate(stage.side("candidate"))
        else:
            gate = judging.gate_in_checkout(stage, changes)
        # In CI a red gate is red, whoever is to blame.
        blame.require_green(stage, gate, has_base=not is_comparison)
        selection = stage.selection()
        removed = _share_referee(stage, gate, base, changes, selection)
        rule = stage.rule(is_comparison)
        outcome = stage.keep_outcome(judging.compare(stage, selection, rule, may_be_new=True))
        if outcome.meter.new and getattr(stage.invocation.options, "benchmark_json", None):
            _time_new_benchmarks(stage, outcome)
    except Failure as failure:
        return entries.NOT_MEASURED | judging.failed(failure)
    new = outcome.meter.new
    for tests, what in ((new, "new, which the base cannot run"), (removed, "removed")):
        if tests:
            stage.notes.append(f"{count(len(tests), 'benchmark')} {what}: {some(tests, 10)}.")
    return entries.measured(outcome) | {
        "message": _message(stage, outcome),
        "new": new,
        "removed": removed,
    }


def _time_new_benchmarks(stage: Stage, outcome: Outcome) -> None:
    """They have no verdict, but a dashboard wants their first figures."""
    meter = outcome.meter
    alone = Meter(stage.tools, meter.sides[-1:], Selection.of(meter.new))
    with suppress(Refusal):  # None of them has the metric.
        measure(alone, outcome.rule, stage.progress)
    meter.descriptions |= alone.descriptions
    meter.candidate_seconds |= alone.candidate_seconds


def _message(stage: Stage, outcome: Outcome) -> str:
    if outcome.verdict:
        return entries.explain(outcome, stage.settings)
    return "Warning: nothing was compared, because the base can run none of the benchmarks."


def _share_referee(
    stage: Stage, gate: Gate, base: str, changes: list[Change], selection: Selection
) -> list[str]:
    """Give the base the candidate's tests. Returns the benchmarks that only the base has."""
    named = {path.partition("::")[0] for path in selection.paths if ".py" in path}
    referee = Referee(stage, gate.test_modules | named, [*stage.snapshot.tracked, *named])
    touched = [
        change
        for change in changes
        if referee.covers(change.path) or referee.is_named_as_test(change.path)
    ]
    if not touched:
        return []
    before = [
        change.path.removeprefix(stage.prefix)
        for change in touched
        if change.old.mode != ABSENT
        and change.path.startswith(stage.prefix)
        and (
            referee.is_named_as_test(change.path) or change.path.removeprefix(stage.prefix) in named
        )
    ]
    gone = _benchmarks_in(stage, "base", before) - _benchmarks_in(stage, "candidate", before)
    tree = stage.repo.edit_tree(base, {c.path: _for_base(stage.repo, c) for c in touched})
    stage.lay_out({"base": tree})
    return sorted(gone)


def _for_base(repo: Repo, change: Change) -> Blob:
    if not change.path.endswith(".py") or change.new.mode in (ABSENT, SYMLINK):
        return change.new
    old = b"" if change.old.mode == ABSENT else repo.raw("cat-file", "blob", change.old.sha)
    source = tolerating_new_imports(old, repo.raw("cat-file", "blob", change.new.sha))
    return Blob(change.new.mode, repo.run("hash-object", "-w", "--stdin", stdin=source))


def _benchmarks_in(stage: Stage, name: str, files: list[str]) -> set[str]:
    if not files:
        return set()
    try:
        with open_pair(
            stage.tools.launcher, [stage.side(name)], Selection(files), new_seed()
        ) as pair:
            pair.finish()
            return set(pair.collected[0])
    except Failure:
        return set()  # The comparison itself reports a side that cannot run.
