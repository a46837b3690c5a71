"""Rao's score test of columns against a fitted null model.

A column's score is the sum of its products with the model's residuals. For independent rows, the score's distribution
follows from the response's: normal, Bernoulli or Poisson. With clusters or weights, the score is summed within each
independent unit (a cluster, or else a row), and its distribution is that of these sums with random signs.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forestry.regression.null_model import NullModel, Projection
from forestry.regression.saddlepoints import SMALLEST_P, quadratic_tails, two_sided_tails
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.sandwich import Sandwich
from forestry.runtime.kernels import Array

_SKEWED = 0.5  # squared skewness; a two-valued column has it when one value is in a third of the rows
_FEW_COINCIDENCES = 10.0  # expected units that are rare in both the column and the response
_MOST_LEVERAGE = 0.9
_ROUNDING = 1e-12  # as a share of the largest possible score
_NORMAL_ENOUGH = 0.01  # squared skewness of tied normal scores


class Findings(NamedTuple):
    """The result of a score test, for each case: a set of columns that are tested together."""

    p_values: Array
    correlations: Array  # partial, given the null model; NaN unless one column meets one output


class _Scores(NamedTuple):
    """The test of each single column against one output of the null model, such as one class or cause."""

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
    """The size of the standard normal deviate that has each two-sided p-value."""
    from scipy.special import ndtri

    return -ndtri(p_values / 2)


def _model_based(null: NullModel, index: int, columns: Array, gaps: Array) -> _Scores:
    """The test for independent rows of equal weight, by the variance and the tail that the family implies."""
    output = null.outputs[index]
    residualised = output.residualise(columns)
    scores = residualised @ output.residuals
    squares = np.einsum("jr,jr->j", residualised, residualised)
    correlations = _ratio(scores, np.sqrt(squares * (output.residuals @ output.residuals)))
    directions = residualised * _ratio(1, np.sqrt(squares))[:, None]
    if null.family.distribution == "normal":
        # A column that lies where the residuals are widest has a wider score.
        if null.family.is_multiplicative:
            deflated = _ratio(correlations, np.sqrt(directions**2 @ output.relative_squares))
        else:
            deflated = correlations / np.sqrt(np.maximum(directions**2 @ output.relative_variances, 1))
        z = deflated * np.sqrt(max(output.df, 0))
        return _Scores(_normal_tails(output, directions, deflated), z, directions, correlations)

    coefficients = residualised / output.roots
    # Given its fit, the response varies a little more than at the fitted means, as in Mantel and Haenszel's test.
    variances = np.einsum("jr,jr,r->j", residualised, residualised, 1 / (1 - output.leverages))
    variances = np.maximum(
        variances - (null.family.baseline_loadings(coefficients, null.link, index) ** 2).sum(axis=1), 0
    )
    variances *= null.family.tie_factor(index)
    # Yates's continuity correction. Covariates blur the score's lattice, but not its largest possible value.
    distances = np.abs(scores) - gaps * (0.5 if null.is_intercept_only else 0.25)
    distances *= np.sqrt(_ratio(squares, variances))
    p_values = two_sided_tails(coefficients, output.means, distances, null.family.distribution == "poisson")
    return _Scores(p_values, _ratio(scores, np.sqrt(variances)), directions, correlations)


def _normal_tails(output: Projection, directions: Array, correlations: Array) -> Array:
    """Two-sided p-values of partial correlations, by Student's t, which is exact if either side is normal.

    Where ties skew the residuals, the tail is at least that of Poisson residuals with the same skewness.
    """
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
    """The test for clusters or weights, by a sandwich variance and the tail of sign flips of the units' scores."""
    output = null.outputs[index]
    design = null.design
    residualised = output.residualise(columns)
    sums = design.unit_sums(_row_scores(null, index, residualised))
    sizes = np.sqrt(np.einsum("jr,jr->j", residualised, residualised) * (output.residuals @ output.residuals))
    # Sets that tell nothing leave rounding errors, which may all be of one sign.
    sums[np.abs(sums) <= _ROUNDING * sizes[:, None]] = 0
    scores = sums.sum(axis=1)
    # Without GEE's weighting, a large cluster moves the fit further than its leverage says: HC3 then, not HC2.
    is_unpooled = design.is_clustered and output.pooling is None
    corrected = Sandwich(sums).corrected(_unit_leverages(output, residualised), 1 if is_unpooled else 0.5)
    sums = corrected.parts
    sandwich = corrected.variances
    shortfall = _shortfall(null, index, residualised, sandwich)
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
    z = _ratio(scores, np.sqrt(variances))
    if design.is_clustered:
        p_values = np.minimum(p_values, _within_clusters(output, residualised, z, np.count_nonzero(sums, axis=1)))
    directions = sums * _ratio(1, np.sqrt(sandwich))[:, None]
    return _Scores(p_values, z, directions, _ratio(scores, sizes))


def _within_clusters(output: Projection, residualised: Array, z: Array, counts: Array) -> Array:
    """Student's t test of the clusters' scores (Ibragimov and Mueller 2010), which a few clusters' signs cannot match.

    It needs each score to be a sum of many parts, so it goes no further than the rows' evidence within clusters does.
    """
    from scipy.special import betainc, ndtr

    design = output.design
    by_cluster = SamplingDesign(np.ones(len(design.units)), strata=design.units)
    parts = by_cluster.within_strata(residualised) * by_cluster.within_strata(output.residuals)
    free_shares = 1 - 1 / np.bincount(design.units)[design.units]
    parts[np.abs(parts) <= _ROUNDING * np.abs(residualised * output.residuals).max(axis=1, keepdims=True)] = 0
    errors = np.sqrt(parts**2 @ _ratio(1, free_shares))
    by_rows = np.maximum(2 * ndtr(-np.abs(_ratio(parts.sum(axis=1), errors))), 2 ** (1 - (parts != 0) @ free_shares))
    by_t = betainc(np.maximum(counts - 1, 1e-9) / 2, 0.5, np.clip(1 - _ratio(z**2, counts), 0, 1))
    return np.maximum(np.maximum(by_t, by_rows), SMALLEST_P)


def _row_scores(null: NullModel, index: int, residualised: Array) -> Array:
    """(columns, rows): each row's part in each score."""
    output = null.outputs[index]
    if not null.family.compares_risk_sets:
        return residualised * output.residuals
    weights = null.design.weights
    return weights * null.family.scores(
        residualised / (output.roots * np.sqrt(weights)), null.link, np.full(len(residualised), index)
    )


def _unit_leverages(output: Projection, residualised: Array) -> Array:
    """(columns, units): the share by which the fit has shrunk the variance of a unit's part in a score.

    A cluster's mean may be shrunk far more than what varies within it, and each column has its own mix of the two.
    """
    design = output.design
    if not design.is_clustered:
        return np.minimum(output.leverages, _MOST_LEVERAGE)
    constant = output.roots * np.sqrt(design.weights)
    constant /= np.sqrt(design.unit_sums(constant**2))[design.units]
    of_means = (design.unit_sums(output.basis * constant) ** 2).sum(axis=0)
    if design.strata is not None:
        cells = np.unique([design.units, design.strata], axis=1, return_inverse=True)[1].ravel()
        of_means = of_means + design.unit_sums(constant**2 * np.bincount(cells, output.stratum_shares)[cells])
    of_rest = (design.unit_sums(output.leverages) - of_means) / np.maximum(np.bincount(design.units) - 1, 1)
    between = _ratio(design.unit_sums(residualised * constant) ** 2, design.unit_sums(residualised**2))
    return np.clip(between * of_means + (1 - between) * of_rest, 0, _MOST_LEVERAGE)


def _shortfall(null: NullModel, index: int, residualised: Array, sandwich: Array) -> Array:
    """What to add to the sandwich variance where a column is mostly one value, and so is the response or the weight.

    By chance no unit may have both rare values, and the sandwich then sees only many small products of one sign. It is
    raised toward a variance that does not depend on which units have both, by less the more of them are expected.
    """
    output = null.outputs[index]
    design = output.design
    root_weights = np.sqrt(design.weights)
    columns = residualised / root_weights
    residuals = output.residuals * root_weights
    if null.family.compares_risk_sets:
        # Rows count by their expected events, so it does not matter into how many a subject's follow-up is cut.
        events = null.family.y[index]
        expected = output.roots**2
        weight_skew = (
            _skewness(design.weights - np.average(design.weights, weights=expected), expected) ** 2
            if design.is_weighted
            else 0.0
        )
        response_skew = np.maximum(design.unit_count / max(events.sum(), 1), weight_skew)  # Poisson's is 1 / mean
        column_skews = _skewness(columns / output.roots, expected) ** 2
        pooled = _poisson_variances(output, columns, residuals, events)
    else:
        weight_skew = _skewness(design.weights - design.weights.mean()) ** 2 if design.is_weighted else 0.0
        response_skew = np.maximum(_skewness(output.residuals * output.roots / root_weights) ** 2, weight_skew)
        if response_skew < _SKEWED:
            return np.zeros(len(columns))
        column_skews = _skewness(columns) ** 2
        pooled = _permutation_variances(design, columns, residuals)
    coincidences = design.unit_count / ((1 + column_skews) * (1 + response_skew))
    return np.maximum(pooled - sandwich, 0) * np.exp(-coincidences / _FEW_COINCIDENCES) * (column_skews > _SKEWED)


def _permutation_variances(design: SamplingDesign, columns: Array, residuals: Array) -> Array:
    """The variance of each column's score when the residuals are permuted, within clusters and between them."""
    sizes = np.bincount(design.units)
    between = design.unit_sums(columns) ** 2 / sizes
    within = design.unit_sums(columns**2) - between
    residuals_between = design.unit_sums(residuals) ** 2 / sizes
    residuals_within = design.unit_sums(residuals**2) - residuals_between
    return between.sum(axis=1) * residuals_between.mean() + within @ (residuals_within / np.maximum(sizes - 1, 1))


def _poisson_variances(output: Projection, columns: Array, residuals: Array, events: Array) -> Array:
    """The variance of each column's score when events are Poisson within clusters, and overdispersed between them."""
    design = output.design
    expected = design.unit_sums(output.roots**2)
    between = (design.unit_sums(columns * output.roots) ** 2 / expected).sum(axis=1)
    within = (columns**2).sum(axis=1) - between
    dispersion_between = (design.unit_sums(residuals * output.roots) ** 2).sum() / expected.sum()
    dispersion_within = events @ design.weights**2 / expected.sum()
    return between * dispersion_between + within * dispersion_within


def _together(null: NullModel, by_output: list[_Scores], cases: int) -> Array:
    """One p-value for each case, by the sum of its squared z over columns and outputs, against a sum of chi-squares.

    Each z is capped at the normal deviate of its own p-value, so that one sparse cell cannot decide the test.
    """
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
    """Those of the Gram matrix of (..., vectors, length), from the smaller of the two products that have them."""
    transposed = np.swapaxes(vectors, -1, -2)
    products = vectors @ transposed if vectors.shape[-2] <= vectors.shape[-1] else transposed @ vectors
    return np.maximum(np.linalg.eigvalsh(products), 0)


def _skewness(centred: Array, weights: Array | None = None) -> Array:
    """Along the last axis, and about 0: residuals that are pooled within clusters have their mean elsewhere."""
    shares = np.full(centred.shape[-1], 1 / centred.shape[-1]) if weights is None else weights / weights.sum()
    squares = centred * centred
    return _ratio((squares * centred) @ shares, (squares @ shares) ** 1.5)


def _ratio(above: Array | float, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros(np.shape(below)), where=below > 0)
