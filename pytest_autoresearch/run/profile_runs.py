"""Start a profile, or explain a logged run. Both run pytest as the session's baseline did."""

from functools import partial
from pathlib import Path

from msgspec import structs

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Profile
from pytest_autoresearch.journal.session import Run, Session
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.model.job import Job, ProfileJob
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee.judge import judge
from pytest_autoresearch.referee.resources import Progress, open_resources
from pytest_autoresearch.run.compare import Choice, comparison_job, naming_the_keyword
from pytest_autoresearch.run.context import Referee
from pytest_autoresearch.run.why import MOST_ASKED, Why, explain, explain_selected
from pytest_autoresearch.workspace import snapshot


def profile(
    draft: Job, commit: str, referee: Referee, by_benchmark: bool = False
) -> tuple[Profile, Verdict]:
    """Every profile starts here. The `draft` has no gate."""
    job = draft.as_kind(ProfileJob, base=commit, candidate=commit, by_benchmark=by_benchmark)
    verdict = referee(job)
    return Profile.of(verdict, commit), verdict


def profile_working_tree(files: SessionFiles, choice: Choice, progress: Progress) -> Profile:
    """In a bare repository, HEAD."""
    repo, pins = Repo(files.root, may_be_bare=True), Session(files.log).pinned
    with open_resources(
        repo, "`autoresearch profile`", progress, cache_name="-profile"
    ) as resources:
        head = commit = repo.head()
        if not repo.is_bare:
            commit = snapshot.take(repo, lambda _: True).as_commit(repo)
        job = comparison_job(repo, files.root, choice, commit, commit, pins)
        record, verdict = profile(
            job, commit, partial(judge, resources=resources), by_benchmark=True
        )
    if not verdict.profiles:
        verdict = naming_the_keyword(verdict, choice)
        raise Refusal(verdict.reason or Reason.ERROR, verdict.message, verdict.output)
    return structs.replace(record, commit=head)


def explain_run(
    folder: Path, session: Session, run: Run, choice: Choice, progress: Progress
) -> Why:
    """The run's two commits are profiled now, and held against the figures that it logged."""
    repo, record = Repo(folder), run.record
    if not run.ours or run.is_baseline:
        what = "is a baseline, and changed nothing" if run.ours else "is another tool's"
        raise AutoresearchError(
            f"Run {run.number} {what}. Use `autoresearch profile`, or `compare A B --why`."
        )
    base, candidate = (repo.resolve(commit) for commit in (record.base, record.candidate))
    if not (base and candidate):
        raise AutoresearchError(
            f"The commits of run {run.number} are not in this clone. Fetch them from the one that "
            "ran it: git fetch REMOTE 'refs/autoresearch/*:refs/autoresearch/*'"
        )
    if not any(row.base for row in record.benchmarks.values()):
        raise AutoresearchError(
            f"Run {run.number} compared no benchmark. To try again, run "
            f"`autoresearch compare {base[:7]} {candidate[:7]} --why`."
        )
    with open_resources(
        repo, "`autoresearch show --why`", progress, cache_name="-profile"
    ) as resources:
        job = comparison_job(repo, folder, choice, base, candidate, session.pinned)
        segment = session.segments[run.segment]
        settings = structs.replace(job.rules.settings, metric=segment.metric, unit=segment.unit)
        job = structs.replace(job, rules=structs.replace(job.rules, settings=settings))
        if not choice.benchmarks_from:
            job = structs.replace(job, tests_from=None)  # Those that the run had.
        referee = partial(judge, resources=resources)
        if choice.keyword or choice.benchmarks:
            return explain_selected(job, record.benchmarks, referee)
        return explain(job, record.benchmarks, referee, MOST_ASKED)
