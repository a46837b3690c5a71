"""What each test adjusts for. All take their terms from the one basis, and add to them by the one search."""

import math
import zlib
from dataclasses import replace
from functools import cached_property

import numpy as np

from forestry.engine.streams import subsample
from forestry.regression.families import Family, Outcome
from forestry.regression.matrices import with_intercept
from forestry.regression.null_model import NullModel, fit_null_model
from forestry.regression.offers import Scope, TermPool
from forestry.regression.rank_scores import normal_scores
from forestry.regression.search import both_residuals, find_terms, search_terms
from forestry.runtime.kernels import Array
from forestry.statistics.association import association_test, tested_columns
from forestry.study.study import ROWS_PER_TERM, Study

_MOST_ADDED = 60
_SCREENING_LEVEL = 0.2  # shared among the variables; one let in by chance costs little, and one left out the level
_TOLERATED_BIAS = 0.25  # standard errors, which make a level of 0.05 one of 0.057
_FEWEST_SEARCHED = 10_000  # informative rows
_SEARCHED_PER_ROOT = 50
_SMALL_STRATUM = 50  # rows
_NONE = np.empty(0, int)


def given_covariates(study: Study, family_type: type[Family] | None = None) -> NullModel:
    """The default test's: the covariates with their splines, and the products and steps that the response shows."""
    family = (family_type or study.response.tested_family_type)(study.outcome)
    design = study.design.for_tests
    if study.design.covariates is None:
        return fit_null_model(family, design, np.empty((0, len(study))))
    pool = TermPool(study.design.covariates.basis, study.response.informative_rows, searched_rows(study))
    columns = study.covariate_columns
    null = fit_null_model(family if family_type else _on_additive_scale(family, study, columns), design, columns)
    return search_terms(null, pool, Scope(study.searched_covariates), room_in(study, null))


class GivenVariables:
    """Null models that hold some of a study's variables beside its covariates, on the rows that have all of those."""

    def __init__(self, study: Study, variables: Array, family_type: type[Family] | None = None) -> None:
        """The fit on all of `variables` is where the others start from."""
        self.study = study = study.with_known_covariates
        self.pool = TermPool(study.basis, study.response.informative_rows, searched_rows(study))
        self._variables = variables
        family = (family_type or study.response.tested_family_type)(study.outcome)
        self.on_all = fit_null_model(family, study.design.for_tests, self.main_columns(variables))
        self._without: dict[frozenset[int], GivenVariables] = {}

    def main_columns(self, variables: Array) -> Array:
        return self.pool.all_mains(np.union1d(variables, self.study.covariates))[0]

    def null_model(self, given: Array, tested: Array, factors: Array = _NONE) -> NullModel:
        """By double selection, for the `tested` columns. If they are a product, no term may join its `factors`."""
        pool = self.pool
        columns = (
            np.vstack([self.main_columns(given), *pool.splines(factors)]) if len(factors) else self.main_columns(given)
        )
        key = type(self.on_all.family), given.astype(int).tobytes(), factors.tobytes(), zlib.crc32(tested.tobytes())
        if key not in self.study.searches:
            null = self._on_searched.on(columns[:, pool.searched], is_rough=True)
            scope = Scope(np.union1d(np.setdiff1d(given, factors), self.study.searched_covariates), factors)
            found, null = find_terms(null, columns, pool, scope, room_in(self.study, null), tested[:, pool.searched])
            self.study.searches[key] = found, None if pool.is_sampled else null.link
        found, link = self.study.searches[key]
        near = self.on_all if link is None else replace(self.on_all, link=link)
        return near.on(np.vstack([columns, *found.columns(pool)]))

    @cached_property
    def _on_searched(self) -> NullModel:
        return self.on_all.take(self.pool.searched) if isinstance(self.pool.searched, np.ndarray) else self.on_all

    def rows_and_others(self, members: Array, variables: Array) -> tuple["GivenVariables", Array]:
        """Where, and given which of the `variables`, the members are tested: not given a product that they are in."""
        products = self.study.products
        containing = [product for product, factors in products.items() if np.isin(factors, members).any()]
        others = np.setdiff1d(variables, [*members, *containing]).astype(int)
        own = products[members[0]] if len(members) == 1 and members[0] in products else members
        confounders = self.missing_confounders(np.setdiff1d(others, own), tested_columns(self.study.predictors, own))
        return self.where_known(confounders), others

    def affordable(self, others: Array, tested: Array) -> Array:
        """If the rows cannot pay for all these variables, those that go with the response or a tested column."""
        study = self.study
        counts = study.basis.main_counts
        if counts[others].sum() <= study.term_budget:
            return others
        null = self.on_all
        as_responses = [Family(Outcome(values[None], study.design.weights)) for values in np.unique(tested, axis=0)]
        nulls = [null, *(fit_null_model(family, null.design, null.columns) for family in as_responses)]
        p_values = np.min([association_test(each, study.predictors, others, 1).p_values for each in nulls], axis=0)
        return affordable(others, screened(others, p_values), counts, study.term_budget)

    def where_known(self, variables: Array) -> "GivenVariables":
        """On the rows that have a value of these variables, unless too few do for any test."""
        codes = self.study.predictors.codes[variables]
        rows = np.flatnonzero((codes > 0).all(axis=0))
        if len(rows) == len(self.study) or len(rows) < ROWS_PER_TERM:
            return self
        key = frozenset(variables.tolist())
        if key not in self._without:
            study = self.study.searches.setdefault(key, self.study.take(rows))
            self._without[key] = GivenVariables(study, self._variables, type(self.on_all.family))
        return self._without[key]

    def missing_confounders(self, given: Array, tested: Array) -> Array:
        """Those of the `given` variables whose missing values would bias a test of the `tested` columns.

        A term for being missing adjusts for nothing. So what a variable explains of both sides where it is known is
        left in the other rows. The worst are named until the rest together are tolerable.
        """
        incomplete = given[self.study.predictors.incomplete[given]]
        biases = np.array([self._bias_from(variable, given, tested) for variable in incomplete.tolist()])
        if len(biases) == 0:
            return _NONE
        worst_last = np.argsort(np.abs(biases).max(axis=1, initial=0), kind="stable")
        is_tolerable = np.abs(np.cumsum(biases[worst_last], axis=0)).max(axis=1, initial=0) <= _TOLERATED_BIAS
        return np.sort(incomplete[worst_last[np.flatnonzero(np.append(True, is_tolerable))[-1] :]])

    @cached_property
    def _deviations(self) -> Array:
        """The response's residuals from a constant. Least squares on them is near enough for a bias."""
        family = self.on_all.family
        return family.residuals(family.mean(family.constant_link()))

    def _bias_from(self, variable: int, given: Array, tested: Array) -> Array:
        """In standard errors, for each pair of a residual of the response and one of the tested columns."""
        is_known = self.study.predictors.codes[variable] > 0
        others = np.vstack([self.main_columns(given[given != variable]), ~is_known])
        fit = replace(self.on_all.outputs[0], roots=np.ones(len(is_known))).on(with_intercept(others))
        outputs = [replace(fit, residuals=each) for each in fit.whitened(self._deviations)]
        residuals = both_residuals(replace(self.on_all, outputs=outputs), tested)
        own = residuals.fit.on_residualised(self.pool.main_columns(variable)) @ residuals.values.T
        shared = own[:, residuals.is_response].T @ own[:, ~residuals.is_response]
        # A column that the others explain wholly leaves no residual, and so no bias.
        shared = np.pad(shared, [(0, len(outputs) - shared.shape[0]), (0, len(tested) - shared.shape[1])])
        return shared.ravel() * np.sqrt(len(is_known)) * (~is_known).sum() / max(1, is_known.sum())


def searched_rows(study: Study) -> Array | None:
    """A sample of very many rows. It grows as their root, so what it misses biases a test as little at any size."""
    informative = study.response.informative_rows
    share = max(_FEWEST_SEARCHED, _SEARCHED_PER_ROOT * math.sqrt(informative)) / max(1, informative)
    if share >= 1:
        return None
    design = study.design
    groups = np.arange(len(study))
    if design.strata is not None and design.stratum_count * _SMALL_STRATUM > len(study):
        groups = design.strata
    count = groups.max() + 1
    return np.flatnonzero(np.isin(groups, subsample(np.arange(count), math.ceil(share * count), 0)))


def room_in(study: Study, null: NullModel) -> int:
    """How many columns a search may add. Rows whose class is already certain tell nothing, and pay for none."""
    information = np.mean([output.roots @ output.roots for output in null.outputs])
    informative_rows = min(study.response.informative_rows, int(4 * information), null.outputs[0].df)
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


def _on_additive_scale(family: Family, study: Study, columns: Array) -> Family:
    """A number as it is or as normal scores, whichever the covariates explain more of (Breiman and Friedman 1985).

    They often multiply a skewed number, which no sum of their curves can follow.
    """
    if family.ratio is not None:
        return family
    values = (family.y - family.offset)[0]
    scales = np.array([values - values.mean(), normal_scores(values)])
    terms = study.design.within_strata(with_intercept(columns)).T
    residuals = study.design.within_strata(scales).T
    residuals = residuals - terms @ np.linalg.lstsq(terms, residuals)[0]
    as_it_is, as_scores = (residuals**2).sum(axis=0) / np.maximum((scales**2).sum(axis=1), 1e-300)
    return family if as_it_is <= as_scores else Family(family.outcome._replace(y=scales[1:], offset=None))
