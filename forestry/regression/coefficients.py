"""Maximum likelihood estimates with standard errors, for printing."""

from typing import NamedTuple

import numpy as np

from forestry.regression.families import Family
from forestry.regression.matrices import ChosenColumns, standardisation, with_intercept
from forestry.regression.null_model import orthonormal
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.sandwich import coefficient_variances, information
from forestry.regression.solver import fit_glm
from forestry.runtime.kernels import Array

_ALIASED = 1e6  # a variance inflation that only a sum of other terms has
_VAST_ERROR = 200  # of a log ratio over a term's range; a single case on one side of a rule gives about 1
_ERROR_GROWTH = 10  # from the start to the fit


class Coefficients(NamedTuple):
    """Of each term."""

    coefficients: Array
    std_errors: Array  # the larger of the jackknife's and the model's
    df: Array
    is_infinite: Array  # as where the terms separate the outcomes
    is_aliased: Array


def estimate_coefficients(
    family: Family, design: SamplingDesign, values: Array, outputs: Array, adjusted_for: Array | None = None
) -> Coefficients:
    """Of the (terms, rows) of `values`, each for one output, beside any columns that all outputs are adjusted for."""
    count = len(values)
    matrix = _matrix(family, values, outputs, adjusted_for)
    start = np.append(family.intercepts(), np.zeros(len(matrix.columns) - family.outputs))
    coefficients, link = fit_glm(family, matrix, start)
    if family.outputs_compete:  # only differences between the classes' intercepts are known
        is_known = np.arange(len(start)) != family.y.sum(axis=1).argmax()
        matrix = ChosenColumns(matrix.columns[is_known], matrix.outputs[is_known], family.outputs)
    own = slice(len(matrix.columns) - count, None)

    def variances_at(at_link: Array) -> Array:
        return np.abs(np.diag(np.linalg.inv(information(family, matrix, at_link))))[own]  # rounding may negate one

    # Under separation the fit runs off, and the information along its way falls to 0 (Lesaffre and Albert 1989).
    at_start = variances_at(family.constant_link())
    at_fit = variances_at(link)
    is_vast = np.sqrt(at_fit) * np.ptp(matrix.columns[own], axis=1) > _VAST_ERROR
    is_infinite = is_vast & (at_fit > _ERROR_GROWTH**2 * at_start) & (family.ratio is not None)
    is_aliased = (at_start * np.diag(information(family, matrix, family.constant_link()))[own] > _ALIASED) | (
        design.unit_count <= count + 2
    )

    model_based, jackknife, df = coefficient_variances(family, matrix, link, design)
    errors = np.sqrt(np.maximum(np.maximum(model_based, jackknife), 1e-300))
    spreads = standardisation(values)[1]
    return Coefficients(
        coefficients[len(start) - count :] / spreads, errors[own] / spreads, df[own], is_infinite, is_aliased
    )


def _matrix(family: Family, values: Array, outputs: Array, adjusted_for: Array | None) -> ChosenColumns:
    """The intercepts, the further columns for each output but a reference class, and the standardised values."""
    rows = values.shape[1]
    terms = with_intercept(values)[1:]
    shared = np.empty((0, rows))
    if adjusted_for is not None and len(adjusted_for):
        shared = orthonormal(with_intercept(adjusted_for)[1:]) * np.sqrt(rows)
    owners = np.arange(family.outputs_compete, family.outputs)
    columns = np.vstack([np.ones((family.outputs, rows)), np.tile(shared, (len(owners), 1)), terms])
    every_output = np.concatenate([np.arange(family.outputs), owners.repeat(len(shared)), outputs])
    return ChosenColumns(columns, every_output.astype(int), family.outputs)
