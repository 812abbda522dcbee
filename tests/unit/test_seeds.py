"""What a verdict on a training costs and how often it errs, by seeded simulation."""

import random
from statistics import fmean
from types import SimpleNamespace

import pytest
from trainings import Trainings, mix

from pytest_autoresearch.measure import fixed_seeds
from pytest_autoresearch.measure.printed import Printed
from pytest_autoresearch.model import settings
from pytest_autoresearch.model.job import SeedJob
from pytest_autoresearch.model.seeds import Noise, SeedRun
from pytest_autoresearch.model.verdict import Verdict
from pytest_autoresearch.referee import by_seed
from pytest_autoresearch.run import lending
from pytest_autoresearch.stats.seed_rule import fitting_min_effect, pooled
from pytest_autoresearch.storage import Results


def played(sessions, **kind):
    """Each candidate's true gain, whether it was kept, and its runs."""
    for number in range(sessions):
        session = Trainings(str(number), **kind)
        for gain in mix(random.Random(number), 200):
            verdict, runs = session.attempt(gain)
            yield gain, verdict.status == "keep", runs


@pytest.mark.parametrize(
    "kind", [{}, {"shared": 10}, {"jitter": 0.8}, {"by_the_clock": 10, "jitter": 0.5}], ids=str
)
def test_a_session_meets_the_targets(kind):
    found = list(played(3, **kind))
    assert fmean(runs for *_, runs in found) <= 4
    assert fmean(runs for _, kept, runs in found if kept) <= 10
    assert fmean(kept for gain, kept, _ in found if gain == 0) <= 0.01
    assert fmean(kept for gain, kept, _ in found if gain > 0) >= 0.9
    assert not any(kept for gain, kept, _ in found if gain < 0)


@pytest.mark.parametrize("kind", [{}, {"jitter": 0.8}], ids=str)
def test_a_clear_loser_takes_one_run_also_after_a_keep(kind):
    session = Trainings(**kind)
    assert session.attempt(-20)[1] == 1
    assert session.attempt(20)[0].status == "keep"
    assert [session.attempt(-20)[1] for _ in range(3)] == [2, 1, 1]  # The new base is checked once.


def test_a_keep_rests_only_on_seeds_that_no_other_candidate_met():
    session = Trainings()
    for gain in (0, 0, 20, 0, -5):
        session.attempt(gain)
    before = len(session.store)
    seen = {run.seed for run in session.store}
    verdict, _ = session.attempt(20)
    unseen = {run.seed for run in session.store[before:]} - seen
    assert (verdict.status, verdict.measurement.pairs) == ("keep", len(unseen))


def test_a_candidate_that_is_fitted_to_the_screens_seeds_is_not_kept():
    session = Trainings()
    seen, loss = {run.seed for run in session.store}, session.loss
    session.loss = lambda commit, seed, slow: (
        loss(commit, seed, slow) - (commit != "0") * (seed in seen)
    )
    verdict, runs = session.attempt(0)
    assert (verdict.status, runs > 2) == ("discard", True)


def test_a_value_that_no_longer_repeats_is_noticed_and_gains_are_kept_again():
    session = Trainings()
    session.shift = 50
    verdicts = [session.attempt(10)[0] for _ in range(7)]
    assert verdicts[-1].status == "keep"
    assert "did not repeat" in verdicts[-1].notes[0]
    for _ in range(8):
        session.attempt(-10)
    assert session.attempt(-10)[1] == 1


def test_a_training_that_stops_by_the_clock_is_never_held_against_a_remembered_value():
    session = Trainings(by_the_clock=10)
    session.slowness = 30
    assert session.attempt(10)[0].status == "keep"
    assert session.attempt(-10)[1] == 2


def test_a_quick_timing_gets_the_pairs_that_a_small_gain_needs():
    session = Trainings(jitter=1, seconds=0.1)
    assert [session.attempt(1)[0].status for _ in range(5)] == ["keep"] * 5


def test_runs_that_are_lent_give_the_same_verdict_and_come_several_at_once(tmp_path):
    here, there = Trainings(), Trainings()
    expected, runs = here.attempt(10)
    there.commits = here.commits
    repo, gates, at_once = SimpleNamespace(git_dir=tmp_path, tree_of=str), [], []
    for run in there.store:
        Results(tmp_path, there.name, SeedRun).add(run)

    def referee(job):
        if isinstance(job, SeedJob):
            (side,), seed = job.order.sides, job.order.seed
            loss = there.loss(tree := getattr(job, side), seed, 0)
            return Verdict(
                "measured", None, "", runs=[SeedRun(tree, seed, {"loss": {"train": loss}})]
            )
        gates.append(job.gate)
        resources = SimpleNamespace(repo=repo, progress=str)
        sides = SimpleNamespace(side=str)
        verdict = by_seed.compare(
            job, SimpleNamespace(job=job, resources=resources, sides=sides), None
        )
        at_once.append(len(verdict.wanted))
        return verdict

    verdict = lending.judge(repo, there.job("1"), referee, width=6)
    assert verdict.message == expected.message
    assert (sum(at_once), max(at_once)) == (runs, 6)
    assert gates == ["copy", *["nowhere"] * (len(gates) - 2), "copy"]


@pytest.mark.parametrize("kind", [{}, {"by_the_clock": 10}], ids=str)
@pytest.mark.parametrize("finished", [1, 2, 5])
def test_no_finished_run_is_made_again_after_a_kill(kind, finished):
    whole, runs = Trainings(**kind).attempt(10)
    session = Trainings(**kind)
    loss, start = session.loss, len(session.store)

    def killed_in_time(*args):
        if len(session.store) - start == finished:
            raise KeyboardInterrupt
        return loss(*args)

    session.loss = killed_in_time
    with pytest.raises(KeyboardInterrupt):
        session.attempt(10)
    session.loss = loss
    verdict, rest = session.judge("1")
    assert (verdict.message, rest) == (whole.message, runs - finished)


def test_the_logged_value_goes_on_from_the_bases_whatever_the_seeds_do():
    session = Trainings(shared=100, typed={"min_effect": "0.1%"})
    baseline = session.segment.runs[0].value
    found = session.attempt(10)[0].measurement
    assert found.metric == pytest.approx(baseline * found.ratio, rel=1e-5)
    assert found.metric != pytest.approx(found.benchmarks["train"].candidate, rel=0.005)


def test_one_wild_comparison_does_not_blind_the_session():
    noise = pooled([Noise(1.0, 4), Noise(1.0, 3), Noise(1e6, 1)], Noise(2.0, 3))
    assert 1 < noise.spread < 2


def test_min_effect_follows_the_noise_up_to_the_usual():
    assert str(fitting_min_effect(2.0, 0.02 * 2**0.5)) == "0.1%"
    assert str(fitting_min_effect(-2.0, 5)) == str(fitting_min_effect(0, 5)) == "1%"


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        (["val_loss: 0.9", "val_loss:   0.43", "done"], 0.43),
        (["epoch 3 | train_loss=0.1, Val_Loss=4.3e-1, best_val_loss=0.2"], 0.43),
        (["{'val_loss': np.float64(-.43)}", "val_loss: improved"], -0.43),
        (["1%\r\x1b[1mval_loss\x1b[0m = 1,234"], 1234),
        (["val_loss=1,234.5"], 1234.5),
        (["val_loss=0.43,120 steps"], 0.43),
        (["METRIC val_loss=0.43", "val_loss: 7"], 0.43),
        (["val_loss: 0.43", "val_loss: inf"], float("inf")),
    ],
)
def test_the_last_printed_value_counts(lines, value):
    printed = Printed(settings.parse({"metric": "val_loss"}))
    for line in lines:
        printed.read(line)
    assert printed.values == {"val_loss": value}


@pytest.mark.parametrize(
    ("line", "without_a_varied_one", "beside_one"),
    [
        ("tf.random.set_seed(42)", True, True),
        ("model = XGBRegressor(random_state=SEED)", True, True),
        ("set.seed(1)", True, True),
        ("SEED = 42", True, False),
        ("./train --seed 42", True, False),
        ('./train --seed "$AUTORESEARCH_SEED"', False, False),
        ('seed = int(os.environ["AUTORESEARCH_SEED"])', False, False),
        ("linseed = 3  # seed(1)", False, False),
    ],
)
def test_which_lines_seem_to_fix_a_seed(line, without_a_varied_one, beside_one):
    found = [fixed_seeds.is_fixed(line, is_seeded) for is_seeded in (False, True)]
    assert found == [without_a_varied_one, beside_one]
