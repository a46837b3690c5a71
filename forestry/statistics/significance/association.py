"""Each variable against the response, given the covariates: by its trend, curvature and missingness, or levels."""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import Predictors
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks, run_tasks
from forestry.statistics.scores.columns import has_levels, level_columns, level_count, ordered_scores
from forestry.statistics.scores.null_model import NullModel
from forestry.statistics.scores.score_test import score_test

# The level is shared out (weighted Bonferroni). The trend has the rest, so that a plain shift loses little power.
_SHARES = {"curvature": 0.08, "missing": 0.04}
_BLOCK_CELLS = 2**18  # columns x rows x outputs, which stay in the processor's cache
_RELATED_LEVEL = 0.001


class Associations(NamedTuple):
    """For each variable."""

    p_values: Array
    correlations: Array  # of the trend with the response; NaN where there is no such single figure
    shapes: Array  # what was found: "trend", "curvature", "missing" or "levels"
    follows_covariates: Array  # is the variable plainly related to them?


def association_test(null: NullModel, predictors: Predictors, variables: Array, threads: int) -> Associations:
    count = len(predictors.codes)
    found = Associations(np.ones(count), np.full(count, np.nan), np.full(count, "levels", "U9"), np.zeros(count, bool))
    widths = np.where(has_levels(predictors), level_count(predictors), 1)[variables]
    cells = predictors.codes.shape[1] * len(null.outputs)
    tasks = []
    for width in np.unique(widths).tolist():
        alike = variables[widths == width]
        tasks += [(alike[block], width) for block in blocks(len(alike), _BLOCK_CELLS / (cells * width))]

    def test_block(task: tuple[Array, int]) -> Associations:
        codes = predictors.codes[task[0]]
        return _of_ordered(null, codes) if task[1] == 1 else _of_levels(null, level_columns(codes, task[1]))

    for (block, _), part in zip(tasks, run_tasks(test_block, tasks, threads, "Testing association"), strict=True):
        for whole, values in zip(found, part, strict=True):
            whole[block] = values
    found.correlations[predictors.nominal] = np.nan
    return found


def group_test(null: NullModel, predictors: Predictors, members: Array) -> float:
    """All the members' trends and levels together, which finds many small effects."""
    by_levels = has_levels(predictors)[members]
    counts = level_count(predictors)
    parts = [level_columns(predictors.codes[[j]], counts[j])[0] for j in members[by_levels]]
    if not by_levels.all():
        codes = predictors.codes[members[~by_levels]]
        parts.append(ordered_scores(codes)["trend"].columns(codes))
    return float(score_test(null, np.vstack(parts)[None]).p_values[0])


def _of_levels(null: NullModel, columns: Array) -> Associations:
    p_values, correlations = score_test(null, columns)
    follows = _follows_covariates(null, columns.reshape(-1, columns.shape[2])).reshape(len(columns), -1).any(axis=1)
    return Associations(p_values, correlations, np.full(len(columns), "levels"), np.asarray(follows))


def _of_ordered(null: NullModel, codes: Array) -> Associations:
    scores = ordered_scores(codes)
    shares = {name: share * np.isfinite(scores[name].gaps) for name, share in _SHARES.items()}
    shares = {"trend": (1 - sum(shares.values())) * np.isfinite(scores["trend"].gaps), **shares}
    total = np.sum(list(shares.values()), axis=0)
    weighted = np.full((len(shares), len(codes)), np.inf)
    correlations = np.full(len(codes), np.nan)
    follows = np.zeros(len(codes), bool)
    for place, (name, share) in enumerate(shares.items()):
        if (tested := share > 0).any():
            columns = scores[name].columns(codes)[tested]
            findings = score_test(null, columns[:, None], scores[name].gaps[tested])
            weighted[place, tested] = findings.p_values * total[tested] / share[tested]
            follows[tested] |= _follows_covariates(null, columns)
            if name == "trend":
                correlations[tested] = findings.correlations
    shapes = np.array(list(shares))[weighted.argmin(axis=0)]
    return Associations(np.minimum(weighted.min(axis=0), 1), correlations, shapes, follows)


def _follows_covariates(null: NullModel, columns: Array) -> Array:
    """By an F test of the null model's basis, and of any sets."""
    from scipy.special import fdtrc

    if null.design.covariates is None:
        return np.zeros(len(columns), bool)
    output = null.outputs[0]
    weights = output.roots**2 * null.design.weights
    centred = columns - (columns @ weights / weights.sum())[:, None]
    whole = centred**2 @ weights
    left = (output.left_of(columns) ** 2).sum(axis=1)
    if output.pooling is not None:
        whole = (output.whitened(centred) ** 2).sum(axis=1)
    fitted_df = max(1, columns.shape[1] - 1 - output.df)
    ratios = (whole - left) / fitted_df / np.maximum(left / max(output.df, 1), 1e-300)
    return fdtrc(fitted_df, max(output.df, 1), np.maximum(ratios, 0)) < _RELATED_LEVEL
