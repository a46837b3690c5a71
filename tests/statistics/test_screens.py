"""Forests that screen their variables."""

import numpy as np
import polars as pl
import pytest
from helpers import value

import forestry


@pytest.mark.parametrize("screen", ["enriched", "xrf"])
def test_screening_helps_with_few_signals(rng, screen):
    y, x = np.arange(600) % 2, rng.normal(size=(600, 1000))
    x[:, :5] += 1.5 * y[:, None]
    frame = pl.DataFrame(x).with_columns(y=y)
    plain, screened = (
        forestry.fit("y ~ .", frame[:60], trees=200, mtry=30, screen=own).performance(frame[60:])
        for own in (None, screen)
    )
    assert value(screened, "brier") < 0.8 * value(plain, "brier")
