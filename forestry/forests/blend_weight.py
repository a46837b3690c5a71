"""The regression's weight in a blend: by least squares on its held-out predictions and the trees'."""

from dataclasses import replace

import numpy as np

from forestry.engine.routing import add_leaves
from forestry.forests.ensemble import Ensemble
from forestry.regression.families import Family
from forestry.regression.periods import events_by_period
from forestry.runtime.kernels import Array
from forestry.study.study import Study

_PRIOR_VARIANCE = 1 / 12  # of a weight that is as likely to be anywhere from 0 to 1
_PERIODS = 3
_SHAPE_TREES = 60
_PRIOR_EVENTS = 0.5  # added to those observed and expected in a leaf, as the grower does


class WeightChooser:
    def __init__(self, ensemble: Ensemble) -> None:
        self._study = ensemble.study
        self._trees = ensemble.out_of_bag
        self._family = None
        if self._study.response.family_type.compares_risk_sets:
            self._family = _by_period(self._study)
            self._shapes = np.zeros_like(self._family.y)
            if not self._study.design.is_adjusted:
                self._shapes = _log_shapes(ensemble, self._family)

    def best(self, rows: Array, regression: Array) -> float:
        """For these rows' predictions. It is drawn toward a half as far as it is uncertain."""
        is_scored = ~np.isnan(self._trees[rows, 0])
        rows = rows[is_scored]
        if len(rows) == 0:
            return 0.5
        design = self._study.design.take(rows)
        fit = self._of_means if self._family is None else self._of_hazards
        differences, residuals, precisions = fit(rows, self._trees[rows], regression[is_scored])
        differences = design.within_sets(differences)
        scores = design.unit_sums((differences * residuals).sum(axis=0) * design.weights)
        informations = design.unit_sums((differences**2 * precisions).sum(axis=0) * design.weights)
        if not informations.sum() > 0:
            return 0.5
        beyond_half = scores.sum() / informations.sum()
        variance = (((scores - beyond_half * informations) / informations.sum()) ** 2).sum()
        return float(np.clip(0.5 + beyond_half * _PRIOR_VARIANCE / (_PRIOR_VARIANCE + variance), 0, 1))

    def _of_means(self, rows: Array, trees: Array, regression: Array) -> tuple[Array, Array, Array]:
        """The difference of the predictions, the residuals of their mean, and the precision of a row."""
        response = self._study.response.take(rows)
        middle = trees / 2 + regression / 2
        precisions = 1 / np.maximum(middle.T, 1e-12) if response.family_type.is_multiplicative else np.ones(1)
        errors = response.as_errors(response.as_outputs(self._study.design.weights[rows]) - middle)
        return response.as_errors(regression - trees).T, errors.T * precisions, precisions

    def _of_hazards(self, rows: Array, trees: Array, regression: Array) -> tuple[Array, Array, Array]:
        """The same for log hazard ratios, by Cox's likelihood. Those of the trees may change with time."""
        assert self._family is not None
        family = self._family if len(rows) == len(self._study) else self._family.take(rows)
        if not self._study.design.is_adjusted:
            trees, regression = np.log(trees), np.log(regression)
        periods = family.outputs // trees.shape[1]
        of_trees = np.repeat(trees.T, periods, axis=0) + self._shapes[:, rows]
        differences = np.repeat(regression.T, periods, axis=0) - of_trees
        expected = family.mean(of_trees + differences / 2)
        differences -= np.average(differences, axis=1, weights=(expected + 1e-12) * family.weights)[:, None]
        return differences, family.residuals(expected), expected


def _by_period(study: Study) -> Family:
    """Cox's likelihood, with an output for the events of each cause in each period."""
    outcome = study.response.outcome(study.design.weights)
    events = events_by_period(outcome, _PERIODS).swapaxes(0, 1)
    return study.response.family_type(outcome._replace(y=events.reshape(-1, len(study))))


def _log_shapes(ensemble: Ensemble, family: Family) -> Array:
    """(causes x periods, rows): the hazard of a row's out-of-bag neighbours in each period, over that in all."""
    few = replace(ensemble, trees=ensemble.trees.part(slice(0, min(_SHAPE_TREES, len(ensemble.trees.seeds)))))
    by_row = np.vstack([family.y, family.mean(np.zeros_like(family.y))]) * family.weights
    by_leaf = np.zeros((len(few.trees.leaves), len(by_row)))
    in_bag = few.visits(few.trees, in_bag=True)
    add_leaves(np.ascontiguousarray(by_row.T), in_bag.rows.view(np.int32), in_bag.leaves.view(np.uint32), by_leaf)
    sums = few.out_of_bag_sums(few.trees._replace(leaves=by_leaf))
    means = (sums[:, :-1] / np.maximum(sums[:, -1:], 1)).T.reshape(2, ensemble.response.outputs, -1, len(sums))
    overall = (means[0].sum(axis=1) + _PRIOR_EVENTS) / (means[1].sum(axis=1) + _PRIOR_EVENTS)
    shapes = (means[0] + _PRIOR_EVENTS) / (means[1] * overall[:, None] + _PRIOR_EVENTS)
    return np.log(shapes).reshape(family.y.shape)
