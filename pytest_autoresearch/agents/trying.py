"""`autoresearch try`: patches and refs through the merge queue, the best first."""

import codecs
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_autoresearch.agents import start
from pytest_autoresearch.git.repo import Repo, scratch_index
from pytest_autoresearch.git.runner import GitError
from pytest_autoresearch.journal import keeps, runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import RunRecord
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.model.kinds import as_utf8
from pytest_autoresearch.model.outcomes import Status
from pytest_autoresearch.model.proposal import Proposal
from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.model.verdict import Figures
from pytest_autoresearch.run import queueing
from pytest_autoresearch.run.merge_queue import Outcome, Trial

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
    waiting = keeps.waiting(repo.top, Session(files.log))
    newest = waiting[-1].record.candidate if waiting else repo.head()
    proposals = [_proposal(repo, name, newest) for name in names]
    if not dry_run:
        runtime.require_no_loop(files)
    branch = repo.branch() or "" if dry_run else start.require_branch(repo)
    with (
        ThreadPoolExecutor(len(proposals)) as pool,
        queueing.open_queue(files, branch, jobs, scheduler, say, dry_run) as queue,
    ):
        settings, tip = queue.writer.start.rules.settings, queue.writer.tip()
        trials = list(pool.map(lambda proposal: queue.screen(proposal, tip), proposals))
        trials.sort(key=lambda trial: _rank(trial.wins, _figures(trial), settings))
        # One at a time, so that of two which exclude each other the better is kept.
        outcomes = list(map(queue.conclude, trials))

    def rank(outcome: Outcome) -> tuple[int, float]:
        if isinstance(outcome, RunRecord):
            return _rank(outcome.status == Status.KEEP, outcome, settings)
        return _rank(False, Figures(), settings)

    return sorted(outcomes, key=rank), settings


def _figures(trial: Trial) -> Figures:
    return trial.verdict.measurement if trial.verdict else Figures()


def _rank(wins: bool, found: Figures, settings: Settings) -> tuple[int, float]:
    if not found.pairs:
        return 2, 0.0
    rise = found.ratio - 1 if found.ratio is not None else found.delta or 0.0
    return not wins, rise if settings.direction == "lower" else -rise


def _proposal(repo: Repo, name: str, tip: str) -> Proposal:
    if Path(name).is_file():
        return Proposal(tip, repo.commit(_patched(repo, Path(name), tip), tip, name), name)
    if not (commit := repo.resolve(name)):
        raise AutoresearchError(f"{name} is neither a patch file nor a commit. Nothing was tried.")
    if not (base := repo.ask("merge-base", commit, tip, "HEAD")):
        raise AutoresearchError(f"{name} has no commit in common with HEAD. Nothing was tried.")
    subject = repo.run("log", "-1", "--no-show-signature", "--format=%s", commit, "--")
    return Proposal(base, commit, f"{name}: {subject}")


def _patched(repo: Repo, path: Path, tip: str) -> str:
    if path.stat().st_size > _MOST_PATCH_BYTES:
        raise AutoresearchError(f"{path} is larger than 64 MiB. Commit it, and name the commit.")
    patch = as_utf8(path.read_bytes()).removeprefix(codecs.BOM_UTF8)
    # A patch of a file with CRLF has them only in its hunks.
    if patch.count(b"\r\n") == patch.count(b"\n"):
        patch = patch.replace(b"\r\n", b"\n")
    patch = patch.removesuffix(b"\n") + b"\n"
    with scratch_index() as env:
        repo.run("read-tree", tip, env=env)
        try:
            repo.run("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=patch, env=env)
        except GitError as error:
            raise AutoresearchError(
                f"{path} does not apply to {tip[:7]}, so nothing was tried: {error.stderr}"
            ) from None
        return repo.run("write-tree", env=env)
