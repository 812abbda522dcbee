"""Give a project without benchmarks a file of them, to read and commit."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.draft import DATA_FOLDER, MODULE, Draft
from pytest_autoresearch.model.errors import AutoresearchError, Refusal
from pytest_autoresearch.model.job import DraftJob
from pytest_autoresearch.model.outcomes import Reason
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.settings import parse
from pytest_autoresearch.referee.judge import judge
from pytest_autoresearch.referee.resources import open_resources
from pytest_autoresearch.run.compare import Choice, comparison_job
from pytest_autoresearch.text import count


def refuse_an_uncommitted_draft(files: SessionFiles, repo: Repo) -> None:
    if (files.root / MODULE).exists() and repo.prefix(files.root) + MODULE not in repo.paths(
        "HEAD"
    ):
        raise AutoresearchError(f"{MODULE} is not committed. {_next_step(files)}")


def write(
    files: SessionFiles,
    repo: Repo,
    command: str,
    args: Sequence[str],
    settings: Mapping[str, str],
    say: Callable[[str], object],
) -> str:
    """Returns what to tell the user. An empty `command` stands for the tests."""
    if taken := [path for path in (MODULE, DATA_FOLDER) if (files.root / path).exists()]:
        raise AutoresearchError(f"To have benchmarks written, first move or delete {taken[0]}.")
    head = repo.head()

    def progress(line: str) -> None:
        say(f"autoresearch: {line}")

    with open_resources(repo, "`autoresearch init`", progress) as resources:
        job = comparison_job(repo, files.root, Choice(), head, head, Pins(args=list(args)))
        holdout = job.rules.settings.holdout or parse(settings).holdout
        rules = replace(job.rules, settings=replace(job.rules.settings, holdout=holdout))
        draft = job.as_kind(DraftJob, command=command, rules=rules, tests_from=None)
        verdict = judge(draft, resources)
    if not verdict.draft:
        raise Refusal(verdict.reason or Reason.ERROR, verdict.message, verdict.output)
    for path, text in verdict.draft.files.items():
        (files.root / path).parent.mkdir(parents=True, exist_ok=True)
        (files.root / path).write_text(text, "utf-8", newline="\n")
    return f"{_summary(verdict.draft, command)}\n{_next_step(files)}"


def _summary(draft: Draft, command: str) -> str:
    workload = "the command spends" if command else "the tests spend"
    cut = ", going by their first minute" if draft.is_cut else ""
    lines = [
        f"Wrote {MODULE}. Its functions take {sum(f.share for f in draft.functions):.0%} of the "
        f"time that {workload} in the project's code{cut}. The few inputs that stand for them "
        f"took {draft.share_of_inputs:.0%}."
    ]
    for each in draft.functions:
        held = f"{each.held_out} more held out" if each.held_out else "no other to hold out"
        lines.append(f"  {each.share:4.0%}  {each.name}: {count(each.scored, 'input')}, {held}")
    return "\n".join(lines)


def _next_step(files: SessionFiles) -> str:
    paths = " ".join(path for path in (MODULE, DATA_FOLDER) if (files.root / path).exists())
    root = os.path.relpath(files.root)
    git = "git" if root == os.curdir else shlex.join(["git", "-C", root])
    return (
        "Read it, and change what you like. Then commit it, and run `autoresearch init` again:\n"
        f"  {git} add -f {paths} && {git} commit -m 'Add benchmarks' {paths}"
    )
