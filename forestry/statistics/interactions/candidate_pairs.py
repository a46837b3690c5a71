"""The pairs worth testing, and how many others each was picked from."""

import math

import numpy as np

from forestry.engine.anatomy import split_ancestry
from forestry.engine.records import VARIABLE, Trees
from forestry.regression.rank_scores import ordered_scores
from forestry.runtime.kernels import Array
from forestry.statistics.interactions.additive import Additive

Pair = tuple[int, int]  # the lower variable first

_FROM_TREES = 20
_FROM_SCAN = 10
_MOST_SCANNED = 2_000  # variables
_SCAN_CELLS = 2**24  # variables x rows
_SCANNED_OUTPUTS = 5


def pairs_in_trees(trees: Trees, predictors: int) -> list[Pair]:
    """The pairs most often split on one after the other. A split counts by the share of the rows at its depth."""
    depths, parents = split_ancestry(trees)
    variables = trees.splits[:, VARIABLE].astype(np.int64)
    are_predictors = np.maximum(variables, variables[parents]) < predictors
    children = np.flatnonzero((parents >= 0) & (variables != variables[parents]) & are_predictors)
    lower, upper = np.sort([variables[children], variables[parents[children]]], axis=0)
    keys, of_child = np.unique(lower << 32 | upper, return_inverse=True)
    counts = np.bincount(of_child, 0.5 ** depths[children])
    return [divmod(key, 2**32) for key in keys[np.argsort(-counts, kind="stable")[:_FROM_TREES]].tolist()]


def pairs_by_scan(model: Additive) -> list[Pair]:
    """The pairs whose product of trends stands out. Trees miss a pair if neither variable has an effect alone."""
    count = min(_MOST_SCANNED, max(2, _SCAN_CELLS // len(model.study)))
    variables = np.sort(model.variables[np.argsort(model.relevance[model.variables], kind="stable")[:count]])
    codes = model.study.predictors.codes[variables]
    trends = ordered_scores(codes)["trend"].columns(codes).astype(np.float32)
    squares = trends**2
    evidence = np.zeros((len(variables), len(variables)), np.float32)
    for output in model.null.outputs[:_SCANNED_OUTPUTS]:
        scores = output.residuals * output.roots * np.sqrt(output.design.weights)
        scores = (scores / (scores.std() or 1)).astype(np.float32)
        variances = (squares * scores**2) @ squares.T
        evidence = np.maximum(evidence, ((trends * scores) @ trends.T) ** 2 / np.maximum(variances, 1e-9))
    is_active = np.isin(variables, model.active).astype(np.int8)
    # The largest of m chi-squares is about 2 log m.
    margins = evidence - 2 * np.log(alternatives(model))[is_active[:, None] + is_active]
    ones, others = np.nonzero(np.triu(margins > 0, 1))
    best = np.argsort(-margins[ones, others], kind="stable")[:_FROM_SCAN]
    return list(zip(variables[ones[best]].tolist(), variables[others[best]].tolist(), strict=True))


def alternatives(model: Additive) -> Array:
    """The Bonferroni factors of a pair with no, one and two active variables. Over all pairs, the inverses sum to 1.

    The level is shared evenly among three families: all pairs, those with an active variable, and those with two. That
    is fair because a test of main effects is independent of the test of an interaction beside them (Dai et al. 2012).
    """
    every = max(1, math.comb(len(model.variables), 2))
    with_one = every - math.comb(len(model.variables) - len(model.active), 2)
    sizes = np.array([every, with_one, math.comb(len(model.active), 2)])
    shares = (sizes > 0) / np.count_nonzero(sizes)
    return 1 / np.cumsum(shares / np.maximum(sizes, 1))
