"""A forest's prediction: a weighted mean of the trees' and a regression's (stacking; Breiman 1996)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forestry.forests.ensemble import Ensemble, Recipe
from forestry.forests.regression import Regression, RegressionFit, RegressionRecipe
from forestry.forests.tuning import fit_ensemble
from forestry.regression.sampling_design import members_by_group
from forestry.runtime.kernels import Array
from forestry.study.study import Study
from forestry.terms.rules import RowsOf

_PRIOR_VARIANCE = 1 / 12  # of a weight that is as likely to be anywhere from 0 to 1


def blended(trees: Array, regression: Array, weights: Array | float) -> Array:
    """`weights` is the regression's: one, or one for each row, on the first axis."""
    weights = np.reshape(weights, (-1, *[1] * (trees.ndim - 1)))
    return (1 - weights) * trees + weights * regression


class Fold(NamedTuple):
    """Some rows, with the regression and the weight that the other rows gave."""

    rows: Array
    fit: RegressionFit
    weight: float


@dataclass(frozen=True)
class Blend:
    ensemble: Ensemble
    regression: Regression
    weight: float  # the regression's
    recipe: RegressionRecipe
    is_chosen: bool  # is the weight?

    def predict_study(self, study: Study) -> Array:
        own = self.regression.predict(study.response, study.values, len(study), self.ensemble.offsets(study))
        return blended(self.ensemble.predict_study(study), own, self.weight)

    @cached_property
    def folds(self) -> list[Fold]:
        fits = self.recipe.fold_fits
        weights = [_best_weight(self.ensemble, fit) if self.is_chosen else self.weight for fit in fits]
        return list(map(Fold, members_by_group(self.recipe.folds), fits, weights))

    @cached_property
    def held_out_weights(self) -> Array:
        return np.array([fold.weight for fold in self.folds])[self.recipe.folds]

    @cached_property
    def held_out_links(self) -> Array:
        """The regression's, without the covariates' part."""
        study = self.ensemble.study
        links = np.empty((len(study), len(self.regression.model.intercepts)))
        for rows, fit, _ in self.folds:
            links[rows] = fit.regression.links(RowsOf(study.values, rows), len(rows))
        return links

    @cached_property
    def held_out_regression(self) -> Array:
        """Its cross-validated predictions."""
        predictions = np.empty(self.ensemble.out_of_bag_means.shape)
        for rows, fit, _ in self.folds:
            predictions[rows] = _held_out_predictions(self.ensemble, fit.regression, rows, self.held_out_links[rows])
        return predictions

    @property
    def held_out(self) -> Array:
        return blended(self.ensemble.out_of_bag, self.held_out_regression, self.held_out_weights)


def fit_blend(ensemble: Ensemble) -> Blend | None:
    """None where the trees are to stand alone."""
    given = ensemble.recipe.regression_weight
    if given == 0:
        return None
    recipe = regression_recipe(ensemble)
    fit = recipe.fit()
    return Blend(ensemble, fit.regression, given or _best_weight(ensemble, fit), recipe, is_chosen=given is None)


def fit_and_predict(recipe: Recipe, seed: int, tested: Study) -> Array:
    ensemble = fit_ensemble(recipe, seed)
    return (fit_blend(ensemble) or ensemble).predict_study(tested)


def regression_recipe(ensemble: Ensemble) -> RegressionRecipe:
    recipe = ensemble.recipe
    study = recipe.study
    assert ensemble.scaling is not None
    weights = study.design.weights if study.design.is_adjusted else recipe.weights
    if recipe.balanced:
        weights = weights / np.bincount(study.response.strata)[study.response.strata]
    return RegressionRecipe(
        study, recipe.growth.variables.astype(int), weights, ensemble.scaling.limits, recipe.threads
    )


def _held_out_predictions(ensemble: Ensemble, regression: Regression, rows: Array, links: Array) -> Array:
    offsets = ensemble.held_out_offsets
    return regression.predictions(ensemble.study.response, links, None if offsets is None else offsets[rows])


def _best_weight(ensemble: Ensemble, fit: RegressionFit) -> float:
    """By least squares on the two held-out predictions, and drawn toward a half as far as that is uncertain."""
    is_scored = ensemble.out_of_bag_counts[fit.rows] > 0
    rows = fit.rows[is_scored]
    if len(rows) == 0:
        return 0.5
    trees = ensemble.out_of_bag[rows]
    regression = _held_out_predictions(ensemble, fit.regression, rows, fit.held_out_links[is_scored])
    design = ensemble.study.design.take(rows)
    gains, squares = design.unit_sums(_least_squares_parts(ensemble.study, rows, trees, regression))
    if not squares.sum() > 0:
        return 0.5
    beyond_half = gains.sum() / squares.sum()
    variance = (((gains - beyond_half * squares) / squares.sum()) ** 2).sum()
    return float(np.clip(0.5 + beyond_half * _PRIOR_VARIANCE / (_PRIOR_VARIANCE + variance), 0, 1))


def _least_squares_parts(study: Study, rows: Array, trees: Array, regression: Array) -> Array:
    """(2, rows): the difference of the predictions times the error of their mean, and its square.

    For counts and survival, these are the score and the information of the weight.
    """
    response = study.response.take(rows)
    design = study.design.take(rows)
    if response.family_type.compares_risk_sets:
        family = response.family(design.weights)
        links = [each.T if design.is_adjusted else np.log(each.T) for each in (trees, regression)]
        precisions = family.mean(links[0] / 2 + links[1] / 2)
        residuals = family.residuals(precisions)
        differences = links[1] - links[0]
        differences -= np.average(differences, axis=1, weights=(precisions + 1e-12) * design.weights)[:, None]
    else:
        middle = trees / 2 + regression / 2
        precisions = 1 / np.maximum(middle.T, 1e-12) if response.family_type.is_multiplicative else np.ones(1)
        residuals = response.as_errors(response.as_outputs(design.weights) - middle).T * precisions
        differences = response.as_errors(regression - trees).T
    differences = design.within_sets(differences)
    return np.array([differences * residuals, differences**2 * precisions]).sum(axis=1) * design.weights
