"""Effect sizes and their curves, against R (tests/r/effects.R) and in simulations."""

import datetime
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import forestry
from forestry import ForestryError, plots
from forestry.regression.cox import Cox
from forestry.regression.families import Outcome

FOLDER = Path(__file__).parents[1] / "r"
R = json.loads((FOLDER / "effects.json").read_text())
DATA = pl.DataFrame(json.loads((FOLDER / "regression.json").read_text())["data"])
DATA = DATA.with_columns(kind=(pl.col("w") % 3).cast(pl.String).cast(pl.Enum(["1", "0", "2"])))
FORMULAS = {
    "number": "number ~ flag + kind",
    "two": "two ~ flag + kind",
    "count": "count ~ flag + kind + offset(exposure)",
    "grade": "ordered(grade) ~ flag + kind",
    "survival": "Surv(time, status) ~ flag + kind",
    "matched": "two ~ flag + kind + strata(site)",
}


def fit(formula, frame, **options):
    return forestry.fit(formula, frame, trees=5, regression_weight=0, **options)


@pytest.mark.parametrize("name", FORMULAS)
def test_levels_equal_the_standard_regressions(name):
    table = fit(FORMULAS[name], DATA).effects()
    assert table["contrast"].to_list() == ["1 vs 0", "0 vs 1", "2 vs 1"]
    estimate, lower, upper = table["estimate", "lower", "upper"].to_numpy().T
    if name != "number":
        estimate, lower, upper = np.log([estimate, lower, upper])
    assert estimate == pytest.approx(R["levels"][name]["estimate"], abs=1e-4)
    widths = (upper - lower) / 3.92 / R["levels"][name]["error"]
    assert (widths > 0.99).all() and widths.mean() < 1.15
    assert ((table["p_value"] < 0.05) == ((lower > 0) | (upper < 0))).all()


def test_a_numbers_quartiles_are_compared_through_the_spline_of_mgcv():
    (row,) = fit("number ~ z", DATA).effects().rows(named=True)
    assert row["estimate"] == pytest.approx(R["spline"], abs=0.01) and row["scale"] == "difference"


def test_adjustment_reverses_a_confounded_effect_and_the_summary_shows_both(rng):
    age = rng.uniform(20, 80, 3000).round()
    smoker = rng.random(3000) < expit((45 - age) / 8)
    frame = pl.DataFrame(
        {"age": age, "smoker": smoker, "dead": rng.random(3000) < expit((age - 60) / 9 + 0.6 * smoker)}
    )
    forest = fit("dead ~ .", frame)
    crude, adjusted = (forest.effects(given=given).row(1, named=True) for given in ("covariates", "others"))
    assert crude["upper"] < 1 < adjusted["lower"] < np.exp(0.6) < adjusted["upper"]
    given_age = fit("dead ~ smoker | age", frame).effects(given="covariates")["estimate"].item()
    assert given_age == pytest.approx(adjusted["estimate"], rel=0.05)
    summary = forest.summary()
    (line,) = (line for line in str(summary).splitlines() if line.startswith("  smoker, True vs False"))
    assert f" {crude['estimate']:.2f} " in line and f" {adjusted['estimate']:.2f} ({adjusted['lower']:.2f} to" in line
    assert summary.effects.filter(given="others")["estimate"].sort().equals(forest.effects()["estimate"].sort())
    assert forestry.rulefit("dead ~ .", frame[:500]).effects().equals(fit("dead ~ .", frame[:500]).effects())


def test_intervals_and_bands_cover_under_a_product_and_at_a_kink(rng):
    covered = []
    for _ in range(40):
        a, b, noise = rng.normal(size=(3, 300))
        z = a * b / 2 + noise
        forest = fit(
            "y ~ .", pl.DataFrame({"z": z, "a": a, "b": b, "y": a * b + np.maximum(z, 0) + rng.normal(size=300)})
        )
        _, contrast, _, _, lower, upper, _ = forest.effects().row(0)
        high, low = np.maximum([float(each) for each in contrast.split(" vs ")], 0)
        curve = forest.effect_curve("z")
        truth = curve["z"].clip(0) - curve.filter(pl.col("lower") == pl.col("upper"))["z"].clip(0).item()
        covered.append([lower <= high - low <= upper, truth.is_between(curve["lower"], curve["upper"]).mean()])
    assert (np.mean(covered, axis=0) > 0.87).all()


def test_units_origins_and_dates_change_nothing(rng):
    days = rng.integers(0, 2000, 200)
    frame = pl.DataFrame({"day": days, "y": np.sin(days / 500) + rng.normal(size=200)})
    expected = fit("y ~ day", frame).effects()["estimate"].item()
    assert fit("y ~ day", frame.with_columns(pl.col("day") * 1000 + 10**9)).effects()[
        "estimate"
    ].item() == pytest.approx(expected)
    dated = fit("y ~ day", frame.cast({"day": pl.Date}))
    assert dated.effects()["estimate"].item() == pytest.approx(expected)
    assert isinstance(dated.effect_curve("day")["day"][0], datetime.date)


def test_classes_causes_missing_values_and_separation(heart):
    by_class = fit("chest_pain ~ sex", heart).effects()
    pair = heart.filter(pl.col("chest_pain").is_in(by_class["class"][0].split(" vs ")))
    alone = fit("chest_pain ~ sex", pair, positive=by_class["class"][0].split(" vs ")[0]).effects()
    assert by_class.height == 3 and by_class["estimate"][0] == pytest.approx(alone["estimate"].item())
    causes = DATA.with_columns(cause=pl.col("status") * (1 + pl.col("two")))
    by_cause = fit("Surv(time, factor(cause)) ~ flag", causes).effects()
    assert by_cause["estimate"][1] == pytest.approx(
        fit("Surv(time, cause == 2) ~ flag", causes).effects()["estimate"][0]
    )
    assert fit("disease ~ vessels + sex", heart).effects()["rows"].to_list() == [299, 303]
    separated = heart.with_columns(sure=(pl.col("disease") == "present") & (pl.col("age") > 65))
    assert fit("disease ~ sure + sex", separated).effects()["estimate"].is_null().to_list() == [True, False]


def test_a_wild_step_is_no_gain_in_coxs_likelihood(rng):
    times = rng.exponential(size=50)
    family = Cox(Outcome(np.ones((1, 50)), np.ones(50), None, times))
    wild = 1e6 * (times < np.median(times))[None] * rng.random(50)
    assert family.losses(wild).sum() > 0


def test_refusals(heart):
    with pytest.raises(ForestryError, match="given"):
        fit("disease ~ .", heart).effects(given="all")
    with pytest.raises(ForestryError, match="given='covariates'"):
        fit("disease ~ .", heart[:40]).effects()
    with pytest.raises(ForestryError, match="optimistic"):
        forestry.select("disease ~ .", heart, trees=20).forest.effects()


def test_the_plots_draw_the_tables(heart):
    figure = pytest.importorskip("matplotlib.figure").Figure
    forest = fit("disease ~ age + thal", heart)
    ax = plots.effects(forest, ax=figure().subplots())
    assert ax.lines[0].get_xdata() == pytest.approx(forest.effects()["estimate"].to_numpy())
    assert ax.get_xscale() == "log" and ax.get_yticklabels()[0].get_text() == "age, 61 vs 48"
    curve, rug, _ = plots.effect_curve(forest, "age", ax=figure().subplots()).lines
    assert curve.get_ydata() == pytest.approx(forest.effect_curve("age")["estimate"].to_numpy())
    assert np.isin(rug.get_xdata(), heart["age"]).all()


def test_a_skewed_predictors_effect_is_covered(rng):
    covered = []
    for _ in range(100):
        x = rng.lognormal(0, 1.5, 300)
        frame = pl.DataFrame({"x": x, "y": 0.15 * np.log(x) + rng.normal(size=300)})
        row = forestry.fit("y ~ x", frame, trees=1, regression_weight=0).effects().row(0, named=True)
        upper, lower = map(float, row["contrast"].split(" vs "))
        covered.append(row["lower"] <= 0.15 * np.log(upper / lower) <= row["upper"])
    assert np.mean(covered) >= 0.9
