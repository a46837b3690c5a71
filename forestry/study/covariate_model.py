"""The response's fit on the covariates alone, which the trees then add to."""

from typing import NamedTuple

import numpy as np

from forestry.regression.penalised import additive_terms, choose_penalties, fit_penalised
from forestry.responses.residuals import Residuals
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.study.design import Design
from forestry.terms.linear_predictor import RuleModel, term_reader

FOLDS = 5
_KNOTS = 8


class CovariateFits(NamedTuple):
    """All that is learned from the response, and so all that a file keeps."""

    model: RuleModel
    fold_models: list[RuleModel]  # each by the rows outside its fold
    folds: Array


class CovariateModel(NamedTuple):
    """Links are (rows, outputs)."""

    fits: CovariateFits
    held_out_links: Array  # each by a fit without the row's fold
    residuals: Residuals
    gains: Array  # (outputs,): the change in the link that removes a residual of 1

    def links(self, design: Design) -> Array:
        return _links(self.fits.model, design).T


def fit_covariates(response: Response, design: Design) -> CovariateFits:
    assert design.covariates is not None
    basis = design.covariates.basis
    terms = additive_terms(basis, basis.variables, basis.affordable_knots(_KNOTS))
    family = response.family(design.weights)
    folds = design.folds(response.fold_strata, FOLDS, seed=0)
    with one_blas_thread():
        chosen = choose_penalties(family, terms.matrix, terms.groups)
        model = terms.as_model(fit_penalised(family, terms.matrix, terms.groups, chosen, by_glum=True))
        fold_models = []
        for fold in np.unique(folds):
            seen = np.flatnonzero(folds != fold)
            part = family.take(seen), terms.matrix.take(seen), terms.groups
            fold_models.append(terms.as_model(fit_penalised(*part, choose_penalties(*part, chosen))))
    return CovariateFits(model, fold_models, folds)


def covariate_model(response: Response, design: Design, fits: CovariateFits) -> CovariateModel:
    family = response.family(design.weights)
    mean = family.mean(_links(fits.model, design))
    residuals = Residuals.of(response, design.within_sets(family.residuals(mean)).T)
    gains = 1 / np.maximum(np.average(family.working_weights(mean), axis=1, weights=family.weights), 1e-6)
    by_fold = np.array([_links(model, design) for model in fits.fold_models])
    return CovariateModel(fits, by_fold[fits.folds, :, np.arange(len(response))], residuals, gains)


def _links(model: RuleModel, design: Design) -> Array:
    assert design.covariates is not None
    basis = design.covariates.basis
    return model.link(term_reader(basis.term_values), basis.rows)
