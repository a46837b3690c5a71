"""Whether any single term stands out from chance. Cross-validation is a weak test of that."""

import numpy as np

from forestry.regression.null_model import fit_null_model
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.score_test import robust_p_values
from forestry.statistics.rules.catalogue import Catalogue
from forestry.statistics.rules.lasso import Lasso
from forestry.statistics.rules.multiplicity import alternatives

# With these levels and the false alarms of cross-validation, noise gives terms under one time in ten.
_PLAIN_LEVEL = 0.06  # for a straight slope or a single level
_OTHER_LEVEL = 0.01
_TRIED = 20  # the strongest candidates, among the plain and among all


def has_clear_term(lasso: Lasso, catalogue: Catalogue, design: SamplingDesign) -> bool:
    """Score tests beside the forced terms, with Bonferroni's correction for each term's alternatives."""
    family = lasso.family.for_scores()(lasso.family.outcome)
    candidates = lasso.candidates
    residuals = family.weights * lasso.family.residuals(lasso.mean(lasso.first_fit))
    scores = np.linalg.norm(candidates.products(residuals), axis=0) * (candidates.penalties > 0) / candidates.spreads
    tried = np.union1d(*(np.argsort(-each)[:_TRIED] for each in (scores, scores * (candidates.complexities == 0))))
    terms = tried[scores[tried] > 0]
    if len(terms) == 0:
        return False
    null = fit_null_model(family, design, lasso.columns(np.flatnonzero(candidates.penalties == 0)))
    p_values = robust_p_values(null, lasso.columns(terms)[:, None])
    # The test is of all outputs at once.
    counts = [
        alternatives(candidates.terms[term], catalogue.problem, catalogue.grid) / family.outputs for term in terms
    ]
    levels = np.where(candidates.complexities[terms] == 0, _PLAIN_LEVEL, _OTHER_LEVEL)
    return bool((p_values * counts <= levels).any())
