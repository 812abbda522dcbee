"""`autoresearch compare`: any two commits, under the benchmarks and settings of a third place."""

import shlex
from pathlib import Path

from msgspec import structs

from pytest_autoresearch.git import copies
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.journal.records import Comparison
from pytest_autoresearch.journal.session import Session
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.model.job import GatePlace, Inputs, Job, Purpose, Selection
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.settings import Settings
from pytest_autoresearch.referee.bench import Progress, open_bench
from pytest_autoresearch.referee.judge import judge
from pytest_autoresearch.referee.protected import is_named_as_test
from pytest_autoresearch.run.comparison import record_of
from pytest_autoresearch.run.invocation import read_invocation
from pytest_autoresearch.run.jobs import make_inputs, make_rules
from pytest_autoresearch.workspace import snapshot


def compare(
    folder: Path,
    base: str,
    candidate: str,
    benchmarks_from: str | None,
    benchmarks: str | None,
    keyword: str | None,
    progress: Progress,
) -> tuple[Comparison, Settings]:
    repo = Repo(folder, may_be_bare=True)
    base, candidate = _commit(repo, base), _commit(repo, candidate)
    files = None if repo.is_bare else SessionFiles.find(folder)
    session = files and Session(files.log)
    defaults = session.defaults if session else {}
    with open_bench(repo, "`autoresearch compare`", progress, shelf="-compare") as bench:
        top, origin = repo.top, None
        if benchmarks_from or repo.is_bare:
            top, origin = (
                bench.folder / "scratch" / "tests",
                _commit(repo, benchmarks_from or "HEAD"),
            )
            copies.check_out(repo, origin, top, top.with_name("index"), sweep=False)
        (root := top / (repo.relative(files.root) if files else "")).mkdir(
            exist_ok=True, parents=True
        )
        overrides = [f"--override-ini=autoresearch_benchmarks={benchmarks}"] if benchmarks else []
        invocation = read_invocation(root, overrides)
        invocation.require_usable()
        settings = invocation.settings(defaults)
        selection = invocation.selection(settings.benchmarks)
        if settings.command and not settings.benchmarks:
            selection = Selection([], {})
        if keyword:
            both = filter(None, (selection.options.get("keyword"), keyword))
            selection.options["keyword"] = " and ".join(f"({each})" for each in both)
        if not invocation.rootdir.is_relative_to(top):
            raise AutoresearchError(
                f"pytest's rootdir {invocation.rootdir} is outside the project."
            )
        conftests = [path for path in repo.paths(origin or "HEAD") if path.endswith("conftest.py")]
        rules, inputs = make_rules(invocation, settings, top, conftests, Pins()), Inputs()
        if files:
            taken = snapshot.take(repo, lambda path: not is_named_as_test(path, rules))
            inputs = make_inputs(repo, SessionFiles.at(files.root), taken)
            if origin:
                inputs = structs.replace(inputs, session_files=[])
            origin = origin or taken.as_commit(repo)
        place = GatePlace.NOWHERE
        job = Job(Purpose.COMPARISON, base, candidate, rules, place, selection, inputs, origin)
        verdict = judge(job, bench)
    if keyword and verdict.reason == Reason.NO_BENCHMARKS:
        message = (
            f"{verdict.message} Only tests that match -k {shlex.quote(keyword)} were looked at."
        )
        verdict = structs.replace(verdict, message=message)
    verdict.unless_refused()
    if not verdict.measurement.pairs:
        sentences = [verdict.message.removeprefix("Warning: "), *verdict.notes]
        raise Refusal(Reason.NO_BENCHMARKS, " ".join(sentences), verdict.output)
    return record_of(job, verdict, candidate, []), settings


def _commit(repo: Repo, name: str) -> str:
    if commit := repo.resolve(name):
        return commit
    raise Refusal(
        Reason.GIT_STATE,
        f"{shlex.quote(name)} is not a commit here. Check its spelling, or `git fetch` it.",
    )
