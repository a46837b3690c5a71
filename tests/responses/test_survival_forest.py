"""Forests of a survival response."""

import numpy as np
import polars as pl
import pytest
from helpers import fingerprint, noise

import forestry
from forestry import ForestryError


@pytest.fixture
def trial(rng):
    frame = noise(rng, 1000).with_columns(risky=rng.integers(0, 2, 1000))
    times, ends = rng.exponential(1 / (1 + 2 * frame["risky"].to_numpy())), rng.exponential(2, 1000)
    return frame.with_columns(time=np.minimum(times, ends), y=times < ends)


@pytest.mark.parametrize("split", ["unbiased", "logrank"])
def test_survival_curves_find_the_truth(trial, split):
    forest = forestry.fit("Surv(time, y) ~ .", trial, split=split, trees=100)
    for data in (None, trial):
        curves = forest.predict_survival(data, times=[0.5, 1e6])
        assert curves["0.5"].filter(trial["risky"] == 0).mean() == pytest.approx(np.exp(-0.5), abs=0.06)
        assert curves["0.5"].filter(trial["risky"] == 1).mean() == pytest.approx(np.exp(-1.5), abs=0.06)
        assert curves["1000000"].null_count() == 1000
    summary = forest.summary()
    assert summary.importance.filter(pl.col("p_adjusted") < 0.01)["term"].to_list() == ["risky"]
    assert abs(summary.rules["coefficient"][0]) == pytest.approx(np.log(3), abs=0.25)


def test_a_light_groups_survival_does_not_depend_on_a_heavy_one(rng):
    x = np.arange(1000) % 2
    frame = pl.DataFrame({"x": x, "time": rng.exponential(1 + 4 * x), "event": True})
    forests = [
        forestry.fit("Surv(time, event) ~ x", frame, trees=50, weights=np.where(x, 1, w), regression_weight=0)
        for w in (1, 9e11)
    ]
    even, uneven = (forest.predict_survival(frame[1], times=2).item() for forest in forests)
    assert uneven == pytest.approx(even, abs=0.01)
    assert even == pytest.approx(np.exp(-2 / 5), abs=0.05)


def test_spellings_of_surv_agree(trial):
    expected = fingerprint("Surv(time, y) ~ .", trial)
    coded, named = (
        trial.with_columns(pl.col("y") + 1),
        trial.with_columns(y=pl.when("y").then(pl.lit("dead")).otherwise(pl.lit("alive"))),
    )
    assert fingerprint("Surv(time, y) ~ .", coded) == fingerprint("Surv(time / 12, y == 2) ~ .", coded) == expected
    assert fingerprint("Surv(time, y == 'dead') ~ .", named) == expected


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, y + binary) ~ .", "must be 0 for censored"),
        ("Surv(time, levels) ~ .", r"competing risks, write Surv\(time, factor\(levels\)\)"),
        ("Surv(time - 1, y) ~ .", "negative"),
        ("Surv(time, y * 0) ~ .", "no event"),
        ("Surv(time) ~ .", r"Surv\(time, status\)"),
        ("Surv(time, y) ~ time", "both sides"),
    ],
)
def test_bad_survival_responses(trial, formula, message):
    with pytest.raises(ForestryError, match=message):
        forestry.fit(formula, trial)


def test_new_data_must_code_the_status_as_training_did(trial):
    forest = forestry.fit("Surv(time, y) ~ .", trial.with_columns(pl.col("y") + 1), trees=5)
    with pytest.raises(ForestryError, match="has 0, 1, but the model was trained with 1 for censored and 2 for an"):
        forest.performance(trial.with_columns(pl.col("y") + 0))


def test_splits_find_hazards_that_cross(rng):
    """The group has the first events and the last, so its log-rank statistic is about 0."""
    times = np.arange(1, 1001)
    in_group = (times <= 100) | (times > 972)
    frame = pl.DataFrame({"in_group": in_group, "x": rng.normal(times, 1000), "time": times, "y": True})
    forest = forestry.fit("Surv(time, y) ~ .", frame, trees=100, mtry=2, max_depth=1)
    risks = forest.predict_incidence(frame, times=100).to_series().to_numpy()
    assert risks[in_group].mean() > 2 * risks[~in_group].mean()
