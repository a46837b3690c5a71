"""Candidate rules: the nodes of small, boosted, unbiased trees (Friedman and Popescu's ISLE), or of a forest."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from forestry.engine.growing.grower import grow_trees
from forestry.engine.records import Growth, Job, Trees, number_target
from forestry.engine.routing import add_predictions
from forestry.engine.sampling import plan_sampling
from forestry.forests.ensemble import Ensemble
from forestry.regression.families import Family
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import stop_if_abandoned
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.problem import Problem, Settings
from forestry.terms.rules import Rule

_MOST_SAMPLED = 5_000  # rows of a common class
_GOLDEN = 0.618034  # its multiples spread evenly, however few are taken
_LARGEST_MIN_LEAF = 7  # as in ctree


def propose_rules(problem: Problem, grid: Grid, rows: Array, family: Family, rng: np.random.Generator) -> list[Rule]:
    """Distinct rules, learned from `rows` alone. `family` is bound to those rows."""
    settings = problem.settings
    if problem.forest is None:
        batches = list(_boost(problem, rows, family, rng))
    else:
        batches = [_regrow(problem.forest, rows, problem.candidates, settings)]
    return list(dict.fromkeys(rule for trees in batches for rule in node_rules(trees, grid, settings)))


def _regrow(forest: Ensemble, rows: Array, candidates: int, settings: Settings) -> Trees:
    rules_per_tree = 2 ** (settings.max_conditions + 1) - 2
    count = min(forest.recipe.trees, math.ceil(candidates / rules_per_tree))
    if len(rows) == forest.codes.shape[1]:
        return forest.trees.part(slice(0, count))
    growth = forest.recipe.growth._replace(max_depth=min(forest.recipe.growth.max_depth, settings.max_conditions))
    return replace(forest.recipe.on_rows(rows), trees=count, growth=growth, threads=1).grow(forest.seed).trees


def _boost(problem: Problem, rows: Array, family: Family, rng: np.random.Generator) -> Iterator[Trees]:
    settings = problem.settings
    predictors = problem.study.predictors
    link = family.constant_link()
    share = settings.sample_share or _sample_share(family, link)
    sampling = plan_sampling(rows, np.arange(len(rows)), np.zeros(len(rows), np.uint16), share)
    variables = problem.split_variables
    mtry = min(len(variables), max(100, len(variables) // 10))
    min_leaf = int(np.clip(share * len(rows) / 16, 1, _LARGEST_MIN_LEAF))
    target = number_target(np.zeros(len(problem.study)), np.ones(len(problem.study)))
    for turn, leaves in enumerate(_leaf_counts(problem.candidates, settings.mean_leaves, len(link))):
        stop_if_abandoned()
        output = turn % len(link)
        if output == 0:
            family.adapt(link)
            mean = family.mean(link)
            residuals = family.residuals(mean)
            working_weights = family.working_weights(mean)
        floored = np.maximum(working_weights[output], 1e-2 * working_weights[output].mean() + 1e-9)
        # With these weights and values, a leaf's mean is the Newton step.
        target.weights[rows] = family.weights * floored
        target.values[rows] = residuals[output] / floored
        growth = Growth(variables, mtry, min_leaf, 2 * min_leaf, settings.max_conditions, leaves)
        tree = grow_trees(Job(predictors, target, growth), sampling, rng.integers(2**64, size=1, dtype=np.uint64))
        steps = np.zeros((len(problem.study), 1))
        add_predictions(tree, predictors.codes, sampling.rows, steps)
        link[output] += settings.learning_rate * steps[rows, 0]
        yield tree


def _sample_share(family: Family, link: Array) -> float:
    """All rows, so that chance has no part, unless they are many. A rare class makes a row tell less."""
    information = np.clip(4 * family.working_weights(family.mean(link)).mean(axis=1).min(), 1e-6, 1)
    return min(1, _MOST_SAMPLED / information / link.shape[1])


def _leaf_counts(candidates: int, mean_leaves: float, outputs: int) -> list[int]:
    """Each tree's size: two plus an exponential, at evenly spread quantiles. A tree serves one output."""
    trees = outputs * math.ceil(candidates / (2 * (mean_leaves - 1)) / math.sqrt(outputs))
    quantiles = (0.8 + _GOLDEN * np.arange(trees)) % 1
    return (2 - (mean_leaves - 2) * np.log1p(-quantiles)).astype(int).tolist()


def node_rules(trees: Trees, grid: Grid, settings: Settings) -> Iterator[Rule]:
    starts = trees.split_starts.tolist()
    splits = trees.splits.tolist()
    leaves_only = settings.terms == "leaves"
    for tree, list_start in enumerate(trees.list_starts[:-1].tolist()):
        level_lists = trees.level_lists[list_start:]
        waiting = [(0, Rule(()), 1)] if starts[tree + 1] > starts[tree] else []
        for node, path, depth in waiting:
            variable, test, left, right = splits[starts[tree] + node]
            if variable >= len(grid.predictors.levels):  # a covariate, which no rule names
                continue
            on_left, on_right = grid.sides(variable, test, level_lists)
            for child, rule in ((right, path.narrowed(on_right)), (left, path.narrowed(on_left))):
                goes_on = child >= 0 and depth < settings.max_conditions
                if goes_on:
                    waiting.append((child, rule, depth + 1))
                if not (goes_on and leaves_only):
                    yield rule
