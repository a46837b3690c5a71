"""The replication test: do a forest's splits on a variable separate the out-of-bag rows as they did the in-bag rows?

This finds what a test of one variable at a time cannot: interactions, and effects that stronger ones mask. Nothing
is permuted. That would make rows unlike any seen, and with many rows would find correlated noise significant.
"""

import numpy as np

from forestry.engine.anatomy import child_sums, visited_paths
from forestry.engine.records import VARIABLE, Trees
from forestry.engine.routing import Visits
from forestry.engine.streams import Purpose, generator
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array

_MOST_VARIABLES = 200  # the most important ones; the rest get p = 1, which is always valid
_MOST_CELLS = 2**23  # rows x variables; beyond that, a random sample of rows
_MOST_ROWS = 20_000


def replication_test(forest: Ensemble, importance: Array) -> Array:
    """A one-sided p-value for each variable; 1 unless its `importance` is positive.

    It is a z-test of the agreement between in-bag and out-of-bag differences at its splits, with a sandwich variance.
    """
    from scipy.special import ndtr

    p_values = np.ones(len(importance))
    tested = np.argsort(-importance, kind="stable")[: min(_MOST_VARIABLES, (importance > 0).sum())]
    if len(tested) == 0:
        return p_values
    rows = generator(forest.seed, Purpose.SIGNIFICANCE).permutation(forest.codes.shape[1])
    rows = rows[: min(_MOST_ROWS, _MOST_CELLS // len(tested))]
    agreements = _agreements(forest, tested, rows)
    agreements = forest.study.design.take(rows).unit_sums(agreements)
    # Every row helps to predict every other, which can double the variance of the sum, but no more.
    errors = np.sqrt(2 * (agreements**2).sum(axis=1))
    p_values[tested] = ndtr(np.divide(-agreements.sum(axis=1), errors, np.full(len(tested), np.inf), where=errors > 0))
    return p_values


def _places(chosen: Array, count: int) -> Array:
    """For each of so many items, its place among the chosen, or -1."""
    places = np.full(count, -1)
    places[chosen] = np.arange(len(chosen))
    return places


def _agreements(forest: Ensemble, tested: Array, rows: Array) -> Array:
    """(tested, rows): the sum over splits of in-bag difference x the row's centred side x its residual."""
    weights = forest.weights
    y = forest.response.robust_outputs(weights)
    variable_slots = _places(tested, len(forest.codes))
    row_slots = _places(rows, len(weights))

    def by_child(trees: Trees, visits: Visits, columns: Array) -> Array:
        sums = [np.bincount(visits.leaves, column.take(visits.rows), len(trees.leaves)) for column in columns]
        return child_sums(trees, np.column_stack(sums))

    def agreements_of_batch(trees: Trees) -> tuple[Array, Array]:
        sums = by_child(trees, forest.visits(trees, in_bag=True), weights * np.vstack([np.ones(len(y)), y.T]))
        sizes = sums[:, :, :1]
        totals = sums[:, :, 1:]
        differences = np.diff(totals / sizes, axis=1)[:, 0]
        node_means = totals.sum(axis=1) / sizes.sum(axis=1)

        visits = forest.visits(trees, among=row_slots >= 0)
        left, right = by_child(trees, visits, weights[None])[:, :, 0].T
        slots = variable_slots[trees.splits[:, VARIABLE]]
        # Centring the side among the node's own out-of-bag rows makes the mean exactly 0 for noise.
        splits, sides, passing = visited_paths(trees, visits, (slots >= 0) & (left > 0) & (right > 0))
        centred = (sides - (right / np.maximum(left + right, 1e-300)).take(splits)) * weights.take(passing)
        deviations = y.take(passing, axis=0) - node_means.take(splits, axis=0)
        residuals = forest.response.node_residuals(deviations, weights, passing, splits)
        along = np.einsum("ij,ij->i", differences.take(splits, axis=0), residuals)
        return slots.take(splits) * len(rows) + row_slots.take(passing), centred * along

    agreements = np.zeros(len(tested) * len(rows))
    for cells, parts in forest.map_trees(agreements_of_batch, "Testing splits", cost=y.shape[1] ** 0.5):
        np.add.at(agreements, cells, parts)
    return agreements.reshape(len(tested), -1)
