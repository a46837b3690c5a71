"""Does a pair add to the additive model, and to the other pairs that do?"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.runtime.tasks import stop_if_abandoned
from forestry.statistics.interactions.additive import Additive
from forestry.statistics.interactions.proposals import Pair, alternatives
from forestry.statistics.scores.null_model import NullModel
from forestry.statistics.scores.score_test import score_test

_TRENDS_SHARE = 0.7  # of a pair's level, for the product of its trends; the rest is for all its products together
_FOUND_LEVEL = 0.1  # the adjusted p at which a pair joins the null model of the others
_MOST_FOUND = 10
_FEWEST_ROWS = 10  # in which both variables are known


class PairTests(NamedTuple):
    p_values: Array  # they hold their level on average over the pairs listed (Benjamini and Yekutieli 2005)
    p_adjusted: Array  # they hold it for any false pair at all


def pair_tests(model: Additive, pairs: list[Pair]) -> PairTests:
    """A true pair leaks into those correlated with it, so each is tested given the others that are found."""
    tester = _Tester(model)
    by_active = alternatives(model)
    factors = {pair: by_active[len(set(pair).intersection(model.active))] for pair in pairs}
    alone = {pair: tester.p_value(pair, ()) for pair in pairs}
    found: tuple[Pair, ...] = ()
    for pair in sorted(pairs, key=alone.__getitem__):
        is_promising = alone[pair] * factors[pair] <= _FOUND_LEVEL and len(found) < _MOST_FOUND
        if is_promising and tester.p_value(pair, found) * factors[pair] <= _FOUND_LEVEL:
            found = (*found, pair)
    for pair in found:  # a later one may explain an earlier
        if tester.p_value(pair, _without(found, pair)) * factors[pair] > _FOUND_LEVEL:
            found = _without(found, pair)
    p_values = np.array([tester.p_value(pair, _without(found, pair)) for pair in pairs])
    counts = np.array(list(factors.values()))
    return PairTests(np.minimum(p_values * np.maximum(counts / len(pairs), 1), 1), np.minimum(p_values * counts, 1))


def _without(pairs: tuple[Pair, ...], pair: Pair) -> tuple[Pair, ...]:
    return tuple(other for other in pairs if other != pair)


class _Tester:
    """Pairs share a null model where they can."""

    def __init__(self, model: Additive) -> None:
        self._model = model
        self._null = lru_cache(2)(self._fit_null)
        self.p_value = lru_cache(None)(self._test)

    def _test(self, pair: Pair, given: tuple[Pair, ...]) -> float:
        stop_if_abandoned()
        model = self._model
        predictors = model.study.predictors
        incomplete = tuple(variable for variable in pair if predictors.incomplete[variable])
        rows = self._known_rows(incomplete)
        if len(rows) < _FEWEST_ROWS or np.ptp(model.study.response.values[rows]) == 0:
            return 1.0
        null = self._null(frozenset(pair).union(*given) - model.held, given, incomplete)
        products = model.shapes.products(*pair)[:, rows]
        p_value = _robust_p_value(null, products)
        if all(map(model.shapes.has_trend, pair)) and len(products) > 1:
            p_value = min(p_value / (1 - _TRENDS_SHARE), _robust_p_value(null, products[:1]) / _TRENDS_SHARE, 1)
        return p_value

    def _known_rows(self, variables: tuple[int, ...]) -> Array:
        """Where a variable is missing, one that goes with it takes over its effect, which looks like an interaction."""
        return np.flatnonzero((self._model.study.predictors.codes[list(variables)] > 0).all(axis=0))

    def _fit_null(self, variables: frozenset[int], given: tuple[Pair, ...], incomplete: tuple[int, ...]) -> NullModel:
        shapes = self._model.shapes
        extra = [*map(shapes.curve, sorted(variables)), *(shapes.products(*pair) for pair in given)]
        return self._model.fit(extra, self._known_rows(incomplete) if incomplete else None)


def _robust_p_value(null: NullModel, columns: Array) -> float:
    """Products are largest at the edges of the data, where a number's spread often is too.

    So for a number, the test must also pass with the plain residuals and a sandwich variance.
    """
    p_value = score_test(null, columns[None]).p_values[0]
    if null.loss.task != "regression":
        return float(p_value)
    (output,) = null.outputs
    if null.loss.law == "normal":
        output = replace(output, residuals=output.left_of(output.means[None])[0])
    by_units = replace(null, outputs=[output], design=replace(null.design, clusters=null.design.units))
    return float(max(p_value, score_test(by_units, columns[None]).p_values[0]))
