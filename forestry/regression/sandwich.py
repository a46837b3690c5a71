"""The sandwich variance: the sum over independent units of the square of each one's part in a statistic."""

from typing import NamedTuple

import numpy as np

from forestry.regression.families import Family
from forestry.regression.matrices import ChosenColumns, with_ridge
from forestry.regression.sampling_design import SamplingDesign, members_by_group
from forestry.runtime.kernels import Array

_MOST_LEVERAGE = 0.75  # Fay and Graubard's (2001) bound: a row that is fitted exactly has a part of 0 over 0


class Sandwich(NamedTuple):
    """Of some statistics, each the sum of its rows' parts."""

    parts: Array  # (statistics, units)

    @staticmethod
    def of(row_parts: Array, design: SamplingDesign) -> "Sandwich":
        return Sandwich(design.unit_sums(row_parts))

    def corrected(self, leverages: Array, power: float = 1.0) -> "Sandwich":
        """A unit draws the fit toward itself, which hides that share of its part. A power of 1 is HC3, and 0.5 HC2."""
        return Sandwich(self.parts / (1 - leverages) ** power)

    @property
    def variances(self) -> Array:
        return np.einsum("...u,...u->...", self.parts, self.parts)


class Variances(NamedTuple):
    """Of each coefficient."""

    model_based: Array
    jackknife: Array
    df: Array  # of the jackknife's


def information(family: Family, matrix: ChosenColumns, link: Array) -> Array:
    """The observed information, with any baseline profiled out."""
    mean = family.mean(link)
    whole = matrix.cross_products(family, family.weights, mean, family.second_derivatives(mean))
    return with_ridge(whole - matrix.baseline_information(family, link), 0, link.shape[1])


def coefficient_variances(
    family: Family,
    matrix: ChosenColumns,
    link: Array,
    design: SamplingDesign,
    contrasts: Array | None = None,
    ridge: Array | float = 0.0,
) -> Variances:
    """Of each coefficient, or each of some `contrasts` of them. The jackknife takes a Newton step without each row or
    cluster, which is HC3 or CR3. The fit may have had a `ridge`.

    The plain sandwich is far too small when a few clusters, or a few heavy rows, decide a coefficient. Satterthwaite's
    degrees of freedom are then few too.
    """
    mean = family.mean(link)
    derivatives = family.second_derivatives(mean)
    whole = with_ridge(information(family, matrix, link), ridge, rows=0)
    inverse = np.linalg.inv(whole)
    contrasts = np.eye(len(whole)) if contrasts is None else contrasts
    loadings = contrasts @ inverse
    scores = family.weights * family.scores(matrix.columns, link, matrix.outputs)

    leverages = np.zeros(link.shape[1])
    shares = np.zeros((len(contrasts), link.shape[1]))  # each row's of each variance
    own_derivatives = mean if family.outputs_compete else derivatives
    for output in np.unique(matrix.outputs):
        members = matrix.outputs == output
        columns = matrix.columns[members]
        leverages += (
            np.einsum("jr,jr->r", inverse[np.ix_(members, members)] @ columns, columns) * own_derivatives[output]
        )
        shares += (loadings[:, members] @ columns) ** 2 * family.weights**2 * derivatives[output]
    if family.outputs_compete:
        expected = matrix.columns * mean[matrix.outputs]
        leverages -= (inverse @ expected * expected).sum(axis=0)
    leverages *= family.weights / (len(link) - family.outputs_compete)
    shares = design.unit_sums(shares)
    df = shares.sum(axis=1) ** 2 / np.maximum((shares**2).sum(axis=1), 1e-300)

    sandwich = Sandwich(loadings @ scores).corrected(np.minimum(leverages, _MOST_LEVERAGE))
    if design.is_clustered:
        sandwich = Sandwich.of(sandwich.parts, design)
        for rows in (rows for rows in members_by_group(design.units) if len(rows) > 1):
            inside = matrix._replace(columns=matrix.columns[:, rows])
            own = inside.cross_products(family, family.weights[rows], mean[:, rows], derivatives[:, rows])
            sandwich.parts[:, design.units[rows[0]]] = contrasts @ np.linalg.solve(
                whole - own, scores[:, rows].sum(axis=1)
            )
    elif not family.compares_risk_sets:  # a stratum's own mean calls for HC2 only, as it biases nothing
        sandwich = sandwich.corrected(np.minimum(design.stratum_shares(derivatives[0] + 1e-12), 0.5), 0.5)

    score_weights = family.score_weights(mean)
    meat = matrix.cross_products(family, score_weights, mean, derivatives)
    meat -= matrix.baseline_information(family, link) * score_weights.mean()
    dispersion = family.assumed_dispersion(mean, (len(whole) + design.stratum_count) * (family.task == "regression"))
    model_based = dispersion * (loadings @ meat * loadings).sum(axis=1)
    return Variances(
        model_based, sandwich.variances, np.clip(df, 1, max(1, design.unit_count - design.df_between(matrix.columns)))
    )
