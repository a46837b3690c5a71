"""What each split did to the in-bag rows."""

from typing import NamedTuple

import numpy as np

from forestry.engine.anatomy import child_sums
from forestry.engine.ensemble import Ensemble
from forestry.engine.records import ENTROPY, MISCLASSIFICATION, Trees
from forestry.runtime.kernels import Array
from forestry.statistics.performance import as_outputs


class SplitScores(NamedTuple):
    falls: Array  # in impurity
    chi_squares: Array  # of child against response


def split_scores(forest: Ensemble) -> SplitScores:
    target, criterion = forest.target, forest.recipe.growth.criterion
    if not target.classes:
        y = as_outputs(target)[:, 0]
        y = y - y.mean()
        moments = target.weights * np.array([np.ones(len(y)), y, y * y])

    def score_batch(trees: Trees) -> Array:
        visits, leaves = forest.visits(trees, in_bag=True), len(trees.leaves)
        if target.classes:
            cells = visits.leaves * np.int64(target.classes) + target.values.take(visits.rows).astype(int)
            by_leaf = np.bincount(cells, target.weights.take(visits.rows), leaves * target.classes).reshape(leaves, -1)
            return _class_scores(child_sums(trees, by_leaf).T.copy(), criterion)
        by_leaf = np.array([np.bincount(visits.leaves, moment.take(visits.rows), leaves) for moment in moments]).T
        return _number_scores(*child_sums(trees, by_leaf).T)

    return SplitScores(*np.hstack(list(forest.map_trees(score_batch, "Importance"))))


def _class_scores(counts: Array, criterion: int) -> Array:
    """`counts` is (classes, 2 children, splits)."""

    def purity(sizes: Array) -> Array:
        if criterion == MISCLASSIFICATION:
            return sizes.max(axis=0)
        shares = sizes / sizes.sum(axis=0)
        return (sizes * (np.log(shares + (shares == 0)) if criterion == ENTROPY else shares)).sum(axis=0)

    by_class, by_child = counts.sum(axis=1), counts.sum(axis=0)
    expected = by_class[:, None] * by_child / by_child.sum(axis=0)
    chi_squares = ((counts - expected) ** 2 / (expected + (expected == 0))).sum(axis=(0, 1))
    return np.array([purity(counts).sum(axis=0) - purity(by_class), chi_squares])


def _number_scores(weights: Array, sums: Array, squares: Array) -> Array:
    """Each is (2 children, splits)."""
    weight, means = weights.sum(axis=0), sums / weights
    gains = weights.prod(axis=0) / weight * (means[0] - means[1]) ** 2
    total = gains + np.maximum(squares - sums * means, 0).sum(axis=0)
    return np.array([gains, np.divide(weight * gains, total, np.zeros(len(gains)), where=total > 0)])
