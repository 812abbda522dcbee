"""Jobs and verdicts are frozen, and survive JSON."""

import pytest
from sources import FakeSource

from pytest_autoresearch.measure.combined import CombinedSource
from pytest_autoresearch.model import settings
from pytest_autoresearch.model.job import ComparisonJob, GatePlace, Inputs, Rules, Selection
from pytest_autoresearch.model.pins import Pins, pack
from pytest_autoresearch.model.verdict import Figures
from pytest_autoresearch.referee.decision import decide
from pytest_autoresearch.storage import from_json, to_json

UNDECODABLE = "caf\udce9.py"
SETTINGS = settings.parse({"guards": "size <= +10%", "score_pattern": "(x)", "min_effect": "2"})
JOB = ComparisonJob(
    "a" * 40,
    "b" * 40,
    Rules(SETTINGS, pinned=Pins(passed=pack({"t": 1}), scripts={UNDECODABLE: "0"})),
    GatePlace.NOWHERE,
    Selection.of([f"{UNDECODABLE}::test"]),
    Inputs([UNDECODABLE]),
    recorded=Figures(metric=2.5),
)
SOURCE = FakeSource(time={UNDECODABLE: (80, 20)}, size={UNDECODABLE: (1, 1)})
VERDICT = decide(JOB, CombinedSource(SETTINGS, ["base", "candidate"], SOURCE))


@pytest.mark.parametrize(("value", "field"), [(JOB, "base"), (VERDICT, "status")])
def test_it_is_frozen_and_comes_back_from_json(value, field):
    assert from_json(to_json(value).encode(), type(value)) == value
    with pytest.raises(AttributeError):
        setattr(value, field, "")


def test_a_time_goes_on_from_the_recorded_one():
    assert VERDICT.measurement.metric == pytest.approx(2.5 / 4, rel=0.02)
