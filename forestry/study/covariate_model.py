"""The response's fit on the covariates alone, which the trees then add to."""

from typing import NamedTuple

import numpy as np

from forestry.responses.linear import fit_linear
from forestry.responses.losses import family_of
from forestry.responses.residuals import Residuals
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.study.covariates import with_intercept
from forestry.study.design import Design

_FOLDS = 5
# In rows' worth of information, on standardised columns. The first keeps a level without cases finite.
_MAIN_RIDGE = 1.0
_BEND_RIDGES = (1e5, 30.0, 3.0, 0.3, 0.01)  # of which cross-validation takes the first that is as good as the best
_TOLERATED = 1.0  # standard errors


class CovariateModel(NamedTuple):
    """Links are (rows, outputs)."""

    coefficients: Array  # (outputs, 1 + terms), the intercept first
    fold_coefficients: Array  # the same, for each fold, by the rows outside it
    held_out_links: Array  # each by a fit without the row's fold
    folds: Array
    residuals: Residuals
    gains: Array  # (outputs,): the change in the link that removes a residual of 1

    def links(self, design: Design) -> Array:
        assert design.covariates is not None
        return self.coefficients[:, 0] + (self.coefficients[:, 1:] @ design.covariates.values).T


def fit_covariate_model(response: Response, design: Design) -> CovariateModel:
    assert design.covariates is not None
    values = design.covariates.values
    columns = with_intercept(values)
    loss = family_of(response)(response, design.weights)
    information = loss.curvature(loss.mean(np.repeat(loss.start()[:, None], len(response), axis=1))).mean()
    bend_ridges = _BEND_RIDGES if design.covariates.is_bend.any() else _BEND_RIDGES[:1]
    choices = [
        information * np.append(0, np.where(design.covariates.is_bend, bend, _MAIN_RIDGE)) for bend in bend_ridges
    ]

    folds = design.folds(response.fold_strata, _FOLDS, seed=0)
    held_out = np.empty((len(choices), *loss.y.shape))
    fold_fits = []
    for fold in np.unique(folds):
        seen = folds != fold
        fold_loss = loss.on(response.take(seen), design.weights[seen])
        fold_fits.append(np.array([fit_linear(fold_loss, columns[:, seen], ridges) for ridges in choices]))
        held_out[:, :, ~seen] = fold_fits[-1] @ columns[:, ~seen]
    losses = design.unit_sums(np.array([loss.of_rows(links) * loss.weights for links in held_out]))
    excess = losses - losses[losses.sum(axis=1).argmin()]
    chosen = int((excess.mean(axis=1) <= _TOLERATED * excess.std(axis=1) / np.sqrt(excess.shape[1])).argmax())

    fitted = fit_linear(loss, columns, choices[chosen])
    mean = loss.mean(fitted @ columns)
    residuals = Residuals.of(response, design.within_sets(loss.residuals(mean)).T)
    gains = 1 / np.maximum(np.average(loss.curvature(mean), axis=1, weights=loss.weights), 1e-6)
    coefficients = _in_own_units(np.array([fitted, *(fits[chosen] for fits in fold_fits)]), values)
    return CovariateModel(coefficients[0], coefficients[1:], held_out[chosen].T, folds, residuals, gains)


def _in_own_units(fitted: Array, values: Array) -> Array:
    """From coefficients of the standardised values, along the last axis."""
    slopes = fitted[..., 1:] / np.where(np.ptp(values, axis=1) > 0, values.std(axis=1), np.inf)
    return np.concatenate([fitted[..., :1] - slopes @ values.mean(axis=1)[:, None], slopes], axis=-1)
