"""Whether any single term stands out from chance. Cross-validation is a weak test of that."""

import numpy as np

from forestry.regression.score_test import robust_p_values
from forestry.statistics.null_models import given_covariates
from forestry.statistics.rules.catalogue import Catalogue
from forestry.statistics.rules.lasso import Lasso
from forestry.statistics.rules.multiplicity import alternatives
from forestry.terms.linear_predictor import term_values

# The customary 0.05, shared out. With the false alarms of cross-validation, noise gives terms under one time in ten.
_PLAIN_LEVEL = 0.04  # for a straight slope or a single level
_OTHER_LEVEL = 0.01
_TRIED = 20  # the strongest candidates, among the plain and among all


def has_clear_term(lasso: Lasso, catalogue: Catalogue) -> bool:
    """Score tests given the covariates and forced terms, with Bonferroni's correction for each term's alternatives."""
    problem = catalogue.problem
    candidates = lasso.candidates
    residuals = lasso.family.weights * lasso.family.residuals(lasso.mean(lasso.first_fit))
    scores = np.linalg.norm(candidates.products(residuals), axis=0) / candidates.spreads
    tried = np.union1d(*(np.argsort(-each)[:_TRIED] for each in (scores, scores * (candidates.complexities == 0))))
    terms = tried[scores[tried] > 0]
    if len(terms) == 0:
        return False
    study = problem.study.take(catalogue.rows).with_known_covariates
    null = given_covariates(study, problem.family_type.for_scores())
    if problem.forced:
        null = null.extended(term_values(problem.forced, study.values, len(study)))
    tested = term_values([candidates.terms[term] for term in terms], study.values, len(study))
    p_values = robust_p_values(null, tested[:, None])
    # The test is of all outputs at once.
    counts = [alternatives(candidates.terms[term], problem, catalogue.grid) / null.family.outputs for term in terms]
    levels = np.where(candidates.complexities[terms] == 0, _PLAIN_LEVEL, _OTHER_LEVEL)
    return bool((p_values * counts <= levels).any())
