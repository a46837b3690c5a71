"""A column that counts the rows."""

import pytest
from helpers import noise, value

import forestry
from forestry import ForestryWarning


@pytest.mark.parametrize("dtype", [int, float])
def test_a_counter_does_not_leak_a_sorted_response(rng, dtype):
    frame = noise(rng, 200).sort("y").with_row_index("id", 1001).cast({"id": dtype})
    for fitter in (forestry.fit, forestry.rulefit):
        with pytest.warns(ForestryWarning, match="'id' only counts the rows, and is never used"):
            assert value(fitter("y ~ .", frame).performance(), "auc") < 0.65


@pytest.mark.parametrize(
    "formula", ["y ~ . + day", "y ~ day + binary", "y ~ . - continuous - binary - levels - missing"]
)
def test_a_counter_that_is_named_or_alone_is_meant(rng, formula):
    forest = forestry.fit(formula, noise(rng, 200).sort("y").with_row_index("day"), trees=50)
    assert value(forest.performance(), "auc") > 0.95
    assert "Used, though it may only count the rows: 'day'." in forest._training.notes
