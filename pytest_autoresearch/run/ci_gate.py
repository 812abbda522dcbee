"""The CI gate: the working tree, or a commit, against its merge base with another."""

import shlex
import tempfile
from pathlib import Path, PurePosixPath

from msgspec import structs

from pytest_autoresearch.journal.records import Comparison, fields_of
from pytest_autoresearch.model.errors import Refusal
from pytest_autoresearch.model.job import ComparisonJob, GatePlace, Job, Policy
from pytest_autoresearch.model.kinds import PYTEST_CONFIG_NAMES, is_session_path
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee.pinning import differences
from pytest_autoresearch.run import ci_job
from pytest_autoresearch.run.configuration import Configuration, read_configuration
from pytest_autoresearch.run.context import Ending, Referee, RunContext
from pytest_autoresearch.run.why import explain_losses
from pytest_autoresearch.storage import write_atomically


def against(context: RunContext, referee: Referee, ref: str) -> Ending:
    repo, taken, named = context.repo, context.snapshot, context.flags.candidate
    if not (head := repo.resolve(named) if named else taken.head):
        raise Refusal(Reason.GIT_STATE, f"--autoresearch-candidate {named} is not a commit here.")
    if ci_job.lacks_the_request(repo, head):
        raise Refusal(
            Reason.GIT_STATE,
            f"{head[:7]} lacks the pull request's commits, as `pull_request_target` checks out the "
            "default branch. Run this job `on: pull_request` instead.",
        )
    base, candidate = ci_job.merge_base(repo, ref, head), head if named else taken.as_commit(repo)
    if base == candidate:
        _refuse_mistaken_sides(ref, named, base, is_asked_for=repo.resolve(ref) == base)
    changed = [change.path for change in repo.changes(base, candidate)]
    job = structs.replace(
        context.job(ComparisonJob, base, candidate, context.label("comparison", changed)),
        policy=Policy.CI,
        gate=GatePlace.COPY if named else GatePlace.CHECKOUT,
        tests_from=candidate,
        times_new_benchmarks=context.flags.benchmark_json is not None,
    )
    settings = _changed_settings(context, base)
    settings += [f"{p} changed" for p in changed if is_session_path(p) and p.endswith(".sh")]
    verdict = referee(job).unless_refused()
    record = record_of(job, verdict, head, settings)
    if record.regression:
        why = explain_losses(job, record.benchmarks, referee)
        record = structs.replace(record, why=why.causes, notes=record.notes + why.notes)
    return record, verdict


def record_of(job: Job, verdict: Verdict, head: str, changed_settings: list[str]) -> Comparison:
    """`head` is the candidate, or the commit that its uncommitted changes are to."""
    found, notes = verdict.measurement, list(verdict.notes)
    if job.base == job.candidate:
        notes.append(
            f"Warning: both sides are one commit, {head[:7]}, so this shows only the noise. To "
            f"judge that commit, run `autoresearch compare {head[:7]}~ {head[:7]}`."
        )
    if changed_settings:
        notes.append(f"Judged under other settings than the base's: {'; '.join(changed_settings)}.")
    return Comparison(
        **fields_of(structs.replace(verdict, notes=notes)),
        regression=verdict.status == Status.REGRESSION,
        base=job.base,
        candidate=head if head == job.candidate else None,
        commit=head[:7],
        open=found.is_open,
        improved=found.improved,
        new=found.new,
        removed=found.removed,
        same_commit=job.base == job.candidate,
        changed_settings=changed_settings,
    )


def _refuse_mistaken_sides(ref: str, named: str | None, commit: str, is_asked_for: bool) -> None:
    """A job on the base branch itself may compare a commit with itself. These may not."""
    if named and not is_asked_for:
        cause = f"{named} is an ancestor of {ref}, and so is their merge base"
        remedy = f"`{shlex.join(['autoresearch', 'compare', ref, named])}`"
    elif not named and ci_job.pull_request_target():
        cause = "this job has checked out its base, as `pull_request_target` does"
        remedy = "it on the pull request's own commit, as `on: pull_request` does"
    else:
        return
    message = f"Both sides are one commit, {commit[:7]}: {cause}. Instead, run {remedy}."
    raise Refusal(Reason.GIT_STATE, message)


def _changed_settings(context: RunContext, base: str) -> list[str]:
    """How the settings that judge here differ from those in the base's configuration."""
    repo, rules, configuration = context.repo, context.rules, context.configuration
    folders = PurePosixPath(rules.root, "file").parents
    names = {str(folder / name) for folder in folders for name in PYTEST_CONFIG_NAMES}
    names.add(rules.inifile or "")
    changed = {change.path for change in repo.changes(base, context.snapshot.tree)}
    if names.isdisjoint(changed.union(context.draft.inputs.untracked)):
        return []
    with tempfile.TemporaryDirectory(prefix="autoresearch-") as top:
        (root := Path(top, rules.root)).mkdir(parents=True, exist_ok=True)
        for name in names.intersection(repo.paths(base)):
            write_atomically(Path(top, name), repo.read(base, name))
        args, named_file = list(configuration.typed_overrides), Path(top, rules.inifile or "")
        if configuration.is_inifile_named and named_file.is_file():
            args += ["-c", str(named_file)]
        try:
            then = _judging_settings(read_configuration(root, args), context.defaults)
        except Refusal as refusal:
            return [f"the base's cannot be read ({refusal})"]
    return differences(then, _judging_settings(configuration, context.defaults))


def _judging_settings(configuration: Configuration, defaults: dict[str, str]) -> dict[str, object]:
    settings = configuration.settings(defaults)
    # With little time or few pairs, a small loss passes for noise.
    found = settings.pinned() | {"max_time": settings.max_time, "max_pairs": settings.max_pairs}
    ours = {f"autoresearch_{name}": value for name, value in found.items()}
    return ours | configuration.pytest_options
