"""The blend of the trees with a penalised regression."""

import datetime

import numpy as np
import polars as pl
import pytest
from helpers import value

import forestry
from forestry import ForestryError
from forestry.forests import regression as blend_regression
from forestry.regression import additive
from forestry.regression.families import Binomial, Family, Outcome
from forestry.regression.matrices import ModelMatrix
from forestry.regression.penalised import choose_penalties, held_out_links
from forestry.regression.solver import fit_glm

FORMULAS = {
    "number": "y ~ a + b + kind",
    "two classes": "high ~ a + b + kind",
    "three classes": "factor(grade) ~ a + b + kind",
    "ordered": "ordered(grade) ~ a + b + kind",
    "counts": "count ~ a + kind + offset(log(years))",
    "survival": "Surv(time, status > 0) ~ a + b + kind",
    "competing risks": "Surv(time, factor(status)) ~ a + b + kind",
    "adjusted": "high ~ a + kind | b",
    "adjusted survival": "Surv(time, status > 0) ~ a + kind | b",
}
each_formula = pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
pytestmark = pytest.mark.filterwarnings("ignore::forestry.ForestryWarning")


def cohort(rng, rows=300):
    a, b = rng.normal(size=(2, rows))
    kind = rng.integers(0, 7, rows)
    link = a + b / 2 + kind / 4
    y = link + rng.normal(size=rows)
    years = rng.uniform(1, 4, rows)
    return pl.DataFrame(
        {
            "a": pl.Series(np.where(rng.random(rows) < 0.1, np.nan, a), nan_to_null=True),
            "b": b,
            "kind": [f"kind {code}" for code in kind],
            "y": y,
            "high": y > 1,
            "grade": np.digitize(y, [0, 1.5]),
            "years": years,
            "count": rng.poisson(years * np.exp(link / 2)),
            "time": rng.exponential(np.exp(-link)),
            "status": rng.integers(0, 3, rows),
        }
    )


def squared_error(model, frame):
    return ((model.predict(frame) - frame["y"]) ** 2).mean()


@each_formula
def test_a_prediction_is_the_weighted_mean_of_its_two_parts(rng, formula):
    frame, new = cohort(rng), cohort(rng, 20)
    chosen = forestry.fit(formula, frame, trees=40)
    weight = chosen.regression_weight
    assert 0.3 < weight <= 1  # the truth is additive
    trees, regression = (forestry.fit(formula, frame, trees=40, regression_weight=w) for w in (0, 1))
    calls = [lambda model: model._predictions(new), lambda model: model.partial_dependence("a")["prediction"]]
    if chosen.task == "survival":
        calls.append(lambda model: model.predict_survival(new, times=[0.1, 0.5]))
    for call in calls:
        expected = (1 - weight) * np.array(call(trees)) + weight * np.array(call(regression))
        assert np.array(call(chosen)) == pytest.approx(expected)
    assert chosen.importance().equals(trees.importance()) and chosen.significance().equals(trees.significance())


@each_formula
def test_shapley_values_add_up_and_partial_dependence_is_a_mean_prediction(rng, formula):
    frame, new = cohort(rng), cohort(rng, 20)
    forest = forestry.fit(formula, frame, trees=40)
    for data in (None, new):
        table = forest.explain(data)
        sums = table.group_by(pl.col("^row|class$"), maintain_order=True).agg(pl.sum("contribution"))["contribution"]
        assert sums.to_numpy() == pytest.approx(forest._predictions(data).ravel())
    means = forest.partial_dependence("kind").filter(kind="kind 3")["prediction"]
    assert means.to_numpy() == pytest.approx(forest._predictions(frame.with_columns(kind=pl.lit("kind 3"))).mean(0))


@each_formula
def test_a_saved_blend_predicts_and_scores_as_it_did(rng, formula, tmp_path):
    frame = cohort(rng).with_columns(a=pl.lit(datetime.date(2020, 1, 1)) + pl.duration(days=pl.col("a") * 99 // 1))
    forest = forestry.fit(formula, frame, trees=20, min_leaf=5)
    forest.save(tmp_path / "whole")
    assert forestry.load(tmp_path / "whole").performance().equals(forest.performance())
    forest.save(tmp_path / "bare", training_rows=False)
    assert (forestry.load(tmp_path / "bare")._predictions(frame) == forest._predictions(frame)).all()


def test_the_weight_goes_to_whichever_part_suits_the_truth(rng):
    x = rng.normal(size=(2, 600, 6))
    for truth, suited in ((x.sum(axis=2), 1), (3 * np.sign(x[..., 0] * x[..., 1]) + x[..., 0], 0)):
        frame, new = (pl.DataFrame(x[k]).with_columns(y=truth[k] + rng.normal(size=600)) for k in (0, 1))
        chosen, *parts = (forestry.fit("y ~ .", frame, trees=100, regression_weight=w) for w in (None, 0, 1))
        assert chosen.regression_weight == pytest.approx(suited, abs=0.15)
        assert squared_error(chosen, new) < 1.03 * min(squared_error(part, new) for part in parts)


def test_a_strong_linear_signal_gives_least_squares_and_narrow_intervals(rng):
    x = rng.normal(size=(2000, 5))
    frame = pl.DataFrame(x).with_columns(y=x.sum(axis=1) + rng.normal(size=2000) / 5)
    forest = forestry.fit("y ~ .", frame[:1000], trees=100)
    assert squared_error(forest, frame[1000:]) < 1.2 * 0.2**2
    lower, upper = forest.predict_interval(frame[1000:])
    assert frame[1000:]["y"].is_between(lower, upper).mean() == pytest.approx(0.9, abs=0.035)
    assert (upper - lower).mean() < 0.75


def test_held_out_figures_are_at_chance_on_noise_and_no_row_sees_itself(rng):
    frames = [pl.DataFrame(rng.normal(size=(60, 100))).with_columns(y=rng.random(60) < 0.5) for _ in range(40)]
    aucs = [value(forestry.fit("y ~ .", frame, trees=60).performance(), "auc") for frame in frames]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.04)
    frame = cohort(rng)
    moved = frame.with_columns(y=pl.col("y") + 0.5 * (pl.int_range(300) == pl.col("b").abs().arg_min()))
    first, second = (
        forestry.fit(FORMULAS["number"], f, trees=9, regression_weight=1).predict() for f in (frame, moved)
    )
    row = frame["b"].abs().arg_min()
    assert first[row] == second[row] and (first != second).mean() > 0.5


def test_clusters_do_not_pass_for_curves_of_what_is_constant_in_them(rng):
    def sites(count):
        site = np.arange(count).repeat(20)
        y = rng.normal(size=count)[site] + rng.normal(size=len(site))
        return pl.DataFrame(rng.normal(size=(count, 6))[site]).with_columns(y=y, site=site)

    new = sites(300)
    fits = [forestry.fit("y ~ .", sites(30), clusters="site", trees=5, regression_weight=1) for _ in range(5)]
    assert np.mean([squared_error(fit, new) for fit in fits]) < 1.15 * new["y"].var()


def test_the_rows_space_gives_the_ridge_of_all_columns(rng):
    values = rng.normal(size=(200, 40))
    none = np.zeros(200, bool)
    terms = additive.AdditiveMatrix(additive.Variables(np.arange(200), values, none, ~none), 1)
    assert terms.matrix.width == 41
    y = values[:20].sum(axis=0)
    ridge = np.minimum(np.arange(41), 1) * 30.0
    model = terms.as_model(fit_glm(Family(Outcome(y[None], np.ones(40))), terms.matrix, ridge=ridge).coefficients)
    columns = model.ramps.columns(values.copy())
    spreads = columns.std(axis=1)
    columns = (columns - columns.mean(axis=1, keepdims=True)) / spreads[:, None]
    expected = np.linalg.solve(columns @ columns.T + 30 * np.eye(200), columns @ y)
    assert model.coefficients[0] * spreads == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("family_type, tolerance", [(Family, 1e-6), (Binomial, 0.05)])
def test_one_step_without_a_fold_is_near_a_refit(rng, family_type, tolerance):
    matrix = ModelMatrix(np.vstack([np.ones(400), rng.normal(size=(5, 400))]))
    family = family_type(Outcome(1.0 * (matrix.columns[[1]] / 2 > rng.normal(size=400)), np.ones(400)))
    groups = np.minimum(np.arange(6), 1) - 1
    fit = choose_penalties(family, matrix, groups)
    rest = np.arange(80, 400)
    refit = fit_glm(family.take(rest), matrix.take(rest), ridge=np.append(fit.by_group, 0)[groups])
    links = held_out_links(family, matrix, fit, [np.arange(80)])
    assert links[:, :80] == pytest.approx(matrix.link(refit.coefficients)[:, :80], abs=tolerance)


def test_samples_of_rows_and_sparse_factors_keep_the_signal(rng, monkeypatch):
    monkeypatch.setattr(blend_regression, "_FEWEST_SAMPLED", 1500)
    monkeypatch.setattr(blend_regression, "_MOST_CELLS", 1)
    monkeypatch.setattr(additive, "_MOST_COMPONENTS", 20)
    place = rng.integers(0, 80, 3000)
    hidden = rng.normal(size=(3000, 1))
    frame = pl.DataFrame(hidden + rng.normal(size=(3000, 130)) / 3).with_columns(place=place.astype(str))
    frame = frame.with_columns(y=rng.normal(size=80)[place] + hidden[:, 0] + rng.normal(size=3000) / 3)
    forest = forestry.fit("y ~ .", frame[:2000], trees=5, regression_weight=1)
    assert squared_error(forest, frame[2000:]) < 0.16 and value(forest.performance(), "rmse") < 0.4


def test_only_a_self_fitting_forest_is_blended_unasked(heart):
    for options in ({"split": "gini"}, {"votes": True}, {"balance": True}, {"balance": "weights"}, {"stretch": 1}):
        assert forestry.fit("disease ~ .", heart, trees=5, **options)._model.blend is None
    rare = heart.filter((pl.col("disease") == "absent") | (pl.int_range(303) % 4 == 0))
    balanced = forestry.fit("disease ~ age", rare, trees=5, balance=True, regression_weight=1)
    assert balanced.predict_proba(rare)["present"].mean() == pytest.approx(0.5, abs=0.05)
    with pytest.raises(ForestryError, match="regression_weight"):
        forestry.fit("disease ~ .", heart, regression_weight=1.5)


def test_the_summary_shows_the_parts_as_fits_of_their_own_score(heart):
    text = str(forestry.fit("disease ~ .", heart, trees=50).summary())
    parts = [forestry.fit("disease ~ .", heart, trees=50, regression_weight=w).performance() for w in (0, 1)]
    (line,) = (line for line in text.splitlines() if line.startswith("  AUC"))
    assert "trees alone  regression alone" in text
    assert line.split()[-3:-1] == [f"{value(part, 'auc'):.3f}" for part in parts]


def test_a_file_without_rows_holds_no_term_of_a_few_rows_or_clusters(rng, tmp_path):
    frame = cohort(rng).with_columns(
        kind=pl.when(pl.int_range(300) < 3).then(pl.lit("secret")).otherwise("kind"), pair=pl.int_range(300) // 2
    )
    regression = forestry.fit(FORMULAS["number"], frame, trees=1)._model.blend.regression
    assert len(regression.model.indicators.codes) == 7
    assert not np.isin([regression.model.ramps.lower, regression.model.ramps.upper], frame["b"]).any()
    frame = frame.with_columns(kind=pl.when(pl.int_range(300) < 6).then(pl.lit("secret")).otherwise("kind"))
    forest = forestry.fit(FORMULAS["number"], frame, trees=1, min_leaf=20, clusters="pair")
    with pytest.raises(ForestryError, match="regression in 'kind' rests on 3 clusters"):
        forest.save(tmp_path / "bare", training_rows=False)


def test_a_date_is_a_slope_like_any_number(rng):
    days = rng.integers(0, 3650, 300)
    frame = pl.DataFrame({"day": days, "y": days / 365 + rng.normal(size=300)})
    dated = frame.cast({"day": pl.Date})
    by_number, by_date = (forestry.fit("y ~ day", each, trees=9).predict(each) for each in (frame, dated))
    assert by_date.to_numpy() == pytest.approx(by_number.to_numpy())


def test_percentages_stay_percentages_and_quantiles_of_counts_whole(rng):
    x = rng.normal(size=(2000, 3))
    frame = pl.DataFrame(x).with_columns(
        share=100 / (1 + np.exp(-x.sum(axis=1) / 2 - 2)), count=rng.poisson(np.exp(x[:, 0]))
    )
    assert forestry.fit("share ~ . - count", frame[:300], trees=9, regression_weight=1).predict(frame).max() <= 100
    forest = forestry.fit("count ~ . - share", frame[:300], trees=50, regression_weight=0.5)
    assert not (forest.predict_quantiles(frame).to_numpy() % 1).any()


def test_differences_between_folds_do_not_pass_for_a_negative_calibration_slope(rng):
    def slope():
        site = np.arange(200) // 10
        frame = pl.DataFrame({"x": rng.normal(size=200), "y": rng.normal(size=20)[site] + rng.normal(size=200)})
        forest = forestry.fit("y ~ x", frame, clusters=site, trees=9, regression_weight=1)
        return value(forest.performance(), "calibration_slope", "upper") or 0

    assert np.mean([slope() < 0 for _ in range(30)]) < 0.2


def test_frequencies_of_unique_measurements_are_copies(rng):
    frame = pl.DataFrame(rng.normal(size=(200, 4))).with_columns(y=rng.random(200) < 0.5, k=rng.integers(1, 4, 200))
    assert value(forestry.fit("y ~ .", frame, frequencies="k", trees=100).performance(), "auc") < 0.65
