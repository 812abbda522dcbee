"""`autoresearch try`: patches and refs through the merge queue, the best first."""

import codecs
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_autoresearch.agents import start
from pytest_autoresearch.git.repo import GitError, Repo, scratch_index
from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import UNLISTED, SessionFiles
from pytest_autoresearch.journal.records import RunRecord
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.outcomes import Status
from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.process.children import Children
from pytest_autoresearch.run import queueing
from pytest_autoresearch.run.merge_queue import Outcome, Proposal

_MOST_PATCH_BYTES = 64 * 2**20


def try_all(
    files: SessionFiles,
    names: Sequence[str],
    jobs: int,
    scheduler: str | None,
    dry_run: bool,
    say: Callable[[str], object],
) -> tuple[list[Outcome], Settings]:
    repo = Repo(files.root)
    session = Session(files.log)
    tip = (start.is_on_the_way(repo, session) and session.commit) or repo.head()
    proposals = [_proposal(repo, name, tip) for name in names]
    if not dry_run:
        runtime.require_no_loop(files)
        start.require_branch(repo)
        repo.hide_from_status(UNLISTED)
        with Children() as children:
            start.require_baseline(files, repo, children, say)
    situation = queueing.survey(files, repo, dry_run)
    settings = situation.rules.settings
    with (
        ThreadPoolExecutor(len(proposals)) as pool,
        queueing.open_queue(situation, jobs, scheduler, repo.branch() or "", say) as queue,
    ):
        trials = list(pool.map(lambda proposal: queue.screen(proposal, tip), proposals))
        trials.sort(key=lambda trial: _rank(queue.outcome_of(trial), settings))
        # One at a time, so that of two which exclude each other the better is kept.
        outcomes = list(map(queue.outcome_of if dry_run else queue.settle, trials))
    return sorted(outcomes, key=lambda outcome: _rank(outcome, settings)), settings


def _rank(outcome: Outcome, settings: Settings) -> tuple[int, float]:
    if not (isinstance(outcome, RunRecord) and outcome.pairs):
        return 2, 0.0
    rise = outcome.ratio - 1 if outcome.ratio is not None else outcome.delta or 0.0
    return outcome.status != Status.KEEP, rise if settings.direction == "lower" else -rise


def _proposal(repo: Repo, name: str, tip: str) -> Proposal:
    if Path(name).is_file():
        return Proposal(tip, repo.commit(_patched(repo, Path(name), tip), tip, name), name)
    if not (commit := repo.resolve(name)):
        raise AutoresearchError(f"{name} is neither a patch file nor a commit. Nothing was tried.")
    if not (base := repo.ask("merge-base", tip, commit)):
        raise AutoresearchError(f"{name} has no commit in common with HEAD. Nothing was tried.")
    subject = repo.run("log", "-1", "--no-show-signature", "--format=%s", commit, "--")
    return Proposal(base, commit, f"{name}: {subject}")


def _patched(repo: Repo, path: Path, tip: str) -> str:
    if path.stat().st_size > _MOST_PATCH_BYTES:
        raise AutoresearchError(f"{path} is larger than 64 MiB. Commit it, and name the commit.")
    patch = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    # A patch of a file with CRLF has them only in its hunks.
    if patch.count(b"\r\n") == patch.count(b"\n"):
        patch = patch.replace(b"\r\n", b"\n")
    with scratch_index() as env:
        repo.run("read-tree", tip, env=env)
        try:
            repo.run("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=patch, env=env)
        except GitError as error:
            raise AutoresearchError(
                f"{path} does not apply to {tip[:7]}, so nothing was tried: {error.stderr}"
            ) from None
        return repo.run("write-tree", env=env)
