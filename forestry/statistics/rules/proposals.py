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
from forestry.responses.losses import Loss
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import stop_if_abandoned
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.problem import Problem, Settings
from forestry.statistics.rules.terms import Levels, Rule

_TREES_PER_ROUND = 6  # they share one set of residuals, which such small steps hardly change


def propose_rules(problem: Problem, grid: Grid, rows: Array, loss: Loss, rng: np.random.Generator) -> list[Rule]:
    """Distinct rules, plainest first, learned from `rows` alone. `loss` is bound to those rows."""
    settings = problem.settings
    batches = _boost(problem, rows, loss, rng) if problem.forest is None else [_regrow(problem.forest, rows, settings)]
    rules = {rule: None for trees in batches for rule in _node_rules(trees, grid, settings)}
    return [] if settings.terms == "linear" else sorted(rules, key=_reading_effort)


def _reading_effort(rule: Rule) -> tuple[int, int]:
    """A rule that names its levels is plainer than its opposite, which says NOT IN."""
    return len(rule.conditions), sum(isinstance(own, Levels) and own.by_exclusion for own in rule.conditions)


def _regrow(forest: Ensemble, rows: Array, settings: Settings) -> Trees:
    count = min(forest.recipe.trees, math.ceil(settings.candidates / (2 ** (settings.max_conditions + 1) - 2)))
    if len(rows) == forest.codes.shape[1]:
        return forest.trees.part(slice(0, count))
    growth = forest.recipe.growth._replace(max_depth=min(forest.recipe.growth.max_depth, settings.max_conditions))
    return replace(forest.recipe.on_rows(rows), trees=count, growth=growth, threads=1).grow(forest.seed).trees


def _boost(problem: Problem, rows: Array, loss: Loss, rng: np.random.Generator) -> Iterator[Trees]:
    settings, predictors, variables = problem.settings, problem.study.predictors, problem.variables
    link = np.repeat(loss.start()[:, None], len(rows), axis=1)
    # A rare class or event makes a row tell less, so that more rows are needed.
    information = min(1, max(1e-6, 4 * loss.curvature(loss.mean(link)).mean(axis=1).min()))
    share = settings.sample_share or min(0.5, (100 + 6 * math.sqrt(len(rows)) / information) / len(rows))
    sampling = plan_sampling(rows, np.arange(len(rows)), np.zeros(len(rows), np.uint16), share)
    mtry, min_leaf = min(len(variables), max(100, len(variables) // 10)), int(np.clip(share * len(rows) / 8, 1, 7))
    target = number_target(np.zeros(len(problem.study)), np.ones(len(problem.study)))
    rounds = math.ceil(settings.candidates / (2 * (settings.mean_leaves - 1) * _TREES_PER_ROUND))
    for turn in range(max(rounds, rounds * len(link) // 4)):
        stop_if_abandoned()
        loss.adapt(link)
        output, mean = turn % len(link), loss.mean(link)
        curvature = loss.curvature(mean)[output]
        curvature = np.maximum(curvature, 1e-2 * curvature.mean() + 1e-9)
        # With these weights and values, a leaf's mean is the Newton step.
        target.weights[rows], target.values[rows] = loss.weights * curvature, loss.residuals(mean)[output] / curvature
        leaves = 2 + int(rng.exponential(settings.mean_leaves - 2))
        growth = Growth(variables, mtry, min_leaf, 2 * min_leaf, settings.max_conditions, leaves)
        seeds = rng.integers(2**64, size=_TREES_PER_ROUND, dtype=np.uint64)
        trees = grow_trees(Job(predictors, target, growth), sampling, seeds)
        steps = np.zeros((predictors.codes.shape[1], 1))
        add_predictions(trees, predictors.codes, sampling.rows, steps)
        link[output] += min(settings.learning_rate, 1 / _TREES_PER_ROUND) * steps[rows, 0]
        yield trees


def _node_rules(trees: Trees, grid: Grid, settings: Settings) -> Iterator[Rule]:
    starts = trees.split_starts.tolist()
    for tree, list_start in enumerate(trees.list_starts[:-1].tolist()):
        waiting = [(0, Rule(()), 1)] if starts[tree + 1] > starts[tree] else []
        for node, path, depth in waiting:
            variable, test, left, right = trees.splits[starts[tree] + node].tolist()
            on_left, on_right = grid.sides(variable, test, trees.level_lists[list_start:])
            for child, rule in ((right, path.narrowed(on_right)), (left, path.narrowed(on_left))):
                goes_on = child >= 0 and depth < settings.max_conditions
                if goes_on:
                    waiting.append((child, rule, depth + 1))
                if not (goes_on and settings.terms == "leaves"):
                    yield rule
