"""Each variable against a null model: by its trend, curvature and missingness, or by its levels."""

from typing import NamedTuple

import numpy as np

from forestry.data.encoding.bins import MAX_BINS
from forestry.engine.records import Predictors
from forestry.regression.null_model import NullModel, Projection
from forestry.regression.rank_scores import has_levels, level_columns, level_count, ordered_scores
from forestry.regression.score_test import normal_quantiles, score_test
from forestry.regression.second_scores import second_null
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks, run_tasks

RISES, FALLS, U_SHAPED, INVERTED_U = "+", "-", "U", "^"

# In place of a direction, where the evidence is only whether a value is missing, or only the trees' splits.
MISSING, JOINT = "missing", "interaction"
# The level is shared out (weighted Bonferroni). The trend has the rest, so that a plain shift loses little power.
_SHARES = {"curvature": 0.08, "missing": 0.04}
_SECOND_SHARE = 0.05  # of the whole, where the family has a second score
_BLOCK_CELLS = 2**18  # columns x rows x outputs, which stay in the processor's cache
_RELATED_LEVEL = 0.001
_SHAPE_LEVEL = 0.05  # at which a fall or a rise is taken to be there


class Associations(NamedTuple):
    """For each variable."""

    p_values: Array
    correlations: Array  # of the trend with the response; NaN where there is no such single figure
    directions: Array  # one of the four shapes, MISSING, JOINT, or empty
    follows_null: Array  # is the variable plainly related to the null model's terms?

    @staticmethod
    def none(count: int) -> "Associations":
        directions = np.full_like(np.array([JOINT]), "", shape=count)  # with room for the longest
        return Associations(np.ones(count), np.full(count, np.nan), directions, np.zeros(count, bool))

    def put(self, variables: Array, found: "Associations") -> None:
        for whole, part in zip(self, found, strict=True):
            whole[variables] = part

    def take(self, variables: Array) -> "Associations":
        return Associations(*(field[variables] for field in self))


def association_test(
    null: NullModel, predictors: Predictors, variables: Array, threads: int, below: Array | None = None
) -> Associations:
    """`below` is each predictor's chance that its missing values are under a limit of detection."""
    below = np.zeros(len(predictors.codes)) if below is None else below
    found = Associations.none(len(predictors.codes))
    widths = np.where(has_levels(predictors), level_count(predictors), 1)[variables]
    cells = predictors.codes.shape[1] * len(null.outputs)
    second = second_null(null)
    tasks = []
    for width in np.unique(widths).tolist():
        alike = variables[widths == width]
        tasks += [(alike[block], width) for block in blocks(len(alike), _BLOCK_CELLS / (cells * width))]

    def test_block(task: tuple[Array, int]) -> Associations:
        codes = predictors.codes[task[0]]
        if task[1] > 1:
            columns = level_columns(codes, task[1])
            return _with_second_score(_of_levels(null, columns), second, columns)
        if second is None:
            return _of_ordered(null, codes, below[task[0]])
        trends = ordered_scores(codes, below[task[0]])["trend"].columns(codes)
        return _with_second_score(_of_ordered(null, codes, below[task[0]]), second, trends[:, None])

    for (block, _), part in zip(tasks, run_tasks(test_block, tasks, threads, "Testing association"), strict=True):
        found.put(block, part)
    return found


def smallest_p(null: NullModel) -> float:
    """What the test gives a variable that follows the response perfectly: by its ranks, or in two values."""
    scores = np.array([output.residuals for output in null.outputs])
    ranks = scores.argsort(axis=1, kind="stable").argsort(axis=1) * min(MAX_BINS, scores.shape[1]) // scores.shape[1]
    codes = 1 + np.vstack([ranks, scores > 0])
    return float(_of_ordered(null, codes, np.zeros(len(codes))).p_values.min())


def slope_test(null: NullModel, column: Array) -> Associations:
    """Of one variable, by its own values."""
    p_values, correlations = score_test(null, column[None, None])
    return Associations(p_values, correlations, _signs(correlations), np.ones(1, bool))


def group_test(null: NullModel, predictors: Predictors, members: Array) -> float:
    """All the members' trends and levels together, which finds many small effects."""
    return float(score_test(null, tested_columns(predictors, members, ("trend",))[None]).p_values[0])


def tested_columns(predictors: Predictors, members: Array, shapes: tuple[str, ...] = ("trend", *_SHARES)) -> Array:
    """Those that the tests of these variables look at."""
    by_levels = has_levels(predictors)[members]
    counts = level_count(predictors)
    parts = [level_columns(predictors.codes[[j]], counts[j])[0] for j in members[by_levels]]
    if not by_levels.all():
        codes = predictors.codes[members[~by_levels]]
        scores = ordered_scores(codes)
        parts += [scores[shape].columns(codes)[np.isfinite(scores[shape].gaps)] for shape in shapes]
    return np.vstack([np.empty((0, predictors.codes.shape[1])), *parts])


def _with_second_score(first: Associations, second: NullModel | None, columns: Array) -> Associations:
    """What only the second score finds has no direction."""
    if second is None:
        return first
    of_first = first.p_values / (1 - _SECOND_SHARE)
    of_second = score_test(second, columns).p_values / _SECOND_SHARE
    p_values = np.minimum(np.minimum(of_first, of_second), 1)
    is_directed = (of_first <= of_second) | (first.p_values <= _SHAPE_LEVEL)
    return first._replace(p_values=p_values, directions=np.where(is_directed, first.directions, ""))


def _of_levels(null: NullModel, columns: Array) -> Associations:
    follows = _follows_null(null, columns.reshape(-1, columns.shape[2])).reshape(len(columns), -1).any(axis=1)
    return Associations(*score_test(null, columns), np.full(len(columns), ""), np.asarray(follows))


def _of_ordered(null: NullModel, codes: Array, below: Array) -> Associations:
    scores = ordered_scores(codes, below)
    shares = {name: share * np.isfinite(scores[name].gaps) for name, share in _SHARES.items()}
    shares = {"trend": (1 - sum(shares.values())) * np.isfinite(scores["trend"].gaps), **shares}
    total = np.sum(list(shares.values()), axis=0)
    weighted = np.full((len(shares), len(codes)), np.inf)
    correlations = np.full((len(shares), len(codes)), np.nan)
    follows = np.zeros(len(codes), bool)
    for place, (name, share) in enumerate(shares.items()):
        if (tested := share > 0).any():
            columns = scores[name].columns(codes)[tested]
            findings = score_test(null, columns[:, None], scores[name].gaps[tested])
            weighted[place, tested] = findings.p_values * total[tested] / share[tested]
            correlations[place, tested] = findings.correlations
            follows[tested] |= _follows_null(null, columns)

    of_trend, of_curvature, of_missing = weighted
    p_values = weighted.min(axis=0)
    directions = np.where((of_trend == p_values) | (of_trend <= _SHAPE_LEVEL), _signs(correlations[0]), "")
    is_curved = (of_curvature == p_values) & (p_values <= _SHAPE_LEVEL) & ~np.isnan(correlations[1])
    if is_curved.any():
        trends = scores["trend"].columns(codes)[is_curved]
        turns = _turns(null.outputs[0], trends, codes[is_curved] > 0)
        directions[is_curved] = np.where(turns == "", directions[is_curved], turns)
    is_missingness = (of_missing <= _SHAPE_LEVEL) & (np.minimum(of_trend, of_curvature) > _SHAPE_LEVEL)
    directions = np.where(is_missingness, MISSING, directions)
    return Associations(np.minimum(p_values, 1), correlations[0], directions, follows)


def _signs(correlations: Array) -> Array:
    return np.select([correlations > 0, correlations < 0], [RISES, FALLS], "")


def _turns(fit: Projection, trends: Array, is_known: Array) -> Array:
    """U_SHAPED or INVERTED_U where two separate lines, either side of a parabola's vertex, slope opposite ways.

    A parabola alone fits a threshold or a hinge as well as it does a U (Simonsohn 2018).
    """
    parabolas, _ = _regression(fit, np.stack([trends, trends**2, is_known], axis=1))
    slopes = parabolas[:, :1]
    curvatures = parabolas[:, 1:2]
    is_above = (trends > -slopes / np.where(curvatures == 0, np.inf, 2 * curvatures)) & is_known
    is_below = ~is_above & is_known
    _, z = _regression(fit, np.stack([trends * is_below, trends * is_above, is_below, is_above], axis=1))
    signs = np.sign(z[:, :2]) * (np.abs(z[:, :2]) > normal_quantiles(np.array(_SHAPE_LEVEL)))
    return np.select([(signs == (-1, 1)).all(axis=1), (signs == (1, -1)).all(axis=1)], [U_SHAPED, INVERTED_U], "")


def _regression(fit: Projection, columns: Array) -> tuple[Array, Array]:
    """The null model's residuals on each case of (cases, columns, rows): the coefficients, and their z."""
    columns = fit.residualise(columns.reshape(-1, len(fit.roots))).reshape(columns.shape)
    covariances = np.linalg.pinv(columns @ columns.transpose(0, 2, 1), 1e-10, hermitian=True)
    scores = columns @ fit.residuals
    coefficients = np.einsum("cjk,ck->cj", covariances, scores)
    noise = (fit.residuals @ fit.residuals - (coefficients * scores).sum(axis=1)) / max(fit.df - len(scores.T), 1)
    variances = np.diagonal(covariances, axis1=1, axis2=2) * noise[:, None]
    return coefficients, coefficients / np.sqrt(np.maximum(variances, 1e-20))


def _follows_null(null: NullModel, columns: Array) -> Array:
    """By an F test of the null model's terms, and of any sets."""
    from scipy.special import fdtrc

    if len(null.columns) == 0 and null.design.strata is None:
        return np.zeros(len(columns), bool)
    output = null.outputs[0]
    weights = output.roots**2 * null.design.weights
    centred = columns - (columns @ weights / weights.sum())[:, None]
    whole = centred**2 @ weights
    left = (output.residualise(columns) ** 2).sum(axis=1)
    if output.pooling is not None:
        whole = (output.whitened(centred) ** 2).sum(axis=1)
    fitted_df = max(1, columns.shape[1] - 1 - output.df)
    ratios = (whole - left) / fitted_df / np.maximum(left / max(output.df, 1), 1e-300)
    return fdtrc(fitted_df, max(output.df, 1), np.maximum(ratios, 0)) < _RELATED_LEVEL
