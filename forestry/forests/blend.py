"""A forest's prediction: a weighted mean of the trees' and a regression's (stacking; Breiman 1996)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forestry.forests.blend_weight import WeightChooser
from forestry.forests.ensemble import Ensemble, Recipe
from forestry.forests.regression import Regression, RegressionFit, RegressionRecipe
from forestry.forests.tuning import fit_ensemble
from forestry.regression.sampling_design import members_by_group
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.study.study import Study
from forestry.terms.rules import RowsOf

_TAIL_SHARE = 0.05
_CEILINGS = 1, 100  # of shares and percentages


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
        weights = _best_weights(self.ensemble, fits) if self.is_chosen else [self.weight] * len(fits)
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
    return Blend(ensemble, fit.regression, given or _best_weights(ensemble, [fit])[0], recipe, is_chosen=given is None)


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
    limits = _limits(study.response, ensemble.scaling.limits)
    return RegressionRecipe(study, recipe.growth.variables.astype(int), weights, limits, recipe.threads)


def _limits(response: Response, of_trees: tuple[float, float]) -> tuple[float, float]:
    """A slope may pass the trees' limits by the length of the values' tail, unless rows share the end."""
    if response.task != "regression":
        return of_trees
    lower, upper = of_trees
    values = response.values
    return -_beyond(-lower, -values, [0]), _beyond(upper, values, _CEILINGS if values.min() >= 0 else [])


def _beyond(limit: float, values: Array, bounds: Sequence[float]) -> float:
    if limit in (values.max(), np.inf):
        return limit
    reached = limit + max(0, limit - np.quantile(values, 1 - _TAIL_SHARE, method="midpoint"))
    return float(min([reached, *(bound for bound in bounds if bound >= values.max())]))


def _held_out_predictions(ensemble: Ensemble, regression: Regression, rows: Array, links: Array) -> Array:
    offsets = ensemble.held_out_offsets
    return regression.predictions(ensemble.study.response, links, None if offsets is None else offsets[rows])


def _best_weights(ensemble: Ensemble, fits: list[RegressionFit]) -> list[float]:
    chooser = WeightChooser(ensemble)
    return [
        chooser.best(rows, _held_out_predictions(ensemble, regression, rows, links)) for regression, rows, links in fits
    ]
