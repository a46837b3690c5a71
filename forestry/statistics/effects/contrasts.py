"""A variable's unshrunken effect between some of its values, given the null model of its test."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forestry.regression.coefficients import Coefficients, Curve, estimate_coefficients
from forestry.regression.families import Binomial, Family, Outcome
from forestry.regression.ordinal import CumulativeLogit
from forestry.regression.sampling_design import SamplingDesign
from forestry.runtime.kernels import Array
from forestry.statistics.association import tested_columns
from forestry.statistics.null_models import GivenVariables, given_covariates
from forestry.statistics.significance.products import product_null
from forestry.study.study import Study

_KNOTS = 9
_FEW_VALUES = 6
_LEAST_BEND = 0.01
_ROWS_PER_STRATUM = 10  # with fewer, a term for each stratum would bias an odds ratio


class Contrasts(NamedTuple):
    """Values of one variable, as `own_values` gives them, each to be compared with the reference."""

    variable: int
    points: Array
    reference: float
    by_levels: bool


class Effects(NamedTuple):
    by_output: list[Coefficients]  # for each class but the reference, or each cause; of the points
    rows: int


def own_values(study: Study, variable: int) -> Array:
    return study.values.of(np.array([variable]))[0]


class EffectEstimator:
    def __init__(self, study: Study, family_type: type[Family], reference_class: int, others: Array) -> None:
        """`others` has the variables that effects may be given beside the covariates."""
        self._study = study.with_known_covariates
        self._family_type = family_type
        self._reference_class = reference_class
        self._others = others

    def effects(self, contrasts: Contrasts, not_given: Array) -> Effects:
        """On the rows that have the variable."""
        study, adjusted_for = self._null_model(contrasts.variable, np.setdiff1d(self._others, not_given))
        values = own_values(study, contrasts.variable)
        is_known = np.isfinite(values)
        if contrasts.by_levels:
            is_known = np.isin(values, [*contrasts.points, contrasts.reference])
        outcome = study.outcome
        by_output = []
        for is_compared, y in self._single_outputs(outcome):
            rows = np.flatnonzero(is_known & is_compared)
            own = outcome._replace(y=y).take(rows)
            design = study.design.take(rows).for_tests
            by_output.append(self._estimate(contrasts, values[rows], own, design, adjusted_for[:, rows]))
        return Effects(by_output, int(is_known.sum()))

    @cached_property
    def _given(self) -> GivenVariables:
        return GivenVariables(self._study, self._others)

    @cached_property
    def _covariate_columns(self) -> Array:
        return given_covariates(self._study).columns

    def _null_model(self, variable: int, others: Array) -> tuple[Study, Array]:
        """The rows of the variable's test, and what it adjusts for."""
        members = np.array([variable])
        factors = self._study.products.get(variable)
        if len(self._others) == 0:
            if factors is None:
                return self._study, self._covariate_columns
            return self._study, product_null(self._given, variable, factors)[0].columns
        known, others = self._given.rows_and_others(members, others)
        if factors is not None:
            return known.study, product_null(known, variable, others)[0].columns
        return known.study, known.null_model(others, tested_columns(known.study.predictors, members)).columns

    def _single_outputs(self, outcome: Outcome) -> Iterator[tuple[Array | bool, Array]]:
        """Each cause, or each class against the reference (Begg and Gray 1984), with the rows that it is about."""
        if self._family_type is CumulativeLogit:
            yield True, outcome.y
        elif self._family_type.outputs_compete:
            is_reference = outcome.y[self._reference_class] > 0
            yield from ((is_reference | (y > 0), y[None]) for y in np.delete(outcome.y, self._reference_class, axis=0))
        else:
            yield from ((True, y[None]) for y in outcome.y)

    def _estimate(
        self, contrasts: Contrasts, values: Array, outcome: Outcome, design: SamplingDesign, adjusted_for: Array
    ) -> Coefficients:
        if len(np.unique(values)) < 2 or not (np.ptp(outcome.y, axis=1).any() or outcome.times is not None):
            return Coefficients.none(len(contrasts.points))
        family_type = Binomial if self._family_type.outputs_compete else self._family_type
        if family_type is CumulativeLogit and design.strata is not None:
            if design.stratum_count * _ROWS_PER_STRATUM <= len(values):
                adjusted_for = np.vstack([adjusted_for, design.strata == np.arange(design.stratum_count)[:, None]])
                design = SamplingDesign(design.weights, design.clusters)
            else:
                family_type, outcome = Binomial, _cut_in_two(outcome)
        if contrasts.by_levels:
            terms = (values == contrasts.points[:, None]).astype(float)
            curve = None
        else:
            terms, curve = _spline(values, contrasts, is_straight=contrasts.variable in self._study.products)
        return estimate_coefficients(family_type(outcome), design, terms, np.zeros(len(terms)), adjusted_for, curve)


def _cut_in_two(outcome: Outcome) -> Outcome:
    """Under proportional odds any cut has the same odds ratio, and two classes can be conditioned on their sets."""
    is_above = 1 - np.cumsum(outcome.y, axis=0)
    return outcome._replace(y=is_above[[np.abs(is_above.mean(axis=1) - 0.5).argmin()]])


def _spline(values: Array, contrasts: Contrasts, is_straight: bool) -> tuple[Array, Curve]:
    """A free slope and bend, and penalised changes of slope at some quantiles (Ruppert, Wand and Carroll 2003)."""
    shares = np.arange(1, _KNOTS + 1) / (_KNOTS + 1)
    knots = np.unique(np.quantile(values, shares, method="nearest"))
    knots = knots[(knots > values.min()) & (knots < values.max()) & (not is_straight)]
    is_curve = len(contrasts.points) > 1
    has_bend = not (is_straight or is_curve) and len(np.unique(values)) > _FEW_VALUES

    def terms(points: Array) -> Array:
        bends = [_bend(points, values)] if has_bend else []
        return np.vstack([points - values.mean(), *bends, np.maximum(points - knots[:, None], 0)]) / values.std()

    differences = terms(contrasts.points) - terms(np.array([contrasts.reference]))
    is_penalised = np.arange(len(differences)) > has_bend
    return terms(values), Curve(differences.T, is_penalised, is_undersmoothed=is_curve)


def _bend(points: Array, values: Array) -> Array:
    """What a line lacks of the started logarithm that makes the values symmetric; for symmetric values, a parabola.

    With a slope alone, a long tail would decide the effect between the quartiles, and make it seem precise.
    """
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    side = 1 if high - median >= median - low and (high > low or values.mean() > median) else -1
    near, far = sorted([median - low, high - median])
    ends = np.unique(side * (values - median))[:2]
    # The distance from the median to where the logarithm starts, which is beyond every value.
    start = near * far / (far - near) if far > near else np.inf if far else 0
    start = np.clip(start, ends[1] - 2 * ends[0], max(values.std() / _LEAST_BEND, ends[1] - 2 * ends[0]))
    steps = np.maximum(side * (points - median), ends[0]) / start
    lacking = np.log1p(steps) - steps * start / (start + values.std())
    return lacking * start
