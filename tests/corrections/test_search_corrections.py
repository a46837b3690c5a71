"""What the default test and the pair test adjust for, each in a design whose level breaks without it."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import forestry
from forestry.statistics.null_models import given_covariates
from forestry.statistics.significance.replication import replication_test

pytestmark = pytest.mark.filterwarnings("ignore::forestry.ForestryWarning")


def forest_of(y, x, trees=5, **covariates):
    formula = "y ~ ." + (" | " + " + ".join(covariates) if covariates else "")
    columns = {f"x{j}": column for j, column in enumerate(x)}
    return forestry.fit(formula, pl.DataFrame({"y": y, **columns, **covariates}), trees=trees, seed=1)


def false_positives(rng, y, effect, **covariates):
    """The share of variables found, when they follow the covariates' `effect` and nothing else."""
    x = effect + rng.normal(size=(100, len(y)))
    return (forest_of(y, x, **covariates).significance()["p_value"] <= 0.05).mean()


def test_the_search_finds_a_product_of_covariates(rng):
    a, b, noise = rng.normal(size=(3, 400))
    assert false_positives(rng, a * b + noise, a * b, a=a, b=b) < 0.15


def test_the_search_finds_a_slope_that_holds_in_a_subgroup(rng):
    a, b, c, noise = rng.normal(size=(4, 1000))
    effect = 3 * a * (b > 0.5) * (c > 0)
    assert false_positives(rng, effect + noise, effect, a=a, b=b, c=c) < 0.15


def test_a_curve_enters_with_its_whole_spline(rng):
    """What its steps and powers alone leave out is in both the response and the proxy."""
    correlations = []
    for _ in range(20):
        z, noise, other = rng.normal(size=(3, 300))
        effect = 5 * np.sin(2 * z)
        table = forest_of(effect + noise, [effect + other, z]).significance(method="conditional")
        correlations.append(table.filter(term="x0")["correlation"].item())
    assert np.mean(correlations) < 0.045


def test_a_few_wide_rows_seldom_admit_a_term(rng):
    def column_count(power):
        a, b, c, noise, x = rng.normal(size=(5, 300))
        forest = forest_of(noise * (a * b) ** power, [x], a=a, b=b, c=c)
        return len(given_covariates(forest._training.study).columns)

    with_even_spread = min(column_count(0) for _ in range(3))
    assert np.mean([column_count(2) > with_even_spread for _ in range(30)]) < 0.75


def test_covariates_that_multiply_a_number_are_added_on_the_scale_of_its_ranks(rng):
    """On its own scale, the noise of the largest values hides an effect."""
    a, b, x, noise = rng.normal(size=(4, 400))
    y = np.exp(2 * (a + b) + 0.4 * x + noise)
    assert forest_of(y, [x], a=a, b=b).significance()["p_value"].item() < 1e-6


def test_splits_on_a_mirror_of_a_covariate_are_no_evidence(rng):
    z, cause, noise = rng.normal(size=(3, 1500))
    x = [cause, *(z + 0.2 * rng.normal(size=(3, 1500)))]
    table = forest_of(z + cause * (1 + z) + noise, x, trees=100, z=z).significance()
    assert table.filter(pl.col("term") != "x0")["p_value"].min() > 0.001


def test_the_doubled_variance_gives_replication_a_z_of_unit_spread(rng):
    found = []
    for _ in range(40):
        forest = forest_of(rng.normal(size=200), rng.integers(0, 20, (6, 200)).astype(str), trees=300)
        found += replication_test(forest._model.ensemble, np.ones(6)).tolist()
    assert 0.75 < stats.norm.isf(found).std() < 1.12


def pairs_of(y, x):
    return forest_of(y, x, trees=10).interactions(pairs=True)


def test_a_spread_that_follows_a_pair_is_no_interaction(rng):
    found = []
    for _ in range(40):
        x = rng.normal(size=(2, 300))
        found.append(pairs_of(x.prod(axis=0) ** 2 * rng.normal(size=300), x)["p_value"].item())
    assert np.mean(np.array(found) <= 0.05) < 0.1


def test_a_pair_must_beat_its_rivals(rng):
    x = rng.normal(size=(3, 500))
    x[2] = x[1] + 0.01 * x[2]
    assert pairs_of(x[0] * x[1] + rng.normal(size=500), x)["p_adjusted"].min() > 0.05


def test_a_pair_is_tested_given_the_pairs_found(rng):
    x = rng.normal(size=(3, 800))
    x[2] = x[1] + 0.7 * x[2]
    table = pairs_of(x[0] * x[1] + rng.normal(size=800), x)
    assert table.filter(pl.col("p_adjusted") <= 0.01)["term", "other"].rows() == [("x0", "x1")]


def test_a_pair_pays_for_the_pairs_searched(rng):
    tables = [pairs_of(each[0], each[1:]) for each in rng.normal(size=(10, 13, 200))]
    assert sum(table["p_adjusted"].min() <= 0.1 for table in tables) <= 2


def test_a_proxy_that_stands_in_for_missing_values_is_no_interaction(rng):
    cause, error, noise = rng.normal(size=(3, 4000))
    x = [np.where(rng.random(4000) < 0.4, np.nan, cause), cause + 0.5 * error]
    assert pairs_of(2 * cause + noise, x)["p_value"].item() > 0.01


def test_a_list_of_many_levels_pays_for_all_the_lists(rng):
    def column_count(site):
        z, x, y = rng.normal(size=(3, 200))
        return len(given_covariates(forest_of(y, [x], z=z, site=site)._training.study).columns)

    counts = [column_count(np.char.add("s", (np.arange(200) // 4).astype(str))) for _ in range(20)]
    assert np.mean(np.array(counts) > min(counts)) < 0.3


def test_counts_have_a_sandwich_variance(rng):
    """A cause that is left out overdisperses the high counts most, and there the variables vary most too."""
    years = rng.lognormal(1, 1, 400)
    y = rng.poisson(years * rng.gamma(2, 0.5, 400))
    frame = pl.DataFrame((rng.normal(size=(200, 400)) * np.sqrt(years)).T).with_columns(y=y, years=years)
    table = forestry.fit("y ~ . + offset(log(years))", frame, trees=5).significance()
    assert (table["p_value"] <= 0.05).mean() < 0.1
