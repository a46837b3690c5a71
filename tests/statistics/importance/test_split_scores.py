"""Impurity and chi-square measures."""

import numpy as np
import polars as pl
import pytest
from helpers import noise, with_signal
from scipy import stats

import forestry


@pytest.mark.parametrize("split", ["gini", "entropy", "misclassification"])
@pytest.mark.parametrize("response", ["two", "many"])
def test_a_cart_stump_takes_the_largest_gain_and_reports_it(rng, response, split):
    forest = forestry.fit(
        "y ~ signal + continuous", with_signal(rng, response, 80), split=split, trees=1, mtry=2, max_depth=1, min_leaf=1
    )
    rows = forest._model.ensemble.visits(forest._model.ensemble.trees, in_bag=True).rows
    y = forest._training.response.values[rows].astype(int)

    def impurity(labels):
        shares = np.bincount(labels) / len(labels)
        return (
            len(labels)
            * {"gini": 1 - (shares**2).sum(), "entropy": stats.entropy(shares), "misclassification": 1 - shares.max()}[
                split
            ]
        )

    sides = [x <= cut for x in forest._training.predictors.codes[:, rows] for cut in np.unique(x)[:-1]]
    gains = [impurity(y) - impurity(y[side]) - impurity(y[~side]) for side in sides]
    assert len(set(rows)) < len(rows) == 80
    assert forest.importance("impurity")["importance"].sum() == pytest.approx(max(gains))
    best = [side for side, gain in zip(sides, gains, strict=True) if gain > max(gains) - 1e-9]
    chi_squares = [
        stats.chi2_contingency(stats.contingency.crosstab(side, y).count, correction=False, lambda_=0)[0]
        for side in best
    ]
    for measure in ("chi_square", "depth"):
        assert np.isclose(chi_squares, forest.importance(measure)["importance"].sum()).any()


def test_the_largest_chi_square_names_the_subgroup(rng):
    a, b = rng.integers(0, 2, (2, 400))
    frame = noise(rng, 400).with_columns(y=(a == 1) & (b == 1), a=a, b=b)
    table = forestry.fit("y ~ .", frame, mtry=6).importance("chi_square").head(2).sort("term")
    assert table["given"].to_list() == [["b"], ["a"]]


@pytest.mark.parametrize("as_number", [False, True])
@pytest.mark.parametrize("measure", ["chi_square", "depth"])
def test_one_odd_row_does_not_score_its_nodes_size(rng, measure, as_number):
    for _ in range(4):
        u, b = rng.normal(size=400), rng.integers(0, 2, 400)
        y = 3 * abs(u) + 3 * b + rng.logistic(size=400) > 3.9
        frame = pl.DataFrame(rng.normal(size=(400, 6))).with_columns(u=u, b=b, y=1.0 * y)
        forest = forestry.fit("y ~ .", frame, task="regression" if as_number else None, min_leaf=1, trees=200)
        assert set(forest.importance(measure)["term"][:2]) == {"u", "b"}
