"""Weights of rows."""

import numpy as np
import polars as pl
import pytest
from helpers import fingerprint, value

import forestry
from forestry import ForestryError


def test_weights(rng, heart):
    assert fingerprint("disease ~ .", heart.with_columns(w=2.5), weights="w") == fingerprint("disease ~ .", heart)
    assert fingerprint("disease ~ .", heart, weights=1.0 * (np.arange(303) > 9)) == fingerprint(
        "disease ~ .", heart[10:]
    )
    x, heavy = rng.integers(0, 2, (2, 2000))
    frame = pl.DataFrame({"x": x, "y": 10.0 * x * heavy + rng.normal(size=2000), "w": 1 + 8 * heavy})
    for model in (forestry.fit("y ~ .", frame, weights="w"), forestry.rulefit("y ~ .", frame, weights="w")):
        assert model.predict({"x": [1]}).item() == pytest.approx(9, abs=0.4)
        assert value(model.performance(), "rmse") == pytest.approx((1 + 4.5) ** 0.5, rel=0.1)
    for weights in ([1.0] * 302 + [None], [1.0] * 302 + [-1], [1.0]):
        with pytest.raises(ForestryError, match="weights must"):
            forestry.fit("disease ~ .", heart, weights=weights)
