"""What every test is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from forestry.engine.streams import Purpose, generator, spawn_seeds
from forestry.forests.ensemble import Ensemble, Recipe
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import run_refits
from forestry.statistics.importance.measures import Measure

Change = Callable[[Recipe, int], Recipe]  # of the forest's recipe and a seed

SMALLEST_FITTED_P = 1e-12  # no fitted distribution is trusted further into its tail
FEWEST_DRAWS = 20  # from the null, for a p to reach the customary level of 0.05


@dataclass(frozen=True)
class Request:
    forest: Ensemble
    measure: Measure
    importance: Array  # the forest's own, by that measure
    refits: int | None = None
    fitted_null: bool = False
    family_wise: bool = False
    by_max_t: bool = False
    groups: list[Array] | None = None  # of variables; the verdict is then on each group

    @property
    def draws_to_survive(self) -> int:
        """How many null scores a variable must beat for its p, alone, to survive adjustment."""
        return FEWEST_DRAWS * len(self.forest.recipe.growth.variables)

    def seeds(self, default_refits: int) -> list[int]:
        return spawn_seeds(self.forest.seed, Purpose.REFITS, self.refits or default_refits).tolist()

    def refit(self, change: Change, seed: int) -> Array:
        """The measure on a forest that repeats every step of the first, on changed data."""
        forest = change(replace(self.forest.recipe, threads=1), seed).grow(seed)
        return np.nan_to_num(self.measure.compute(forest)["importance"])

    def refit_each(self, change: Change, seeds: Sequence[int]) -> Array:
        """(seeds, variables): the measure in a refit for each seed."""
        threads = self.forest.recipe.threads
        return np.array(list(run_refits(partial(self.refit, change), seeds, threads, "Refitting")))


@dataclass(frozen=True)
class Verdict:
    p_values: Array
    smallest_p: Array | float  # the test's resolution
    columns: dict[str, Array] = field(default_factory=dict)
    null_scores: Array | None = None  # (refits, variables), where they share their permutations
    rows: Array | int | None = None  # that each test rests on, if missing values can leave any out


def permute_variables(variables: Array, recipe: Recipe, seed: int) -> Recipe:
    return replace(recipe, study=recipe.study.with_variables_permuted(variables, generator(seed, Purpose.SIGNIFICANCE)))


def permute_predictors(recipe: Recipe, seed: int) -> Recipe:
    """Permute all predictors together. That equals permuting the response, which here stays with its clusters."""
    return permute_variables(recipe.growth.variables, recipe, seed)


def pooled_p_values(scores: Array, null: Array) -> Array:
    """Each score's p-value among all the null scores. It counts as one of them, so that no p is 0."""
    at_least = null.size - np.searchsorted(np.sort(null, axis=None), scores)
    return (1 + at_least) / (1 + null.size)
