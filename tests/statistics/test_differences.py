"""differences(), against limma (tests/r/limma.R); small studies; and values below a limit of detection."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import forestry
from forestry import ForestryError, plots
from forestry.regression.moderated import fit_contrast
from forestry.regression.sampling_design import SamplingDesign

R = json.loads((Path(__file__).parents[1] / "r" / "limma.json").read_text())
SAMPLES = pl.DataFrame({"group": list("abc") * 4, "pair": np.repeat(list("wxyz"), 3)})
QUICK = {"trees": 20, "regression_weight": 0}


def compared(formula, values):
    frame = pl.DataFrame(np.array(values, float), orient="col", nan_to_null=True)
    forest = forestry.fit(formula, frame.hstack(SAMPLES), **QUICK)
    return pl.DataFrame({"term": frame.columns}).join(forest.differences(contrast=("b", "a")), "term", "left")


@pytest.mark.parametrize(
    ("name", "formula", "values"),
    [
        ("plain", "group ~ . - pair", "counts"),
        ("paired", "group ~ . | pair", "counts"),
        ("with_holes", "group ~ . - pair", "holes"),
    ],
)
def test_differences_are_limmas(name, formula, values):
    table = compared(formula, R[values])
    columns = {"difference": "logFC", "lower": "CI.L", "upper": "CI.R", "p_value": "P.Value", "p_adjusted": "adj.P.Val"}
    for ours, theirs in columns.items():
        assert table[ours].to_numpy() == pytest.approx(R[name][theirs], rel=1e-3, abs=1e-5)


def test_counts_give_vooms_discoveries():
    table = compared("group ~ . | pair", R["counts"])
    found = np.array(R["voom"]["adj.P.Val"]) <= 0.05
    assert np.corrcoef(table["difference"], R["voom"]["logFC"])[0, 1] > 0.99
    assert (table["p_adjusted"].to_numpy()[found] <= 0.05).mean() > 0.9
    assert (table["mean_b"] - table["mean_a"]).to_numpy() == pytest.approx(table["difference"].to_numpy())


def test_a_count_with_hardly_any_reads_has_a_difference_but_no_test():
    row = compared("group ~ . - pair", [[0, 3, 0, 0, 1, 0, *[0] * 6], *R["counts"]]).row(0, named=True)
    assert row["difference"] > 0
    assert (row["p_value"], row["detected_b"], row["detected_a"]) == (None, 0.5, 0)


def test_clusters_give_the_t_tests_of_their_means_or_differences(rng):
    values = rng.normal(size=(5, 24))
    design = SamplingDesign(np.ones(24), np.arange(24) // 2)
    means = values.reshape(5, 12, 2).mean(axis=2)
    for tested, expected in (
        (np.arange(24) >= 12, stats.ttest_ind(means[:, 6:], means[:, :6], axis=1)),
        (np.arange(24) % 2, stats.ttest_rel(values[:, 1::2], values[:, ::2], axis=1)),
    ):
        fit = fit_contrast(values, tested.astype(float), np.empty((0, 24)), design)
        assert fit.estimates / np.sqrt(fit.variances * fit.unscaled) == pytest.approx(expected.statistic)
        assert fit.df == pytest.approx(expected.df)


def test_the_level_holds_with_few_unequal_clusters(rng):
    subjects = np.repeat(np.arange(9), [2, 6, 3, 4, 4, 2, 5, 3, 3])
    values = rng.normal(size=(9, 3000))[subjects] + rng.normal(size=(len(subjects), 3000))
    frame = pl.DataFrame(values * rng.lognormal(0, 0.4, 3000)).with_columns(y=subjects < 3, subject=subjects)
    table = forestry.fit("y ~ . + cluster(subject)", frame, **QUICK).differences()
    assert 0.025 < (table["p_value"] <= 0.05).mean() < 0.07


def test_many_classes_need_a_contrast_and_the_volcano_draws_it():
    forest = forestry.fit("group ~ . - pair", pl.DataFrame(np.array(R["counts"]), orient="col").hstack(SAMPLES))
    for contrast in (None, ("a", "a"), ("a", "d"), "ab"):
        with pytest.raises(ForestryError, match="contrast must name two of the classes"):
            forest.differences(contrast=contrast)
    ax = plots.volcano(forest, contrast=("b", "a"))
    drawn = np.concatenate([line.get_xdata() for line in ax.lines])
    assert np.sort(drawn) == pytest.approx(np.sort(R["plain"]["logFC"]), abs=1e-5)
    assert ax.get_xlabel() == "log2 fold change, b against a"


def test_a_small_study_states_its_floor_and_points_to_differences(rng):
    y = np.arange(16) < 8
    values = rng.normal(size=(16, 2000)) + 8 * np.outer(y, np.arange(2000) < 3)
    forest = forestry.fit("y ~ .", pl.DataFrame(values).with_columns(y=y), trees=100)
    tests = forest.significance()
    assert tests["p_value"].min() / 10 < tests["smallest_p"][0] <= tests["p_value"].min()
    assert "small for this test" in str(forest.summary())
    assert "differences()" in str(forest.summary())
    assert set(forest.differences().filter(pl.col("p_adjusted") < 1e-4)["term"]) == {f"column_{j}" for j in range(3)}


def test_a_larger_study_has_no_such_note(heart_forest):
    assert "small for this test" not in str(heart_forest.summary())


def metabolites(rng, shifted):
    y = np.arange(80) < 40
    logs = rng.normal(size=(80, 300)) + 0.8 * np.outer(y, np.arange(300) < shifted)
    return y, np.exp(logs + rng.normal(size=300))


def default_test(y, values):
    return forestry.fit("y ~ .", pl.DataFrame(values, nan_to_null=True).with_columns(y=y), **QUICK).significance()


@pytest.mark.parametrize("limit", ["sharp", "blurred"])
def test_nulls_below_a_limit_keep_wilcoxons_power(rng, limit):
    y, values = metabolites(rng, 120)
    limits = np.median(values, axis=0) if limit == "sharp" else rng.lognormal(-0.5, 1, values.shape)
    values[values < limits] = np.nan
    lowest = np.nan_to_num(values)
    by_wilcoxon = stats.false_discovery_control(stats.mannwhitneyu(lowest[y], lowest[~y]).pvalue) <= 0.05
    assert (default_test(y, values)["p_adjusted"] <= 0.05).sum() >= 0.9 * by_wilcoxon.sum() > 40


def test_nulls_at_random_keep_the_level_and_the_power_of_the_known_rows(rng):
    y, values = metabolites(rng, 100)
    values[rng.random(values.shape) < 0.3] = np.nan
    table = default_test(y, values).sort(pl.col("term").str.slice(7).cast(int))
    by_known = stats.mannwhitneyu(values[y], values[~y], nan_policy="omit").pvalue
    assert (table["p_value"][100:] <= 0.05).mean() <= 0.07
    assert (table["p_value"][:100] <= 0.05).sum() >= 0.9 * (by_known[:100] <= 0.05).sum()


def test_differences_reach_below_a_limit_of_detection(rng):
    y, values = metabolites(rng, 100)
    values = np.log(values)
    values[values < np.median(values, axis=0)] = np.nan
    table = forestry.fit("y ~ .", pl.DataFrame(values, nan_to_null=True).with_columns(y=y), **QUICK).differences()
    table = table.sort(pl.col("term").str.slice(7).cast(int))
    assert table["difference"][:100].mean() == pytest.approx(0.7, abs=0.1)  # of 0.8; the known values alone give 0.3
    assert (table["p_value"][100:] <= 0.05).mean() < 0.08
