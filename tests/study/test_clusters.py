"""Rows that belong together."""

import numpy as np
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
    assert value(forestry.fit("y ~ . - subject", frame).performance(), "auc") > 0.99
    with pytest.raises(ForestryError, match="part them from their clusters"):
        forestry.fit("y ~ .", frame, clusters="subject").significance("altmann")
