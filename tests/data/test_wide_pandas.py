"""A wide pandas frame is converted a type at a time, and must come out as if by column."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from forestry import ForestryError
from forestry.data.frames import as_frame, require_columns


@pytest.mark.parametrize("others", [{}, {"text": list("abcde"), "flag": [True] * 5, 7: pd.array([1, None, 3, 4, 5])}])
def test_it_equals_the_conversion_by_column(rng, others):
    types = [np.float64, np.float32, np.int8, np.uint64]
    numbers = {f"x{j}": (100 * rng.random(5)).astype(types[j % 4]) for j in range(300)}
    numbers["x0"][1] = numbers["x1"][2] = np.nan
    data = pd.DataFrame(others | numbers, index=[9, 8, 7, 7, 5]).sample(frac=1, axis=1, random_state=0)
    assert_frame_equal(as_frame(data), pl.from_pandas(data))


def test_a_repeated_name_is_refused(rng):
    data = pd.DataFrame(rng.normal(size=(5, 300)), columns=["x0", *(f"x{j}" for j in range(299))])
    with pytest.raises(ForestryError, match="x0"):
        require_columns(as_frame(data), ["x0"])
