"""Curves that show how good the probabilities of an outcome are."""

from functools import partial
from typing import NamedTuple

import numpy as np

from forestry.metrics.estimate import Scale, mean_estimate
from forestry.metrics.intervals import interval
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.statistics.performance import Assessment
from forestry.study.design import Design

_CALIBRATION_GROUPS = 10
_MOST_PARTED = 0.05  # the share of the rows that a cut may part from identical rows
_LARGE_PATTERN = 0.15  # a share of the rows; on noise, parting a group of this size misleads more than pooling it
_PATTERN_VARIABLES = 100  # rows that agree in so many are alike


class Risks(NamedTuple):
    """An outcome and its predicted probability."""

    truth: Response
    outcomes: Array  # 1.0 or 0.0
    probabilities: Array
    design: Design
    patterns: Array | None = None  # out of bag: rows with equal predictors share a number


def risks_by_output(assessment: Assessment) -> list[Risks]:
    assessment = assessment.predicted()
    outcomes = assessment.truth.as_outputs(assessment.design.weights)
    patterns = None
    if assessment.forest is not None:
        variables = assessment.forest.recipe.growth.variables[:_PATTERN_VARIABLES]
        codes = assessment.forest.codes[variables][:, assessment.rows]
        multipliers = np.random.default_rng(0).integers(2**63, size=len(codes), dtype=np.uint64)
        patterns = np.unique(multipliers @ codes, return_inverse=True)[1]
    pairs = zip(outcomes.T, assessment.predictions.T, strict=True)
    return [Risks(assessment.truth, *pair, assessment.design, patterns) for pair in pairs]


def roc(risks: Risks) -> dict[str, Array]:
    cuts = _fair_cuts(risks)[::-1]
    thresholds = np.concatenate([[np.inf], cuts, [-np.inf]])
    false, true = _weight_above(risks, thresholds)
    return {
        "specificity": 1 - false / (false[-1] or np.nan),
        "sensitivity": true / (true[-1] or np.nan),
        "threshold": thresholds,
    }


def tertiles(risks: Risks) -> Array:
    """Each row's tertile of risk, from 0. A large group of identical rows stays whole, so there may be fewer."""
    values = risks.probabilities
    if risks.patterns is not None:
        sizes = np.bincount(risks.patterns)
        means = np.bincount(risks.patterns, values) / sizes
        values = np.where(sizes[risks.patterns] > _LARGE_PATTERN * len(values), means[risks.patterns], values)
    ordered = np.sort(values)
    cuts = np.flatnonzero(np.diff(ordered)) + 1  # as counts of the rows below
    nearest = [cuts[np.abs(cuts - share * len(values)).argmin()] for share in (1 / 3, 2 / 3) if len(cuts)]
    return np.searchsorted(np.unique(ordered[nearest]), values, side="right")


def _equal_groups(risks: Risks, count: int) -> Array:
    """Each row's group, from the lowest probabilities. There are fewer than `count` where many rows are alike."""
    cuts = _fair_cuts(risks)
    below = np.searchsorted(np.sort(risks.probabilities), cuts) / len(risks.probabilities)
    wanted = np.arange(1, count) / count
    edges = np.unique(cuts[np.abs(below - wanted[:, None]).argmin(axis=1)]) if len(cuts) else cuts
    return np.searchsorted(edges, risks.probabilities)


def calibration(risks: Risks, level: float) -> dict[str, Array]:
    return calibration_of(_equal_groups(risks, _CALIBRATION_GROUPS), risks, level)


def calibration_of(groups: Array, risks: Risks, level: float) -> dict[str, Array]:
    table = []
    for group in range(groups.max() + 1):
        rows = np.flatnonzero(groups == group)
        design = risks.design.take(rows)
        share = partial(mean_estimate, risks.outcomes[rows], scale=Scale.SHARE)
        observed = risks.truth.take(rows).measured(share, design.weights)
        predicted = mean_estimate(risks.probabilities[rows], design.weights, Scale.SHARE)
        table.append((predicted.value, observed.value, *interval(observed, design, level)))
    columns = dict(zip(("predicted", "observed", "lower", "upper"), np.array(table).T, strict=True))
    return columns | {"rows": np.bincount(groups)}


def net_benefit(risks: Risks, thresholds: Array) -> dict[str, Array]:
    """True positives minus false ones at the threshold's odds, as shares of all rows (Vickers and Elkin 2006)."""
    false, true = _weight_above(risks, np.append(thresholds, -np.inf)) / risks.design.weights.sum()
    odds = thresholds / (1 - thresholds)
    return {
        "threshold": thresholds,
        "net_benefit": true[:-1] - false[:-1] * odds,
        "net_benefit_all": true[-1] - false[-1] * odds,
    }


def _weight_above(risks: Risks, thresholds: Array) -> Array:
    """(2, thresholds): the weight above each threshold, of the rows without the outcome and of those with it."""
    order = np.argsort(-risks.probabilities)
    counts = np.searchsorted(-risks.probabilities[order], -thresholds)
    sides = np.array([1 - risks.outcomes, risks.outcomes]) * risks.truth.known_weights(risks.design.weights)
    return np.pad(np.cumsum(sides[:, order], axis=1), ((0, 0), (1, 0)))[:, counts]


def _fair_cuts(risks: Risks) -> Array:
    """Thresholds midway between neighbouring probabilities, ascending.

    Out of bag, rows with equal predictors differ only by their own outcome, and the wrong way round. So no cut may run
    through a large group of them.
    """
    distinct = np.unique(risks.probabilities.round(12))
    cuts = (distinct[:-1] + distinct[1:]) / 2
    if risks.patterns is None:
        return cuts
    sizes = np.bincount(risks.patterns)
    steps = np.searchsorted(cuts, risks.probabilities)
    first = np.full(len(sizes), len(cuts))
    last = np.zeros(len(sizes), int)
    np.minimum.at(first, risks.patterns, steps)
    np.maximum.at(last, risks.patterns, steps)
    parted = np.cumsum(np.bincount(first, sizes, len(distinct)) - np.bincount(last, sizes, len(distinct)))[:-1]
    return cuts[parted <= _MOST_PARTED * len(steps)]
