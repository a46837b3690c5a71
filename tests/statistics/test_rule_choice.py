"""Which terms a rule model takes: the plain truth, as many as pay, and none on noise."""

import re

import numpy as np
import polars as pl
import pytest
from helpers import RESPONSES, noise, value

import forestry
from forestry.statistics.rules.disjoint import without_undoing
from forestry.statistics.rules.grid import Grid
from forestry.terms.linear_predictor import RuleModel, term_reader
from forestry.terms.rules import Range, Rule


def study(rng, rows, **columns):
    return pl.DataFrame({f"noise{j}": rng.normal(size=rows) for j in range(5)} | columns)


def drawn(rng, log_odds):
    return rng.logistic(size=len(log_odds)) < log_odds


def test_one_step_is_one_rule(rng):
    for seed in range(3):
        age = rng.integers(20, 81, 600)
        frame = study(rng, 600, age=age, y=5 * (age > 45) + rng.normal(size=600) / 2)
        rules = forestry.rulefit("y ~ .", frame, seed=seed).rules
        assert rules["term", "coefficient"].rows() == [("age > 45", pytest.approx(5, abs=0.2))]


def test_a_cut_between_the_bins_is_found(rng):
    x = rng.normal(size=2000)
    frame = study(rng, 2000, x=x, y=5 * (x > 0.3712) + rng.normal(size=2000) / 2)
    (term,) = forestry.rulefit("y ~ .", frame).rules["term"]
    assert (frame.select(pl.sql_expr(term)).to_series().to_numpy() == (x > 0.3712)).all()


def test_a_straight_line_is_one_slope(rng):
    x = rng.normal(size=600)
    rules = forestry.rulefit("y ~ .", study(rng, 600, x=x, y=2 * x + rng.normal(size=600) / 2)).rules
    assert rules["term", "coefficient"].rows() == [("x", pytest.approx(2, abs=0.1))]


def test_an_additive_truth_shows_no_conjunction(rng):
    for _ in range(3):
        a, b, c = rng.normal(size=(3, 600))
        frame = study(rng, 600, a=a, b=b, c=c, y=a + 2 * (b > 0) + np.abs(c) + rng.normal(size=600))
        terms = forestry.rulefit("y ~ .", frame)._model.fitted.model.terms
        assert {tuple(term.variables) for term in terms} == {(5,), (6,), (7,)}


def test_a_modest_exposure_is_found(rng):
    found = 0
    for _ in range(20):
        exposed = rng.random(300) < 0.5
        frame = study(rng, 300, exposed=exposed, y=drawn(rng, np.log(2.7) * exposed - 0.5))
        found += "exposed" in forestry.rulefit("y ~ .", frame).rules["term"]
    assert found >= 17


@pytest.mark.parametrize("response", RESPONSES)
def test_on_noise_the_model_is_empty_and_says_so(rng, response):
    models = [forestry.rulefit("y ~ .", noise(rng, 150, response)) for _ in range(15)]
    empty = [model for model in models if model.rules.is_empty()]
    assert len(empty) >= 13
    assert "better than chance" in str(empty[0].summary())


def test_many_effects_get_many_terms_and_a_short_table_says_what_it_loses(rng):
    x = rng.normal(size=(1000, 30))
    frame = pl.DataFrame(x).with_columns(y=x.sum(axis=1) + rng.normal(size=1000))
    model = forestry.rulefit("y ~ .", frame)
    assert len(model.rules) == 30 and value(model.performance(), "r_squared") > 0.95
    assert "5 more terms not shown." in str(model.summary())
    summary = forestry.fit("y ~ .", frame, trees=50).summary()
    assert len(summary.rules) == 10
    assert float(re.search(r"\d+ terms reaches (0\.\d+)", str(summary))[1]) > 0.8


@pytest.mark.parametrize(("cap", "least_auc"), [(1, 0.68), (2, 0.76), (3, 0.8)])
def test_a_cap_gives_the_best_model_within_it(heart, cap, least_auc):
    model = forestry.rulefit("disease ~ .", heart, max_terms=cap)
    assert len(model.rules) == cap and value(model.performance(), "auc") > least_auc
    assert model.path["terms"].max() > cap


def test_thirty_classes_that_a_category_determines(rng):
    codes = np.arange(600) % 30
    frame = study(rng, 600, group=[f"g{code}" for code in codes], y=[f"class {code}" for code in codes])
    assert value(forestry.rulefit("y ~ .", frame).performance(), "error_rate") < 0.01


def test_twenty_separable_rows():
    model = forestry.rulefit("y ~ x", {"x": np.arange(20.0), "y": np.arange(20) >= 10})
    assert len(model.rules) == 1 and value(model.performance(), "auc") >= 0.9


def test_a_large_learning_rate_is_honoured(heart):
    losses = [forestry.rulefit("disease ~ .", heart, learning_rate=rate, candidates=200).path for rate in (0.5, 1)]
    assert not losses[0].equals(losses[1])


def test_threads_do_not_change_the_model(rng):
    a, b = rng.normal(size=(2, 5000))
    frame = pl.DataFrame({"a": a, "b": b, "y": a + (a > 0) * (b > 0.4) + rng.normal(size=5000)})
    one, two = (forestry.rulefit("y ~ .", frame, threads=threads, candidates=200).rules for threads in (1, 2))
    assert one.equals(two)


def test_of_a_variable_and_its_copy_one_enters(rng):
    minutes = rng.normal(200, 50, 1500)
    frame = study(rng, 1500, minutes=minutes, charge=(0.085 * minutes).round(2))
    frame = frame.with_columns(y=np.abs(minutes - 180) / 30 + (minutes > 240) + rng.normal(size=1500))
    assert set(forestry.rulefit("y ~ .", frame).importance().filter(pl.col("importance") > 0.1)["term"]) == {"minutes"}


def test_near_copies_both_enter_where_their_difference_is_the_signal(rng):
    first = rng.normal(size=500)
    second = first + 0.05 * rng.normal(size=500)
    frame = study(rng, 500, first=first, second=second, y=20 * (second - first) + first + rng.normal(size=500) / 3)
    assert value(forestry.rulefit("y ~ .", frame).performance(), "r_squared") > 0.85


def test_a_rule_that_undoes_a_wider_one_is_restated(rng):
    x = rng.normal(size=(3, 300))
    x[2, :20] = np.nan
    problem = forestry.rulefit("y ~ .", pl.DataFrame(x.T, nan_to_null=True).with_columns(y=x[0]))._model.problem
    wide = Rule((Range(0, 0, np.inf, False),))
    narrow = wide.narrowed(Range(1, -1, 1, False)).narrowed(Range(2, -np.inf, 0.5, False))
    model = RuleModel(np.ones(1), [wide, narrow], np.zeros(2, int), np.array([7.0, -6.5]))
    restated = without_undoing(model, Grid(problem.study.predictors, problem.columns), problem.columns)
    assert restated.link(term_reader(problem.columns), 300) == pytest.approx(
        model.link(term_reader(problem.columns), 300)
    )
    assert sorted(restated.coefficients) == [0.5, 7, 7, 7]


def test_the_seed_hardly_matters_where_there_are_interactions(rng):
    a, b, c = rng.normal(size=(3, 800))
    frame = study(rng, 800, a=a, b=b, c=c, y=a * (b > 0) + 2 * (b < 1) * (c > 0.5) + rng.normal(size=800))
    assert len({frozenset(forestry.rulefit("y ~ .", frame, seed=seed).rules["term"]) for seed in range(4)}) <= 2


def test_labels_read_as_a_person_would_write_them(heart):
    forced = ["vessels > 0", "st_depression", "thal = 'normal'", "age > 50 AND NOT exercise_angina"]
    labels = set(forestry.rulefit("disease ~ .", heart, force=forced, max_terms=4).rules["label"])
    assert labels == {"vessels >= 1", "st_depression, per 1", "thal = normal", "age > 50 and not exercise_angina"}
