"""The additive model against which pairs are tested: a curve for each variable that matters, and the covariates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forestry.responses.losses import Loss
from forestry.runtime.kernels import Array
from forestry.statistics.interactions.shapes import PLAIN_CURVE, Shapes
from forestry.statistics.scores.null_model import NullModel, fit_null_model
from forestry.statistics.scores.score_test import score_test
from forestry.statistics.significance.association import association_test
from forestry.study.covariates import knot_count
from forestry.study.study import Study
from forestry.study.terms import Columns

_ROWS_PER_COLUMN = 6
_MOST_COLUMNS = 250
_BATCHES = (1, 2, 4, 8, 16)  # of variables let in together. The first are small, so that proxies do not fill the model
_ENTRY_LEVEL = 0.2  # shared among the variables; one let in by chance costs little, and one left out may cost the level
_MOST_WAVES = 30  # variables
_MOST_CROSSED = 12  # of the covariates' main terms, and of their products that are let in


@dataclass(frozen=True)
class Additive:
    study: Study
    shapes: Shapes
    variables: Array  # those on offer
    family: type[Loss]
    relevance: Array  # (variables,): the p-value of each alone
    active: tuple[int, ...] = ()  # those with an effect of their own
    knots: int = 0
    covariate_products: tuple[Array, ...] = ()

    @property
    def budget(self) -> int:
        """How many columns the rows can pay for."""
        return min(_MOST_COLUMNS, self.study.response.informative_rows // _ROWS_PER_COLUMN)

    @cached_property
    def held(self) -> frozenset[int]:
        """The variables in every null model: all, if the rows can pay for them."""
        others = np.setdiff1d(self.variables, self.active).tolist()
        spare = self.budget - len(self._active_columns)
        if len(others) <= spare and sum(len(self.shapes.curve(variable)) for variable in others) <= spare:
            return frozenset(self.variables.tolist())
        return frozenset(self.active)

    @cached_property
    def _active_columns(self) -> Array:
        covariates = self.study.design.covariates
        parts = [np.empty((0, len(self.study))) if covariates is None else covariates.values]
        parts += [self.shapes.curve(variable, self.knots) for variable in self.active]
        return np.vstack([*parts, *self.covariate_products])

    @cached_property
    def _columns(self) -> Array:
        return np.vstack([self._active_columns, *map(self.shapes.curve, sorted(self.held.difference(self.active)))])

    def fit(self, extra: Sequence[Array] = (), rows: Array | None = None) -> NullModel:
        """With some `extra` columns, on all rows or these."""
        columns = np.vstack([self._columns, *extra])
        study = self.study
        if rows is None:
            return fit_null_model(study.response, study.design, columns, self.family)
        return fit_null_model(study.response.take(rows), study.design.take(rows), columns[:, rows], self.family)

    def fit_active(self) -> NullModel:
        return fit_null_model(self.study.response, self.study.design, self._active_columns, self.family)


def learn_additive(study: Study, values: Columns, variables: Array, family: type[Loss], threads: int) -> Additive:
    """Variables enter in batches, each by what it adds to those before."""
    shapes = Shapes(study.predictors, values)
    model = Additive(study, shapes, variables, family, relevance=np.empty(0))
    for batch in _BATCHES:
        p_values = _entry_p_values(model, threads)
        if not model.active:
            model = replace(model, relevance=p_values)
        room = max(0, model.budget // PLAIN_CURVE - len(model.active))
        best = np.argsort(p_values, kind="stable")[: min(batch, room)]
        entering = best[p_values[best] <= _ENTRY_LEVEL / len(variables)]
        if len(entering) == 0:
            break
        model = replace(model, active=(*model.active, *entering.tolist()))
    spare = model.budget - sum(len(shapes.curve(variable)) for variable in model.active)
    affordable = spare // max(1, sum(map(shapes.may_bend, model.active)))
    model = replace(model, knots=knot_count(study.response.informative_rows, affordable))
    return _with_covariate_products(model)


def _entry_p_values(model: Additive, threads: int) -> Array:
    """Of what each variable adds. A wave has no trend or curvature, so the likeliest are also tried for one."""
    null = model.fit_active()
    waiting = np.setdiff1d(model.variables, model.active).astype(model.variables.dtype)
    p_values = association_test(null, model.study.predictors, waiting, threads).p_values
    ranks = model.relevance if model.active else p_values
    for variable in waiting[np.argsort(ranks[waiting], kind="stable")[:_MOST_WAVES]].tolist():
        if model.shapes.may_bend(variable):
            wave = score_test(null, model.shapes.waves(variable)[None]).p_values[0]
            p_values[variable] = min(p_values[variable], wave)
    return p_values


def _with_covariate_products(model: Additive) -> Additive:
    """An effect that differs by age would otherwise show as an interaction with whatever goes with age."""
    covariates = model.study.design.covariates
    if covariates is None or len(covariates.values) == 0:
        return model
    mains = covariates.mains[:_MOST_CROSSED]
    mains = mains - mains.mean(axis=1, keepdims=True)
    leading = model.variables[np.argsort(model.relevance[model.variables], kind="stable")[: 2 * _MOST_CROSSED]]
    partners = np.vstack([mains, *(model.shapes.factors(variable)[:1] for variable in leading.tolist())])
    for _ in range(min(_MOST_CROSSED, math.ceil(model.budget / 4))):
        null = model.fit([partners])
        p_values = np.array([score_test(null, (main * partners)[:, None]).p_values for main in mains])
        if p_values.min() > _ENTRY_LEVEL / math.sqrt(p_values.size):
            break
        main, partner = np.unravel_index(p_values.argmin(), p_values.shape)
        products = (*model.covariate_products, partners[partner], mains[main] * partners[partner])
        model = replace(model, covariate_products=products)
    return model
