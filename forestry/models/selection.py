"""A fitted selection."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from forestry.forests import defaults
from forestry.forests.ensemble import Recipe
from forestry.models.forest import FittedForest, fit_forest
from forestry.models.forest_options import ForestOptions
from forestry.runtime.kernels import Array
from forestry.statistics.selection.choice import Choice, Criteria
from forestry.statistics.selection.methods import METHODS
from forestry.statistics.selection.validation import Procedure
from forestry.study.training import Training, with_variables


@dataclass(frozen=True)
class SelectionOptions:
    method: str
    criteria: Criteria
    forest: ForestOptions

    def procedure(self, training: Training, threads: int) -> Procedure:
        method = METHODS[self.method]
        final = recipe = self.forest.recipe(training.study, training.varying, threads)
        if method.trees:
            mtry_for = recipe.mtry_for if self.forest.mtry else math.isqrt
            recipe = replace(recipe, trees=self.forest.trees or method.trees, mtry_for=mtry_for)
        regrow = partial(_regrow, self.forest.trees, final.mtry_for)
        return Procedure(recipe.on_variables(training.varying), method.choose, self.criteria, regrow)


@dataclass(frozen=True)
class FittedSelection:
    training: Training
    threads: int
    options: SelectionOptions
    choice: Choice
    forest: FittedForest | None  # on the selected variables, if any


def fit_selection(training: Training, options: SelectionOptions, threads: int) -> FittedSelection:
    procedure = options.procedure(training, threads)
    choice = procedure.method(procedure.recipe, options.criteria)
    forest = None
    if choice.selected.any():
        selected = with_variables(training, np.flatnonzero(choice.selected), threads)
        mtry = options.forest.mtry and min(options.forest.mtry, len(selected.names))
        forest_options = replace(options.forest, mtry=mtry)
        forest = fit_forest(selected, forest_options, options.criteria.seed, threads, is_selected=True)
    return FittedSelection(training, threads, options, choice, forest)


def _regrow(trees: int | None, mtry_for: Callable[[int], int], training: Recipe, variables: Array) -> Recipe:
    trees = trees or defaults.default_trees(len(training.study), len(variables))
    return replace(training, trees=trees, mtry_for=mtry_for).on_variables(variables)
