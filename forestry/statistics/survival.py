"""Nelson-Aalen estimates, for all rows and for a forest's leaves."""

import numpy as np

from forestry.engine.ensemble import Ensemble
from forestry.engine.records import Target, Trees
from forestry.engine.routing import Visits, add_predictions
from forestry.runtime.kernels import Array, kernel
from forestry.runtime.tasks import blocks

_TABLE_CELLS = 2**22  # leaves x times held at once


class RiskSets:
    """Sums over the rows still followed at each row's time."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._times = np.unique(-target.values, return_inverse=True)[1]  # 0 is the earliest

    def at_risk(self, exposures: Array) -> Array:
        return np.cumsum(np.bincount(self._times, self._target.weights * exposures)[::-1])[::-1][self._times]

    def cumulative_hazard(self, exposures: Array) -> Array:
        """Breslow's estimate at each row's time; with equal exposures, Nelson and Aalen's."""
        steps = self._target.weights * self._target.events / self.at_risk(exposures)
        return np.cumsum(np.bincount(self._times, steps))[self._times]


def log_rank_scores(target: Target) -> Array:
    return target.events - RiskSets(target).cumulative_hazard(np.ones(len(target.events)))


def survival_curves(forest: Ensemble, codes: Array | None, training_times: Array, times: Array) -> Array:
    """(rows, times): exp of minus the trees' mean cumulative hazard. Without `codes`, out-of-bag.

    Leaves store no curves. They are rebuilt from the in-bag rows, a batch of trees at a time.
    """
    order = np.argsort(times)
    columns = np.searchsorted(times[order], training_times)  # the first wanted time that a row's event counts for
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
    steps = np.empty(len(visits.rows))
    _fill_steps(forest.target, visits, steps)
    return visits.leaves.astype(np.intp), visits.rows, steps


@kernel
def _fill_steps(target: Target, visits: Visits, steps: Array) -> None:
    """A leaf's visits are side by side, and in order of time as in the sample."""
    rows, at_risk, ties_end = visits.rows, 0.0, len(steps)
    for i in range(len(steps) - 1, -1, -1):
        at_risk += target.weights[rows[i]]
        opens_leaf = i == 0 or visits.leaves[i - 1] != visits.leaves[i]
        if opens_leaf or target.values[rows[i - 1]] != target.values[rows[i]]:
            for tie in range(i, ties_end):
                steps[tie] = target.weights[rows[tie]] * target.events[rows[tie]] / at_risk
            at_risk, ties_end = 0.0 if opens_leaf else at_risk, i
