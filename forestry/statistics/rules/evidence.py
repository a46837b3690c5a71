"""Whether any single term stands out from chance. Cross-validation is a weak test of that."""

import numpy as np

from forestry.regression.score_test import robust_p_values
from forestry.statistics.null_models import given_covariates
from forestry.statistics.rules.catalogue import Catalogue
from forestry.statistics.rules.lasso import Lasso
from forestry.statistics.rules.price import alternatives
from forestry.terms.linear_predictor import Term, term_values
from forestry.terms.rules import Levels
from forestry.terms.slopes import Linear

# The customary 0.05, shared out. With the false alarms of cross-validation, noise gives terms under one time in ten.
_PLAIN_LEVEL = 0.04  # for a straight slope or a single level
_OTHER_LEVEL = 0.01
_TRIED = 20  # the strongest candidates, as they are and for their price


def has_clear_term(lasso: Lasso, catalogue: Catalogue) -> bool:
    """Score tests given the covariates and forced terms, with Bonferroni's correction for each term's alternatives."""
    problem = catalogue.problem
    candidates = lasso.candidates
    residuals = lasso.family.weights * lasso.family.residuals(lasso.mean(lasso.first_fit))
    scores = np.linalg.norm(candidates.products(residuals), axis=0) / candidates.spreads
    tried = np.union1d(*(np.argsort(-each)[:_TRIED] for each in (scores, scores / candidates.prices)))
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
    levels = [_PLAIN_LEVEL if _is_plain(candidates.terms[term], catalogue) else _OTHER_LEVEL for term in terms]
    return bool((p_values * counts <= levels).any())


def _is_plain(term: Term, catalogue: Catalogue) -> bool:
    if isinstance(term, Linear):
        return not term.is_hinge
    (condition, *others) = term.conditions
    if isinstance(condition, Levels):
        return not others and len(condition.codes) in (0, 1, condition.levels - 1, condition.levels)
    return not others and (condition.cuts == 0 or catalogue.grid.cut_count(condition.variable) <= 1)
