"""The best lead there is: a change that may be faster, and was wrong."""

from pytest_autoresearch.agents.holdout import Holdout
from pytest_autoresearch.git.repo import Repo
from pytest_autoresearch.journal.records import Attempt
from pytest_autoresearch.journal.session import Run, Session
from pytest_autoresearch.model.outcomes import Status
from pytest_autoresearch.text import as_number, change, one_line, printable

_OFFERS = 2
_DIFF_LINES = 60


def lead(session: Session) -> Run | None:
    """It is offered for two turns. A change that failed the tests was never timed."""
    segment = session.segment
    for later, run in enumerate(reversed(segment.runs[-_OFFERS:])):
        since = len(session.runs) - later
        attempts = sum(isinstance(e, Attempt) for runs, e in session.events if runs >= since)
        revisits = (
            as_number(each.asi.get("revisits_run")) for each in session.runs[since:] if each.kept
        )
        rise = (run.record.ratio or 1) - 1
        if (
            run.ours
            and run.status == Status.CHECKS_FAILED
            and later + attempts < _OFFERS
            and (rise if segment.direction == "lower" else -rise) <= 0
            and "revisits_run" not in run.asi
            and run.number not in revisits
            and not Holdout(session).is_in(run.record.message, run.record.output)
        ):
            return run
    return None


def offer(repo: Repo, run: Run) -> list[str]:
    record = run.record
    commits = f"{record.base[:12]} {record.candidate[:12]}"
    gain = f"measured {change(record.ratio)}, but was wrong" if record.ratio else "was wrong"
    examples = (each.counterexample.sentence for each in record.checks or () if each.counterexample)
    return [
        f"- Run {run.number} {gain}: {one_line(record.description, 120)}",
        f"- {one_line(next(examples, record.message))}",
        f"- `git diff {commits} | git apply -3` brings it back. If you mend it, note "
        f"`revisits_run: {run.number}`.",
        *diff_lines(repo, *commits.split()),
    ]


def diff_lines(repo: Repo, old: str, new: str) -> list[str]:
    diff = repo.ask("diff", "--no-ext-diff", "--no-color", old, new, "--")
    return [f"    {line}" for line in printable(diff or "").splitlines()[:_DIFF_LINES]]
