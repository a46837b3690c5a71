"""Candidate rules: every node of small, boosted, unbiased trees (Friedman and Popescu's ISLE)."""

import math
from collections.abc import Iterator

import numpy as np

from forestry.engine.grower import grow_trees
from forestry.engine.records import Growth, Target, Trees
from forestry.engine.routing import add_predictions
from forestry.engine.sampling import subsampling
from forestry.runtime.kernels import Array
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.losses import Loss
from forestry.statistics.rules.terms import Rule

ROUNDS = 40
TREES_PER_ROUND = 6  # they share one set of residuals, which steps this small hardly change
LEARNING_RATE = 0.03
MEAN_LEAVES = 4
MAX_CONDITIONS = 3


def propose_rules(
    grid: Grid, variables: Array, y: Array, rows: Array, loss: Loss, rng: np.random.Generator
) -> list[Rule]:
    """Distinct rules, shortest first, learned from `rows` alone. `y` is (outputs, len(rows))."""
    predictors, size = grid.predictors, grid.predictors.codes.shape[1]
    sample = min(len(rows) / 2, 100 + 6 * math.sqrt(len(rows)) / min(1, 4 * _rarest_share(y, loss)))
    sampling = subsampling(rows, np.zeros(len(rows), int), sample / len(rows))
    mtry, min_leaf = min(len(variables), max(100, len(variables) // 10)), int(np.clip(sample / 8, 1, 7))
    link = np.repeat(loss.start(y)[:, None], len(rows), axis=1)
    target = Target(np.zeros(size), np.ones(size), 1)
    rules: dict[Rule, None] = {}
    for turn in range(max(ROUNDS, 10 * len(y))):
        output = turn % len(y)
        mean = loss.mean(link)[output]
        # With these weights and values, a leaf's mean is the Newton step.
        target.weights[rows] = weights = np.maximum(loss.variance(mean), 1e-3)
        target.values[rows] = (y[output] - mean) / weights
        leaves = 2 + int(rng.exponential(MEAN_LEAVES - 2))
        seeds = rng.integers(2**64, size=TREES_PER_ROUND, dtype=np.uint64)
        trees = grow_trees(
            predictors,
            target,
            sampling,
            Growth(variables, mtry, min_leaf, 2 * min_leaf, MAX_CONDITIONS, leaves),
            seeds,
        )
        steps = np.zeros((len(rows), 1))
        add_predictions(trees, predictors.codes, rows, steps)
        link[output] += LEARNING_RATE * steps[:, 0]
        rules |= dict.fromkeys(_node_rules(trees, grid))
    return sorted(rules, key=lambda rule: len(rule.conditions))


def _rarest_share(y: Array, loss: Loss) -> float:
    """For classes, p(1 - p) of the rarest: a sample must be larger to hold as much information."""
    return max(float(loss.variance(y.mean(axis=1)).min()), 1e-6)


def _node_rules(trees: Trees, grid: Grid) -> Iterator[Rule]:
    splits, starts = trees.splits.tolist(), trees.split_starts.tolist()
    for tree, list_start in enumerate(trees.list_starts[:-1].tolist()):
        paths = {0: Rule(())}
        for node, (variable, test, left, right) in enumerate(splits[starts[tree] : starts[tree + 1]]):
            on_left, on_right = grid.sides(variable, test, trees.level_lists[list_start:])
            for child, condition in ((right, on_right), (left, on_left)):
                paths[child] = paths[node].narrowed(condition)
                yield paths[child]
