"""Refitting with one column permuted (Hapfelmeier and Ulm 2013), stopping early (Besag and Clifford 1991)."""

from dataclasses import replace

import numpy as np

from forestry.engine.streams import Purpose, generator
from forestry.forests.ensemble import Recipe
from forestry.runtime.tasks import run_refits
from forestry.statistics.significance.request import Request, Verdict

_MOST_REFITS = 500
_ENOUGH = 8  # exceedances


def column_test(request: Request) -> Verdict:
    recipe, seeds = request.forest.recipe, request.seeds(_MOST_REFITS)

    def test_one(variable: int) -> tuple[float, int]:
        def permute_column(recipe: Recipe, seed: int) -> Recipe:
            codes = recipe.predictors.codes.copy()
            codes[[variable]] = recipe.study.design.permuted(codes[[variable]], generator(seed, Purpose.SIGNIFICANCE))
            return replace(recipe, study=recipe.study.with_codes(codes))

        exceedances = 0
        for done, seed in enumerate(seeds, start=1):
            exceedances += int(request.refit(permute_column, seed)[variable] >= request.importance[variable])
            if exceedances == _ENOUGH:
                return _ENOUGH / done, done
        return (1 + exceedances) / (1 + len(seeds)), len(seeds)

    p_values, refits = np.array(
        list(run_refits(test_one, recipe.growth.variables.tolist(), recipe.threads, "Refitting"))
    ).T
    return Verdict(
        recipe.among_all(p_values, 1), 1 / (1 + len(seeds)), {"refits": recipe.among_all(refits).astype(int)}
    )
