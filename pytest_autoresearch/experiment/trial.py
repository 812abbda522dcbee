"""An experiment: judge the working tree against HEAD, then commit or revert it."""

import time

from pytest_autoresearch.errors import Failure, Refusal
from pytest_autoresearch.experiment import blame, entries, judging, referee, settle
from pytest_autoresearch.experiment.gate import Gate
from pytest_autoresearch.experiment.stage import Stage
from pytest_autoresearch.journal import ideas
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.measure.compare import Outcome, compare_with_record
from pytest_autoresearch.measure.meter import Meter
from pytest_autoresearch.measure.pairing import Selection
from pytest_autoresearch.repo import candidates
from pytest_autoresearch.repo.snapshot import on_disk
from pytest_autoresearch.settings import TIME
from pytest_autoresearch.text import some

KEPT_FOR = ("improved", "neutral")


def experiment(stage: Stage) -> Entry:
    repo, taken, recorded = stage.repo, stage.snapshot, stage.session.recorded
    assert recorded
    name, dry_run = recorded.entry["session"], stage.invocation.dry_run
    referee.check_before_gate(stage)
    stage.require_buildable(taken.changes)
    stage.announce("experiment", taken.head, taken.paths)
    if dry_run:
        return _entry(stage, name, _judge(stage))

    # From here on the project's code runs, and may write to the very files that are the candidate.
    saved = candidates.ref_for(name, f"unjudged-{taken.fingerprint}")
    candidates.save(repo, saved, taken, "A candidate that was not judged to the end")
    as_found = on_disk(repo, taken.paths)
    try:
        entry = _entry(stage, name, _judge(stage))
    except (Refusal, KeyboardInterrupt):
        if on_disk(repo, taken.paths) == as_found:
            candidates.forget(repo, saved)
        else:
            stage.notes.append(f"The candidate as it was at the start is `{saved}`.")
        raise
    settle.settle(stage, entry, saved)
    stage.settled = entry
    if entry["status"] != "keep":
        if hint := entry["asi"].get("next_action_hint"):
            ideas.add_idea(stage.files.ideas, hint)
        try:
            stage.refresh_checkout(taken.changes)
        except Failure as failure:
            stage.notes.append(f"Build the working tree again by hand. {failure}")
    return entry


def _entry(stage: Stage, session_name: str, fields: Entry) -> Entry:
    fingerprint = stage.snapshot.fingerprint
    runs = reversed(stage.session.runs)
    twin = next((run for run in runs if run.entry.get("fingerprint") == fingerprint), None)
    if twin:
        outcome = f"{twin.status}, {twin.entry.get('reason')}"
        stage.notes.append(f"This is the same change as run {twin.number} ({outcome}).")
    repeats = {"repeats": twin.number} if twin else {}
    return stage.run_entry(session_name, {"fingerprint": fingerprint, **repeats, **fields})


def _judge(stage: Stage) -> Entry:
    taken, recorded = stage.snapshot, stage.session.recorded
    assert recorded
    stage.lay_out({"base": stage.repo.tree_of(taken.head), "candidate": taken.tree})
    try:
        gate = judging.gate_in_checkout(stage, taken.changes)
        blame.require_green(stage, gate, has_base=True)
        referee.check_after_gate(stage, gate)
        outcome = stage.keep_outcome(_measure(stage, recorded.entry))
    except Failure as failure:
        return entries.NOT_MEASURED | judging.failed(failure)
    assert outcome.verdict
    fields = entries.measured(outcome)
    if stage.settings.metric == TIME and recorded.value:
        fields["metric"] = entries.rounded(recorded.value * fields["ratio"])
    reason, message = outcome.verdict.reason, entries.explain(outcome, stage.settings)
    fields |= {"status": "keep" if reason in KEPT_FOR else "discard"}
    fields |= {"reason": reason, "message": message}
    if reason in KEPT_FOR:
        _require_whole(stage, gate, outcome)
        if vetoes := gate.ask("veto", fields):
            vetoed = f"{message} A hook vetoed it: {'; '.join(vetoes)}"
            fields |= {"status": "discard", "reason": "vetoed", "message": vetoed}
    return fields


def _measure(stage: Stage, recorded: Entry) -> Outcome:
    selection, rule = Selection.of(stage.rules["benchmarks"]), stage.rule()
    try:
        if rule.max_pairs == 1:
            stage.progress("measuring")
            meter = Meter(stage.tools, [stage.side("candidate")], selection)
            outcome = compare_with_record(meter, rule, recorded["seed"], recorded["values"])
        else:
            outcome = judging.compare(stage, selection, rule)
    except Refusal as refusal:
        if refusal.reason != "no_benchmarks":
            raise
        if not stage.rules["benchmarks"] or stage.settings.metric != TIME:
            raise Failure("error", str(refusal)) from None  # The baseline had this metric.
        referee.check_benchmarks(stage, ())
        raise
    referee.check_benchmarks(stage, outcome.meter.tests)
    return outcome


def _require_whole(stage: Stage, gate: Gate, outcome: Outcome) -> None:
    """A commit must not lean on a module that would not be in it."""
    taken, loaded = stage.snapshot, outcome.meter.loaded
    by_gate = gate.imported.difference(stage.prefix + module for module in gate.test_modules)
    newly = (loaded[-1] - loaded[0]) | by_gate.difference(stage.rules["imported"])
    untracked = newly.difference(taken.tracked)
    if outside := [p for p in untracked if p in taken.left_out or _is_hand_made(stage, p)]:
        raise Refusal(
            "out_of_scope",
            f"The candidate imports {some(sorted(outside))}, which git does not track, so the "
            "commit would lack it. `git add` it (with -f if it is ignored), then run again.",
        )


def _is_hand_made(stage: Stage, ignored: str) -> bool:
    """Written since the baseline, and by neither a build nor this run's tests."""
    path, baseline = stage.repo.top / ignored, stage.session.last_baseline
    if stage.settings.build or path.suffix != ".py" or not path.is_file() or not baseline:
        return False
    began = time.time() - (time.monotonic() - stage.began)
    return bool(baseline.entry["timestamp"] / 1000 < path.stat().st_mtime < began)
