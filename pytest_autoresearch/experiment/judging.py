"""The steps that an experiment and a comparison share."""

from pytest_autoresearch.errors import Failure, Refusal
from pytest_autoresearch.experiment import blame
from pytest_autoresearch.experiment.gate import Gate
from pytest_autoresearch.experiment.stage import Stage
from pytest_autoresearch.journal.log import Entry
from pytest_autoresearch.measure.compare import Comparison, Outcome
from pytest_autoresearch.measure.meter import Meter
from pytest_autoresearch.measure.pairing import Selection
from pytest_autoresearch.repo.git import Change
from pytest_autoresearch.verdict.rule import Rule

_OUTPUT_KEPT = 2000


def gate_in_checkout(stage: Stage, changes: list[Change]) -> Gate:
    try:
        stage.refresh_checkout(changes)
    except Failure as failure:
        raise blame.blame_build(stage, failure) from None
    return stage.start_gate(stage.project.checkout)


def compare(stage: Stage, selection: Selection, rule: Rule, may_be_new: bool = False) -> Outcome:
    """Compare the two sides. Only a failure that is the candidate's own stays a Failure."""
    stage.progress("laying out both sides")
    meter = None
    try:
        sides = [stage.side("base"), stage.side("candidate")]
        meter = Meter(stage.tools, sides, selection, may_be_new)
        return Comparison(meter, rule, stage.progress).run()
    except Failure as failure:
        if failure.side == "base":
            raise blame.base_fails(failure, "without the candidate's change") from None
        if meter and failure.reason != "timeout" and _passes_alone(meter, selection):
            advice = "only beside the base, or only now and then: look for a fixed port or path"
            raise blame.base_fails(failure, advice) from None
        raise


def _passes_alone(meter: Meter, selection: Selection) -> bool:
    """Whether the candidate can repeat, with no twin beside it, the sample that it failed."""
    alone = Meter(meter.tools, meter.sides[-1:], selection)
    wanted, seed, stretches = meter.last_request
    try:
        alone.first_sample(seed)
        if wanted:
            alone.sample(wanted, seed, stretches)
    except (Failure, Refusal):
        return False
    return all(alone.sources[metric] >= found for metric, found in meter.sources.items())


def failed(failure: Failure | Refusal) -> Entry:
    status = failure.status if isinstance(failure, Failure) else "refused"
    fields = {"status": status, "reason": failure.reason, "message": str(failure)}
    return fields | ({"output": failure.output[-_OUTPUT_KEPT:]} if failure.output else {})
