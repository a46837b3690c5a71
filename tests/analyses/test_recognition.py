"""Training rows in a frame that is scored are held out, and new rows that only tie with them are not."""

import numpy as np
import polars as pl
import pytest
from helpers import value

import forestry
from forestry import ForestryError, ForestryWarning

FITTERS = {"forest": lambda *given, **roles: forestry.fit(*given, trees=60, **roles), "rules": forestry.rulefit}


def noise(rng, rows=200):
    frame = pl.DataFrame(rng.normal(size=(rows, 4)), list("abcd"))
    return frame.with_columns(y=rng.integers(0, 2, rows), time=rng.exponential(size=rows), w=rng.uniform(1, 2, rows))


def warned(count):
    return pytest.warns(ForestryWarning, match=f"^{count} of these .* were used in training")


@pytest.mark.parametrize("fitter", FITTERS.values(), ids=FITTERS)
@pytest.mark.parametrize("formula", ["disease ~ .", "disease ~ sex + chest_pain", "disease ~ log(age) + thal | sex"])
def test_the_training_frame_in_any_order_gives_the_held_out_figures(heart, tmp_path, fitter, formula):
    fitter(formula, heart).save(tmp_path / "model")
    model = forestry.load(tmp_path / "model")
    for frame in (heart, heart.reverse(), heart.to_pandas()):
        for call in (model.performance, model.roc, model.calibration, model.confusion, model.decision_curve):
            with warned(303):
                assert call(frame).equals(call())


@pytest.mark.parametrize("fitter", FITTERS.values(), ids=FITTERS)
def test_so_it_does_at_a_time_with_weights_and_clusters_and_in_a_comparison(rng, fitter):
    frame = noise(rng).with_columns(id=pl.int_range(200) // 2, y=pl.when(pl.col("d") < 2).then("y"))
    one, other = (fitter(f"Surv(time, y) ~ {right}", frame, weights="w", clusters="id") for right in ("a", "b + c"))
    with warned(frame["y"].count()):
        for given in (frame.reverse(), frame.drop("w", "id")):
            assert one.performance(given, times=[0.5, 1]).equals(one.performance(times=[0.5, 1]))
            assert one.roc(given, time=1).equals(one.roc(time=1))
            assert forestry.compare(one, other, given).equals(forestry.compare(one, other))
            assert forestry.compare(one, other, given, time=1).equals(forestry.compare(one, other, time=1))


def test_a_subset_a_resample_and_a_mixture_hold_out_their_training_rows(rng):
    frame, new = noise(rng), noise(rng)
    forest = forestry.fit("y ~ a + b + c + d", frame, min_leaf=1, stretch=1, trees=100)
    errors = (forest.predict_proba()["1"] - frame["y"]).to_numpy() ** 2
    new_errors = (forest.predict_proba(new)["1"] - new["y"]).to_numpy() ** 2
    for rows in ([7], np.arange(50, 120), rng.integers(0, 200, 200)):
        with warned(len(rows)):
            assert value(forest.performance(frame[rows]), "brier") == pytest.approx(errors[rows].mean())
        with warned(len(rows)):
            mixed = forest.performance(pl.concat([new, frame[rows]]))
        assert value(mixed, "brier") == pytest.approx(np.append(new_errors, errors[rows]).mean())


def test_each_model_of_a_comparison_has_its_own_training_rows(rng):
    frame = noise(rng)
    one, other = (forestry.fit("y ~ a + b + c", part, trees=50) for part in (frame, frame[100:]))
    with pytest.warns(ForestryWarning, match="used in training"):
        gain = value(other.performance(frame), "brier") - value(one.performance(frame), "brier")
        assert value(forestry.compare(one, other, frame.reverse()), "brier") == pytest.approx(gain)
    assert abs(gain) < 0.05


def test_columns_that_the_model_does_not_use_may_be_absent_or_of_another_type(rng):
    frame = noise(rng).with_columns(y=pl.col("a") + rng.normal(size=200) / 10)
    model = forestry.rulefit("y ~ a + log(w) + c", frame, max_terms=1)
    with warned(200):
        assert model.performance(frame.select("y", "a", c=pl.lit("text"))).equals(model.performance())


@pytest.mark.parametrize("levels", [2, 6, 15, 60])
@pytest.mark.parametrize("rows", [20, 200, 20_000])
def test_new_rows_that_tie_with_training_rows_are_new(rng, levels, rows):
    frame = pl.DataFrame(rng.integers(0, [levels, levels, 2], (200 + rows, 3)), ["a", "b", "y"], orient="row")
    forest = forestry.fit("y ~ .", frame[:200], trees=20)
    for new in (frame[200:], pl.concat([frame[200:]] * 3)):
        errors = (forest.predict_proba(new)["1"] - new["y"]) ** 2
        assert value(forest.performance(new), "brier") == pytest.approx(errors.mean())


def test_a_selections_forest_refuses_its_training_rows_and_a_selection_is_validated(heart, heart_forest):
    selection = forestry.select("disease ~ .", heart, trees=20)
    for frame in (heart, heart[:100]):
        with pytest.raises(ForestryError, match="optimistic"):
            selection.forest.performance(frame)
    with warned(303):
        assert forestry.compare(heart_forest, selection, heart).equals(forestry.compare(heart_forest, selection))
