"""Each correction in the tests of a rule model's terms."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import forestry


def forced(columns, **options):
    names = [name for name in columns if name != "y"]
    return forestry.rulefit("y ~ .", columns, force=names, terms="linear", candidates=1, **options).significance()


def test_p_values_are_adjusted_as_by_holm(rng):
    a, b, c, noise = rng.normal(size=(4, 200))
    table = forced({"a": a, "b": b, "c": c, "y": 0.4 * a + 0.2 * b + noise}).sort("p_value")
    assert table["p_adjusted"].to_numpy() == pytest.approx(
        np.maximum.accumulate(table["p_value"].to_numpy() * [3, 2, 1])
    )


def test_a_chosen_term_pays_for_the_search_as_by_bonferroni(rng):
    frame = pl.DataFrame(rng.random((300, 8)) < 0.5)
    frame = frame.with_columns(y=frame["column_0"] * 0.7 + rng.normal(size=300))
    chosen = forestry.rulefit("y ~ .", frame, max_terms=1, candidates=50).significance()
    alone = forestry.rulefit("y ~ .", frame, max_terms=1, force="column_0").significance()
    assert chosen["p_value"].item() == pytest.approx(8 * alone["p_value"].item(), rel=1e-3, abs=0)


def test_a_small_group_has_welchs_degrees_of_freedom(rng):
    x = np.arange(200) < 6
    y = np.where(x, 4, 1) * rng.normal(size=200)
    row = forced({"x": x, "y": y}).row(0, named=True)
    welch = stats.ttest_ind(y[x], y[~x], equal_var=False)
    quantile = (row["conf_high"] - row["coefficient"]) / row["std_error"]
    assert quantile == pytest.approx(stats.t.ppf(0.975, welch.df), rel=0.07)


def test_a_wide_small_group_has_the_jackknifes_standard_error(rng):
    x = np.arange(100) < 10
    y = np.where(x, 4, 1) * rng.normal(size=100)
    slopes = [np.polyfit(np.delete(1.0 * x, row), np.delete(y, row), 1)[0] for row in range(100)]
    table = forced({"x": x, "y": y})
    assert table["std_error"].item() == pytest.approx(
        np.linalg.norm(slopes - table["coefficient"].to_numpy()), rel=1e-3
    )


def test_a_narrow_small_group_has_least_squares_standard_error(rng):
    x = np.arange(100) < 10
    y = np.where(x, 0.1, 1) * rng.normal(size=100)
    expected = stats.linregress(1.0 * x, y).stderr
    assert forced({"x": x, "y": y})["std_error"].item() == pytest.approx(expected, rel=1e-3)


def test_a_forced_term_is_adjusted_for_a_confounder_that_the_lasso_leaves_out(rng):
    age, noise, chance = rng.normal(size=(3, 400))
    treated = age + 0.5 * chance > 0
    y = 0.15 * age + noise
    model = forestry.rulefit("y ~ .", {"age": age, "treated": treated, "y": y}, force="treated", max_terms=1)
    assert model.rules["term"].to_list() == ["treated"]
    crude = y[treated].mean() - y[~treated].mean()
    adjusted = np.linalg.lstsq(np.column_stack([treated, age, np.ones(400)]), y)[0][0]
    found = model.significance()["coefficient"].item()
    assert abs(found - adjusted) < abs(found - crude)


def test_the_best_of_many_noise_terms_is_no_evidence_for_a_model(rng):
    frames = [pl.DataFrame(rng.normal(size=(100, 30))) for _ in range(16)]
    models = [forestry.rulefit("column_0 ~ .", frame, candidates=50) for frame in frames]
    assert sum(len(model.rules) > 0 for model in models) <= 5
