"""Decide from the state of the repository what kind of run this is."""

import shlex
import time
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.settings import BY_NOISE
from pytest_autoresearch.model.testfiles import TEST_FOLDERS
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.run import baseline, ci_gate, ci_job, experiment, limits
from pytest_autoresearch.run.configuration import Configuration
from pytest_autoresearch.run.context import Ending, Referee, RunContext
from pytest_autoresearch.run.flags import Flags
from pytest_autoresearch.run.jobs import draft_job, make_inputs, without_gate
from pytest_autoresearch.run.profile_runs import profile
from pytest_autoresearch.text import some
from pytest_autoresearch.workspace import snapshot

_OPEN_CHOICE = ("min_effect", BY_NOISE)


def survey(
    configuration: Configuration,
    flags: Flags,
    repo: Repo,
    files: SessionFiles,
    session: Session,
    is_queued: bool = False,
) -> RunContext:
    began = time.time()
    origin, inherited = _inherited(repo, files, session)
    defaults = inherited | session.defaults | flags.defaults()
    taken_over = [name for name in inherited if name not in flags.defaults()]
    told = (
        [f"Taken over from the session in {origin}: {some(taken_over, 10)}."] if taken_over else []
    )
    chosen = {name: value for name, value in defaults.items() if (name, value) != _OPEN_CHOICE}
    settings, asi = configuration.settings(chosen), flags.asi()
    flags.require_consistent()
    limits.max_iterations_in_config(files)
    if not flags.dry_run and flags.base is None:
        repo.require_settled()
        if not (session.has_begun or flags.profile):
            _refuse_a_second_session(repo, files)

    is_users_own = session.pinned.users_own.__contains__
    goes_on = flags.continues and session.recorded
    is_compared = flags.base or flags.profile
    if is_queued:
        taken = snapshot.take(repo, lambda _: True)
    elif session.commit == repo.head() or goes_on or is_compared:
        taken = snapshot.take(repo, is_users_own)
    else:
        # Until a baseline says otherwise, every untracked file is the user's own.
        taken = snapshot.take(repo, lambda _: True)
        is_first_baseline = flags.new_segment and not session.last_baseline
        if taken.changes and taken.left_out and not is_first_baseline:
            taken = snapshot.take(repo, is_users_own)
    draft = draft_job(configuration, settings, repo.top, taken.tracked, session.pinned, flags)
    draft = structs.replace(draft, inputs=make_inputs(repo, files, taken))
    found = (repo, files, session, taken, defaults, draft, asi, began, told, is_queued)
    return RunContext(configuration, flags, *found)


def run(context: RunContext, referee: Referee, children: Children, notes: list[str]) -> Ending:
    """Whatever the user should hear besides the outcome is added to `notes`."""
    taken, session, flags = context.snapshot, context.session, context.flags
    is_recorded, users_own = session.commit == taken.head, session.pinned.users_own
    newer = [path for path in taken.left_out if path not in users_own]
    if newer and (is_recorded or taken.changes):
        notes.append(f"Left out, and left alone: {some(newer, 5)}. `git add` would include it.")
    if flags.profile:
        return _profile(context, referee)

    base, target = flags.base, ci_job.pull_request_target()
    if target and not (base or taken.changes or session.runs or flags.new_segment):
        base = target.ref(context.repo)
        notes.append(f"This is a pull-request job, so the base is {base} ({target.variable}).")
    if base:
        return ci_gate.against(context, referee, base)

    goes_on = flags.continues and not context.flags.dry_run
    if goes_on and taken.changes and (flags.new_segment or not is_recorded):
        context, is_recorded = _after_a_baseline(context, referee, notes), True
    elif flags.new_segment or not (is_recorded or taken.changes):
        if ci_job.is_job():
            notes.append(
                "Nothing was compared. To fail this job on a regression, add "
                "`--autoresearch-base origin/main`."
            )
        ending = baseline.record(context, referee)
        if taken.changes:
            notes.append("Your changes are still in the tree. Run again to have them judged.")
        return ending
    if not taken.changes:
        return baseline.measure_again(context, referee)
    if not context.flags.dry_run:
        _require_committable(context, is_recorded)
    return experiment.run(context, referee, children)


def _after_a_baseline(context: RunContext, referee: Referee, notes: list[str]) -> RunContext:
    recorded, _ = baseline.record(context, referee)
    notes += [f"First, {recorded.commit} was recorded as a baseline.", *recorded.notes]
    files = context.files
    return survey(context.configuration, context.flags, context.repo, files, Session(files.log))


def _refuse_a_second_session(repo: Repo, files: SessionFiles) -> None:
    """With a `pytest.ini` among the tests, pytest's rootdir depends on whether they are named."""
    root = files.root
    others = [root / name for name in sorted(TEST_FOLDERS)]
    others += [root.parent] if root.name in TEST_FOLDERS and root != repo.top else []
    for other in others:
        if (log := SessionFiles.at(other).log).is_file() and (last := Session(log)).recorded:
            command = shlex.join(["pytest", "--autoresearch", *last.pinned.args])
            folder = (other / last.pinned.folder).resolve()
            raise Refusal(
                Reason.BAD_SETTING,
                f"The project's session is in {other}, but these arguments make {root} pytest's "
                f"rootdir. To go on with it, run `{command}` in {folder}. "
                "`autoresearch clear` ends it.",
            )


def _inherited(repo: Repo, files: SessionFiles, session: Session) -> tuple[str, dict[str, str]]:
    """A work tree without a session takes the settings of the one that was last used in another."""
    if session.has_begun:
        return "", {}
    tops = [Path(top) for top in repo.checkouts() if top != str(repo.top)]
    logs = [SessionFiles.at(top / repo.relative(files.root)).log for top in tops]
    for log in sorted(filter(Path.is_file, logs), key=lambda log: -log.stat().st_mtime):
        with suppress(AutoresearchError):
            if defaults := Session(log).defaults:
                return str(log), defaults
    return "", {}


def _profile(context: RunContext, referee: Referee) -> Ending:
    flags, taken, pinned = context.flags, context.snapshot, context.session.pinned
    named = flags.candidate
    if not (commit := context.repo.resolve(named) if named else taken.as_commit(context.repo)):
        raise Refusal(Reason.GIT_STATE, f"--autoresearch-candidate {named} is not a commit here.")
    # Among the baseline's own arguments, -k is about the gate.
    keyword = flags.keyword if context.rules.args != pinned.args else None
    draft = without_gate(context.draft, context.configuration, pinned.benchmarks, keyword)
    record, verdict = profile(draft, commit, referee)
    verdict.unless_refused()
    return structs.replace(record, commit=commit if named else taken.head), verdict


def _require_committable(context: RunContext, is_recorded: bool) -> None:
    repo = context.repo
    if not is_recorded:
        log = repo.relative(context.files.log)
        but = f" (but not {log})" if repo.ask("ls-files", "--", log) else ""
        raise Refusal(
            Reason.NO_BASELINE,
            f"{some(context.snapshot.paths)} changed, but HEAD has no baseline. To only see the "
            "verdict, add `--autoresearch-dry-run`. To record HEAD and have the change judged, add "
            f"`--autoresearch-continue`. Or commit or stash the changes{but} and run "
            "`pytest --autoresearch`.",
        )
    if repo.inside_commit_hook:
        raise Refusal(
            Reason.GIT_STATE,
            "This is running inside a git hook, where it can neither commit nor revert. "
            "Add `--autoresearch-dry-run` or `--autoresearch-base HEAD`.",
        )
