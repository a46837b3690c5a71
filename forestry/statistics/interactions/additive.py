"""The additive model against which pairs are tested: a curve for each variable that matters, and the covariates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from forestry.regression.families import Family
from forestry.regression.null_model import NullModel
from forestry.regression.offers import Scope
from forestry.regression.periods import with_changing_effects
from forestry.regression.search import search_terms
from forestry.runtime.kernels import Array
from forestry.statistics.association import association_test
from forestry.statistics.interactions.shapes import CURVE_COLUMNS, Shapes
from forestry.statistics.null_models import GivenVariables, affordable, room_in, screened
from forestry.study.study import MAX_TERMS, Study


@dataclass(frozen=True)
class Additive:
    study: Study
    shapes: Shapes
    variables: Array  # those on offer
    relevance: Array  # (variables,): the p-value of each alone
    active: Array  # those that stand out by it
    held: frozenset[int]  # those whose curves the null model has
    null: NullModel

    def fit(self, extra: Sequence[Array], rows: Array) -> NullModel:
        """The null model, refitted with some `extra` columns on these rows."""
        if len(rows) < len(self.study):
            return self.null.take(rows, *extra)
        return self.null.extended(*extra) if extra else self.null


def learn_additive(study: Study, variables: Array, family_type: type[Family], threads: int) -> Additive:
    """Fit the additive model, on all variables if the rows allow. Variables may interact only with covariates."""
    given = GivenVariables(study, variables[:0], family_type)
    study = given.study
    relevance = association_test(given.on_all, study.predictors, variables, threads).p_values
    active = screened(variables, relevance)
    shapes = Shapes(given.pool)
    counts = study.basis.main_counts + CURVE_COLUMNS * study.basis.may_curve
    held = affordable(variables, active, counts, study.term_budget)
    null = given.on_all.extended(*map(shapes.curve, [*held.tolist(), *study.covariates.tolist()]))
    null = with_changing_effects(null, *given.pool.all_mains(np.union1d(held, study.covariates)))
    searched = affordable(variables, variables[np.argsort(relevance[variables], kind="stable")], counts, MAX_TERMS)
    null = search_terms(null, given.pool, Scope(study.searched_covariates, searched), room_in(study, null))
    return Additive(study, shapes, variables, relevance, active, frozenset(held.tolist()), null)
