"""Maximum likelihood estimates with standard errors, for printing."""

from typing import NamedTuple

import numpy as np

from forestry.regression.conditional_logit import ConditionalLogit, has_both_classes
from forestry.regression.families import Binomial, Family
from forestry.regression.matrices import (
    ChosenColumns,
    Factor,
    FactorMatrix,
    ModelMatrix,
    standardisation,
    with_intercept,
)
from forestry.regression.null_model import orthonormal
from forestry.regression.penalised import choose_penalties, design_effects
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.sandwich import coefficient_variances, information
from forestry.regression.solver import fit_glm
from forestry.runtime.kernels import Array

_ALIASED = 1e6  # a variance inflation that only a sum of other terms has
_NUISANCE_RIDGE = 1e-5  # or a level without cases would take all of Newton's steps
_VAST_ERROR = 200  # of a log ratio over a term's range; a single case on one side of a rule gives about 1
_ERROR_GROWTH = 10  # from the start to the fit
_SMOOTHING_TOLERANCE = 1e-3
_UNDERSMOOTHING = 20  # this and the next were set on simulated kinks, waves and parabolas
_STIFFEST_BAND = 0.5  # a ridge, as a share of all rows' information
_STIFFEST = 1e4  # a ridge for each row that leaves nothing of a standardised term


class Curve(NamedTuple):
    """Terms that make one curve, and what is to be estimated of it."""

    contrasts: Array  # (estimates, terms)
    is_penalised: Array  # (terms,): these share a ridge, which is chosen by marginal likelihood
    is_undersmoothed: bool = False  # so that its bias is small beside a band, also where the rows show no bend


class Coefficients(NamedTuple):
    """Of each term, or of each contrast."""

    values: Array
    std_errors: Array  # the larger of the jackknife's and the model's
    df: Array
    is_infinite: Array  # as where the terms separate the outcomes
    is_aliased: Array  # or else there are too few units

    @staticmethod
    def none(count: int) -> "Coefficients":
        return Coefficients(
            np.zeros(count), np.ones(count), np.ones(count), np.zeros(count, bool), np.ones(count, bool)
        )

    @property
    def are_estimates(self) -> Array:
        return ~(self.is_infinite | self.is_aliased)

    def take(self, terms: Array) -> "Coefficients":
        return Coefficients(*(field[terms] for field in self))

    def put(self, terms: Array, found: "Coefficients") -> None:
        for whole, part in zip(self, found, strict=True):
            whole[terms] = part


def estimate_coefficients(
    family: Family,
    design: SamplingDesign,
    values: Array,
    outputs: Array,
    adjusted_for: Array | None = None,
    curve: Curve | None = None,
) -> Coefficients:
    """Of the (terms, rows) of `values`, each for one output, given any strata and any columns to adjust for."""
    shared = np.empty((0, len(design.weights))) if adjusted_for is None else adjusted_for
    curve = curve or Curve(np.eye(len(values)), np.zeros(len(values), bool))
    contrasts, is_penalised, _ = curve
    if design.strata is not None and family.outputs_compete:
        return _by_pairs_of_classes(family, design, values, outputs, shared)
    if design.strata is not None and family.distribution == "bernoulli":
        rows = np.flatnonzero(has_both_classes(family.y[0], design.strata))
        if len(rows) == 0:
            return Coefficients.none(len(contrasts))
        design, values, shared = design.take(rows), values[:, rows], shared[:, rows]
        outcome = family.outcome.take(rows)._replace(strata=design.strata)
        family = Binomial(outcome) if design.is_weighted else ConditionalLogit(outcome)

    spreads = standardisation(values)[1]
    terms = design.within_strata(with_intercept(values)[1:])
    if len(shared):
        shared = orthonormal(design.within_strata(with_intercept(shared)[1:])) * np.sqrt(len(design.weights))
    has_few_units = design.unit_count <= design.df_between(terms[~is_penalised]) + 2
    if has_few_units or len(design.weights) <= (~is_penalised).sum() + len(shared) + design.stratum_count:
        return Coefficients.none(len(contrasts))
    if design.strata is not None and not family.has_baseline:
        family, columns = _with_fixed_effects(family, design, np.vstack([shared, terms]))
        shared, terms = np.split(columns, [len(shared)])
    matrix = _matrix(family, shared, terms, outputs)
    smoothing = np.zeros(len(values))
    if is_penalised.any():
        smoothing[is_penalised] = _smoothing(family, design, matrix, curve, spreads[is_penalised])
    return _of_last_columns(family, design, matrix, contrasts / np.where(np.isfinite(spreads), spreads, 1), smoothing)


def _smoothing(family: Family, design: SamplingDesign, matrix: ChosenColumns, curve: Curve, spreads: Array) -> Array:
    """The ridge on some of the last columns, which is equal for them all as they were before standardising."""
    places = len(matrix.columns) - len(curve.is_penalised) + np.flatnonzero(curve.is_penalised)
    groups = np.full(len(matrix.columns), -1)
    groups[places] = 0
    spreads = np.where(np.isfinite(spreads), spreads, 1)
    dense = ModelMatrix(matrix.columns.copy())
    dense.columns[places] *= spreads[:, None]
    multipliers = design_effects(family, dense, design)
    (penalty,) = choose_penalties(family, dense, groups, _SMOOTHING_TOLERANCE, multipliers).by_group
    if curve.is_undersmoothed:
        information = family.newton_weights(family.mean(family.constant_link())).sum()
        penalty = min(penalty, _STIFFEST_BAND * information) / _UNDERSMOOTHING
    return np.minimum(penalty * multipliers[places] / spreads**2, _STIFFEST * len(design.weights))


def _of_last_columns(
    family: Family, design: SamplingDesign, matrix: ChosenColumns, contrasts: Array, smoothing: Array
) -> Coefficients:
    count = len(smoothing)
    ridge = np.append(np.zeros(len(matrix.columns) - count), smoothing)
    ridge[family.outputs : -count] = _NUISANCE_RIDGE
    coefficients, link = fit_glm(family, matrix, ridge=ridge)
    if type(family).adapt is not Family.adapt:
        family.adapt(link)
        coefficients, link = fit_glm(family, matrix, coefficients, ridge=ridge)
    if family.outputs_compete:  # only differences between the classes' intercepts are known
        is_known = np.arange(len(coefficients)) != family.y.sum(axis=1).argmax()
        matrix = ChosenColumns(matrix.columns[is_known], matrix.outputs[is_known], family.outputs)
    start, end = (information(family, matrix, each) for each in (family.constant_link(), link))
    ridge = np.append(np.zeros(len(start) - count), smoothing)
    at_start, at_end = (np.abs(np.diag(np.linalg.inv(each + np.diag(ridge))))[-count:] for each in (start, end))

    # Under separation the fit runs off, and the information along its way falls to 0 (Lesaffre and Albert 1989).
    is_vast = np.sqrt(at_end) * np.ptp(matrix.columns[-count:], axis=1) > _VAST_ERROR
    is_infinite = is_vast & (at_end > _ERROR_GROWTH**2 * at_start) & (family.ratio is not None)
    is_aliased = at_start * np.diag(start).mean() > _ALIASED
    of_all = np.pad(contrasts, ((0, 0), (len(start) - count, 0)))
    model_based, jackknife, df = coefficient_variances(family, matrix, link, design, of_all, ridge)
    errors = np.sqrt(np.maximum(np.maximum(model_based, jackknife), 1e-300))
    is_part = contrasts != 0
    return Coefficients(contrasts @ coefficients[-count:], errors, df, is_part @ is_infinite, is_part @ is_aliased)


def _matrix(family: Family, shared: Array, terms: Array, outputs: Array) -> ChosenColumns:
    """The intercepts, the shared columns for each output but a reference class, and the terms."""
    owners = np.arange(family.outputs_compete, family.outputs)
    columns = np.vstack([np.ones((family.outputs, terms.shape[1])), np.tile(shared, (len(owners), 1)), terms])
    every_output = np.concatenate([np.arange(family.outputs), owners.repeat(len(shared)), outputs])
    return ChosenColumns(columns, every_output.astype(int), family.outputs)


def _with_fixed_effects(family: Family, design: SamplingDesign, columns: Array) -> tuple[Family, Array]:
    """An equivalent fit without them: they become an offset, and the columns are centred within the strata."""
    assert design.strata is not None
    matrix = FactorMatrix(
        np.vstack([np.ones(columns.shape[1]), columns]), [Factor(design.strata, design.stratum_count)]
    )
    coefficients, link = fit_glm(family, matrix)
    centred = design.within_strata(columns, np.maximum(family.working_weights(family.mean(link))[0], 1e-12))
    offset = link[0] - coefficients[0, 1 : 1 + len(columns)] @ centred
    return type(family)(family.outcome._replace(offset=offset)), centred


def _by_pairs_of_classes(
    family: Family, design: SamplingDesign, values: Array, outputs: Array, shared: Array
) -> Coefficients:
    """Each term's class against those without the term, as two classes (Begg and Gray 1984)."""
    found = Coefficients.none(len(values))
    distinct, places = np.unique(values, axis=0, return_inverse=True)
    for term, (place, output) in enumerate(zip(places.ravel(), outputs, strict=True)):
        rivals = outputs[(places.ravel() == place) & (outputs != output)]
        rows = np.flatnonzero(~family.y[rivals].any(axis=0))
        two_classes = Binomial(family.outcome._replace(y=family.y[[output]]).take(rows))
        others = np.vstack([shared, np.delete(distinct, place, axis=0)])[:, rows]
        own = values[[term]][:, rows]
        found.put(np.array([term]), estimate_coefficients(two_classes, design.take(rows), own, np.zeros(1), others))
    return found
