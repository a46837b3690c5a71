"""Does the forest predict out-of-bag rows worse without the variable?

This finds what a test of one variable at a time cannot: interactions, and effects that stronger ones mask.
"""

import numpy as np

from forestry.engine.ensemble import Ensemble
from forestry.engine.perturbation import perturb, shuffled_rows
from forestry.engine.records import Trees
from forestry.engine.routing import visit
from forestry.engine.sampling import out_of_bag_rows
from forestry.runtime.kernels import Array
from forestry.statistics.performance import as_outputs

_MOST_VARIABLES = 200  # the most important ones; the rest get p = 1, which is always valid
_MOST_CELLS = 2**23  # rows x variables x outputs; beyond that, a random sample of rows


def reliance_test(forest: Ensemble, importance: Array, seed: int) -> Array:
    """One-sided p-values for the rise in each row's out-of-bag error when a variable is permuted."""
    from scipy.special import ndtr

    p_values = np.ones(len(importance))
    tested = np.argsort(-importance, kind="stable")[: min(_MOST_VARIABLES, (importance > 0).sum())]
    if len(tested) == 0:
        return p_values
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(forest.out_of_bag_counts))
    rows = rows[: _MOST_CELLS // (len(tested) * forest.target.outputs)]
    shifts = _prediction_shifts(forest, tested, rows)
    residuals = as_outputs(forest.target.values[rows], forest.target.outputs) - forest.out_of_bag[rows]
    rises = (shifts * (shifts - 2 * residuals)).sum(axis=2)
    # Every row helps to predict every other, which can double the variance of the sum, but no more.
    spread = np.sqrt(2 * (rises**2).sum(axis=1))
    p_values[tested] = ndtr(
        np.divide(-rises.sum(axis=1), spread, np.full(len(tested), np.inf), where=spread > 0)
    )
    return p_values


def _prediction_shifts(forest: Ensemble, tested: Array, rows: Array) -> Array:
    """(tested, rows, outputs): how permuting the variable moves the row's out-of-bag prediction."""
    codes = forest.predictors.codes
    variable_slots, row_slots = np.full(len(codes), -1), np.full(codes.shape[1], -1)
    variable_slots[tested], row_slots[rows] = np.arange(len(tested)), np.arange(len(rows))

    def shift_batch(trees: Trees) -> tuple[Array, Array]:
        starts, left_out = out_of_bag_rows(forest.sampling, trees.seeds)
        wanted = np.flatnonzero(row_slots.take(left_out) >= 0)
        visits = visit(trees, codes, np.searchsorted(wanted, starts), left_out[wanted])
        changes = perturb(trees, codes, visits, shuffled_rows(visits, trees.seeds))
        slots = variable_slots.take(changes.variables)
        kept = np.flatnonzero(slots >= 0)
        changed = changes.visits[kept].astype(np.intp)
        moves = trees.leaves.take(changes.leaves[kept], axis=0) - trees.leaves.take(
            visits.leaves[changed], axis=0
        )
        return slots[kept] * len(rows) + row_slots.take(visits.rows)[changed], moves

    sums = np.zeros((forest.target.outputs, len(tested) * len(rows)))
    for cells, moves in forest.map_trees(shift_batch, "Testing reliance"):
        for output, total in enumerate(sums):
            np.add.at(total, cells, moves[:, output])
    return sums.T.reshape(len(tested), len(rows), -1) / forest.out_of_bag_counts[rows, None]
