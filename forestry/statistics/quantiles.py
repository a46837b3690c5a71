"""Quantiles of the response given the predictors (Meinshausen 2006), and intervals, both calibrated out of bag."""

from collections.abc import Callable

import numpy as np

from forestry.engine.records import Trees
from forestry.engine.routing import visit_all
from forestry.engine.sampling import sampled_rows
from forestry.engine.streams import Purpose, generator, subsample
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks, run_tasks

_BLOCK_CELLS = 2**21  # rows x trees
_CALIBRATION_ROWS = 5_000
_PRIOR_ROWS = 10  # that are taken to fall evenly among the draws, so that few rows move the levels little


def with_drawn_leaves(forest: Ensemble) -> Ensemble:
    """Each leaf holds the response of one of its rows, drawn by weight. Over the trees, those are a distribution."""

    def draw_batch(trees: Trees) -> Array:
        visits = forest.visits(trees, in_bag=True)
        waits = np.random.default_rng(trees.seeds).exponential(1 / forest.weights[visits.rows])
        shortest = np.full(len(trees.leaves), np.inf)
        np.minimum.at(shortest, visits.leaves, waits)
        is_drawn = waits == shortest[visits.leaves]
        values = np.empty(len(trees.leaves))
        values[visits.leaves[is_drawn]] = forest.response.values[visits.rows[is_drawn]]
        return values

    return forest.with_leaves(np.concatenate(list(forest.map_trees(draw_batch, "Drawing from leaves")))[:, None])


def quantiles(drawn: Ensemble, codes: Array | None, levels: Array, rows: Array | None = None) -> Array:
    """(rows, levels): quantiles of the trees' draws. Without `codes`, out of bag; NaN for a row never left out."""

    def pick(draws: Array, _: Array) -> Array:
        ordered = np.sort(draws)
        places = np.ceil((~np.isnan(ordered)).sum(axis=1, keepdims=True) * levels).astype(int) - 1
        return np.take_along_axis(ordered, np.maximum(places, 0), axis=1)

    return np.vstack([np.empty((0, len(levels))), *_map_draws(drawn, codes, rows, pick)])


def calibrated_quantiles(drawn: Ensemble, codes: Array | None, levels: Array) -> Array:
    """As `quantiles`, moved until those shares of the out-of-bag rows fall below them.

    First the levels move. Where leaves hold too few rows for any level to reach far enough, a shift does the rest.
    """
    rows = _calibration_rows(drawn)
    drawn_levels = _calibrated_levels(drawn, rows, levels)
    found = quantiles(drawn, codes, drawn_levels)
    values = drawn.response.values
    misses = values[rows, None] - quantiles(drawn, None, drawn_levels, rows)
    for column, level in enumerate(levels if len(rows) else []):
        shift = np.quantile(misses[:, column], level, weights=drawn.weights[rows], method="inverted_cdf")
        found[:, column] += shift if shift * (level - 0.5) > 0 else 0  # only outward
    ascending = np.argsort(levels)
    found[:, ascending] = np.sort(found, axis=1)  # shifts must not make them cross
    return np.clip(found, values.min(), values.max())


def _calibrated_levels(drawn: Ensemble, rows: Array, levels: Array) -> Array:

    def count(draws: Array, block_rows: Array) -> Array:
        observed = drawn.response.values[block_rows, None]
        return np.array(
            [(draws < observed).sum(axis=1), (draws == observed).sum(axis=1), np.isfinite(draws).sum(axis=1)]
        )

    below, tied, total = np.hstack([np.empty((3, 0)), *_map_draws(drawn, None, rows, count)])
    jitter = generator(drawn.seed, Purpose.SIGNIFICANCE).random(len(rows))  # it makes the places of ties uniform
    places = np.append((below + jitter * (tied + 1)) / (total + 1), np.linspace(0, 1, _PRIOR_ROWS))
    weights = np.append(drawn.weights[rows], np.ones(_PRIOR_ROWS))
    return np.quantile(places, levels, weights=weights, method="inverted_cdf")


def interval_margin(drawn: Ensemble, level: float) -> float:
    """How far the central quantiles must move out, or in, to cover `level` of the out-of-bag rows (split conformal).

    Infinite if there are too few rows to promise that level.
    """
    rows = _calibration_rows(drawn)
    lower, upper = quantiles(drawn, None, central_levels(level), rows).T
    observed = drawn.response.values[rows]
    weights = drawn.weights[rows]
    misses = np.maximum(lower - observed, observed - upper)
    order = np.argsort(misses)
    enough = np.cumsum(weights[order]) >= level * weights.sum() * (1 + 1 / max(1, len(rows)))
    return float(misses[order][enough][0]) if enough.any() else np.inf


def central_levels(level: float) -> Array:
    return np.array([1 - level, 1 + level]) / 2


def _calibration_rows(drawn: Ensemble) -> Array:
    return subsample(np.flatnonzero(drawn.out_of_bag_counts), _CALIBRATION_ROWS, drawn.seed)


def _map_draws(
    drawn: Ensemble, codes: Array | None, rows: Array | None, summarise: Callable[[Array, Array], Array]
) -> list[Array]:
    """`summarise` each block of rows, given their (rows, trees) draws. Without `codes`, in-bag draws are NaN."""
    source = drawn.codes if codes is None else codes
    count = len(drawn.trees.seeds)
    rows = np.arange(source.shape[1]) if rows is None else rows

    def unseen_bits(trees: Trees) -> Array:
        starts, left_out = sampled_rows(drawn.recipe.sampling, trees.seeds, in_bag=False)
        unseen = np.zeros((len(trees.seeds), source.shape[1]), bool)
        unseen[np.repeat(np.arange(len(unseen)), np.diff(starts)), left_out] = True
        return np.packbits(unseen[:, rows], axis=1)

    unseen = np.vstack(list(drawn.map_trees(unseen_bits, "Out-of-bag rows"))) if codes is None else None

    def summarise_block(block: slice) -> Array:
        size = block.stop - block.start
        visits = visit_all(drawn.trees, source.take(rows[block], axis=1), np.arange(size))
        draws = np.empty((count, size))
        reached = drawn.trees.leaves[visits.leaves].reshape(count, size)
        np.put_along_axis(draws, visits.rows.reshape(count, size), reached, 1)
        if unseen is not None:
            draws[np.unpackbits(unseen[:, block.start // 8 :], axis=1, count=size) == 0] = np.nan
        return summarise(draws.T, rows[block])

    parts = blocks(len(rows), 8 * max(1, _BLOCK_CELLS // count // 8))
    return list(run_tasks(summarise_block, parts, drawn.recipe.threads, "Quantiles"))
