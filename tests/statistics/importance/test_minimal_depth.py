"""Minimal depth."""

import numpy as np
import pytest

import forestry
from forestry.statistics.importance.minimal_depth import null_depths


def test_minimal_depth(rng):
    assert null_depths(np.array([[1, 2]]), 2) == pytest.approx(0.625)
    a, b = rng.integers(0, 2, (2, 200))
    table = forestry.fit("y ~ .", {"y": 10.0 * a + b, "a": a, "b": b}, mtry=2).importance("minimal_depth")
    assert table.rows() == [("a", 0.625, 0, 0.625), ("b", -0.375, 1, 0.625)]
