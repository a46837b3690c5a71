"""The part of a rule model that the lasso does not choose, and takes as an offset: covariates and forced terms."""

from dataclasses import replace

import numpy as np

from forestry.regression.coefficients import estimate_coefficients
from forestry.regression.sampling_design import SamplingDesign
from forestry.runtime.kernels import Array
from forestry.statistics.rules.adjusted_estimates import forced_estimates
from forestry.statistics.rules.problem import Problem
from forestry.study.covariate_model import fit_covariates
from forestry.study.study import Study
from forestry.terms.linear_predictor import RuleModel, term_reader, term_values


def fixed_model(problem: Problem, rows: Array) -> RuleModel:
    """Learned from these rows. Its link averages 0 on them, as the lasso has the intercept."""
    model = RuleModel(np.zeros(problem.study.response.outputs), [], np.empty(0, int), np.empty(0))
    if not (problem.forced or problem.study.design.is_adjusted):
        return model
    study = problem.study.take(rows)
    if problem.forced:
        model = _forced_model(problem, study)
    if study.design.is_adjusted:
        model = model.plus(fit_covariates(study, problem.family_type, problem.variables))
    link = model.link(term_reader(study.values), len(study))
    return replace(model, intercepts=model.intercepts - link.mean(axis=1))


def _forced_model(problem: Problem, study: Study) -> RuleModel:
    """With the coefficients that a table of tests prints. Of many classes, the first has none."""
    outputs = study.response.outputs
    owners = np.arange(problem.family_type.outputs_compete, outputs)
    terms = [term for term in problem.forced for _ in owners]
    model = RuleModel(np.zeros(outputs), terms, np.tile(owners, len(problem.forced)), np.zeros(len(terms)))
    found = forced_estimates(problem, study, model).coefficients
    if found.are_estimates.all():
        return replace(model, coefficients=found.values)
    # The runaway fit of other terms would spoil the predictions.
    values = term_values(terms, study.values, len(study))
    plain = estimate_coefficients(
        problem.family_type(study.outcome), SamplingDesign(study.design.weights), values, model.outputs
    )
    return replace(model, coefficients=np.where(found.are_estimates, found.values, plain.values * ~plain.is_aliased))
