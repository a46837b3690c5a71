"""Leaving sites out, panels of a fixed size, and comparing models."""

import numpy as np
import polars as pl
import pytest
from helpers import value

import forestry
from forestry import ForestryError


def study(rng, rows=300):
    age, marker, junk = rng.normal(size=(3, rows))
    return pl.DataFrame({"age": age, "marker": marker, "junk": junk, "y": age + 1.5 * marker > rng.logistic(size=rows)})


@pytest.mark.parametrize("fitter", [forestry.fit, forestry.rulefit, forestry.select])
def test_leaving_a_site_out_exposes_a_marker_that_turns_round(rng, fitter, tmp_path):
    site, x = np.arange(600) % 3, rng.normal(size=600)
    y = np.array([3, 3, -3])[site] * x > rng.logistic(size=600)
    frame = pl.DataFrame(
        {"x": x, "machine": site + rng.normal(0, 0.1, 600), "site": np.array(list("abc"))[site], "y": y}
    )
    model = fitter("y ~ . - site", frame)
    by_site = model.validate(by="site")
    assert value(by_site, "auc", "upper") < 0.65 < value(model.validate(), "auc", "lower")
    model.save(tmp_path / "model")
    assert forestry.load(tmp_path / "model").validate(by=frame["site"]).equals(by_site)


def test_validation_by_site_equals_fitting_without_each(rng):
    frame = study(rng).with_columns(pl.col("age", "marker", "junk").round(), site=pl.int_range(300) % 3)
    errors = [
        value(forestry.fit("y ~ . - site", frame.filter(pl.col("site") != site)).performance(part), "brier")
        for (site,), part in frame.group_by("site")
    ]
    table = forestry.fit("y ~ . - site", frame).validate(by="site")
    assert value(table, "brier") == pytest.approx(np.mean(errors), abs=1e-3)


def test_sites_that_cannot_serve_are_refused(rng):
    frame = study(rng).with_columns(site=pl.int_range(300) % 3, subject=pl.int_range(300) // 2)
    forest = forestry.fit("y ~ . - site", frame, clusters="subject", trees=10)
    for by, message in [("site", "several of the sites"), ("sight", "names no column"), ("age", "300 sites")]:
        with pytest.raises(ForestryError, match=message):
            forest.validate(by=by)


@pytest.mark.parametrize("method", ["significance", "backward", "boruta"])
def test_a_panel_of_a_fixed_size(rng, method):
    frame = study(rng)
    panels = [forestry.select("y ~ .", frame, method=method, size=size, trees=50) for size in (1, 3)]
    assert [panel.selected for panel in panels] == [["marker"], ["marker", "age", "junk"]]
    assert panels[0].frequency(resamples=3)["frequency"].sum() == 1


def test_a_summary_says_when_the_folds_choose_other_panels(rng):
    noise = pl.DataFrame(rng.normal(size=(40, 300))).with_columns(y=np.arange(40) % 2)
    texts = [
        str(forestry.select("y ~ .", frame, size=size, trees=50).summary())
        for frame, size in ((noise, 8), (study(rng), 2))
    ]
    assert ["do not resemble" in text for text in texts] == [True, False]


def test_compare_finds_what_a_marker_adds(rng):
    frame, new = study(rng), study(rng)
    clinical, full = forestry.fit("y ~ age", frame), forestry.rulefit("y ~ .", frame)
    for data in (None, new):
        table = forestry.compare(clinical, full, data)
        assert table.columns == ["metric", "difference", "lower", "upper", "p_value"]
        gain = value(full.performance(data), "auc") - value(clinical.performance(data), "auc")
        assert value(table, "auc") == pytest.approx(gain) and value(table, "auc", "p_value") < 0.001
    assert forestry.compare(full, full)["p_value"].to_list() == [1, 1, 1]


def test_compare_holds_its_level_when_only_noise_is_added(rng):
    p_values = []
    for _ in range(40):
        frame = study(rng, 150)
        models = (forestry.fit(formula, frame, trees=100) for formula in ("y ~ marker", "y ~ marker + junk"))
        p_values += forestry.compare(*models)["p_value"].to_list()
    assert np.mean(np.array(p_values) < 0.05) <= 0.06


def test_compare_refuses_other_rows_and_responses(rng):
    frame = study(rng).sort("y")
    first = forestry.fit("y ~ .", frame, trees=5)
    for formula, data, options, message in [
        ("y ~ .", frame[1:], {}, "different rows"),
        ("y ~ .", frame.sort("y", "age"), {}, "different rows"),
        ("age ~ .", frame, {}, "different responses"),
        ("y ~ .", frame, {"positive": False}, "different responses"),
        ("y ~ .", frame, {"clusters": np.arange(300) // 2}, "different clusters"),
    ]:
        with pytest.raises(ForestryError, match=message):
            forestry.compare(first, forestry.fit(formula, data, trees=5, **options))


def test_compare_refuses_new_rows_that_the_models_would_weigh_or_cluster_differently(rng):
    frame = study(rng).with_columns(group=pl.int_range(300) // 10)
    new = study(rng).with_columns(frame["group"])
    plain = forestry.fit("y ~ age", frame, trees=5)
    for role in ("weights", "clusters"):
        with pytest.raises(ForestryError, match=f"different {role}"):
            forestry.compare(plain, forestry.fit("y ~ age", frame, trees=5, **{role: "group"}), new)


def test_a_perfect_model_differs_from_an_empty_one():
    frame = pl.DataFrame({"y": np.arange(60) < 30, "junk": np.arange(60) % 2}).with_columns(marker="y")
    new = pl.concat([frame, frame[:2]])
    table = forestry.compare(forestry.rulefit("y ~ junk", frame), forestry.fit("y ~ marker", frame, trees=20), new)
    assert value(table, "auc") == 0.5 and value(table, "auc", "p_value") < 1e-6


def followed(rng, rows=450):
    """Predictors with few values, so that each site's fit cuts them as the whole does."""
    x, z = rng.integers(-2, 3, (2, rows))
    event, lost = rng.exponential(np.exp(-0.6 * x)), rng.exponential(2, rows)
    sites = np.array([30, 10, 20])[np.arange(rows) % 3]
    return pl.DataFrame({"x": x, "z": z, "time": np.minimum(event, lost), "status": event < lost, "centre": sites})


@pytest.mark.parametrize("fitter", [forestry.fit, forestry.rulefit, forestry.select])
@pytest.mark.parametrize(
    ("formula", "times"),
    [("status ~ x + z", None), ("Surv(time, status) ~ x + z", [0.5, 1]), ("Surv(time, status) ~ x | z", [1])],
)
def test_each_site_is_an_external_validation_of_the_others(rng, fitter, formula, times):
    frame = followed(rng).with_columns(status=pl.when(pl.int_range(450) > 9).then("status"))
    model = fitter(formula, frame)
    table = model.validate(by="centre", each=True, times=times)
    assert table["site", "rows"].unique(maintain_order=True).rows() == [(None, 440), (10, 147), (20, 147), (30, 146)]
    assert table.filter(pl.col("site").is_null()).drop("site", "rows").equals(model.validate(by="centre", times=times))
    external = fitter(formula, frame.filter(pl.col("centre") != 10)).performance(frame.filter(centre=10), times=times)
    own = table.filter(site=10).drop("site", "rows")
    assert own["metric"].equals(external["metric"])
    assert own[:, 1:].to_numpy() == pytest.approx(external[:, 1:].to_numpy(), abs=0.01, rel=0.03, nan_ok=True)


def test_a_site_that_cannot_be_scored_has_nulls(rng):
    frame = followed(rng).with_columns(status=pl.col("status") & (pl.col("centre") != 10))
    frame = frame.with_columns(centre=pl.when(pl.int_range(450) == 0).then(5).otherwise("centre"))
    for formula, times in (("status ~ x", None), ("Surv(time, status) ~ x", 1)):
        table = forestry.fit(formula, frame, trees=20).validate(by="centre", each=True, times=times)
        assert table.filter(metric="auc")["value"].is_null().to_list() == [False, True, True, False, False]


def test_validation_refuses_what_it_cannot_give(rng):
    frame = followed(rng).filter((pl.col("centre") == 10) | (pl.col("time") < 1))
    selection = forestry.select("Surv(time, status) ~ x + z", frame, trees=20)
    for options, message in [
        ({"each": True}, "needs by="),
        ({"by": "centre", "times": 1.5}, "follow-up ends at 0.9"),
        ({"method": "632+", "times": 1}, "not for '632"),
    ]:
        with pytest.raises(ForestryError, match=message):
            selection.validate(**options)


def test_a_selection_predicts_new_rows_as_its_forest_does(rng):
    frame, new = study(rng), study(rng)
    selection = forestry.select("y ~ .", frame, trees=50)
    for method in ("predict", "predict_proba", "performance", "roc", "calibration", "decision_curve"):
        assert getattr(selection, method)(new).equals(getattr(selection.forest, method)(new))
    assert selection.performance().equals(selection.validate())
    with pytest.warns(forestry.ForestryWarning, match="held out"):
        assert selection.roc(frame).equals(selection.roc())
    with pytest.raises(ForestryError, match="optimistic"):
        selection.predict()


@pytest.mark.parametrize("formula", ["status ~ . - time", "Surv(time, status) ~ ."])
def test_the_curves_of_a_selection_count_the_selecting(rng, formula):
    noise = pl.DataFrame(rng.normal(size=(120, 400))).with_columns(followed(rng, 120)["time", "status"])
    curve = forestry.select(formula, noise, size=8, trees=50).roc()
    assert np.trapezoid(curve["sensitivity"], 1 - curve["specificity"]) < 0.63


@pytest.mark.parametrize("formula", ["Surv(time, status) ~ z", "Surv(time, status) ~ z | x"])
def test_a_selection_of_nothing_is_validated_but_does_not_predict(rng, formula, tmp_path):
    frame = followed(rng)
    selection = forestry.select(formula, frame, trees=20, alpha=1e-6)
    table = selection.validate(times=1)
    assert value(table, "observed_over_expected") == pytest.approx(1, abs=0.05)
    assert (value(table, "auc") > 0.7) == ("|" in formula)
    forestry.write_report(selection, tmp_path / "report.html")
    with pytest.raises(ForestryError, match="No variable was selected"):
        selection.predict(frame)
