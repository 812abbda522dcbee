"""Settings are checked before anything runs."""

import pytest

from pytest_autoresearch.agents.start import refuse_conflicts
from pytest_autoresearch.model import settings
from pytest_autoresearch.model.errors import AutoresearchError, Refusal


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("direction", "up"),
        ("unit", "furlongs"),
        ("min_effect", "1,5%"),
        ("min_effect", "-1%"),
        ("min_effect", "150%"),
        ("min_effect", "100%"),
        ("guards", "peak_memory <= -100%"),
        ("guards", "time <= 0"),
        ("max_regression", "nan"),
        ("allow_caching", "maybe"),
        ("guards", "peak_memory < 10"),
        ("guards", "peak_memory <= 10%"),
        ("score_pattern", "no group"),
        ("score_pattern", "("),
        ("benchmarks", "'unclosed"),
        ("answers", "always"),
        ("tolerance", "1"),
        ("tolerance", "-1e-9"),
        ("payback", "0"),
        ("max_pairs", "0"),
        ("timeout", "soon"),
        ("metric", ["time", "size"]),
    ],
)
def test_a_mistyped_value_names_the_option_and_its_forms(name, typed):
    with pytest.raises(Refusal, match=f"autoresearch_{name} cannot be .* It takes "):
        settings.parse({name: typed})


@pytest.mark.parametrize("typed", [{"metric": "loss"}, {"direction": "higher"}])
def test_a_gain_of_over_100_percent_is_possible_where_the_metric_can_make_it(typed):
    assert settings.parse(typed | {"min_effect": "150%"}).min_effect.value == 1.5


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("pytest.toml", "pytest"),
        ("pyproject.toml", "tool.pytest"),
        ("pyproject.toml", "tool.pytest.ini_options"),
        ("tox.ini", "pytest"),
        ("setup.cfg", "tool:pytest"),
    ],
)
def test_a_conflict_is_one_of_meaning_in_any_file_that_pytest_reads(tmp_path, name, table):
    if name == "pytest.toml" or table == "tool.pytest":
        pytest.importorskip("pytest", "9")
    (tmp_path / name).write_text(f"[{table}]\nautoresearch_min_effect = 2\n")
    refuse_conflicts(tmp_path, {"min_effect": "2.0", "direction": "higher"})
    with pytest.raises(AutoresearchError, match=name):
        refuse_conflicts(tmp_path, {"min_effect": "2%"})
