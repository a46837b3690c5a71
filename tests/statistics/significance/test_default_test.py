import numpy as np
import polars as pl
import pytest
from helpers import KINDS, RESPONSES, noise, value
from scipy import stats

import forestry
from benchmarks.calibration.error_rates import study
from forestry import ForestryWarning
from forestry.statistics.adjustment import ADJUSTMENTS


def test_adjustments(rng):
    p = rng.random(50) ** 4
    assert ADJUSTMENTS["bh"](p) == pytest.approx(stats.false_discovery_control(p))
    assert ADJUSTMENTS["holm"](np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize("response", RESPONSES)
def test_each_kind_of_noise_keeps_its_level_beside_a_signal(rng, response):
    frame = noise(rng, 80, response).select("y", signal=pl.col("y").rank("dense") + rng.normal(size=80))
    columns = {f"{name} {j}": kind(rng, 80) for name, kind in KINDS.items() for j in range(500)}
    table = forestry.fit("y ~ .", frame.hstack(pl.DataFrame(columns)), trees=300).significance()
    assert value(table, "signal", "p_adjusted") < 0.05 and (table["p_adjusted"] < 0.05).sum() <= 2
    for name in KINDS:
        assert 0.01 < (table.filter(pl.col("term").str.starts_with(name))["p_value"] <= 0.05).mean() < 0.075


def test_it_finds_what_a_t_test_misses(rng):
    a, b = rng.normal(size=(2, 400))
    y = a * b > 0
    frame = noise(rng, 400).with_columns(y=y, a=a, b=b, spread=rng.normal(size=400) * (1 + y))
    table = forestry.fit("y ~ .", frame).significance()
    assert set(table.filter(pl.col("p_adjusted") < 0.001)["term"]) == {"a", "b", "spread"}


def test_one_true_variable_among_thousands_survives_either_adjustment(rng):
    frame = pl.DataFrame(rng.normal(size=(60, 3000))).with_columns(y=pl.col("column_0") > 0)
    forest = forestry.fit("y ~ .", frame, trees=100)
    for adjust in ("bh", "holm"):
        term, _, p_value, p_adjusted, smallest, *_ = forest.significance(adjust=adjust).row(0)
        assert term == "column_0" and 0 < smallest < p_value < p_adjusted < 1e-5


def test_z_says_that_it_is_no_test(heart_forest):
    with pytest.warns(ForestryWarning, match="not a valid test"):
        assert "not a valid test" in " ".join(str(heart_forest.summary("z")).split())
        assert set(heart_forest.significance("z")["note"]) == {"not a valid test"}


def test_correlated_noise_keeps_its_level_among_many_rows_with_heavy_tails(rng):
    frame = study(rng, "heavy", 30_000, 10, signals=2, mixed=False)
    table = forestry.fit("y ~ .", frame, trees=60).significance()
    assert set(table.filter(pl.col("p_value") < 0.005)["term"]) == {"signal 0", "signal 1"}
