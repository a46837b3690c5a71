"""From format 3 to format 4."""

from typing import Any

import numpy as np
import polars as pl

from forestry.regression.matrices import ModelMatrix, standardisation, with_intercept
from forestry.regression.solver import fit_glm
from forestry.report.rule_sections import RATIOS, with_ratios
from forestry.study.covariate_model import FOLDS, CovariateFits
from forestry.study.study import Study
from forestry.terms.linear_predictor import RuleModel, Term, term_values
from forestry.terms.rules import Levels
from forestry.terms.slopes import Linear

_SHRUNKEN_RIDGES = (1e5, 30.0, 3.0, 0.3, 0.01)
_FREE_LEVELS = 10


def upgrade(document: dict[str, Any]) -> dict[str, Any]:
    for forest in (document, document.get("source"), document.get("forest")):
        if forest is not None and "trees" in forest:
            forest["covariate_folds"] = None  # `covariate_fits` works them out
            if forest["covariates"] is not None:  # these were the residuals', and had no part in a prediction
                forest["scaling"] |= {"centre": 0 * forest["scaling"]["centre"], "limits": (-np.inf, np.inf)}
    table = pl.DataFrame(document.get("table"))
    for ratio in set(RATIOS).intersection(table.columns):  # a slope's was per 1, not per step
        per_step = with_ratios(table, {"coefficient": ratio})[ratio]
        document["table"] = table.with_columns(pl.when(pl.col(ratio).is_not_null()).then(per_step).alias(ratio))
    return document


def covariate_fits(model: RuleModel, study: Study) -> CovariateFits:
    """The folds' fits, which such a file lacks and out-of-bag predictions need.

    Its model had one of five ridge penalties: that whose gradient its scores balance.
    """
    assert study.design.covariates is not None
    family = study.response.family(study.design.weights)
    terms = model.terms[: len(model.terms) // family.outputs]
    values = term_values(terms, study.design.covariates.basis.term_values, len(study))
    centres, spreads = standardisation(values)
    matrix = ModelMatrix(with_intercept(values))
    slopes = model.coefficients.reshape(family.outputs, len(terms))
    scores = matrix.scores(family.weights * family.residuals(family.mean(model.intercepts[:, None] + slopes @ values)))
    information = family.working_weights(family.mean(family.constant_link())).mean()
    ridges = [information * np.where(list(map(_was_shrunken, terms)), ridge, 1.0) for ridge in _SHRUNKEN_RIDGES]
    ridge = min(ridges, key=lambda each: np.abs(scores[:, 1:] - each * slopes * values.std(axis=1)).sum())

    folds = study.folds(FOLDS, seed=0)
    fold_models = []
    for fold in np.unique(folds):
        seen = np.flatnonzero(folds != fold)
        fitted = fit_glm(family.take(seen), matrix.take(seen), ridge=np.append(0, ridge)).coefficients
        slopes = fitted[:, 1:] / spreads
        fold_models.append(RuleModel(fitted[:, 0] - slopes @ centres, model.terms, model.outputs, slopes.ravel()))
    return CovariateFits(model, fold_models, folds)


def _was_shrunken(term: Term) -> bool:
    if isinstance(term, Linear):
        return term.is_hinge
    (condition,) = term.conditions
    return isinstance(condition, Levels) and condition.levels > _FREE_LEVELS
