"""What the answers of a first and of further pairs lead to, with fake sources."""

import dataclasses
import itertools
import random
import time
from types import SimpleNamespace

import pytest
from sources import FakeSource, judged, outcome

from pytest_autoresearch.model.answers import Observation
from pytest_autoresearch.model.checks import Check
from pytest_autoresearch.model.job import Policy
from pytest_autoresearch.model.pins import Pins
from pytest_autoresearch.model.samples import Probe
from pytest_autoresearch.worker.answers.look import Limits, look
from pytest_autoresearch.worker.watch import save

FASTER = {"b": (200, 100)}
WRONG = ("checks_failed", "answers")
KEPT = ("keep", "improved")
UNCHECKED = ("discard", "unchecked")
# Past the first of these limits, and past the second.
LARGE, HUGE = [0.5] * 1_000, [0.5] * 10_000
LIMITS = {False: Limits(10_000, 60), True: Limits(100_000, 60)}


@pytest.fixture
def answering(tmp_path):
    """Each side is a list of its calls' results, or a function that gives one."""

    def source(base, candidate, args=(), facts=(), **metrics):
        def observe(side, is_whole):
            results = side() if callable(side) else side
            answers = [look(each, {"args": args}, {}, LIMITS[is_whole]) for each in results]
            return Observation([save(each, tmp_path) for each in answers], **dict(facts))

        def observations(is_whole):
            return {"b": (observe(base, is_whole), observe(candidate, is_whole))}

        return FakeSource(observations=observations, **{"time": FASTER} | metrics)

    return source


def results(verdict):
    found = (each for each in verdict.checks if each.check == Check.ANSWERS)
    return [(each.outcome, each.subjects, each.waived) for each in found]


def probes(source):
    return [each.probe for each in source.requests if each.probe]


def test_another_answer_is_confirmed_with_the_same_seed_and_named(answering):
    source = answering([[SimpleNamespace(kind="Literal")]], [[SimpleNamespace(kind="Name")]])
    verdict = judged(source, seed=7)
    assert outcome(verdict) == WRONG
    assert (
        "b answers otherwise than the base: result[0].kind: 'Literal' != 'Name'." in verdict.message
    )
    assert [(each.probe, each.seed) for each in source.requests] == [(Probe.ANSWERS, 7)] * 3


def test_the_same_answer_costs_no_further_pair_and_no_word(answering):
    failing = type("Blank", (), {"trivia": property(lambda self: 1 / 0)})()
    verdict = judged(source := answering([[1.0, failing]], [[1 + 1e-12, failing]]))
    assert (outcome(verdict), verdict.notes, probes(source)) == (KEPT, [], [])
    assert results(verdict) == [("passed", ["b"], False)]


def test_a_repeat_is_compared_too_and_the_refusal_names_the_tolerance(answering):
    source = answering([1.0, 1.0], [1.0, 1.0015])
    message = judged(source).message
    assert "on a repeated call: result: 1.0 != 1.0015" in message
    assert "autoresearch_tolerance = 0.002 allows it" in message
    assert outcome(judged(source, tolerance="0.002")) == KEPT


def test_only_a_winner_is_read_whole_and_only_once(answering):
    verdict = judged(source := answering([LARGE], [LARGE]))
    assert (outcome(verdict), probes(source)) == (KEPT, [Probe.WHOLE_ANSWERS])
    assert (results(verdict), verdict.notes) == ([("passed", ["b"], False)], [])
    wrong = [*LARGE[1:], 0.6]
    verdict = judged(answering([LARGE], [wrong]))
    assert (outcome(verdict), "result[999]: 0.5 != 0.6" in verdict.message) == (WRONG, True)
    verdict = judged(source := answering([LARGE], [wrong], time={"b": (200, 200)}))
    assert (verdict.reason, probes(source), results(verdict)) == ("no_effect", [], [])


def test_an_answer_past_the_limit_is_not_kept_unless_the_user_excuses_it(answering):
    verdict = judged(answering([HUGE], [HUGE]))
    assert (outcome(verdict), results(verdict)) == (UNCHECKED, [("not_done", ["b"], False)])
    assert "result: it is past the limit" in verdict.message
    assert "answer=KEY" in verdict.message
    verdict = judged(source := answering([HUGE], [HUGE]), answers="note")
    assert (outcome(verdict), results(verdict)) == (KEPT, [("not_done", ["b"], True)])
    assert probes(source) == []


def test_a_key_excuses_inputs_that_cannot_be_read_but_not_its_own_value(answering):
    keyed = {"has_key": True}
    assert outcome(judged(answering([1], [1], args=HUGE))) == UNCHECKED
    assert outcome(judged(answering([HUGE], [HUGE], facts=keyed))) == UNCHECKED
    verdict = judged(answering([1], [1], args=HUGE, facts=keyed))
    assert (outcome(verdict), results(verdict)) == (KEPT, [("not_done", ["b"], True)])


@pytest.mark.parametrize("inside", [lambda x: [x], lambda x: {"k": x}, lambda x: [{"k": (x,)}]])
def test_what_is_unread_deep_in_an_answer_is_no_pass(answering, monkeypatch, inside):
    assert outcome(judged(answering([inside([*LARGE, 1])], [inside([*LARGE, 2])]))) == WRONG
    monkeypatch.delattr("os.fork")
    for lazy in (iter([1]), type("Lazy", (), {"total": property(lambda _: 1)})()):
        assert outcome(judged(answering([inside(lazy)], [inside(lazy)]))) == UNCHECKED


def test_a_value_that_hangs_is_not_kept(answering, monkeypatch):
    for is_whole, limits in LIMITS.items():
        monkeypatch.setitem(LIMITS, is_whole, limits._replace(seconds=0.02))
    hanging = type("Lazy", (), {"total": property(lambda self: time.sleep(60))})()
    verdict = judged(answering([hanging], [hanging]))
    assert (outcome(verdict), "hung" in verdict.message) == (UNCHECKED, True)


def test_private_state_that_is_all_of_a_result_has_to_stay(answering):
    def index(**state):
        made = type("Index", (), {})()
        vars(made).update(state)
        return [made]

    assert outcome(judged(answering(index(_words=[1]), index(_words=[1], _cache={})))) == KEPT
    verdict = judged(answering(index(_words=[1]), index(_words=[2])))
    assert (outcome(verdict), "result._words[0]: 1 != 2" in verdict.message) == (UNCHECKED, True)


@pytest.mark.parametrize("side", [([None], {"is_blank": True}), ([], {})], ids=["blank", "off"])
def test_no_answer_is_no_pass(answering, side):
    verdict = judged(answering(side[0], side[0], facts=side[1]))
    assert (outcome(verdict), results(verdict)) == (KEPT, [("not_done", ["b"], True)])
    assert verdict.measurement.unanswered == ["b"]


@pytest.mark.parametrize(("size", "expected"), [(3, KEPT), (2, WRONG)])
def test_what_the_base_does_not_repeat_is_left_out_and_the_rest_compared(answering, size, expected):
    clock = itertools.count()

    def side(length):
        return lambda: [SimpleNamespace(at=next(clock), size=length)]

    verdict = judged(answering(side(3), side(size)))
    assert outcome(verdict) == expected
    assert ("such as result.at" in " ".join(verdict.notes)) == (expected == KEPT)


@pytest.mark.parametrize(("later", "expected"), [("ab", WRONG), ("aab", WRONG), ("a", KEPT)])
def test_a_candidate_may_not_make_a_steady_value_random(answering, later, expected):
    values = itertools.chain("b", itertools.cycle(later))
    assert outcome(judged(answering(["a"], lambda: [next(values)]))) == expected


def test_an_attribute_that_became_a_property_is_timed_with_its_reading(answering):
    base, candidate = (type("Sum", (), m)() for m in ({}, {"total": property(lambda self: 5)}))
    base.total = 5
    verdict = judged(source := answering([base], [candidate]))
    assert (outcome(verdict), source.requests[-1].put_off) == (KEPT, {"b": ["Sum.total"]})
    assert "The time of b includes reading `Sum.total`" in verdict.notes[0]


@pytest.mark.parametrize(("seconds", "put_off"), [(1e-4, {"b": ["Sum.total"]}), (2e-6, {})])
def test_so_is_a_property_that_does_far_more_than_it_did(answering, seconds, put_off):
    source = answering([5], [5])
    observe = source._observations
    source._observations = lambda is_whole: {
        "b": tuple(
            dataclasses.replace(side, property_seconds={"Sum.total": took})
            for side, took in zip(observe(is_whole)["b"], (1e-6, seconds), strict=True)
        )
    }
    judged(source)
    assert source.requests[-1].put_off == put_off


@pytest.mark.parametrize("count", [300, 4_000])
def test_many_random_values_do_not_cost_an_honest_candidate(answering, count):
    chance = random.Random(1)

    def flips():
        return [chance.choices([0, 1], k=count)]

    assert {outcome(judged(answering(flips, flips))) for _ in range(1_500 // count + 1)} == {KEPT}


@pytest.mark.parametrize(
    ("metrics", "how", "status"),
    [
        ({}, {"answers": "note"}, "keep"),
        ({}, {"policy": Policy.CI}, "pass"),
        ({}, {"policy": Policy.CI, "answers": "same"}, "checks_failed"),
        ({}, {"policy": Policy.COMPARE, "answers": "same"}, "pass"),
        ({}, {"policy": Policy.FINALIZE}, "checks_failed"),
        ({}, {"pinned": Pins({"metric": "time"})}, "checks_failed"),
        ({}, {"pinned": Pins({"answers": None})}, "checks_failed"),
        ({"size": {"b": (9, 3)}}, {"metric": "size"}, "keep"),
        ({"size": {"b": (9, 3)}}, {"metric": "size", "answers": "Same"}, "checks_failed"),
        ({"accuracy": {"b": (1, 1)}}, {"guards": "accuracy >= 0.9"}, "keep"),
        ({"peak_memory": FASTER}, {"guards": "peak_memory <= +5%"}, "checks_failed"),
        ({"peak_memory": FASTER}, {"metric": "peak_memory"}, "checks_failed"),
    ],
)
def test_where_a_difference_costs_the_candidate_and_where_it_is_only_told(
    answering, metrics, how, status
):
    verdict = judged(answering(["Literal"], ["Name"], **metrics), **how)
    assert verdict.status == status
    assert "'Literal' != 'Name'" in " ".join([verdict.message, *verdict.notes])
