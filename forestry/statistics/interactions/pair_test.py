"""Score tests of two-way interactions: do a pair's products add to an additive model and to the other pairs found?"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from forestry.regression.null_model import NullModel
from forestry.regression.score_test import robust_p_values
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import run_tasks, stop_if_abandoned
from forestry.statistics.interactions.additive import Additive
from forestry.statistics.interactions.candidate_pairs import Pair, alternatives
from forestry.statistics.interactions.shapes import Shapes

_TRENDS_SHARE = 0.7  # of a pair's level, for the product of its trends; the rest is for all its products together
_FOUND_LEVEL = 0.1  # the adjusted p at which a pair joins the null model of the others
_MOST_FOUND = 10
_RIVAL_LEVEL = 0.01  # the unadjusted p, alone, at which a pair may be the true one in place of another
_LEAST_LIKENESS = 0.3
_MOST_RIVALS = 4
_MASKED_LEVEL = 0.05
_FEWEST_ROWS = 10  # in which both variables are known


class PairTest(NamedTuple):
    """The test of the interaction between two variables."""

    pair: Pair
    p_value: float  # holds its level on average over the pairs listed (Benjamini and Yekutieli 2005)
    p_adjusted: float  # holds it for any false pair at all
    masked_by: Pair | None  # one of the two interacts, but the rows cannot tell which


def pair_tests(model: Additive, pairs: list[Pair], threads: int) -> list[PairTest]:
    """A test of each pair, the most significant first.

    A true interaction also shows in pairs of correlated variables, so each is tested given the others that are found.
    """
    tester = _Tester(model)
    by_active = alternatives(model)
    counts = {pair: by_active[len(set(pair).intersection(model.active.tolist()))] for pair in pairs}

    def given(found: tuple[Pair, ...]) -> dict[Pair, float]:
        p_values = run_tasks(lambda pair: tester.p_value(pair, _without(found, pair)), pairs, threads, "Testing pairs")
        return dict(zip(pairs, p_values, strict=True))

    alone = given(())
    found = _find(tester, alone, counts)
    given_found = given(found)
    suspects = [pair for pair in pairs if alone[pair] <= _RIVAL_LEVEL and pair not in found]
    tests = []
    for pair in sorted(pairs, key=lambda pair: given_found[pair] * counts[pair]):
        p_value = min(given_found[pair] * max(counts[pair] / len(pairs), 1), 1)
        p_adjusted = min(given_found[pair] * counts[pair], 1)
        # Chance may have put a stand-in ahead of the true pair, so a pair that is found must also beat its rivals.
        rivals = _most_alike(model.shapes, pair, suspects) if pair in found else []
        contests = run_tasks(
            partial(tester.p_value, pair),
            [(*_without(found, pair), each) for each in rivals],
            threads,
            "Testing rivals",
        )
        contested, rival = max(zip(contests, rivals, strict=True), default=(0.0, None))
        contested = min(contested * len(rivals), 1)  # any of them might have been the lucky one
        is_masked = p_adjusted <= _MASKED_LEVEL < contested
        tests.append(PairTest(pair, max(p_value, contested), max(p_adjusted, contested), rival if is_masked else None))
    return tests


def _find(tester: "_Tester", alone: dict[Pair, float], counts: dict[Pair, float]) -> tuple[Pair, ...]:
    """The pairs that interact, by forward selection, then backward, since a later pair may explain an earlier one."""

    def adds(pair: Pair, given: tuple[Pair, ...]) -> bool:
        return tester.p_value(pair, given) * counts[pair] <= _FOUND_LEVEL

    found: tuple[Pair, ...] = ()
    for pair in run_tasks(lambda pair: pair, sorted(alone, key=alone.__getitem__), 1, "Finding pairs"):
        if len(found) < _MOST_FOUND and adds(pair, ()) and adds(pair, found):
            found = (*found, pair)
    for pair in found:
        if not adds(pair, _without(found, pair)):
            found = _without(found, pair)
    return found


def _most_alike(shapes: Shapes, pair: Pair, others: list[Pair]) -> list[Pair]:
    """The `others` that could stand in for the pair, by the largest cosine between a product of each."""

    def directions(of: Pair) -> Array:
        products = shapes.products(*of)
        return products / np.maximum(np.linalg.norm(products, axis=1, keepdims=True), 1e-300)

    likeness = {other: np.abs(directions(pair) @ directions(other).T).max() for other in others}
    alike = [other for other in others if likeness[other] >= _LEAST_LIKENESS]
    return sorted(alike, key=likeness.__getitem__, reverse=True)[:_MOST_RIVALS]


def _without(pairs: tuple[Pair, ...], pair: Pair) -> tuple[Pair, ...]:
    return tuple(other for other in pairs if other != pair)


class _Tester:
    """Gives the p-value of a pair given other pairs, and caches the null models that pairs share."""

    def __init__(self, model: Additive) -> None:
        self._model = model
        self._null = lru_cache(3)(self._fit_null)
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
        p_value = float(robust_p_values(null, products[None])[0])
        if all(map(model.shapes.has_trend, pair)) and len(products) > 1:
            of_trends = float(robust_p_values(null, products[None, :1])[0])
            p_value = min(p_value / (1 - _TRENDS_SHARE), of_trends / _TRENDS_SHARE, 1)
        return p_value

    def _known_rows(self, variables: tuple[int, ...]) -> Array:
        """Where a variable is missing, one that goes with it takes over its effect, which looks like an interaction."""
        return np.flatnonzero((self._model.study.predictors.codes[list(variables)] > 0).all(axis=0))

    def _fit_null(self, variables: frozenset[int], given: tuple[Pair, ...], incomplete: tuple[int, ...]) -> NullModel:
        shapes = self._model.shapes
        extra = [*map(shapes.curve, sorted(variables)), *(shapes.surface(*pair) for pair in given)]
        return self._model.fit(extra, self._known_rows(incomplete))
