"""A formula's product, such as `a:b`, is tested given its factors, as the principle of marginality has it."""

import numpy as np

from forestry.regression.matrices import with_intercept
from forestry.regression.null_model import NullModel
from forestry.runtime.kernels import Array
from forestry.statistics.association import Associations, association_test, slope_test, tested_columns
from forestry.statistics.null_models import GivenVariables

_ROUNDING = 1e-11  # in a column that runs from 0 to 1


def product_test(given: GivenVariables, product: int, others: Array) -> Associations:
    """Given the `others`, among which are its factors."""
    study = given.study
    null, columns = product_null(given, product, others)
    if study.basis.is_factor(product):
        members = np.array([product])
        found = association_test(null, study.predictors, members, 1).take(members)
        return found._replace(follows_null=np.ones(1, bool))
    # Where one factor is missing the product is too, and no slope of the other accounts for that.
    rows = np.flatnonzero(study.predictors.codes[product])
    return slope_test(null if len(rows) == len(study) else null.take(rows), columns[0, rows])


def product_null(given: GivenVariables, product: int, others: Array) -> tuple[NullModel, Array]:
    """With the tested columns. Those of numbers are their own values: ranks would depend on each factor's origin."""
    study = given.study
    factors = np.intersect1d(study.products[product], others)
    if study.basis.is_factor(product):
        columns = tested_columns(study.predictors, np.array([product]))
    else:
        rows = np.flatnonzero(study.predictors.codes[product])
        columns = study.basis.columns(study.basis.main_terms(product)[:1])
        columns[0, rows] = _beyond(given.pool.all_mains(factors)[0][:, rows], columns[0, rows])
    return given.null_model(others, columns, factors), columns


def _beyond(factors: Array, product: Array) -> Array:
    """What the factors leave, at unit spread. If one is far from 0, as a date is, that is little of the product."""
    terms = with_intercept(factors).T
    left = product - terms @ np.linalg.lstsq(terms, product)[0]
    return left / left.std() if left.any() and left.std() > _ROUNDING else np.zeros(len(left))
