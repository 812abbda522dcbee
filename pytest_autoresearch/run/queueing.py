"""Open a merge queue on a project, with its referees here or on a cluster."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal import runtime
from pytest_autoresearch.journal.files import UNLISTED, SessionFiles
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.process import locks
from pytest_autoresearch.referee.pinning import require_same_rules
from pytest_autoresearch.run import choice
from pytest_autoresearch.run.activity import Activity
from pytest_autoresearch.run.configuration import read_configuration
from pytest_autoresearch.run.executors import Executor, LocalExecutor
from pytest_autoresearch.run.flags import Flags, is_agents_turn
from pytest_autoresearch.run.merge_queue import MergeQueue
from pytest_autoresearch.run.session_writer import SessionWriter
from pytest_autoresearch.sides import cache
from pytest_autoresearch.workspace import settle

_WHAT = "The merge queue"


def open_executor(
    repo: Repo, plugins: list[str], jobs: int, scheduler: str | None, cache_name: str = "referee"
) -> Executor:
    if not scheduler:
        return LocalExecutor(repo, jobs, cache_name)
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
    files: SessionFiles,
    branch: str,
    jobs: int,
    scheduler: str | None,
    say: Callable[[str], object],
    dry_run: bool = False,
) -> Iterator[MergeQueue]:
    """Finishes what a kill cut short, and records a baseline if the branch has none."""
    repo = Repo(files.root)
    # A dry run has copies of its own, so that it gets in no loop's way.
    what, cache_name = ("`autoresearch try --dry-run`", "dry") if dry_run else (_WHAT, "referee")
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(cache.claim(repo, what, f"-{cache_name}")) / "scratch"
        holder = None
        if not dry_run:
            repo.hide_from_status(UNLISTED)
            holder = cleanup.enter_context(locks.hold(runtime.lock_path(files), what))
            if recovered := settle.recover(repo, files, Session(files.log)):
                say(recovered)
        flags = Flags(dry_run=dry_run or is_agents_turn())
        pinned = Session(files.log).pinned
        configuration = read_configuration(files.root / pinned.folder, pinned.args)
        survey = partial(choice.survey, configuration, flags, repo, files, is_queued=True)
        start = survey(Session(files.log))
        executor = open_executor(repo, start.rules.plugins, jobs, scheduler, cache_name)
        cleanup.callback(executor.close)
        activity = Activity(executor, holder)
        writer = SessionWriter(start, activity.judge_baseline, branch, scratch, say)
        queue = cleanup.enter_context(closing(MergeQueue(writer, executor, activity)))
        writer.tip(is_strict=True)
        if writer.session.pinned != pinned:  # The rules' timeout follows from the baseline.
            writer.start = survey(writer.session)
        if writer.session.recorded:
            require_same_rules(writer.start.rules, writer.session.pinned)
        yield queue
