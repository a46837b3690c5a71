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
