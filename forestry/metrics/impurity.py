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
    """The chi-square is that of the score test, with the larger of its pooled and its sandwich variance.

    With the pooled one alone, splitting one odd row off a node would score the node's size.
    """
    by_leaf = [np.bincount(visits.leaves, moment.take(visits.rows), len(trees.leaves)) for moment in row_moments]
    sizes, sums, squares = child_sums(trees, np.array(by_leaf).T).T  # each is (2 children, splits)
    node_sizes = sizes.sum(axis=0)
    shares = sizes / node_sizes
    means = sums / sizes
    falls = shares.prod(axis=0) * node_sizes * (means[0] - means[1]) ** 2
    within = np.maximum(squares - sums * means, 0)
    about_node = within + sizes * (means - sums.sum(axis=0) / node_sizes) ** 2
    pooled = about_node.sum(axis=0) / node_sizes
    sandwich = (shares[::-1] * about_node / sizes).sum(axis=0)
    variances = np.maximum(pooled, sandwich)
    return np.array([falls, np.divide(falls, variances, np.zeros(len(falls)), where=variances > 0)])


def class_scores(target: Target, criterion: int, trees: Trees, visits: Visits) -> Array:
    """The chi-square is the likelihood ratio's. Pearson's gives the node's size for splitting off one odd row."""
    cells = visits.leaves * np.int64(target.classes) + target.values.take(visits.rows).astype(int)
    by_leaf = np.bincount(cells, target.weights.take(visits.rows), len(trees.leaves) * target.classes)
    counts = child_sums(trees, by_leaf.reshape(-1, target.classes)).T.copy()  # (classes, 2 children, splits)
    return np.array([_impurity_falls(counts, criterion), 2 * _impurity_falls(counts, ENTROPY)])


def _impurity_falls(counts: Array, criterion: int) -> Array:
    return _purity(counts, criterion).sum(axis=0) - _purity(counts.sum(axis=1), criterion)


def _purity(counts: Array, criterion: int) -> Array:
    """Minus the impurity times the rows, but for a constant. Classes are along the first axis."""
    if criterion == MISCLASSIFICATION:
        return counts.max(axis=0)
    shares = counts / counts.sum(axis=0)
    if criterion == ENTROPY:
        return (counts * np.log(np.where(shares > 0, shares, 1))).sum(axis=0)
    return (counts * shares).sum(axis=0)
