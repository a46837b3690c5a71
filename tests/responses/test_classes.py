"""Which classes a response has, and which is positive."""

import polars as pl
import pytest

import forestry
from forestry import ForestryWarning


def fitted(labels, dtype, formula="y ~ x", **options):
    return forestry.fit(formula, {"y": pl.Series(labels * 5, dtype=dtype), "x": [0, 1] * 5}, trees=1, **options)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize(
    "labels",
    [
        ["control", "case"],
        ["Normal", "cancer"],
        ["no", "Yes"],
        ["-", "+"],
        ["no disease", "disease"],
        ["non-carrier", "carrier"],
        ["benign", "malignant"],
        ["apple", "Pear"],
        ["control", "placebo"],
    ],
    ids=str,
)
def test_the_positive_class_by_default(labels, dtype):
    assert fitted(labels, dtype).labels == labels
    assert fitted(labels, dtype, "factor(y) ~ x").labels == labels
    assert fitted(labels, dtype, positive=labels[0]).labels == labels[::-1]


def test_an_enums_order_is_meant():
    assert fitted(["case", "control"], pl.Enum(["case", "control"])).labels == ["case", "control"]


def test_a_level_without_rows_is_named():
    with pytest.warns(ForestryWarning, match="No row of y has the level 'severe'"):
        forest = fitted(["none", "mild"], pl.Enum(["none", "mild", "severe"]))
    assert forest.labels == ["none", "mild"] and "never predicted: 1." in forest._training.notes[0]
