"""The default test's level and power in studies with covariates, clusters, matched sets and weights."""

import numpy as np
import polars as pl
import pytest
from helpers import value

import forestry
from benchmarks.calibration.adjustment import NULL_DESIGNS, POWER_DESIGNS, confounded, data_sets, fitted
from benchmarks.calibration.error_rates import sorted_rows, staggered_entry, tied_times

pytestmark = pytest.mark.filterwarnings("ignore::forestry.ForestryWarning")
DESIGNS = {design.name: design for design in NULL_DESIGNS}


@pytest.mark.parametrize(
    "name",
    [
        "number, confounded by curve",
        "two, confounded by batch",
        "5%, confounded by ancestry",
        "survival, confounded by line",
        "zero-inflated, confounded by batch",
        "number, 40 rows, batches differ in spread",
        "number, 20 clusters and their covariate",
        "survival, unequal clusters",
        "case, 60 cases, each matched with 4",
    ],
)
def test_noise_keeps_its_level(name):
    tables = [table for _, table in data_sets(DESIGNS[name]._replace(sets=5, count=300, trees=5))]
    assert 0.015 < (pl.concat(tables)["p_value"] <= 0.05).mean() < 0.065


def test_weights_that_follow_both_a_rare_allele_and_the_response():
    tables = [table for _, table in data_sets(DESIGNS["number, weighted"]._replace(sets=12, count=150, trees=5))]
    assert (pl.concat(tables).filter(kind="rare")["p_value"] <= 0.05).mean() < 0.06


@pytest.mark.parametrize(
    "name",
    [
        "paired t-test, 50 pairs",
        "ANCOVA, 100 rows",
        "GEE, 20 centres, a number",
        "conditional logistic, a measured exposure",
        "Cox regression",
        "Poisson regression",
        "stratified log-rank, 60 centres as a covariate",
        "weighted regression with a sandwich",
    ],
)
def test_the_evidence_is_nearly_that_of_the_usual_method(rng, name):
    studies = [POWER_DESIGNS[name](rng) for _ in range(8)]
    found = [fitted(columns, trees=5).significance()["p_value"].item() for columns, _ in studies]
    assert 0.65 < np.log(found).sum() / np.log([usual for _, usual in studies]).sum() < 1.35


def test_an_allele_that_only_concordant_sets_carry_shows_nothing():
    y = np.array([0, 0, 0, 1, 1, 1, *[0, 0, 1] * 58])
    alleles = {f"allele {row}": np.arange(180) == row for row in range(6)}
    alleles |= {f"pair {row}": np.isin(np.arange(180), [row, 5 - row]) for row in range(3)}
    table = fitted({"z": (np.arange(180) // 3).astype(str), "y": y, **alleles}, trees=5).significance()
    assert table["p_value"].min() == 1


def test_groups_that_mirror_a_covariate_keep_their_level(rng):
    columns = confounded(rng, 1000, "two", "curve", rows=200)
    names = list(columns)[2:]
    groups = {f"pathway {start}": names[start : start + 5] for start in range(0, 1000, 5)}
    assert 0.005 < (fitted(columns, trees=5).significance(groups=groups)["p_value"] <= 0.05).mean() < 0.08


def test_a_year_of_entry_that_only_shortens_follow_up_is_no_discovery(rng):
    tables = [forestry.fit("Surv(time, y) ~ .", staggered_entry(rng), trees=50).significance() for _ in range(4)]
    assert min(value(table, "year", "p_value") for table in tables) > 0.005
    assert max(value(table, "signal", "p_value") for table in tables) < 1e-100


def test_tied_times_neither_raise_nor_waste_the_level(rng):
    tables = [forestry.fit("Surv(time, y) ~ .", tied_times(rng), trees=5).significance() for _ in range(6)]
    assert 0.025 < (pl.concat(tables)["p_value"] <= 0.05).mean() < 0.065


def test_neither_the_order_of_the_rows_nor_the_seed_moves_p(rng):
    frame = sorted_rows(rng, 2000).with_columns(pl.col("y") + 0.12 * pl.col("binary"))
    frames = [frame, frame.sample(fraction=1, shuffle=True, seed=0)]
    tables = [forestry.fit("y ~ .", each, trees=10, seed=seed).significance() for seed, each in enumerate(frames)]
    as_sorted, as_shuffled = (value(table, "binary", "p_value") for table in tables)
    assert as_sorted == pytest.approx(as_shuffled) and as_sorted < 0.5
