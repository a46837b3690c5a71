"""Metrics, their intervals and their curves."""

import numpy as np
import polars as pl
import pytest
from glum import GeneralizedLinearRegressor
from helpers import noise, response_of, slow_leaf, value
from scipy import special, stats

import forestry
from forestry import ForestryError
from forestry.metrics.estimate import Scored


def trial(rng, rows):
    x = rng.normal(size=(rows, 3))
    return pl.DataFrame(x).with_columns(y=x[:, 0] - 0.5 > rng.logistic(size=rows))


@pytest.fixture
def fitted(rng):
    return forestry.fit("y ~ .", trial(rng, 300), trees=100), trial(rng, 500)


@pytest.mark.parametrize("kind", ["two", "many", "number", "survival"])
def test_influences_are_the_derivatives_by_the_weights(rng, kind):
    rows, classes = 40, {"two": 2, "many": 3}.get(kind, 0)
    values = np.arange(rows) % classes if classes else rng.integers(1, 9, rows)
    truth = response_of(values, classes, rng.integers(0, 2, rows) if kind == "survival" else None)
    predictions = rng.dirichlet(np.ones(3), rows)[:, : truth.outputs].round(1).clip(0.05)
    weights = rng.uniform(0.5, 2, rows)
    for name, metric in truth.metrics.items():
        estimate = metric(Scored(truth, predictions, weights))
        for row in range(3):
            nudged = weights * (1 + 1e-3 * (np.arange(rows) == row))
            change = (metric(Scored(truth, predictions, nudged)).value - estimate.value) / 1e-3
            assert estimate.influences[row] == pytest.approx(change, abs=2e-4), name


def test_calibration_equals_a_logistic_regression(fitted):
    forest, new = fitted
    table, y, shares = forest.performance(new), new["y"].to_numpy(), forest.predict_proba(new)["true"].to_numpy()
    glm = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-9)
    assert value(table, "calibration_slope") == pytest.approx(glm.fit(special.logit(shares)[:, None], y).coef_[0], 1e-4)
    shifted = special.expit(special.logit(shares) + value(table, "calibration_intercept"))
    assert shifted.mean() == pytest.approx(y.mean(), abs=1e-5)
    assert value(table, "observed_over_expected") == pytest.approx(y.mean() / shares.mean())


def test_a_shares_interval_on_new_rows_is_wilsons(fitted):
    forest, new = fitted
    wrong = (forest.predict(new) != new["y"]).sum()
    expected = stats.binomtest(wrong, 500).proportion_ci(0.9, "wilson")
    found = forest.performance(new, level=0.9).filter(metric="error_rate")["lower", "upper"].row(0)
    assert found == pytest.approx(expected, abs=4e-4)


def test_perfect_figures_still_have_an_interval():
    frame = pl.DataFrame({"x": np.r_[0:15, 100:115] / 2, "y": np.arange(30) >= 15})
    table = forestry.fit("y ~ x", frame).performance(frame.with_columns(pl.col("x") + 0.1))
    for metric in ("auc", "sensitivity"):
        assert value(table, metric) == value(table, metric, "upper") == 1 and 0.7 < value(table, metric, "lower") < 0.9


def test_one_error_widens_an_interval_only_a_little():
    frame = pl.DataFrame({"x": np.r_[0:100, 200:300] / 2, "y": np.arange(200) >= 100})
    new = frame.with_columns(pl.col("x") + 0.1, y=pl.col("y") | (pl.col("x") == 0))
    table = forestry.fit("y ~ x", frame, trees=20).performance(new)
    assert value(table, "error_rate", "upper") == pytest.approx(
        stats.binomtest(1, 200).proportion_ci(0.95, "wilson")[1], 0.03
    )


def test_one_case_says_nothing_of_the_auc_or_the_slope(fitted):
    forest, new = fitted
    ranked = new.with_columns(risk=forest.predict_proba(new)["true"]).sort("risk").drop("risk")
    middle, top = (forest.performance(ranked.with_columns(y=pl.int_range(500) == case)) for case in (350, 499))
    assert value(middle, "auc", "lower") < 0.1 and value(middle, "auc", "upper") > 0.95
    assert value(top, "calibration_slope") is None


def test_the_slope_does_not_depend_on_the_responses_origin(rng):
    frame = pl.DataFrame(rng.normal(size=(100, 2))).with_columns(y=pl.col("column_0") + rng.normal(size=100))
    forests = (forestry.fit("y ~ .", frame.with_columns(pl.col("y") + origin), trees=50) for origin in (0, 2e9))
    near, far = (value(forest.performance(), "calibration_slope") for forest in forests)
    assert far == pytest.approx(near, abs=0.1)


def test_the_out_of_bag_auc_of_noise_is_covered(rng):
    frames = (pl.DataFrame(rng.normal(size=(100, 3))).with_columns(y=rng.random(100) < 0.5) for _ in range(100))
    tables = pl.concat(forestry.fit("y ~ .", frame, trees=200).performance().filter(metric="auc") for frame in frames)
    assert ((tables["lower"] < 0.5) & (tables["upper"] > 0.5)).mean() >= 0.9


def test_repeated_rows_of_a_cluster_do_not_narrow_an_interval(rng):
    forest = forestry.fit("y ~ .", trial(rng, 300).with_columns(id=pl.int_range(300) // 2), clusters="id", trees=50)
    new = trial(rng, 200).with_row_index("id")
    once, five_times = forest.performance(new), forest.performance(pl.concat([new] * 5))
    assert five_times["lower"].to_list() == pytest.approx(once["lower"].to_list(), abs=1e-4)


def test_out_of_bag_intervals_cover_the_figures_on_fresh_rows(rng):
    fresh, covered = trial(rng, 10_000), []
    for _ in range(40):
        forest = forestry.fit("y ~ .", trial(rng, 200), trees=100)
        table = forest.performance().with_columns(truth=forest.performance(fresh)["value"])
        covered += table.select(pl.col("truth").is_between("lower", "upper")).to_series().drop_nulls().to_list()
    assert 0.92 < np.mean(covered) < 0.995


def test_thresholds_agree_everywhere(fitted):
    forest, new = fitted
    _, specificity, sensitivity, threshold = forest.roc(new).row(200)
    called, y = (forest.predict_proba(new)["true"] > threshold).to_numpy(), new["y"].to_numpy()
    table = forest.performance(new, threshold=threshold)
    assert (value(table, "sensitivity"), value(table, "specificity")) == pytest.approx((sensitivity, specificity))
    assert (value(table, "ppv"), value(table, "npv")) == pytest.approx((y[called].mean(), 1 - y[~called].mean()))
    assert forest.confusion(new, threshold=threshold)["true"].to_list() == [(called & ~y).sum(), (called & y).sum()]
    odds = threshold / (1 - threshold)
    expected = threshold, (called & y).mean() - odds * (called & ~y).mean(), y.mean() - odds * (1 - y.mean())
    assert forest.decision_curve(new, thresholds=threshold).row(0)[:3] == pytest.approx(expected)
    with pytest.raises(ForestryError, match="for two classes"):
        forestry.fit("column_0 ~ .", new, trees=5).performance(threshold=0.3)


def test_the_out_of_bag_auc_equals_a_slow_version(rng):
    forest = forestry.fit("y ~ .", noise(rng, 40), trees=30, weights=rng.integers(1, 4, 40), regression_weight=0)
    ensemble, y, w = forest._model.ensemble, forest._training.response.values, forest._training.design.weights
    trees, visits = ensemble.trees, ensemble.visits(ensemble.trees)
    left_out = np.array([np.isin(np.arange(40), rows) for rows in np.split(visits.rows, visits.starts[1:-1])])
    leaves = np.array([[trees.leaves[slow_leaf(trees, t, row), 0] for row in ensemble.codes.T] for t in range(30)])
    wins, weights = [], []
    for i in np.flatnonzero(y == 1):
        for j in np.flatnonzero(y == 0):
            if (both := left_out[:, i] & left_out[:, j]).any():
                wins.append((1 + np.sign((leaves[both, i] - leaves[both, j]).sum().round(10))) / 2)
                weights.append(w[i] * w[j])
    assert value(forest.performance(), "auc") == pytest.approx(np.average(wins, weights=weights))


def test_one_boolean_predictor_has_its_true_concordance(rng):
    x = rng.random(20_000) < 0.5
    frame = pl.DataFrame({"x": x, "time": rng.exponential(np.where(x, 1 / 1.8, 1)), "status": True})
    for formula, metric in (("Surv(time, status) ~ x", "c_index"), ("I(time < 0.5) ~ x", "auc")):
        forest = forestry.fit(formula, frame[:4000], trees=200)
        expected = value(forest.performance(frame[4000:]), metric)
        assert value(forest.performance(), metric) == pytest.approx(expected, abs=0.03)
    roc, calibration = forest.roc(), forest.calibration()
    assert np.trapezoid(roc["sensitivity"], 1 - roc["specificity"]) == pytest.approx(expected, abs=0.03)
    assert calibration["observed"].to_list() == pytest.approx(calibration["predicted"].to_list(), abs=0.03)


def test_few_valued_noise_is_at_chance(rng):
    frames = (pl.DataFrame(rng.random((40, 3)) < 0.5).with_columns(y=np.arange(40) < 20) for _ in range(100))
    aucs = [value(forestry.fit("y ~ .", frame, trees=100).performance(), "auc") for frame in frames]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.035)


def test_the_summary_says_when_a_model_knows_nothing(rng, heart_forest):
    texts = [" ".join(str(model.summary()).split()) for model in (forestry.fit("y ~ .", noise(rng, 100)), heart_forest)]
    assert ["not shown to do better than the null model" in text for text in texts] == [True, False]
    assert "its probability of present is above 0.5" in texts[1]


@pytest.mark.parametrize(("classes", "worst_brier"), [(2, 1), (3, 2)])
def test_intervals_on_few_rows_stay_within_the_metrics_range(rng, classes, worst_brier):
    x = rng.uniform(0, classes, 120)
    frame = pl.DataFrame({"x": x, "y": x.astype(int)})
    good, blind = (forestry.fit("ordered(y) ~ x", part, trees=20) for part in (frame, frame.with_columns(x=x[::-1])))
    new = pl.DataFrame({"x": [0.5, 0.4, 1.5], "y": [0, classes - 1, 1]})
    for table in (good.performance(new), forestry.compare(good, blind, new)):
        for metric, worst in {"brier": worst_brier, "rps": 1, "auc": 1, "error_rate": 1}.items():
            assert (np.abs(table.filter(metric=metric)["lower", "upper"].to_numpy()) <= worst).all()
