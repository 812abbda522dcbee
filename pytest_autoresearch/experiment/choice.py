"""Decide from the state of the repository what kind of run this is, and carry it out."""

from pytest_autoresearch.errors import Refusal
from pytest_autoresearch.experiment import baseline, ci, comparison, profiling, referee, trial
from pytest_autoresearch.experiment.stage import Stage
from pytest_autoresearch.journal import rules
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.repo import snapshot
from pytest_autoresearch.repo.git import ABSENT, Change
from pytest_autoresearch.text import some


def carry_out(stage: Stage) -> Entry:
    repo, session, options = stage.repo, stage.session, stage.invocation.options
    dry_run = stage.invocation.dry_run
    _check_flags(stage)
    referee.max_iterations_in_config(stage)
    if not dry_run and options.autoresearch_base is None:
        repo.require_settled()
    is_recorded = (
        session.recorded is not None and session.recorded.entry["candidate"] == repo.head()
    )
    pinned = rules.users_own(session)
    # Until a baseline says otherwise, every untracked file is the user's own.
    wants_newer = is_recorded or options.autoresearch_base or options.autoresearch_profile
    taken = snapshot.take(repo, pinned.__contains__ if wants_newer else lambda _: True)
    is_first_baseline = options.autoresearch_new_segment and not session.last_baseline
    if not (wants_newer or is_first_baseline) and taken.changes and taken.left_out:
        taken = snapshot.take(repo, pinned.__contains__)
    if newer := [
        path for path in taken.left_out if path not in pinned and (is_recorded or taken.changes)
    ]:
        stage.notes.append(
            f"Left out, and left alone: {some(newer, 5)}. `git add` would include it."
        )

    base = options.autoresearch_base
    target = ci.pull_request_target()
    if target and not (base or taken.changes or session.runs or options.autoresearch_new_segment):
        base = target.ref(repo)
        stage.notes.append(
            f"This is a pull-request job, so the base is {base} ({target.variable})."
        )
    if base and not options.autoresearch_profile:
        candidate = _commit(stage, options.autoresearch_candidate)
        base = ci.merge_base(repo, base, candidate or taken.head)
        others = [
            *repo.changes(taken.tree, base),
            *repo.changes(taken.tree, candidate or taken.tree),
        ]
        stage.prepare(taken, [change.path for change in others if change.old.mode == ABSENT])
        return comparison.against_base(stage, base, candidate)

    is_baseline = options.autoresearch_new_segment or not (is_recorded or taken.changes)
    if not is_baseline and taken.changes and not dry_run:
        _require_committable(stage, taken.changes, is_recorded)
    stage.prepare(taken, taken.paths)
    if options.autoresearch_profile:
        return profiling.profile(stage)
    if is_baseline:
        if ci.is_job():
            stage.notes.append(
                "Nothing was compared. To fail this job on a regression, add "
                "`--autoresearch-base origin/main`."
            )
        return baseline.record(stage)
    if not taken.changes:
        return baseline.remeasure(stage)
    return trial.experiment(stage) if is_recorded else comparison.rehearse(stage)


def _check_flags(stage: Stage) -> None:
    options = stage.invocation.options
    if options.autoresearch_base == "":
        raise Refusal("bad_setting", "--autoresearch-base is empty. It takes a branch or a commit.")
    if options.autoresearch_candidate and not options.autoresearch_base:
        raise Refusal("bad_setting", "--autoresearch-candidate needs --autoresearch-base as well.")
    if options.autoresearch_base and options.autoresearch_new_segment:
        message = "--autoresearch-base has no segments. Leave out --autoresearch-new-segment."
        raise Refusal("bad_setting", message)
    if stage.settings.benchmarks:
        stage.invocation.selection(stage.settings.benchmarks)
    if stage.settings.score_pattern and not stage.files.measure.is_file():
        message = f"autoresearch_score_pattern reads the output of {stage.files.measure}. Add that."
        raise Refusal("bad_setting", message)


def _commit(stage: Stage, ref: str | None) -> str | None:
    if ref and not (commit := stage.repo.resolve(ref)):
        raise Refusal("git_state", f"--autoresearch-candidate {ref} is not a commit here.")
    return commit if ref else None


def _require_committable(stage: Stage, changes: list[Change], is_recorded: bool) -> None:
    if not is_recorded:
        log = stage.repo.relative(stage.files.log)
        but = f" (but not {log})" if stage.repo.ask("ls-files", "--", log) else ""
        raise Refusal(
            "no_baseline",
            f"{some(change.path for change in changes)} changed, but HEAD has no baseline. To only "
            "see the verdict, add `--autoresearch-dry-run`. To start the loop, commit or stash "
            f"the changes{but} and run `pytest --autoresearch` to record one.",
        )
    if stage.repo.inside_commit_hook:
        raise Refusal(
            "git_state",
            "This is running inside a git hook, where it can neither commit nor revert. "
            "Add `--autoresearch-dry-run` or `--autoresearch-base HEAD`.",
        )
