"""An experiment: the job that judges a candidate, and the run that has the working tree judged."""

from msgspec import structs

from pytest_autoresearch.journal.session import Run
from pytest_autoresearch.measure.program import programs_of
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import Anchor, ComparisonJob, Selection
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.pins import pack
from pytest_autoresearch.model.testfiles import is_test_module
from pytest_autoresearch.model.verdict import Figures
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.referee.protected import Protected
from pytest_autoresearch.run import recent_runs
from pytest_autoresearch.run.accept import accept
from pytest_autoresearch.run.context import Ending, Referee, RunContext
from pytest_autoresearch.run.limits import require_room
from pytest_autoresearch.run.remembered import seed_store
from pytest_autoresearch.workspace import candidates
from pytest_autoresearch.workspace.settle import InWorkingTree, require_unchanged
from pytest_autoresearch.workspace.snapshot import on_disk

_NAMING_THE_REF = (Reason.TREE_CHANGED, Reason.COMMIT_FAILED)


def run(context: RunContext, referee: Referee, children: Children) -> Ending:
    repo, taken, session = context.repo, context.snapshot, context.session
    if context.has_baseline:
        require_room(context)
    if context.flags.dry_run:
        job = make_job(context, taken.as_commit(repo))
        return accept(context, job, verdict := referee(job), None, children), verdict

    # From here on the project's code runs, and may write to the very files that are the candidate.
    saved = candidates.ref_for(session.name, f"unjudged-{taken.fingerprint}")
    candidate = candidates.save(repo, saved, taken, "A candidate that was not judged to the end")
    as_found = on_disk(repo, taken.paths)
    try:
        verdict = referee(job := make_job(context, candidate)).unless_refused()
        unchanged = require_unchanged(repo, taken, saved)
        in_tree = InWorkingTree(unchanged, saved, session.pinned.users_own)
        return accept(context, job, verdict, in_tree, children), verdict
    except (Refusal, KeyboardInterrupt) as error:
        if isinstance(error, Refusal) and error.reason in _NAMING_THE_REF:
            raise
        if on_disk(repo, taken.paths) == as_found:
            candidates.forget(repo, saved)
        else:
            error.add_note(f"The candidate as it was at the start is `{saved}`.")
        raise


def make_job(context: RunContext, candidate: str) -> ComparisonJob:
    taken, session, rules = context.snapshot, context.session, context.rules
    label = context.label("experiment", taken.paths)
    job = context.job(ComparisonJob, taken.head, candidate, label)
    if not context.has_baseline:
        # In a dry run. No rules are pinned, and changed tests run on both sides.
        return structs.replace(job, tests_from=candidate)
    assert session.recorded
    # Test modules that earlier keeps added are protected too.
    kept = {path for run in session.segment.runs if run.kept for path in run.record.files}
    added = {
        path.removeprefix(rules.root) for path in kept if is_test_module(path, rules.test_names)
    }
    modules = pack(sorted(added.union(session.pinned.test_modules)))
    noise = recent_runs.noise(session.segment) if rules.settings.is_by_seed else None
    return structs.replace(
        job,
        store=seed_store(context) if noise or programs_of(rules) else "",
        noise=noise,
        rules=structs.replace(rules, pinned=structs.replace(session.pinned, modules=modules)),
        selection=Selection.of(session.pinned.benchmarks),
        recorded=Figures(**session.recorded.record.figures()),
        anchor=_anchor(context),
        failed_lately=recent_runs.failed_lately(session.segment),
        counterexamples=recent_runs.counterexamples(session),
        spreads=recent_runs.spreads(session.segment),
    )


def _anchor(context: RunContext) -> Anchor | None:
    """The segment's earliest baseline whose benchmarks are still those of today."""
    chain = [run for run in context.session.segment.runs if run.kept and run.ours]
    start = None
    for position in reversed(range(len(chain))):
        if chain[position].is_baseline:
            start = position
            if not position or not _measures_alike(context, chain[position - 1], chain[position]):
                break
    keeps = [run.record for run in chain[start:] if not run.is_baseline]
    if start is None or not keeps:
        return None
    ratios: dict[str, float] = {}
    for keep in keeps:
        for test, row in keep.benchmarks.items():
            ratios[test] = keep.drift.get(test) or ratios.get(test, 1.0) * (row.ratio or 1.0)
    baseline = chain[start].record
    return Anchor(baseline.candidate, Figures(**baseline.figures()), ratios)


def _measures_alike(context: RunContext, earlier: Run, baseline: Run) -> bool:
    """Whether the user's own commits between the two left every protected file alone."""
    repo, old, new = context.repo, earlier.record.candidate, baseline.record.candidate
    if not (repo.resolve(old) and repo.resolve(new)):
        return False
    modules, tracked = context.session.pinned.test_modules, context.snapshot.tracked
    protected = Protected(context.rules, modules, tracked, lambda path: b"")
    return not any(protected.covers(change.path) for change in repo.changes(old, new))
