"""Rows that belong together."""

import numpy as np
import polars as pl
import pytest
from helpers import noise, value

import forestry
from forestry import ForestryError


def test_clusters_do_not_leak(rng):
    aucs, p_values, terms = [], [], []
    for _ in range(12):
        frame = noise(rng, 40).with_row_index("subject")[np.repeat(np.arange(40), 6)]
        summary = forestry.fit("y ~ .", frame, clusters="subject", trees=100).summary()
        aucs.append(value(summary.performance, "auc"))
        p_values += summary.importance["p_value"].to_list()
        terms.append(len(summary.rules))
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.08) and np.mean(np.array(p_values) < 0.05) < 0.1
    assert np.count_nonzero(terms) <= 2


def subjects(rng, count=40):
    """Noise that is constant within subjects of unequal size, beside noise that is not."""
    frame = noise(rng, count).with_row_index("subject")[np.repeat(np.arange(count), rng.integers(2, 8, count))]
    return frame.with_columns(by_row=rng.normal(size=frame.height))


def test_corrected_impurity_is_centred_with_clusters(rng):
    forests = [forestry.fit("y ~ .", subjects(rng), clusters="subject", trees=30) for _ in range(40)]
    for term in ("continuous", "by_row"):
        scores = [value(forest.importance("corrected_impurity"), term) for forest in forests]
        assert abs(np.mean(scores)) < 3 * np.std(scores) / np.sqrt(len(scores))


@pytest.mark.parametrize("method", ["shadow", "altmann", "column"])
def test_the_refitting_tests_keep_their_level_with_clusters(rng, method):
    forests = [forestry.fit("y ~ .", subjects(rng), clusters="subject", trees=10) for _ in range(20)]
    tables = [forest.significance(method, measure="impurity", refits=19) for forest in forests]
    assert (pl.concat(tables)["p_value"] <= 0.05).sum() <= 11  # of 100; exceeded 4 times in 1,000 at the right level


def test_boruta_keeps_no_clustered_noise(rng):
    kept = [forestry.select("y ~ .", subjects(rng), clusters="subject", method="boruta", trees=30) for _ in range(6)]
    assert sum(len(selection.selected) for selection in kept) <= 2


def test_permuting_tests_refuse_weights(rng):
    with pytest.raises(ForestryError, match="part them from their weights"):
        forestry.fit("y ~ .", noise(rng, 40), weights=rng.uniform(1, 2, 40), trees=5).significance("altmann")
