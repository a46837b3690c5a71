"""A forest's options: balance, chance on noise, and refusals."""

import numpy as np
import polars as pl
import pytest
from helpers import noise, value

import forestry
from forestry import ForestryError


@pytest.mark.parametrize("balance", ["sample", "weights", {True: 19, False: 1}])
def test_balance_raises_the_recall_of_a_rare_class(rng, balance):
    y = np.arange(1000) < 50
    frame = noise(rng, 1000).with_columns(y=y, x=rng.normal(1.5 * y))
    plain, balanced = (forestry.fit("y ~ .", frame, min_leaf=10, balance=own).performance() for own in (None, balance))
    assert value(balanced, "sensitivity") > value(plain, "sensitivity") + 0.2


@pytest.mark.parametrize(
    "options",
    [
        {"balance": "sample"},
        {"balance": "weights"},
        {"split": "gini"},
        {"screen": "enriched"},
        {"screen": "xrf", "trees": 20},
        {"weights": np.arange(60) % 5 + 1},
    ],
    ids=str,
)
def test_every_option_is_at_chance_on_noise(rng, options):
    frames = [pl.DataFrame(rng.normal(size=(60, 40))).with_columns(y=np.arange(60) < 20) for _ in range(16)]
    aucs = [value(forestry.fit("y ~ .", frame, **{"trees": 100} | options).performance(), "auc") for frame in frames]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "variance"}, "does not suit"),
        ({"replace": True}, "would bias"),
        ({"balance": {"present": 2}}, "each of 'absent', 'present'"),
        ({"clusters": "sex"}, "2 values"),
        ({"clusters": "vessels"}, "missing in 4 rows"),
    ],
)
def test_options_that_do_not_suit(heart, options, message):
    with pytest.raises(ForestryError, match=message):
        forestry.fit("disease ~ .", heart, **options)
