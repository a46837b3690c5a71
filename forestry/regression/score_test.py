"""Testing columns against a null model. A column's score is the sum of its products with the residuals.

For independent rows, the score's law follows from the response's own: normal, Bernoulli or Poisson. With clusters or
weights no such law is known, and the units' sums are taken to have random signs.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forestry.regression.null_model import NullModel, Projection
from forestry.regression.saddlepoints import SMALLEST_P, quadratic_tails, two_sided_tails
from forestry.regression.sandwich import Sandwich
from forestry.runtime.kernels import Array

_SKEWED = 0.5  # squared skewness; a two-valued column has it when one value is in a third of the rows
_FEW_MEETINGS = 10.0  # expected units that are rare in both the column and the response
_MOST_LEVERAGE = 0.9
_ROUNDING = 1e-12  # as a share of the largest possible score
_NORMAL_ENOUGH = 0.01  # squared skewness of tied normal scores


class Findings(NamedTuple):
    """For each case."""

    p_values: Array
    correlations: Array  # of what the null model leaves of either side; NaN unless one column meets one output


class _Scores(NamedTuple):
    """For each column, against one output."""

    p_values: Array
    z: Array  # the score over its standard error
    directions: Array  # (columns, rows or units), of unit length; their products are the scores' correlations
    correlations: Array


def score_test(null: NullModel, columns: Array, gaps: Array | None = None) -> Findings:
    """`columns` is (cases, columns of a case, rows). A case's columns are tested together, against every output.

    `gaps` has each case's least distance between two values, if it has one column.
    """
    cases, width, rows = columns.shape
    flat = columns.reshape(-1, rows)
    is_single = width == len(null.outputs) == 1
    gaps = gaps if is_single and gaps is not None else np.zeros(len(flat))
    against = _model_based if null.design.is_simple else _random_signs
    by_output = [against(null, index, flat, gaps) for index in range(len(null.outputs))]
    if is_single:
        return Findings(by_output[0].p_values, by_output[0].correlations)
    return Findings(_together(null, by_output, cases), np.full(cases, np.nan))


def robust_p_values(null: NullModel, columns: Array) -> Array:
    """As `score_test`, but a number or a count must also pass with its plain residuals and a sandwich variance.

    Its spread may then follow the tested columns, or exceed a Poisson's.
    """
    p_values = score_test(null, columns).p_values
    if null.family.task != "regression":
        return p_values
    (output,) = null.outputs
    if null.family.ratio is None:
        output = replace(output, residuals=output.residualise(output.means[None])[0])
    by_units = replace(null, outputs=[output], design=replace(null.design, clusters=null.design.units))
    return np.maximum(p_values, score_test(by_units, columns).p_values)


def normal_quantiles(p_values: Array) -> Array:
    """The distance from 0 that has this two-sided p."""
    from scipy.special import ndtri

    return -ndtri(p_values / 2)


def _model_based(null: NullModel, index: int, columns: Array, gaps: Array) -> _Scores:
    output = null.outputs[index]
    left = output.residualise(columns)
    scores = left @ output.residuals
    squares = np.einsum("jr,jr->j", left, left)
    correlations = _ratio(scores, np.sqrt(squares * (output.residuals @ output.residuals)))
    directions = left * _ratio(1, np.sqrt(squares))[:, None]
    if null.family.distribution == "normal":
        # A column that lies where the residuals are widest has a wider score.
        deflated = correlations / np.sqrt(np.maximum(directions**2 @ output.relative_variances, 1))
        z = deflated * np.sqrt(max(output.df, 0))
        return _Scores(_normal_tails(output, directions, deflated), z, directions, correlations)

    coefficients = left / output.roots
    # Given its fit, the response varies a little more than at the fitted means, as in Mantel and Haenszel's test.
    variances = np.einsum("jr,jr,r->j", left, left, 1 / (1 - output.leverages))
    variances = np.maximum(
        variances - (null.family.baseline_loadings(coefficients, null.link, index) ** 2).sum(axis=1), 0
    )
    variances *= null.family.tie_factor(index)
    # Half a step, for a score on a lattice. Covariates blur the lattice, but not the largest possible score.
    distances = np.abs(scores) - gaps * (0.5 if null.is_intercept_only else 0.25)
    distances *= np.sqrt(_ratio(squares, variances))
    p_values = two_sided_tails(coefficients, output.means, distances, null.family.distribution == "poisson")
    return _Scores(p_values, _ratio(scores, np.sqrt(variances)), directions, correlations)


def _normal_tails(output: Projection, directions: Array, correlations: Array) -> Array:
    """Student's law, which is exact if either side is normal. If ties skew both, a Poisson law of that skewness."""
    from scipy.special import betainc

    if output.df < 2:
        return np.ones(len(correlations))
    # As if the residuals had one more unit of noise: scores of ranks fit perfectly far more often than normal ones.
    unexplained = np.clip(1 - correlations**2 * output.df**2 / (output.df**2 + 1), 0, 1)
    p_values = np.maximum(betainc((output.df - 1) / 2, 0.5, unexplained), SMALLEST_P)
    skewness = _skewness(output.residuals)
    if skewness**2 > _NORMAL_ENOUGH:
        means = np.full(len(output.residuals), 1 / skewness**2)
        distances = np.minimum(np.abs(correlations) * np.sqrt(output.df), normal_quantiles(p_values)) / abs(skewness)
        p_values = np.maximum(p_values, two_sided_tails(directions, means, distances, is_poisson=True))
    return p_values


def _random_signs(null: NullModel, index: int, columns: Array, gaps: Array) -> _Scores:
    output = null.outputs[index]
    design = null.design
    left = output.residualise(columns)
    sums = design.unit_sums(_row_scores(null, index, left))
    sizes = np.sqrt(np.einsum("jr,jr->j", left, left) * (output.residuals @ output.residuals))
    # Sets that tell nothing leave rounding errors, which may all be of one sign.
    sums[np.abs(sums) <= _ROUNDING * sizes[:, None]] = 0
    scores = sums.sum(axis=1)
    # Where clusters are not made alike, a large one pulls the fit further: the jackknife's correction allows for that.
    is_unlevelled = design.is_clustered and output.pooling is None and design.sets is None
    corrected = Sandwich(sums).corrected(_unit_leverages(output, left), 1 if is_unlevelled else 0.5)
    sums = corrected.parts
    sandwich = corrected.variances
    shortfall = _shortfall(output, left, sandwich)
    if design.is_weighted:
        # A score is large when a few heavy rows against it are missed, and the sandwich misses them too. This is the
        # first term of the empirical likelihood ratio beyond the normal law (Owen 2001).
        shortfall = np.maximum(shortfall, -2 / 3 * scores * _ratio((sums**3).sum(axis=1), sandwich))
    variances = sandwich + shortfall
    # A hair less, so that rounding never puts the score past the largest that the signs allow.
    distances = np.abs(scores) * np.sqrt(_ratio(sandwich, variances)) * (1 - 1e-9)
    p_values = two_sided_tails(2 * sums, np.full(design.unit_count, 0.5), distances, is_poisson=False)
    # No pattern of signs is rarer than one in so many.
    p_values = np.maximum(p_values, np.minimum(1, 2.0 ** (1.0 - np.count_nonzero(sums, axis=1))))
    directions = sums * _ratio(1, np.sqrt(sandwich))[:, None]
    return _Scores(p_values, _ratio(scores, np.sqrt(variances)), directions, _ratio(scores, sizes))


def _row_scores(null: NullModel, index: int, left: Array) -> Array:
    """(columns, rows): each row's part in each score."""
    output = null.outputs[index]
    if not null.family.compares_risk_sets or null.design.sets is not None:
        return left * output.residuals
    weights = null.design.weights
    return weights * null.family.scores(left / (output.roots * np.sqrt(weights)), null.link, np.full(len(left), index))


def _unit_leverages(output: Projection, left: Array) -> Array:
    """(columns, units): the share by which the fit has shrunk the variance of a unit's part in a score.

    A cluster's mean may be shrunk far more than what varies within it, and each column has its own mix of the two.
    """
    design = output.design
    if not design.is_clustered:
        return np.minimum(output.leverages, _MOST_LEVERAGE)
    constant = output.roots * np.sqrt(design.weights)
    constant /= np.sqrt(design.unit_sums(constant**2))[design.units]
    of_means = (design.unit_sums(output.basis * constant) ** 2).sum(axis=0)
    of_rest = (design.unit_sums(output.leverages) - of_means) / np.maximum(np.bincount(design.units) - 1, 1)
    between = _ratio(design.unit_sums(left * constant) ** 2, design.unit_sums(left**2))
    return np.clip(between * of_means + (1 - between) * of_rest, 0, _MOST_LEVERAGE)


def _shortfall(output: Projection, left: Array, sandwich: Array) -> Array:
    """What to add to the sandwich variance where a column is mostly one value, and so is the response or the weight.

    Their rare values may never meet by chance, and the sandwich then sees only many small products of one sign. The
    variance is raised toward that under permutation, within clusters and between them.
    """
    design = output.design
    root_weights = np.sqrt(design.weights)
    response_skew = _skewness(output.residuals * output.roots / root_weights) ** 2
    if design.is_weighted:
        response_skew = np.maximum(response_skew, _skewness(design.weights - design.weights.mean()) ** 2)
    if response_skew < _SKEWED:
        return np.zeros(len(left))
    columns = left / root_weights
    residuals = output.residuals * root_weights
    sizes = np.bincount(design.units)
    between = design.unit_sums(columns) ** 2 / sizes
    within = design.unit_sums(columns**2) - between
    residuals_between = design.unit_sums(residuals) ** 2 / sizes
    residuals_within = design.unit_sums(residuals**2) - residuals_between
    permuted = between.sum(axis=1) * residuals_between.mean() + within @ (residuals_within / np.maximum(sizes - 1, 1))
    column_skews = _skewness(columns) ** 2
    meetings = design.unit_count / ((1 + column_skews) * (1 + response_skew))
    return np.maximum(permuted - sandwich, 0) * np.exp(-meetings / _FEW_MEETINGS) * (column_skews > _SKEWED)


def _together(null: NullModel, by_output: list[_Scores], cases: int) -> Array:
    """The sum of the squared scores, each no larger than its own tail allows, against a sum of chi-squares."""
    squares = np.array([np.minimum(np.abs(each.z), normal_quantiles(each.p_values)) ** 2 for each in by_output])
    statistics = squares.reshape(len(by_output), cases, -1).sum(axis=(0, 2))
    directions = [each.directions.reshape(cases, -1, each.directions.shape[1]) for each in by_output]
    if null.design.is_simple:
        residuals = np.array([output.residuals for output in null.outputs])
        output_sizes = _eigenvalues(residuals * _ratio(1, np.linalg.norm(residuals, axis=1))[:, None])
        output_sizes = output_sizes[output_sizes > 1e-9]
        column_sizes = np.mean([_eigenvalues(each) for each in directions], axis=0)
        sizes = (column_sizes[:, :, None] * output_sizes).reshape(cases, -1)
        has_fixed_length = null.family.distribution == "normal" or (
            null.family.distribution == "bernoulli" and null.is_intercept_only
        )
        dimensions = null.outputs[0].df * len(output_sizes) if has_fixed_length else 0
    else:
        sizes = _eigenvalues(np.concatenate(directions, axis=1))
        dimensions = null.design.unit_count
    if dimensions <= 0 or sizes.shape[1] == 0:
        return quadratic_tails(sizes, np.ones(sizes.shape[1]), statistics)
    # The residuals, or the signs, have a fixed length, so the statistic is a ratio to a chi-square on all dimensions.
    sizes = -np.sort(-sizes)[:, :dimensions]
    weights = np.column_stack([sizes, np.zeros(cases)]) - statistics[:, None] / (dimensions + 1)
    return quadratic_tails(
        weights, np.append(np.ones(sizes.shape[1]), dimensions + 1 - sizes.shape[1]), np.zeros(cases)
    )


def _eigenvalues(vectors: Array) -> Array:
    """Of the products of the vectors on the last axis but one, from the smaller of the two matrices that have them."""
    transposed = np.swapaxes(vectors, -1, -2)
    products = vectors @ transposed if vectors.shape[-2] <= vectors.shape[-1] else transposed @ vectors
    return np.maximum(np.linalg.eigvalsh(products), 0)


def _skewness(centred: Array) -> Array:
    squares = centred * centred
    return _ratio((squares * centred).mean(axis=-1), squares.mean(axis=-1) ** 1.5)


def _ratio(above: Array | float, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros(np.shape(below)), where=below > 0)
