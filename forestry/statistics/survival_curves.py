"""A forest's survival curves."""

import numpy as np

from forestry.engine.records import Target, Trees
from forestry.engine.risk_sets import hazard_step, sweep_risk_sets
from forestry.engine.routing import Visits, add_predictions
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array, kernel
from forestry.runtime.tasks import blocks

_TABLE_CELLS = 2**22  # leaves x times held at once


def survival_curves(forest: Ensemble, codes: Array | None, times: Array) -> Array:
    """(rows, times): exp of minus the trees' mean cumulative hazard. Without `codes`, out-of-bag.

    Leaves store no curves. They are rebuilt from the in-bag rows, a batch of trees at a time.
    """
    order = np.argsort(times)
    columns = np.searchsorted(
        times[order], forest.response.values
    )  # the first wanted time that a row's event counts for
    rows = np.arange((forest.codes if codes is None else codes).shape[1], dtype=np.uint32)

    def sum_batch(trees: Trees) -> Array:
        leaves, in_bag, steps = _hazard_steps(forest, trees)
        sums = []
        for part in blocks(len(times), _TABLE_CELLS / len(trees.leaves)):
            width = part.stop - part.start
            cells = leaves * (width + 1) + np.clip(columns[in_bag] - part.start, 0, width)
            table = np.bincount(cells, steps, len(trees.leaves) * (width + 1)).reshape(-1, width + 1)
            curves = trees._replace(leaves=np.cumsum(table[:, :width], axis=1))
            if codes is None:
                sums.append(forest.out_of_bag_sums(curves)[:, :-1])
            else:
                sums.append(np.zeros((len(rows), width)))
                add_predictions(curves, codes, rows, sums[-1])
        return np.hstack(sums)

    totals = np.asarray(sum(forest.map_trees(sum_batch, "Survival curves")))
    counts = forest.out_of_bag_counts[:, None] if codes is None else len(forest.trees.seeds)
    with np.errstate(invalid="ignore"):
        return np.exp(-totals / counts)[:, np.argsort(order)]


def _hazard_steps(forest: Ensemble, trees: Trees) -> tuple[Array, Array, Array]:
    """For each in-bag visit: its leaf, its row, and what it adds to the leaf's hazard at the row's time."""
    visits = forest.visits(trees, in_bag=True)
    steps, hazards = np.empty((2, len(visits.rows)))
    _fill_steps(forest.recipe.target, visits, steps, hazards)
    return visits.leaves.astype(np.intp), visits.rows, steps


@kernel
def _fill_steps(target: Target, visits: Visits, steps: Array, hazards: Array) -> None:
    """A leaf's visits are side by side, and in order of time as in the sample."""
    start = 0
    for end in range(1, len(steps) + 1):
        if end == len(steps) or visits.leaves[end] != visits.leaves[start]:
            sweep_risk_sets(target, visits.rows[start:end], target.weights, steps[start:end], hazards)
            for i in range(start, end):
                steps[i] = hazard_step(target, visits.rows[i], steps[i])
            start = end
