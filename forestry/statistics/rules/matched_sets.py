"""The lasso's offset where rows are matched, so that rules are chosen by the differences within sets.

A model predicts for a new set, and so has no term for one. Without the sets' own intercepts, a variable that only
goes with them would get a rule, and so would a forced one, to undo its conditional estimate.
"""

import numpy as np

from forestry.regression.conditional_logit import ConditionalLogit, has_both_classes
from forestry.regression.families import Family, Outcome
from forestry.regression.matrices import Factor, FactorMatrix, ModelMatrix, with_intercept
from forestry.regression.solver import fit_glm
from forestry.runtime.kernels import Array
from forestry.statistics.rules.problem import Problem
from forestry.study.covariate_model import adding_predictors, best_intercepts
from forestry.study.study import Study

_SET_RIDGE = 1e-4  # keeps the intercept of a set without events finite
_LEAST_CHANCE = 1e-6


def offset_within_sets(problem: Problem, study: Study, outcome: Outcome, training: Array) -> Array:
    """The outcome's offset and each set's intercept, which is fitted beside the slopes of the predictors that matter.

    Only the `training` rows choose and fit those slopes. The lasso's intercept remains that of a new set.
    """
    assert outcome.offset is not None
    family = problem.family_type.for_scores()(outcome._replace(strata=study.design.sets))
    of_covariates = of_predictors = np.zeros(len(study))
    if family.outputs == 1:
        of_covariates, of_predictors = _links_within_sets(problem, study, family, training)
    link = _given_totals(family, outcome.offset + of_covariates + of_predictors)
    of_new_set = best_intercepts(family.take(training), (outcome.offset + of_predictors)[:, training])
    return link - of_predictors - of_new_set[:, None]


def _links_within_sets(problem: Problem, study: Study, family: Family, training: Array) -> tuple[Array, Array]:
    """What the covariates, and the predictors, add to the family's offset. Each slope has a ridge of one row."""
    unforced = np.setdiff1d(problem.variables, list(problem.forced_variables)).astype(int)
    adding = adding_predictors(study.take(np.flatnonzero(training)), problem.family_type, unforced)
    covariates = study.covariate_columns
    columns = with_intercept(np.vstack([covariates, *map(study.basis.main_columns, adding.tolist())]))
    is_binary = family.distribution == "bernoulli"
    rows = training & has_both_classes(family.y[0], np.asarray(family.outcome.strata)) if is_binary else training
    if len(columns) == 1 or not rows.any():
        return np.zeros(len(study)), np.zeros(len(study))
    fitted = family.take(rows)
    centred = np.vstack([columns[:1], study.design.within_sets(columns[1:])])[:, rows]
    ridge = np.append(0.0, np.ones(len(columns) - 1))
    if is_binary:
        coefficients = fit_glm(ConditionalLogit(fitted.outcome), ModelMatrix(centred), ridge=ridge).coefficients
    else:
        coefficients = _fit_with_sets(fitted, centred, ridge)[0]
    parts = coefficients[0, 1 : len(columns), None] * columns[1:]
    return parts[: len(covariates)].sum(axis=0), parts[len(covariates) :].sum(axis=0)


def _given_totals(family: Family, link: Array) -> Array:
    """The link of each row's mean, given the total response of its set."""
    from scipy.special import logit

    if family.distribution != "bernoulli" or family.outputs > 1:
        shifted = type(family)(family.outcome._replace(offset=link))
        return _fit_with_sets(shifted, np.ones((1, link.shape[1])), np.zeros(1))[1]
    chances = family.y.astype(float)
    if (rows := has_both_classes(family.y[0], np.asarray(family.outcome.strata))).any():
        chances[:, rows] = ConditionalLogit(family.outcome.take(rows)).mean(link[:, rows])
    return logit(np.clip(chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE))


def _fit_with_sets(family: Family, columns: Array, ridge: Array) -> tuple[Array, Array]:
    levels, sets = np.unique(np.asarray(family.outcome.strata), return_inverse=True)
    matrix = FactorMatrix(columns, [Factor(sets, len(levels))])
    return fit_glm(family, matrix, ridge=np.append(ridge, np.full(len(levels), _SET_RIDGE)))
