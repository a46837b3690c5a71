"""A model's curves of cumulative incidence. Survival is one less their sum over the causes."""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import UNBIASED, Target, Trees
from forestry.engine.routing import add_leaves, add_predictions
from forestry.forests.blend import Blend
from forestry.forests.ensemble import Ensemble
from forestry.responses.incidence import ratio
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks
from forestry.statistics.baseline import Baseline, EfronBaseline

_BLOCK_ROWS = 4_096  # whose curves are worked out at once
_LEAST_EXPOSURE = 0.1  # in a period, as a share of what all rows have there
_LEAST_HAZARD = 1e-3  # relative, so that it has a logarithm
_PRIOR_SHARE = 0.2  # of the events expected in a leaf, added to those and to the observed, lest few decide its rank
_SHAPE_SHARES = (0, 0.25, 0.5, 0.75, 1)
_POWERS = np.arange(0, 61) / 20
# In log likelihood, for each unit that a power is from 1. Leaving a row out moves its hazard against it, which alone
# is worth about 1.
_POWER_COST = 2.0


class _Hazards(NamedTuple):
    """Of some rows' neighbours, relative to those of all rows."""

    levels: Array  # (rows, causes, 1): over all periods
    shapes: Array  # (rows, causes, periods): each period's, as a multiple of that

    def tuned(self, powers: Array, shape_shares: Array) -> Array:
        """(rows, causes, periods): with the levels raised to a power, and only a share of the shapes kept."""
        return self.levels**powers * (1 + shape_shares * (self.shapes - 1))


class ForestCurves:
    """A row's curve is that of its neighbours: the in-bag rows of its leaves, pooled over the trees (Hothorn et al.).

    A mean of the leaves' own curves would not do, as each goes flat where its leaf's follow-up ends. Neighbours differ
    too little where the signal is strong, and too much where it is weak. So their relative hazard is raised to the
    power that best fits the out-of-bag rows, and scaled so that in each period those at risk have a mean of 1.
    """

    def __init__(self, forest: Ensemble) -> None:
        self._forest = forest
        self._baseline = Baseline(forest.recipe.target)
        self._overall = self._baseline.total(forest.weights)
        self._out_of_bag = self._hazards(None)

        rows = np.arange(len(forest.weights))
        tallies = self._baseline.tally(rows, rows, len(rows), forest.weights * (forest.out_of_bag_counts > 0))
        self._tuning = np.ones((2, forest.response.outputs, 1))
        if forest.recipe.growth.criterion == UNBIASED:  # CART is for reproducing other packages
            self._tuning = _best_tuning(self._out_of_bag, tallies)
        exposure = tallies[:, 0]
        means = ratio(np.einsum("rcp,rp->cp", self._out_of_bag.tuned(*self._tuning), exposure), exposure.sum(axis=0))
        self._means = np.where(means > 0, means, 1)

    def incidence(self, codes: Array | None, times: Array) -> Array:
        """(rows, causes, times). Without `codes`, out-of-bag, and NaN for a row that never was."""
        hazards = self._out_of_bag if codes is None else self._hazards(codes)
        curves = np.empty((*hazards.levels.shape[:2], len(times)))
        for block in blocks(len(curves), _BLOCK_ROWS):
            tuned = _Hazards(hazards.levels[block], hazards.shapes[block]).tuned(*self._tuning)
            curves[block] = self._baseline.incidence(tuned / self._means, times)
        if codes is None:
            curves[self._forest.out_of_bag_counts == 0] = np.nan
        return curves

    def ranking_trees(self, time: float) -> Ensemble:
        """The trees, with each leaf's own incidence by that time, so that any subset of them can rank two rows."""
        forest = self._forest
        periods = self._baseline.period_of(time) + 1
        rates = ratio(self._overall[1:], self._overall[0])[:, :periods]

        def of_batch(trees: Trees) -> Array:
            tallies = _leaf_tallies(forest, self._baseline, trees)[:, :, :periods]
            observed = tallies[:, 1:].sum(axis=2)
            expected = np.einsum("lp,cp->lc", tallies[:, 0], rates)
            prior = _PRIOR_SHARE * expected.mean(axis=0)
            hazards = ratio(observed + prior, expected + prior)
            return self._baseline.incidence(hazards[:, :, None], np.array([time]))[:, :, 0]

        return forest.with_leaves(np.vstack(list(forest.map_trees(of_batch, "Ranking leaves"))))

    def _hazards(self, codes: Array | None) -> _Hazards:
        """Where few neighbours are at risk, their level fills in."""
        tallies = _neighbours(self._forest, self._baseline, codes).reshape(-1, *self._overall.shape)
        exposure = tallies[:, :1]
        observed = tallies[:, 1:]
        rates = ratio(self._overall[1:], self._overall[:1])
        levels = ratio(observed.sum(axis=2, keepdims=True), (rates * exposure).sum(axis=2, keepdims=True))
        usual = self._overall[0] * ratio(exposure.sum(axis=2, keepdims=True), self._overall[0].sum())
        shortfall = np.maximum(_LEAST_EXPOSURE * usual - exposure, 0)
        shapes = ratio(ratio(observed, levels * rates) + shortfall, exposure + shortfall)
        return _Hazards(np.maximum(levels, _LEAST_HAZARD), shapes)


def _best_tuning(hazards: _Hazards, tallies: Array) -> Array:
    """(2, causes, 1): the powers and the shares of the shapes, from each row's own tally.

    A power below 1 finds the neighbours too noisy. So it flattens their shapes as much, unless those predict well.
    """
    powers, shape_shares = tuning = np.ones((2, hazards.levels.shape[1], 1))
    exposure = tallies[:, 0]
    for cause in np.flatnonzero(tallies[:, 1:].any(axis=(0, 2))):
        levels = hazards.levels[:, cause]
        shapes = hazards.shapes[:, cause]
        events = tallies[:, 1 + cause]
        powers[cause] = power = _best_power(levels, exposure * shapes, events)
        if power < 1:
            shape_shares[cause] = max(power, _best_shape_share(shapes, exposure * levels**power, events))
    return tuning


def _best_shape_share(shapes: Array, exposure: Array, events: Array) -> float:
    def likelihood(share: float) -> float:
        hazards = np.maximum(1 + share * (shapes - 1), _LEAST_HAZARD)
        return float((events * np.log(hazards)).sum() - _log_risk_sets((hazards * exposure).sum(axis=0), events))

    return max(_SHAPE_SHARES, key=likelihood)


def _log_risk_sets(at_risk: Array, events: Array) -> Array:
    """Summed over the events. The last axis of either is the periods."""
    return (np.log(np.where(at_risk > 0, at_risk, 1)) * events.sum(axis=0)).sum(axis=-1)


def _best_power(levels: Array, exposure: Array, events: Array) -> float:
    """By Cox's partial likelihood, with the (rows, periods) of `exposure` for risk sets. `levels` is (rows, 1)."""
    at_risk = np.einsum("rs,rp->sp", levels**_POWERS, exposure)
    likelihoods = _POWERS * (np.log(levels) * events).sum() - _log_risk_sets(at_risk, events)

    expected = levels * exposure
    expected *= ratio(events.sum(axis=0), expected.sum(axis=0))
    dispersion = ((events - expected).sum(axis=1) ** 2).sum() / events.sum()  # weights make it other than 1
    return _POWERS[(likelihoods - _POWER_COST * dispersion * np.abs(_POWERS - 1)).argmax()]


def _leaf_tallies(forest: Ensemble, baseline: Baseline, trees: Trees) -> Array:
    """Per row, and not per unit of weight, which would favour the leaves that happen to hold only light rows."""
    in_bag = forest.visits(trees, in_bag=True)
    weights = forest.weights[in_bag.rows] / np.bincount(in_bag.leaves)[in_bag.leaves]
    return baseline.tally(in_bag.rows, in_bag.leaves, len(trees.leaves), weights)


def _neighbours(forest: Ensemble, baseline: Baseline, codes: Array | None) -> Array:
    """For each row, the tallies of its leaves summed over the trees, as a flat row. Leaves store no tally."""
    rows = np.arange((forest.codes if codes is None else codes).shape[1], dtype=np.uint32)

    def sum_batch(trees: Trees) -> Array:
        tallies = _leaf_tallies(forest, baseline, trees).reshape(len(trees.leaves), -1)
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


def cox_incidence(target: Target, fitted_links: Array, links: Array, times: Array, efron: bool = False) -> Array:
    """(rows, causes, times) for `links`, by the hazard among the rows of `target`. Links are (rows, causes).

    Ties are Breslow's or Efron's, and must be those with which the links were fitted.
    """
    baseline = EfronBaseline(target) if efron else Baseline(target)
    centre = fitted_links.max(axis=0)
    exposures = [baseline.exposure(target.weights * ratios) for ratios in np.exp(fitted_links - centre).T]
    scales = ratio(baseline.exposure(target.weights), np.array(exposures))
    curves = np.empty((*links.shape, len(times)))
    for block in blocks(len(curves), _BLOCK_ROWS):
        curves[block] = baseline.incidence(np.exp(links[block] - centre)[:, :, None] * scales, times)
    return curves


def regression_incidence(blend: Blend, links: Array, offsets: Array | None, times: Array) -> Array:
    """(rows, causes, times), by the blend's Cox model, for its links and the covariates'."""
    study = blend.ensemble.study
    fitted = blend.regression.links(study.values, len(study))
    if offsets is not None:
        fitted += blend.ensemble.offsets(study)
        links = links + offsets
    return cox_incidence(study.response.target(blend.recipe.weights), fitted, links, times)


def held_out_incidence(blend: Blend, times: Array) -> Array:
    """The same for the training rows, each by the model and the baseline hazard of the other folds."""
    study = blend.ensemble.study
    offsets = blend.ensemble.held_out_offsets
    curves = np.empty((len(study), study.response.outputs, len(times)))
    for rows, fit, _ in blend.folds:
        links = fit.regression.links(study.values, len(study)) + (0 if offsets is None else offsets)
        target = study.response.take(fit.rows).target(blend.recipe.weights[fit.rows])
        curves[rows] = cox_incidence(target, links[fit.rows], links[rows], times)
    return curves
