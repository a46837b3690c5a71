"""A model never changes with its input."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import forestry
from forestry.study import observations

CONTAINERS = {"dict": dict, "pandas": lambda columns: pd.DataFrame(columns, copy=False), "polars": pl.DataFrame}


@pytest.mark.parametrize("container", CONTAINERS)
def test_editing_the_arrays_changes_nothing(rng, container, tmp_path):
    a, weights = rng.normal(size=100), rng.uniform(1, 2, 100)
    columns = {"a": a, "y": a + rng.normal(0, 0.1, 100)}
    forest = forestry.fit("y ~ a", CONTAINERS[container](columns), weights=weights, trees=20)
    before = forest.performance()
    for array in (*columns.values(), weights):
        array[:50] = 5
    forest.save(tmp_path / "forest")
    assert forestry.load(tmp_path / "forest").performance().equals(before)


def test_a_large_polars_frame_is_not_copied(rng, monkeypatch):
    monkeypatch.setattr(observations, "_LARGEST_COPY", 100)
    frame = pl.DataFrame(rng.normal(size=(100, 2)), schema=["a", "y"])
    kept = forestry.fit("y ~ a", frame, trees=1)._training.values
    assert np.shares_memory(kept["a"].to_numpy(), frame["a"].to_numpy())
