"""A model's curves of cumulative incidence. Survival is one less their sum over the causes."""

import numpy as np

from forestry.engine.records import Target, Trees
from forestry.engine.routing import add_leaves, add_predictions
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks
from forestry.statistics.incidence import Baseline, ratio

_BLOCK_ROWS = 4_096  # whose curves are worked out at once
_LEAST_EXPOSURE = 0.1  # in a period, as a share of what all rows have there


def forest_incidence(forest: Ensemble, codes: Array | None, times: Array) -> Array:
    """(rows, causes, times). Without `codes`, out-of-bag, and NaN for a row that never was.

    A row's curve is that of its neighbours: the in-bag rows of its leaves, pooled over the trees (Hothorn et al. 2004).
    A mean of the leaves' own curves would not do, as each goes flat where its leaf's follow-up ends.
    """
    baseline = Baseline(forest.recipe.target)
    overall = baseline.total(forest.weights)
    neighbours = _neighbours(forest, baseline, codes).reshape(-1, *overall.shape)
    curves = np.empty((len(neighbours), forest.response.outputs, len(times)))
    for block in blocks(len(curves), _BLOCK_ROWS):
        curves[block] = baseline.incidence(_relative_hazards(neighbours[block], overall), times)
    if codes is None:
        curves[forest.out_of_bag_counts == 0] = np.nan
    return curves


def _neighbours(forest: Ensemble, baseline: Baseline, codes: Array | None) -> Array:
    """For each row, the tallies of its leaves summed over the trees, as a flat row. Leaves store no tally."""
    rows = np.arange((forest.codes if codes is None else codes).shape[1], dtype=np.uint32)

    def sum_batch(trees: Trees) -> Array:
        in_bag = forest.visits(trees, in_bag=True)
        # Per row, and not per unit of weight, which would favour the leaves that happen to hold only light rows.
        weights = forest.weights[in_bag.rows] / np.bincount(in_bag.leaves)[in_bag.leaves]
        tallies = baseline.tally(in_bag.rows, in_bag.leaves, len(trees.leaves), weights).reshape(len(trees.leaves), -1)
        sums = np.zeros((len(rows), tallies.shape[1]))
        if codes is None:
            left_out = forest.visits(trees)
            add_leaves(tallies, left_out.leaves, left_out.rows, sums)
        else:
            add_predictions(trees._replace(leaves=tallies), codes, rows, sums)
        return sums

    # Each batch fills a table for all rows, so batches are as large as their leaves' tallies allow.
    leaves_a_row = len(forest.trees.leaves) / len(forest.trees.seeds) / len(forest.weights)
    cost = max(0.1, 2 * leaves_a_row * (1 + forest.response.outputs))
    return np.asarray(sum(forest.map_trees(sum_batch, "Survival curves", cost)))


def _relative_hazards(tallies: Array, overall: Array) -> Array:
    """(rows, causes, periods). Where few neighbours are at risk, their hazard over all periods fills in."""
    exposure = tallies[:, :1]
    rates = ratio(overall[1:], overall[:1])
    observed = tallies[:, 1:]
    throughout = ratio(observed.sum(axis=2, keepdims=True), (rates * exposure).sum(axis=2, keepdims=True))
    usual = overall[0] * ratio(exposure.sum(axis=2, keepdims=True), overall[0].sum())
    shortfall = np.maximum(_LEAST_EXPOSURE * usual - exposure, 0)
    return ratio(observed + throughout * rates * shortfall, rates * (exposure + shortfall))


def cox_incidence(target: Target, fitted_links: Array, links: Array, times: Array) -> Array:
    """(rows, causes, times) for `links`, by Breslow's hazard among the rows of `target`. Links are (rows, causes)."""
    baseline = Baseline(target)
    centre = fitted_links.max(axis=0)
    exposures = [baseline.total(target.weights * ratios)[0] for ratios in np.exp(fitted_links - centre).T]
    scales = ratio(baseline.total(target.weights)[0], np.array(exposures))
    curves = np.empty((*links.shape, len(times)))
    for block in blocks(len(curves), _BLOCK_ROWS):
        curves[block] = baseline.incidence(np.exp(links[block] - centre)[:, :, None] * scales, times)
    return curves
