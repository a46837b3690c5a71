"""Ranking training rows out of bag: two rows are compared by the trees that left out both.

A row's own out-of-bag prediction will not do. Leaving a case out lowers its leaf, and leaving a control out raises it,
so that among rows that are alike every control outranks every case (Airola et al. 2011).
"""

from functools import cached_property

import numpy as np

from forestry.engine.records import Trees
from forestry.engine.streams import Purpose, generator
from forestry.forests.ensemble import Ensemble
from forestry.metrics.concordance import Ordering
from forestry.regression.sampling_design import members_by_group
from forestry.runtime.kernels import Array

# Rows are compared within random blocks, which keeps the work linear and adds about 1% to the variance.
_BLOCK_ROWS = 400
_MOST_CELLS = 2**26  # rows x trees; beyond that, a random sample of the rows
_IN_BAG = -1
_TIE = 1e-9  # as a share of the leaves' range


class OutOfBagPairs:
    """A `PairCounter` for these `rows` of the forest's study.

    With covariates or a regression, the mean leaf is added to `bases`, which are cross-validated. So only rows of
    one fold meet; a matched set counts as a fold too.
    """

    def __init__(self, forest: Ensemble, rows: Array, bases: Array | None, folds: Array | None) -> None:
        self._forest = forest
        self._rows = rows
        self._bases = bases
        shuffled = generator(0, Purpose.FOLDS).permutation(len(rows))  # one order, so that two models share blocks
        self._compared = shuffled[: _MOST_CELLS // len(forest.trees.seeds)]
        folds = np.zeros(len(self._compared), int) if folds is None else folds[self._compared]
        by_fold = members_by_group(folds)
        self._blocks = [block for fold in by_fold for block in np.array_split(fold, max(1, len(fold) // _BLOCK_ROWS))]

    def __call__(self, ordering: Ordering, output: int) -> Array:
        values = np.append(self._forest.trees.leaves[:, output], 0.0)  # the last is for rows in the bag
        tie = _TIE * np.ptp(values)
        counts = np.zeros((2, len(self._rows)))
        for places in self._blocks:
            rows = self._compared[places]
            leaves = self._leaves[places]
            leads = np.flatnonzero(ordering.leads[rows])
            follows = np.flatnonzero(ordering.ranks[rows] < ordering.ranks[rows[leads]].max(initial=-np.inf))
            left_out = (leaves != _IN_BAG).astype(float)
            scores = values.take(leaves)
            shared_trees = left_out[leads] @ left_out[follows].T
            margins = scores[leads] @ left_out[follows].T - left_out[leads] @ scores[follows].T
            if self._bases is not None:
                bases = self._bases[rows, output]
                margins += shared_trees * (bases[leads, None] - bases[follows])
            compared = ordering.comparable(rows[leads], rows[follows]) & (shared_trees > 0)
            agreeing = compared * ((margins > tie) + 0.5 * (np.abs(margins) <= tie))
            for total, pairs in zip(counts, (agreeing, compared), strict=True):
                total[rows[leads]] += pairs @ ordering.weights[rows[follows]]
                total[rows[follows]] += ordering.weights[rows[leads]] @ pairs
        return counts

    @cached_property
    def _leaves(self) -> Array:
        """(compared rows, trees): the leaf of each row that a tree left out."""
        forest = self._forest
        places = np.full(len(forest.study), -1)
        places[self._rows[self._compared]] = np.arange(len(self._compared))

        def of_batch(trees: Trees) -> tuple[Array, int]:
            visits = forest.visits(trees, among=places >= 0)
            leaves = np.full((len(trees.seeds), len(self._compared)), _IN_BAG, np.int32)
            owners = np.repeat(np.arange(len(trees.seeds)), np.diff(visits.starts))
            leaves[owners, places.take(visits.rows)] = visits.leaves
            return leaves, len(trees.leaves)

        batches = []
        earlier_leaves = 0
        for leaves, count in forest.map_trees(of_batch, "Out-of-bag pairs", cost=0.25):
            batches.append(np.where(leaves == _IN_BAG, leaves, leaves + earlier_leaves))
            earlier_leaves += count
        return np.ascontiguousarray(np.vstack(batches).T)
