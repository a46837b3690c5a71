"""The covariates' part of the link, which trees or rules then add to.

It is taken from a regression that has the slopes of the predictors that matter too. Fitted alone, the covariates would
take up the effect of whatever goes with them, and leave only a shrunken one to be found.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from forestry.regression.families import Family
from forestry.regression.matrices import ModelMatrix, with_intercept
from forestry.regression.null_model import Projection, fit_null_model, given_strata
from forestry.regression.penalised import additive_terms, choose_penalties, fit_penalised
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.solver import fit_glm
from forestry.responses.residuals import Residuals
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.runtime.tasks import blocks
from forestry.terms.linear_predictor import RuleModel, term_reader
from forestry.terms.slopes import Linear

if TYPE_CHECKING:
    from forestry.study.study import Study

FOLDS = 5
_KNOTS = 8
_ENTRY_LEVEL = 0.05  # shared among the predictors
_LARGEST_OFFSET = 1e300


class CovariateFits(NamedTuple):
    """All that is learned from the response, and so all that a file keeps."""

    model: RuleModel
    fold_models: list[RuleModel]  # each by the rows outside its fold
    folds: Array

    def held_out_links(self, study: "Study") -> Array:
        by_fold = np.array([covariate_links(model, study) for model in self.fold_models])
        return by_fold[self.folds, :, np.arange(len(study))]


class CovariateModel(NamedTuple):
    """Links are (rows, outputs)."""

    fits: CovariateFits
    held_out_links: Array  # each by a fit without the row's fold
    residuals: Residuals
    gains: Array  # (outputs,): the change in the link that removes a residual of 1

    def links(self, study: "Study") -> Array:
        return covariate_links(self.fits.model, study).T


def cross_fit_covariates(study: "Study", predictors: Array, family_type: type[Family] | None = None) -> CovariateFits:
    folds = study.folds(FOLDS, seed=0)
    family_type = family_type or study.response.family_type
    parts = (study.take(np.flatnonzero(folds != fold)) for fold in np.unique(folds))
    fold_models = [fit_covariates(part, family_type, predictors) for part in parts]
    return CovariateFits(fit_covariates(study, family_type, predictors, is_kept=True), fold_models, folds)


def fit_covariates(study: "Study", family_type: type[Family], predictors: Array, is_kept: bool = False) -> RuleModel:
    """Beside any of these `predictors`, whose terms are then left out. glum makes a fit that `is_kept` by a model."""
    covariates = study.design.covariates
    assert covariates is not None
    outcome = study.outcome._replace(strata=None)
    family = beside = family_type(outcome)
    with one_blas_thread():
        if len(covariates.predicting) and len(predictors):
            part = _predictors_part(study, family_type, adding_predictors(study, family_type, predictors))
            beside = family_type(outcome._replace(offset=family.offset + part))
        terms = additive_terms(covariates.basis, covariates.predicting, covariates.basis.affordable_knots(_KNOTS))
        penalties = choose_penalties(beside, terms.matrix, terms.groups)
        model = terms.as_model(fit_penalised(beside, terms.matrix, terms.groups, penalties, by_glum=is_kept))
    for variable in covariates.offsets.tolist():
        slope = Linear(variable, -_LARGEST_OFFSET, _LARGEST_OFFSET, fill=np.nan)
        outputs = np.arange(family.outputs)
        model = model.plus(RuleModel(np.zeros(len(outputs)), [slope] * len(outputs), outputs, np.ones(len(outputs))))
    return replace(model, intercepts=model.intercepts + best_intercepts(family, covariate_links(model, study)))


def best_intercepts(family: Family, link: Array) -> Array:
    """What to add to the whole of a link, so that its mean prediction is right."""
    means = link.mean(axis=1)
    if family.has_baseline:
        return -means
    centred = type(family)(family.outcome._replace(offset=link - means[:, None]))
    return fit_glm(centred, ModelMatrix(np.ones((1, link.shape[1])))).coefficients[:, 0] - means


def _predictors_part(study: "Study", family_type: type[Family], predictors: Array) -> Array:
    """Their part of the link. The covariates are hardly shrunken here, or the predictors would take up the rest."""
    family = family_type(study.outcome)
    own = study.basis.columns([term for variable in predictors.tolist() for term in study.basis.main_terms(variable)])
    if len(own) == 0:
        return np.zeros((family.outputs, len(study)))
    columns = with_intercept(np.vstack([own, study.covariate_columns]))
    matrix = given_strata(family, study.design, columns)
    coefficients = fit_glm(family, matrix, ridge=np.minimum(np.arange(matrix.width), 1.0), tolerance=1e-6).coefficients
    return coefficients[:, 1 : 1 + len(own)] @ columns[1 : 1 + len(own)]


def adding_predictors(study: "Study", family_type: type[Family], predictors: Array) -> Array:
    """Those that add to the covariates by a score test, so that a mirror of a covariate takes nothing from it."""
    from scipy.special import chdtrc

    if len(predictors) == 0:
        return predictors
    family = family_type.for_scores()(study.outcome)
    design = SamplingDesign(study.design.weights, None, study.design.strata)
    null = fit_null_model(family, design, study.covariate_columns)
    chi_squares = np.array([_chi_squares(study, output, predictors) for output in null.outputs]).max(axis=0)
    if family.task == "regression":
        chi_squares /= null.outputs[0].residuals.var() or 1
    counts = study.basis.main_counts[predictors]
    p_values = chdtrc(np.where(study.predictors.nominal[predictors], counts, 1), chi_squares) * family.outputs
    ranks = np.argsort(p_values, kind="stable")
    is_held = (p_values[ranks] <= _ENTRY_LEVEL / len(predictors)) & (np.cumsum(counts[ranks]) <= study.term_budget)
    return np.sort(predictors[ranks[is_held]])


def _chi_squares(study: "Study", fit: Projection, predictors: Array) -> Array:
    """Of each one's trend, or of its levels if the rows can pay for them."""
    chi_squares = np.zeros(len(predictors))
    for block in blocks(len(predictors), 2**18 / len(study)):
        trends = fit.residualise(study.predictors.codes[predictors[block]].astype(float))
        chi_squares[block] = (trends @ fit.residuals) ** 2 / (np.einsum("jr,jr->j", trends, trends) + 1e-300)
    counts = study.basis.main_counts[predictors]
    for place in np.flatnonzero(study.predictors.nominal[predictors] & (counts > 1) & (counts <= study.term_budget)):
        levels = fit.on_residualised(study.basis.main_columns(int(predictors[place])))
        chi_squares[place] = ((levels @ fit.residuals) ** 2).sum()
    return chi_squares


def covariate_model(study: "Study", fits: CovariateFits) -> CovariateModel:
    family = study.response.family(study.design.weights)
    mean = family.mean(covariate_links(fits.model, study))
    residuals = study.design.within_sets(family.residuals(mean))
    informations = family.working_weights(mean)
    gains = 1 / np.maximum(np.average(informations, axis=1, weights=family.weights), 1e-6)
    precisions = None
    if family.is_multiplicative:  # exposures may differ a thousandfold, so a leaf is the observed over the expected
        precisions = informations[0] * gains[0]
        residuals = residuals / informations / gains[0]
    held_out = fits.held_out_links(study)
    return CovariateModel(fits, held_out, Residuals.of(study.response, residuals.T, precisions), gains)


def covariate_links(model: RuleModel, study: "Study") -> Array:
    assert study.design.covariates is not None
    return model.link(term_reader(study.design.covariates.basis.term_values), len(study))
