"""`autoresearch compare`: any two commits, under the benchmarks and settings of a third place."""

import shlex
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from pytest_autoresearch.git import copies
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Comparison
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.model.job import ComparisonJob, Inputs, Policy
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.model.testfiles import is_test_module
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee.judge import judge
from pytest_autoresearch.referee.resources import Progress, open_resources
from pytest_autoresearch.run.ci_gate import record_of
from pytest_autoresearch.run.configuration import read_configuration
from pytest_autoresearch.run.jobs import draft_job, make_inputs, without_gate
from pytest_autoresearch.run.why import MOST_ASKED, explain
from pytest_autoresearch.workspace import snapshot

_NO_PINS = Pins()


class Choice(NamedTuple):
    """Whose benchmarks, and which of them."""

    benchmarks_from: str | None = None
    benchmarks: str | None = None
    keyword: str | None = None


def compare(
    folder: Path, base: str, candidate: str, choice: Choice, progress: Progress, why: bool = False
) -> tuple[Comparison, Settings]:
    repo = Repo(folder, may_be_bare=True)
    base, candidate = commit_of(repo, base), commit_of(repo, candidate)
    with open_resources(
        repo, "`autoresearch compare`", progress, cache_name="-compare"
    ) as resources:
        job = comparison_job(repo, folder, choice, base, candidate)
        verdict = judge(job, resources)
        require_figures(verdict, choice)
        record = record_of(job, verdict, candidate, [])
        if why:
            found = explain(job, record.benchmarks, partial(judge, resources=resources), MOST_ASKED)
            record = structs.replace(record, why=found.causes, notes=record.notes + found.notes)
    return record, job.rules.settings


def naming_the_keyword(verdict: Verdict, choice: Choice) -> Verdict:
    if choice.keyword and verdict.reason == Reason.NO_BENCHMARKS:
        only = f"Only tests that match -k {shlex.quote(choice.keyword)} were looked at."
        return structs.replace(verdict, message=f"{only} {verdict.message}")
    return verdict


def require_figures(verdict: Verdict, choice: Choice) -> None:
    verdict = naming_the_keyword(verdict, choice)
    if not verdict.unless_refused().measurement.pairs:
        sentences = [verdict.message.removeprefix("Warning: "), *verdict.notes]
        raise Refusal(Reason.NO_BENCHMARKS, " ".join(sentences), verdict.output)


def comparison_job(
    repo: Repo, folder: Path, choice: Choice, base: str, candidate: str, pins: Pins = _NO_PINS
) -> ComparisonJob:
    """With a baseline's `pins`, pytest gets its arguments, and by default its benchmarks."""
    benchmarks_from, benchmarks, keyword = choice
    files = None if repo.is_bare else SessionFiles.find(folder)
    defaults = Session(files.log).defaults if files else {}
    with tempfile.TemporaryDirectory(prefix="autoresearch-") as scratch:
        top, origin = repo.top, None
        if benchmarks_from or repo.is_bare:
            top, origin = (
                Path(scratch, "tests").resolve(),
                commit_of(repo, benchmarks_from or "HEAD"),
            )
            copies.check_out(repo, origin, top, top.with_name("index"))
        root = top / (repo.relative(files.root) if files else "")
        (root / pins.folder).mkdir(exist_ok=True, parents=True)
        configuration = read_configuration(root / pins.folder, pins.args)
        configuration.require_usable()
        if not configuration.rootdir.is_relative_to(top):
            raise AutoresearchError(
                f"pytest's rootdir {configuration.rootdir} is outside the project."
            )
        settings = configuration.settings(
            defaults, {"benchmarks": benchmarks} if benchmarks else {}
        )
        tracked = repo.paths(origin or "HEAD")
        draft, inputs = draft_job(configuration, settings, top, tracked, pins), Inputs()
        pinned = [] if benchmarks_from else pins.benchmarks
        draft = without_gate(draft, configuration, pinned, keyword)
        if files:
            taken = snapshot.take(
                repo, lambda path: not is_test_module(path, draft.rules.test_names)
            )
            inputs = make_inputs(repo, SessionFiles.at(files.root), taken)
            if origin:
                inputs = structs.replace(inputs, session_files=[])
            origin = origin or taken.as_commit(repo)
    sides = {"base": base, "candidate": candidate, "tests_from": origin}
    return draft.as_kind(ComparisonJob, **sides, inputs=inputs, policy=Policy.COMPARE)


def commit_of(repo: Repo, name: str) -> str:
    if commit := repo.resolve(name):
        return commit
    raise Refusal(
        Reason.GIT_STATE,
        f"{shlex.quote(name)} is not a commit here. Check its spelling, or `git fetch` it.",
    )
