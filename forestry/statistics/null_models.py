"""What each test adjusts for. All take their terms from the one basis, and add to them by the one search."""

import numpy as np

from forestry.regression.families import Family
from forestry.regression.matrices import with_intercept
from forestry.regression.null_model import NullModel, fit_null_model
from forestry.regression.offers import Scope, TermPool
from forestry.regression.rank_scores import normal_scores
from forestry.regression.search import search_terms
from forestry.runtime.kernels import Array
from forestry.study.study import ROWS_PER_TERM, Study

_MOST_ADDED = 60
_SCREENING_LEVEL = 0.2  # shared among the variables; one let in by chance costs little, and one left out the level
_NONE = np.empty(0, int)


def given_covariates(study: Study) -> NullModel:
    """The default test's: the covariates with their splines, and the products and steps that the response shows."""
    family = study.response.tested_family(study.design)
    if study.design.covariates is None:
        return fit_null_model(family, study.design, np.empty((0, len(study))))
    pool = TermPool(study.design.covariates.basis, study.response.informative_rows)
    splines = [pool.basis.spline_columns(variable, study.covariate_knots) for variable in study.covariates.tolist()]
    columns = np.vstack([pool.mains(study.covariates).values, *splines])
    null = fit_null_model(_on_additive_scale(family, columns), study.design, columns)
    return search_terms(null, pool, Scope(study.covariates), room_in(study, null))


class GivenVariables:
    """Null models that hold some of a study's variables beside its covariates."""

    def __init__(self, study: Study, variables: Array, family: Family | None = None) -> None:
        """The fit on all of `variables` is where the others start from."""
        self.study = study
        self.pool = TermPool(study.basis, study.response.informative_rows)
        family = family or study.response.tested_family(study.design)
        self.on_all = fit_null_model(family, study.design, self._columns(variables))

    def null_model(self, given: Array, tested: Array, factors: Array = _NONE) -> NullModel:
        """By double selection, for the `tested` columns. If they are a product, no term may join its `factors`."""
        null = self.on_all.on(np.vstack([self._columns(given), *self.pool.splines(factors)]))
        scope = Scope(np.union1d(np.setdiff1d(given, factors), self.study.covariates), factors)
        return search_terms(null, self.pool, scope, room_in(self.study, null), tested)

    def _columns(self, variables: Array) -> Array:
        return self.pool.mains(np.union1d(variables, self.study.covariates)).values


def room_in(study: Study, null: NullModel) -> int:
    """How many columns a search may add. Rows whose class is already certain tell nothing, and pay for none."""
    information = np.mean([output.roots @ output.roots for output in null.outputs])
    informative_rows = min(study.response.informative_rows, int(4 * information))
    return int(np.clip((informative_rows - len(null.columns)) // (ROWS_PER_TERM - 2), 0, _MOST_ADDED))


def screened(variables: Array, p_values: Array) -> Array:
    """Those of the variables that stand out by their p-values, the clearest first."""
    ranked = variables[np.argsort(p_values[variables], kind="stable")]
    return ranked[p_values[ranked] <= _SCREENING_LEVEL / max(1, len(variables))]


def affordable(variables: Array, leading: Array, counts: Array, budget: int) -> Array:
    """All the variables if their `counts` of columns fit the budget; or else as many of the `leading` as do."""
    if counts[variables].sum() <= budget:
        return variables
    return np.sort(leading[np.cumsum(counts[leading]) <= budget])


def _on_additive_scale(family: Family, columns: Array) -> Family:
    """A number as it is or as normal scores, whichever the covariates explain more of (Breiman and Friedman 1985).

    They often multiply a skewed number, which no sum of their curves can follow.
    """
    if family.ratio is not None:
        return family
    scales = np.column_stack([family.y[0], normal_scores(family.y[0])])
    scales -= scales.mean(axis=0)
    terms = with_intercept(columns).T
    residuals = scales - terms @ np.linalg.lstsq(terms, scales)[0]
    as_it_is, as_scores = (residuals**2).sum(axis=0) / np.maximum((scales**2).sum(axis=0), 1e-300)
    return family if as_it_is <= as_scores else Family(family.outcome._replace(y=scales[:, 1][None]))
