"""Predicted quantiles and intervals."""

import numpy as np
import polars as pl
import pytest
from helpers import noise

import forestry


def test_intervals_cover_and_follow_the_spread(rng):
    x = rng.random(5000)
    frame = noise(rng, 5000).with_columns(x=x, y=3 * x + (0.2 + x) * rng.normal(size=5000))
    forest, test = forestry.fit("y ~ .", frame[:1000]), frame[1000:]
    for level in (0.5, 0.9):
        lower, upper = forest.predict_interval(test, level=level)
        assert test["y"].is_between(lower, upper).mean() == pytest.approx(level, abs=0.035)
        assert np.corrcoef(upper - lower, test["x"])[0, 1] > 0.4
    for rows, data in ((test, test), (frame[:1000], None)):
        below = [(rows["y"] <= column).mean() for column in forest.predict_quantiles(data, quantiles=[0.1, 0.5, 0.9])]
        assert below == pytest.approx([0.1, 0.5, 0.9], abs=0.04)


@pytest.mark.parametrize("spread", [0.1, 1])
def test_quantiles_cover_even_with_one_predictor(rng, spread):
    x = rng.normal(size=10_000)
    frame = pl.DataFrame({"x": x, "y": x + rng.normal(0, spread, 10_000)})
    lower, upper = forestry.fit("y ~ x", frame[:1000]).predict_quantiles(frame[1000:], quantiles=[0.1, 0.9])
    assert frame["y"][1000:].is_between(lower, upper).mean() == pytest.approx(0.8, abs=0.03)
