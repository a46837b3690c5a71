"""Whether any single term stands out from chance. Cross-validation is a weak test of that."""

import math

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.catalogue import Catalogue
from forestry.statistics.rules.lasso import Lasso
from forestry.statistics.rules.multiplicity import alternatives
from forestry.statistics.rules.newton import dispersion
from forestry.study.design import Design

# With these levels and the false alarms of cross-validation, noise gives terms under one time in ten.
_PLAIN_LEVEL = 0.06  # for a straight slope or a single level
_OTHER_LEVEL = 0.01
_TRIED = 20  # the strongest candidates, among the plain and among all


def has_clear_term(lasso: Lasso, catalogue: Catalogue, design: Design) -> bool:
    """Score tests beside the forced terms, with Bonferroni's correction for each term's alternatives.

    A score's variance is the larger of the model's and the sandwich, as each is too small in one tail of rare events.
    """
    loss = lasso.loss
    candidates = lasso.candidates
    mean = lasso.mean(lasso.first_fit)
    curvatures = loss.curvature(mean)
    residuals = loss.weights * loss.residuals(mean)
    strengths = np.abs(candidates.products(residuals)) * (candidates.penalties > 0) / candidates.spreads
    strengths /= np.sqrt(curvatures.mean(axis=1, keepdims=True)) + 1e-300
    plain_strengths = strengths * (candidates.efforts == 0)
    tried = np.union1d(*(np.argsort(-each, axis=None)[:_TRIED] for each in (strengths, plain_strengths)))
    outputs, terms = np.unravel_index(tried[strengths.flat[tried] > 0], strengths.shape)

    values = lasso.columns(terms)
    values -= np.average(values, axis=1, weights=loss.weights)[:, None]
    scores = design.unit_sums(values * residuals[outputs])
    modelled = dispersion(loss, mean) * (values**2 * curvatures[outputs]) @ loss.weights**2
    if design.is_clustered:
        modelled *= _design_effects(values, residuals[outputs], design)
    variances = np.maximum((scores**2).sum(axis=1), modelled) + 1e-300
    p_values = [math.erfc(z / math.sqrt(2)) for z in np.abs(scores.sum(axis=1)) / np.sqrt(variances)]
    counts = [alternatives(candidates.terms[term], catalogue.problem, catalogue.grid) for term in terms]
    levels = np.where(candidates.efforts[terms] == 0, _PLAIN_LEVEL, _OTHER_LEVEL)
    return bool((np.multiply(p_values, counts) <= levels).any())


def _design_effects(values: Array, residuals: Array, design: Design) -> Array:
    """The clusters inflate a score's variance as far as the term, too, lies between them.

    The sandwich alone misses that for a term which happens to hold none of a few large clusters.
    """
    inflation = (design.unit_sums(residuals) ** 2).sum(axis=1) / ((residuals**2).sum(axis=1) + 1e-300)
    between = (design.unit_sums(values) ** 2 / np.bincount(design.units)).sum(axis=1)
    return 1 + np.maximum(inflation - 1, 0) * between / ((values**2).sum(axis=1) + 1e-300)
