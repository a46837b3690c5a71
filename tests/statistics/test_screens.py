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
    # Unstretched, since a stretch makes up for much of what the plain forest loses to noise.
    options = {"trees": 200, "mtry": 30, "stretch": 1}
    plain = forestry.fit("y ~ .", frame[:60], **options).performance(frame[60:])
    screened = forestry.fit("y ~ .", frame[:60], screen=screen, **options).performance(frame[60:])
    assert value(screened, "brier") < 0.8 * value(plain, "brier")
