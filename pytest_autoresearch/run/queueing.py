"""Open a merge queue on a project, with its referees here or on a cluster."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.process import locks
from pytest_autoresearch.referee.pinning import require_same_rules
from pytest_autoresearch.run import choice
from pytest_autoresearch.run.executors import Executor, LocalExecutor
from pytest_autoresearch.run.invocation import read_invocation
from pytest_autoresearch.run.merge_queue import MergeQueue
from pytest_autoresearch.run.situation import Situation


def survey(files: SessionFiles, repo: Repo, dry_run: bool = False) -> Situation:
    """As a run would find things, if it were started the way the baseline was."""
    session = Session(files.log)
    flags = ["--autoresearch", *(["--autoresearch-dry-run"] if dry_run else [])]
    invocation = read_invocation(files.root / session.pinned.folder, [*flags, *session.pinned.args])
    situation = choice.survey(invocation, repo, files, session)
    if session.recorded:
        require_same_rules(situation.rules, session.pinned)
    return situation


def open_executor(
    repo: Repo, plugins: list[str], jobs: int, scheduler: str | None, shelf: str = "referee"
) -> Executor:
    if not scheduler:
        return LocalExecutor(repo, jobs, shelf)
    try:
        from pytest_autoresearch.run.cluster import ClusterExecutor
    except ModuleNotFoundError as error:
        raise AutoresearchError(
            f"--scheduler needs Dask ({error}). Install it with: "
            "pip install 'pytest-autoresearch[cluster]'"
        ) from None
    return ClusterExecutor(repo, scheduler, plugins)


@contextmanager
def open_queue(
    start: Situation, jobs: int, scheduler: str | None, branch: str, say: Callable[[str], object]
) -> Iterator[MergeQueue]:
    with ExitStack() as cleanup:
        if not start.invocation.dry_run:
            cleanup.enter_context(locks.hold(runtime.lock_path(start.files), "The merge queue"))
        executor = open_executor(start.repo, start.rules.plugins, jobs, scheduler)
        yield cleanup.enter_context(closing(MergeQueue(start, executor, branch, say)))
