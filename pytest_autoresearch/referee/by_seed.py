"""Give the screening its source: the repository's remembered runs, and what makes new ones."""

from collections.abc import Callable, Sequence

from pytest_autoresearch.measure.program import is_program_alone, programs_of
from pytest_autoresearch.measure.program_lanes import ProgramLanes
from pytest_autoresearch.measure.seed_source import Finished, Maker, SeedSource
from pytest_autoresearch.measure.single_tests import SingleTests
from pytest_autoresearch.model.errors import Failure
from pytest_autoresearch.model.job import ComparisonJob, Job, SeedJob, Selection
from pytest_autoresearch.model.outcomes import Status
from pytest_autoresearch.model.samples import BASE, CANDIDATE
from pytest_autoresearch.model.seeds import RunsWanted, SeedOrder, SeedRun
from pytest_autoresearch.model.settings import TIME, Answers
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee import blame, screening
from pytest_autoresearch.referee.dependencies import Dependencies
from pytest_autoresearch.referee.prepared import PreparedJob
from pytest_autoresearch.stats.seed_memory import SeedMemory
from pytest_autoresearch.storage import Results


def applies(job: Job, selection: Selection) -> bool:
    """Tests run in pairs for an exact metric, and where the sides' times or answers are wanted."""
    if not job.store or is_program_alone(job.rules, selection):
        return bool(job.store)
    settings = job.rules.settings
    needs_pairs = TIME in settings.needed_metrics or settings.answers == Answers.SAME
    return isinstance(job, ComparisonJob) and bool(job.noise) and not needs_pairs


def compare(job: ComparisonJob, prepared: PreparedJob, selection: Selection) -> Verdict:
    blame.base_side(prepared.sides)
    try:
        return screening.compare(job, _source(prepared, selection, [BASE, CANDIDATE]))
    except RunsWanted as wanted:
        return _asking_for(wanted)
    except Failure as failure:
        raise _blamed(failure) from None


def measure(prepared: PreparedJob, selection: Selection) -> tuple[Verdict, list[SeedRun]]:
    source = _source(prepared, selection, [CANDIDATE])
    try:
        return screening.measure(prepared.job, source), list(source.used.values())
    except RunsWanted as wanted:
        return _asking_for(wanted), []


def carry_out(job: SeedJob, prepared: PreparedJob) -> Verdict:
    commits, runs = {CANDIDATE: job.candidate, BASE: job.base}, list[SeedRun]()
    sides = {side: commits[side] for side in commits if side in job.order.sides}
    prepared.sides.lay_out(commits)
    selection = job.selection or Selection([])
    Dependencies(prepared).require(selection)
    trees = {side: prepared.resources.repo.tree_of(commit) for side, commit in sides.items()}

    def finished(side: str, run: SeedRun) -> None:
        runs.append(run.of(trees[side]))

    try:
        _maker(prepared, selection, list(sides)).make([job.order], job.like, 1, finished, tuple)
    except Failure as failure:
        raise _blamed(failure) from None
    return Verdict(Status.MEASURED, None, "", runs=runs)


def _blamed(failure: Failure) -> Exception:
    is_bases = failure.side == BASE
    return blame.base_fails(failure, "without the candidate's change") if is_bases else failure


def _asking_for(wanted: RunsWanted) -> Verdict:
    return Verdict(Status.MEASURED, None, "", wanted=wanted.orders)


def _source(prepared: PreparedJob, selection: Selection, sides: list[str]) -> SeedSource:
    job, repo, settings = prepared.job, prepared.resources.repo, prepared.job.rules.settings
    commits = {BASE: job.base, CANDIDATE: job.candidate}
    trees = {side: repo.tree_of(commits[side]) for side in sides}
    store = Results(repo.git_dir, job.store, SeedRun)
    noise = job.noise if isinstance(job, ComparisonJob) else None
    runs = job.lent.runs if job.lent else store
    memory = SeedMemory(runs, settings.metric, settings.needed_metrics[1:], noise)
    maker = _Elsewhere(job.lent.width) if job.lent else _maker(prepared, selection, sides)
    return SeedSource(maker, trees, memory, prepared.resources.progress, store.add)


def _maker(prepared: PreparedJob, selection: Selection, names: list[str]) -> Maker:
    rules, launcher = prepared.job.rules, prepared.launcher
    if is_program_alone(rules, selection):
        sides = [prepared.sides.side(name) for name in names]
        return ProgramLanes(sides, prepared.resources.children, launcher.await_quiet)
    resources = prepared.resources
    return SingleTests(
        lambda side: prepared.source([side], selection),
        lambda: [*launcher.worker_ids(), *resources.children.ids()],
        None if programs_of(rules) else resources.folder.parent,
    )


class _Elsewhere:
    def __init__(self, width: int) -> None:
        self._width = width

    def width(self, like: Sequence[SeedRun], ignores_speed: bool) -> int:
        return self._width

    def make(
        self,
        orders: Sequence[SeedOrder],
        like: Sequence[SeedRun],
        width: int,
        finished: Finished,
        waiting: Callable[[], object],
    ) -> None:
        raise RunsWanted(list(orders))
