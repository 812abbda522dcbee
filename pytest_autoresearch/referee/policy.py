"""The one table of what the checks' results lead to."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from pytest_autoresearch.model.checks import Check, CheckResult, Outcome
from pytest_autoresearch.model.job import ComparisonJob, Policy
from pytest_autoresearch.model.outcomes import Reason, Status
from pytest_autoresearch.model.settings import Answers
from pytest_autoresearch.model.verdict import Verdict

Ending = tuple[Status, Reason | None]


class Cell(NamedTuple):
    """Where it has no ending, the result is only told."""

    failed: Ending | None = None
    not_done: Ending | None = None


_UNCHECKED = (Status.DISCARD, Reason.UNCHECKED)
_UNDECIDED = (Status.UNDECIDED, None)

_TOLD = Cell()
_GATE = Cell((Status.CHECKS_FAILED, Reason.TESTS))
_SURE_TESTS = Cell(_GATE.failed, _UNCHECKED)
_NAMES = Cell((Status.CHECKS_FAILED, Reason.NAMES))
_SURE_NAMES = Cell(_NAMES.failed, _UNCHECKED)
_ANSWERS = Cell((Status.CHECKS_FAILED, Reason.ANSWERS), _UNDECIDED)
_SURE_ANSWERS = Cell(_ANSWERS.failed, _UNCHECKED)
_COVERED = Cell(_UNCHECKED, _UNCHECKED)
_NEEDED = Cell(_UNDECIDED, _UNDECIDED)
_LIMIT = Cell((Status.DISCARD, Reason.GUARD), (Status.DISCARD, Reason.INCONCLUSIVE))
_LOSS = Cell((Status.REGRESSION, None), _UNDECIDED)
_CACHED = Cell((Status.DISCARD, Reason.CACHED), _UNCHECKED)
_VETOED = Cell((Status.DISCARD, Reason.VETOED))

# None: the check is not made.
# fmt: off
_COLUMNS =              (Policy.EXPERIMENT, Policy.CI, Policy.COMPARE, Policy.FINALIZE)
_TABLE = {
    Check.GATE:         (_GATE,             _GATE,     None,           _GATE),
    Check.NAMES:        (_SURE_NAMES,       _NAMES,    None,           _NAMES),
    Check.DEPENDENCIES: (_COVERED,          _NEEDED,   _NEEDED,        _NEEDED),
    Check.ANSWERS:      (_SURE_ANSWERS,     _TOLD,     _TOLD,          _ANSWERS),
    Check.OTHER_INPUTS: (_SURE_ANSWERS,     _TOLD,     _TOLD,          _ANSWERS),
    Check.LIMITS:       (_LIMIT,            _LOSS,     _LOSS,          _LOSS),
    Check.GUARDS:       (_LIMIT,            _LOSS,     _LOSS,          _LOSS),
    Check.MOVED_COSTS:  (_LIMIT,            _TOLD,     _TOLD,          _TOLD),
    Check.CACHING:      (_CACHED,           _TOLD,     _TOLD,          _TOLD),
    Check.DRIFT:        (_LIMIT,            None,      None,           None),
    Check.COVERAGE:     (_COVERED,          None,      None,           None),
    Check.SAME_TESTS:   (_SURE_TESTS,       None,      None,           None),
    Check.VETO:         (_VETOED,           None,      None,           None),
}
# fmt: on


def cell(job: ComparisonJob, check: Check) -> Cell | None:
    if job.search and check != Check.DEPENDENCIES:  # It wants true figures, and no verdict.
        return None
    is_asked_for = job.rules.settings.answers == Answers.SAME
    if (check, job.policy) == (Check.ANSWERS, Policy.CI) and is_asked_for:
        return _ANSWERS
    return _TABLE[check][_COLUMNS.index(job.policy)]


def counts(job: ComparisonJob, check: Check) -> bool:
    """Whether it can change the verdict, and so is worth further samples."""
    return cell(job, check) not in (None, _TOLD)


def seeks_gain(job: ComparisonJob) -> bool:
    return job.policy == Policy.EXPERIMENT


def stands(verdict: Verdict) -> bool:
    return verdict.status in (Status.KEEP, Status.PASS)


def apply(job: ComparisonJob, verdict: Verdict, results: Iterable[CheckResult]) -> Verdict:
    """The weightiest ending holds, and its evidence joins the message. The rest become notes."""
    for result in results:
        found = cell(job, result.check) or _TOLD
        endings = {Outcome.FAILED: found.failed, Outcome.NOT_DONE: found.not_done}
        ending = None if result.waived else endings.get(result.outcome)
        verdict = structs.replace(verdict, checks=[*verdict.checks, result])
        if ending and _weight(*ending) > _weight(verdict.status, verdict.reason):
            message = f"{verdict.message} {result.evidence}".strip()
            verdict = structs.replace(verdict, status=ending[0], reason=ending[1], message=message)
        elif result.evidence:
            verdict = structs.replace(verdict, notes=[*verdict.notes, result.evidence])
    return verdict


def _weight(status: Status, reason: Reason | None) -> int:
    """What is wrong outweighs what is no gain, and that outweighs what is unknown."""
    if status in (Status.KEEP, Status.PASS):
        return 0
    if status == Status.UNDECIDED or reason in (Reason.INCONCLUSIVE, Reason.UNCHECKED):
        return 1
    if reason == Reason.NO_EFFECT:
        return 2
    return 3 if status in (Status.DISCARD, Status.REGRESSION) else 4
