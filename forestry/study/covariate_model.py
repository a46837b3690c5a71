"""The covariates' part of the link, which trees or rules then add to.

It is taken from a regression that has the slopes of the predictors that matter too. Fitted alone, the covariates would
take up the effect of whatever goes with them, and leave only a shrunken one to be found.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from forestry.regression.families import Family
from forestry.regression.matrices import ModelMatrix
from forestry.regression.null_model import NullModel, fit_null_model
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
        by_fold = np.array([_links(model, study) for model in self.fold_models])
        return by_fold[self.folds, :, np.arange(len(study))]


class CovariateModel(NamedTuple):
    """Links are (rows, outputs)."""

    fits: CovariateFits
    held_out_links: Array  # each by a fit without the row's fold
    residuals: Residuals
    gains: Array  # (outputs,): the change in the link that removes a residual of 1

    def links(self, study: "Study") -> Array:
        return _links(self.fits.model, study).T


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
    family = family_type(study.outcome._replace(strata=None))
    with one_blas_thread():
        beside = adding_predictors(study, family_type, predictors) if len(covariates.predicting) else predictors[:0]
        terms = additive_terms(study.basis, covariates.predicting, study.basis.affordable_knots(_KNOTS), beside)
        penalties = choose_penalties(family, terms.matrix, terms.groups)
        model = terms.as_model(fit_penalised(family, terms.matrix, terms.groups, penalties, by_glum=is_kept))
    model = model.only(np.isin([term.variables[0] for term in model.terms], covariates.predicting))
    for variable in covariates.offsets.tolist():
        slope = Linear(variable, -_LARGEST_OFFSET, _LARGEST_OFFSET, fill=np.nan)
        outputs = np.arange(family.outputs)
        model = model.plus(RuleModel(np.zeros(len(outputs)), [slope] * len(outputs), outputs, np.ones(len(outputs))))
    return replace(model, intercepts=model.intercepts + best_intercepts(family, _links(model, study)))


def best_intercepts(family: Family, link: Array) -> Array:
    """What to add to the whole of a link, so that its mean prediction is right."""
    if family.has_baseline:
        return -link.mean(axis=1)
    means = link.mean(axis=1)
    centred = type(family)(family.outcome._replace(offset=link - means[:, None]))
    return fit_glm(centred, ModelMatrix(np.ones((1, link.shape[1])))).coefficients[:, 0] - means


def adding_predictors(study: "Study", family_type: type[Family], predictors: Array) -> Array:
    """The predictors that add to the covariates by a score test. A mirror of a covariate must take nothing from it."""
    from scipy.special import chdtrc

    if len(predictors) == 0:
        return predictors
    family = family_type.for_scores()(study.outcome)
    null = fit_null_model(
        family, SamplingDesign(study.design.weights, None, study.design.strata), study.covariate_columns
    )

    def p_value(variable: int) -> float:
        columns = study.basis.main_columns(variable)
        p_values = []
        for output in null.outputs:
            scores = output.on_residualised(columns) @ output.residuals
            noise = output.residuals @ output.residuals / max(output.df, 1) if family.task == "regression" else 1
            p_values.append(chdtrc(max(1, len(scores)), scores @ scores / (noise or 1)))
        return min(p_values) * len(p_values)

    affordable = _most_correlated(study, null, predictors)
    return affordable[
        np.array([p_value(variable) for variable in affordable.tolist()]) <= _ENTRY_LEVEL / len(predictors)
    ]


def _most_correlated(study: "Study", null: NullModel, predictors: Array) -> Array:
    """With the residuals: as many as the rows can pay for."""
    counts = study.basis.main_counts
    if counts[predictors].sum() <= study.term_budget:
        return predictors
    residuals = np.array([output.residuals * output.roots for output in null.outputs], np.float32)
    squares = []
    for block in blocks(len(predictors), 2**18 / len(study)):
        codes = study.predictors.codes[predictors[block]].astype(np.float32)
        codes -= codes.mean(axis=1, keepdims=True)
        squares.append(((codes @ residuals.T) ** 2).max(axis=1) / (np.einsum("jr,jr->j", codes, codes) + 1e-9))
    ranked = predictors[np.argsort(-np.concatenate(squares), kind="stable")]
    return np.sort(ranked[np.cumsum(counts[ranked]) <= study.term_budget])


def covariate_model(study: "Study", fits: CovariateFits) -> CovariateModel:
    family = study.response.family(study.design.weights)
    mean = family.mean(_links(fits.model, study))
    residuals = study.design.within_sets(family.residuals(mean))
    informations = family.working_weights(mean)
    gains = 1 / np.maximum(np.average(informations, axis=1, weights=family.weights), 1e-6)
    precisions = None
    if family.is_multiplicative:  # exposures may differ a thousandfold, so a leaf is the observed over the expected
        precisions = informations[0] * gains[0]
        residuals = residuals / informations / gains[0]
    return CovariateModel(
        fits, fits.held_out_links(study), Residuals.of(study.response, residuals.T, precisions), gains
    )


def _links(model: RuleModel, study: "Study") -> Array:
    assert study.design.covariates is not None
    return model.link(term_reader(study.design.covariates.basis.term_values), len(study))
