"""What each split did to the in-bag rows."""

from collections.abc import Callable

import numpy as np

from forestry.engine.anatomy import child_sums
from forestry.engine.records import ENTROPY, MISCLASSIFICATION, Target, Trees
from forestry.engine.routing import Visits
from forestry.runtime.kernels import Array

# From in-bag visits, (2, splits): the fall in impurity, and the chi-square of child against response.
SplitScorer = Callable[[Trees, Visits], Array]


def moments(values: Array, weights: Array) -> Array:
    centred = values - values.mean()
    return weights * np.array([np.ones(len(values)), centred, centred * centred])


def number_scores(row_moments: Array, trees: Trees, visits: Visits) -> Array:
    by_leaf = [np.bincount(visits.leaves, moment.take(visits.rows), len(trees.leaves)) for moment in row_moments]
    weights, sums, squares = child_sums(trees, np.array(by_leaf).T).T  # each is (2 children, splits)
    weight = weights.sum(axis=0)
    means = sums / weights
    gains = weights.prod(axis=0) / weight * (means[0] - means[1]) ** 2
    total = gains + np.maximum(squares - sums * means, 0).sum(axis=0)
    return np.array([gains, np.divide(weight * gains, total, np.zeros(len(gains)), where=total > 0)])


def class_scores(target: Target, criterion: int, trees: Trees, visits: Visits) -> Array:
    cells = visits.leaves * np.int64(target.classes) + target.values.take(visits.rows).astype(int)
    by_leaf = np.bincount(cells, target.weights.take(visits.rows), len(trees.leaves) * target.classes)
    counts = child_sums(trees, by_leaf.reshape(-1, target.classes)).T.copy()  # (classes, 2 children, splits)
    by_class = counts.sum(axis=1)
    by_child = counts.sum(axis=0)
    expected = by_class[:, None] * by_child / by_child.sum(axis=0)
    chi_squares = ((counts - expected) ** 2 / (expected + (expected == 0))).sum(axis=(0, 1))
    falls = _purity(counts, criterion).sum(axis=0) - _purity(by_class, criterion)
    return np.array([falls, chi_squares])


def _purity(sizes: Array, criterion: int) -> Array:
    if criterion == MISCLASSIFICATION:
        return sizes.max(axis=0)
    shares = sizes / sizes.sum(axis=0)
    return (sizes * (np.log(shares + (shares == 0)) if criterion == ENTROPY else shares)).sum(axis=0)
