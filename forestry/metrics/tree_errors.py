"""How much each change of leaf raises its tree's out-of-bag squared error."""

from collections.abc import Callable

import numpy as np

from forestry.engine.perturbation import Changes
from forestry.engine.records import Trees
from forestry.engine.routing import Visits
from forestry.runtime.kernels import Array, kernel

# Returns each change's part of the rise in its tree's loss, and the number of trees that have a loss.
Scorer = Callable[[Trees, Visits, Changes], tuple[Array, float]]


def squared_errors(values: Array, leaves: Array, reached: Array, rows: Array) -> Array:
    """Of each row in the leaf that it reached. For many classes, half the sum, which is the same thing for two."""
    errors = np.empty(len(rows))
    _fill_errors(values, leaves, np.einsum("ij,ij->i", leaves, leaves), reached, rows, errors)
    return errors


@kernel
def _fill_errors(y: Array, leaves: Array, squares: Array, reached: Array, rows: Array, errors: Array) -> None:
    for i in range(len(rows)):
        leaf = np.uint32(reached[i])
        value = y[rows[i]]
        if leaves.shape[1] == 1:
            errors[i] = (leaves[leaf, 0] - value) ** 2
        else:
            errors[i] = (squares[leaf] + 1) / 2 - leaves[leaf, np.uint32(value)]


def row_rises(values: Array, trees: Trees, visits: Visits, changes: Changes) -> Array:
    before = squared_errors(values, trees.leaves, visits.leaves, visits.rows).take(changes.visits)
    return squared_errors(values, trees.leaves, changes.leaves, visits.rows.take(changes.visits)) - before


def visit_shares(weights: Array, visits: Visits) -> tuple[Array, float]:
    """Each visit's share of its tree's total weight, and the number of trees that have any."""
    weights = weights.take(visits.rows)
    sizes = np.diff(visits.starts)
    totals = np.add.reduceat(np.append(weights, 0), visits.starts[:-1]) * (sizes > 0)
    return weights / np.repeat(np.where(totals > 0, totals, 1), sizes), float((totals > 0).sum())


def squared_error_rises(
    values: Array, weights: Array, trees: Trees, visits: Visits, changes: Changes
) -> tuple[Array, float]:
    shares, scored = visit_shares(weights, visits)
    return row_rises(values, trees, visits, changes) * shares.take(changes.visits), scored


def tree_errors(values: Array, weights: Array, trees: Trees, visits: Visits) -> Array:
    errors = squared_errors(values, trees.leaves, visits.leaves, visits.rows) * visit_shares(weights, visits)[0]
    by_tree = np.split(errors, visits.starts[1:-1])
    return np.array([part.sum() if len(part) else np.nan for part in by_tree])
