"""A formula's product, such as `a:b`, is tested given its factors, as the principle of marginality has it."""

import numpy as np

from forestry.regression.matrices import with_intercept
from forestry.runtime.kernels import Array
from forestry.statistics.association import Associations, association_test, slope_test, tested_columns
from forestry.statistics.null_models import GivenVariables

_ROUNDING = 1e-11  # in a column that runs from 0 to 1


def product_test(given: GivenVariables, product: int, others: Array) -> Associations:
    """Given the `others`, among which are its factors.

    A product of numbers is tested by its own values. Their ranks would depend on where each factor has its 0.
    """
    study = given.study
    members = np.array([product])
    factors = np.intersect1d(study.products[product], others)
    if study.basis.is_factor(product):
        null = given.null_model(others, tested_columns(study.predictors, members), factors)
        found = association_test(null, study.predictors, members, 1).take(members)
        return found._replace(follows_null=np.ones(1, bool))
    rows = np.flatnonzero(study.predictors.codes[product])
    column = study.basis.columns(study.basis.main_terms(product)[:1])
    column[0, rows] = _beyond(given.pool.mains(factors).values[:, rows], column[0, rows])
    null = given.null_model(others, column, factors)
    # Where one factor is missing the product is too, and no slope of the other accounts for that.
    return slope_test(null if len(rows) == len(study) else null.take(rows), column[0, rows])


def _beyond(factors: Array, product: Array) -> Array:
    """What the factors leave, at unit spread. If one is far from 0, as a date is, that is little of the product."""
    terms = with_intercept(factors).T
    left = product - terms @ np.linalg.lstsq(terms, product)[0]
    return left / left.std() if left.any() and left.std() > _ROUNDING else np.zeros(len(left))
