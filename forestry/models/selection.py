"""A fitted selection."""

import math
from dataclasses import dataclass, replace

import numpy as np

from forestry.forests.ensemble import Recipe
from forestry.models.forest import FittedForest, fit_forest
from forestry.models.forest_options import ForestOptions
from forestry.runtime.kernels import Array
from forestry.statistics.selection.choice import Choice, Criteria
from forestry.statistics.selection.methods import METHODS
from forestry.statistics.selection.procedure import Procedure
from forestry.study.study import Study
from forestry.study.training import Training, with_variables


@dataclass(frozen=True)
class SelectionOptions:
    method: str
    criteria: Criteria
    forest: ForestOptions

    def procedure(self, training: Training, threads: int) -> Procedure:
        choose = METHODS[self.method].choose
        return Procedure(
            training.study, training.varying, threads, choose, self.criteria, self._plan, self.forest.recipe
        )

    def _plan(self, study: Study, variables: Array, threads: int) -> Recipe:
        recipe = self.forest.recipe(study, variables, threads)
        if not (published_trees := METHODS[self.method].trees):
            return recipe
        mtry_for = recipe.mtry_for if self.forest.mtry else math.isqrt
        return replace(recipe, trees=self.forest.trees or published_trees, mtry_for=mtry_for).on_variables(variables)


@dataclass(frozen=True)
class FittedSelection:
    training: Training
    threads: int
    options: SelectionOptions
    choice: Choice
    forest: FittedForest | None  # on the selected variables, if any


def fit_selection(training: Training, options: SelectionOptions, threads: int) -> FittedSelection:
    if not METHODS[options.method].adjusts:
        training.design.refuse_covariates(f"method={options.method!r}", "method='significance' or 'backward'")
    METHODS[options.method].refuse_unsuited(training.study, training.varying)
    choice = options.procedure(training, threads).choose()
    forest = None
    if choice.selected.any():
        selected = with_variables(training, np.flatnonzero(choice.selected), threads)
        mtry = options.forest.mtry and min(options.forest.mtry, len(selected.names))
        forest_options = replace(options.forest, mtry=mtry)
        forest = fit_forest(selected, forest_options, options.criteria.seed, threads, is_selected=True)
    return FittedSelection(training, threads, options, choice, forest)
