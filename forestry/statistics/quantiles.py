"""Quantiles of the response given the predictors (Meinshausen 2006), and intervals calibrated out of bag."""

import numpy as np

from forestry.engine.records import Trees
from forestry.engine.routing import visit_all
from forestry.engine.sampling import sampled_rows
from forestry.engine.streams import Purpose, generator
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks, run_tasks

_BLOCK_CELLS = 2**21  # rows x trees
_CALIBRATION_ROWS = 5_000


def with_drawn_leaves(forest: Ensemble) -> Ensemble:
    """Each leaf holds the response of one of its rows, drawn by weight. Over the trees, those are a distribution."""

    def draw_batch(trees: Trees) -> Array:
        visits = forest.visits(trees, in_bag=True)
        waits = np.random.default_rng(trees.seeds).exponential(1 / forest.weights[visits.rows])
        shortest = np.full(len(trees.leaves), np.inf)
        np.minimum.at(shortest, visits.leaves, waits)
        drawn, values = waits == shortest[visits.leaves], np.empty(len(trees.leaves))
        values[visits.leaves[drawn]] = forest.response.values[visits.rows[drawn]]
        return values

    return forest.with_leaves(np.concatenate(list(forest.map_trees(draw_batch, "Drawing from leaves")))[:, None])


def quantiles(drawn: Ensemble, codes: Array | None, levels: Array, rows: Array | None = None) -> Array:
    """(rows, levels). Without `codes`, out-of-bag for the training rows, and NaN for those never left out."""
    source, count = drawn.codes if codes is None else codes, len(drawn.trees.seeds)
    rows = np.arange(source.shape[1]) if rows is None else rows

    def unseen_bits(trees: Trees) -> Array:
        starts, left_out = sampled_rows(drawn.recipe.sampling, trees.seeds, in_bag=False)
        unseen = np.zeros((len(trees.seeds), source.shape[1]), bool)
        unseen[np.repeat(np.arange(len(unseen)), np.diff(starts)), left_out] = True
        return np.packbits(unseen[:, rows], axis=1)

    unseen = np.vstack(list(drawn.map_trees(unseen_bits, "Out-of-bag rows"))) if codes is None else None

    def block_quantiles(block: slice) -> Array:
        size, own_codes = block.stop - block.start, source.take(rows[block], axis=1)
        visits, draws = visit_all(drawn.trees, own_codes, np.arange(size)), np.empty((count, size))
        np.put_along_axis(
            draws, visits.rows.reshape(count, size), drawn.trees.leaves[visits.leaves].reshape(count, size), 1
        )
        if unseen is not None:
            draws[np.unpackbits(unseen[:, block.start // 8 :], axis=1, count=size) == 0] = np.nan
        ordered = np.sort(draws.T)
        places = np.ceil((~np.isnan(ordered)).sum(axis=1, keepdims=True) * levels).astype(int) - 1
        return np.take_along_axis(ordered, np.maximum(places, 0), axis=1)

    parts = blocks(len(rows), 8 * max(1, _BLOCK_CELLS // count // 8))
    return np.vstack(
        [np.empty((0, len(levels))), *run_tasks(block_quantiles, parts, drawn.recipe.threads, "Quantiles")]
    )


def interval_margin(drawn: Ensemble, level: float) -> float:
    """How far the central quantiles must move out, or in, to cover `level` of the out-of-bag rows (split conformal).

    Infinite if there are too few rows to promise that level.
    """
    rows = generator(drawn.seed, Purpose.FOLDS).permutation(np.flatnonzero(drawn.out_of_bag_counts))[:_CALIBRATION_ROWS]
    lower, upper = quantiles(drawn, None, central_levels(level), rows).T
    y, weights = drawn.response.values[rows], drawn.weights[rows]
    misses = np.maximum(lower - y, y - upper)
    order = np.argsort(misses)
    enough = np.cumsum(weights[order]) >= level * weights.sum() * (1 + 1 / max(1, len(rows)))
    return float(misses[order][enough][0]) if enough.any() else np.inf


def central_levels(level: float) -> Array:
    return np.array([1 - level, 1 + level]) / 2
