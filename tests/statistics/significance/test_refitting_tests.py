"""The tests that grow further forests: their level, and their power after adjustment."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import forestry
from benchmarks.calibration.error_rates import study
from forestry import ForestryError
from forestry.statistics.significance.altmann import max_t

OPTIONS = [
    {"method": "shadow"},
    {"measure": "impurity"},
    {"method": "altmann"},
    {"method": "altmann", "measure": "chi_square"},
    {"method": "altmann", "null": "fitted"},
    {"method": "column"},
    {"method": "subsample"},
]


def with_two_signals(rng, noise):
    y = np.arange(100) % 2
    x = rng.normal(size=(100, noise + 2))
    x[:, :2] += 2 * y[:, None]
    return pl.DataFrame(x).with_columns(y=y)


def discoveries(table):
    return set(table.filter(pl.col("p_adjusted") <= 0.05)["term"])


@pytest.mark.parametrize("signals", [0, 2])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_noise_keeps_its_level(rng, options, signals):
    sets = 5 if options.get("method") == "column" else 20
    forests = [forestry.fit("y ~ .", study(rng, "two", 100, 20, signals), trees=15) for _ in range(sets)]
    table = pl.concat(forest.significance(refits=19, **options) for forest in forests)
    assert (table["smallest_p"] > 0).all() and (table["p_value"] >= table["smallest_p"]).all()
    assert table["p_adjusted"].is_between(table["p_value"], 1).all()
    p_values = table.filter(~pl.col("term").str.starts_with("signal"))["p_value"]
    assert (p_values <= 0.05).sum() <= stats.binom.isf(0.01, len(p_values), 0.05)  # 7.75% of 400


@pytest.mark.parametrize("options", [*OPTIONS, {"adjust": "maxt"}], ids=str)
def test_strong_signals_survive_adjustment_with_the_defaults(rng, options):
    forest = forestry.fit("y ~ .", with_two_signals(rng, 10), trees=40)
    assert discoveries(forest.significance(**options)) == {"column_0", "column_1"}


@pytest.mark.parametrize("options", [{"method": "janitza"}, {"method": "altmann", "null": "fitted"}], ids=str)
def test_among_300_variables_signals_survive_and_noise_does_not(rng, options):
    forests = [forestry.fit("y ~ .", with_two_signals(rng, 300), trees=100) for _ in range(4)]
    found = [discoveries(forest.significance(**options)) for forest in forests]
    assert all(terms >= {"column_0", "column_1"} for terms in found) and sum(map(len, found)) <= 9


def test_altmann_says_how_many_refits_it_cannot_afford(rng):
    with pytest.raises(ForestryError, match="needs 40,040 refits"):
        forestry.fit("y ~ .", with_two_signals(rng, 2000), trees=100).significance("altmann")


def test_max_t_steps_down():
    null = np.array([[0.0, 0], [1, 3], [2, 1], [1, 0]])
    assert max_t(np.array([9.0, 2]), null) == pytest.approx([1 / 5, 2 / 5])


def test_janitza_is_for_wide_data_and_symmetric_measures(rng, heart_forest):
    table = forestry.fit("y ~ .", with_two_signals(rng, 600), trees=200).significance("janitza", refits=2)
    assert (table["p_value"] <= 0.05).mean() < 0.075
    with pytest.raises(ForestryError, match="valid only for"):
        heart_forest.significance("janitza", measure="permutation")
    with pytest.raises(ForestryError, match="negative importance"):
        heart_forest.significance("janitza")
