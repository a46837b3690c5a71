"""Measures that add up what a variable's splits did to the in-bag rows. Under CART they favour many cuts."""

import numpy as np

from forestry.engine.anatomy import child_sums, split_ancestry, split_depths
from forestry.engine.ensemble import Ensemble
from forestry.engine.records import ENTROPY, MISCLASSIFICATION, VARIABLE, Trees
from forestry.runtime.kernels import Array
from forestry.statistics.performance import as_outputs
from forestry.statistics.shadows import spread, with_shadows


def impurity_importance(forest: Ensemble) -> dict[str, Array]:
    """The fall in impurity, weighted by the rows in the node, per tree."""
    return {"importance": _per_tree(forest, _split_scores(forest)[0])}


def corrected_impurity_importance(forest: Ensemble) -> dict[str, Array]:
    """The variable's impurity importance less its shadow's, in a forest grown on both (Nembrini et al. 2018)."""
    shadowed = with_shadows(forest.recipe, forest.seed, jointly=True).grow(forest.seed)
    real, shadow = np.split(impurity_importance(shadowed)["importance"], 2)
    return {"importance": spread(forest.recipe, real - shadow)}


def depth_importance(forest: Ensemble) -> dict[str, Array]:
    """Each split's chi-square, halved for each level of its depth, per tree (Chen et al. 2007)."""
    return {"importance": _per_tree(forest, _split_scores(forest)[1] * 0.5 ** split_depths(forest.trees))}


def chi_square_importance(forest: Ensemble) -> dict[str, Array]:
    """The largest chi-square of any split on the variable (Wang et al. 2010). `given` lists that split's ancestors."""
    chi_squares, variables = _split_scores(forest)[1], forest.trees.splits[:, VARIABLE]
    largest = np.zeros(len(forest.codes))
    np.maximum.at(largest, variables, chi_squares)
    given, parents = np.full(len(largest), None), split_ancestry(forest.trees)[1]
    for best in np.flatnonzero(chi_squares == largest[variables]).tolist():
        path, split = [], best
        while (split := parents[split]) >= 0:
            path.append(int(variables[split]))
        given[variables[best]] = path[::-1]
    return {"importance": largest, "given": given}


def _per_tree(forest: Ensemble, by_split: Array) -> Array:
    return np.bincount(forest.trees.splits[:, VARIABLE], by_split, len(forest.codes)) / len(forest.trees.seeds)


def _split_scores(forest: Ensemble) -> Array:
    """(2, splits): the fall in impurity, and the chi-square of child against response."""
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

    return np.hstack(list(forest.map_trees(score_batch, "Importance")))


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
