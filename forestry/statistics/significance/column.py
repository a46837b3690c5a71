"""Refitting with one column permuted (Hapfelmeier and Ulm 2013), stopping early (Hapfelmeier et al. 2023)."""

from functools import partial

import numpy as np

from forestry.runtime.tasks import run_refits
from forestry.statistics.significance.request import Request, Verdict, permute_variables

_REFITS = 500  # at most, unless adjustment calls for more
_ENOUGH = 8  # exceedances, which give a large p to within about a third


def column_test(request: Request) -> Verdict:
    recipe = request.forest.recipe
    seeds = request.seeds(max(_REFITS, request.draws_to_survive))

    def test_one(variable: int) -> tuple[float, int]:
        """Its p-value, and the refits that it took."""
        permute_column = partial(permute_variables, np.array([variable]))
        exceedances = 0
        for done, seed in enumerate(seeds, start=1):
            exceedances += int(request.refit(permute_column, seed)[variable] >= request.importance[variable])
            if exceedances == _ENOUGH:
                return _ENOUGH / done, done
        return (1 + exceedances) / (1 + len(seeds)), len(seeds)

    results = run_refits(test_one, recipe.growth.variables.tolist(), recipe.threads, "Refitting")
    p_values, refits = np.array(list(results)).T
    columns = {"refits": recipe.among_all(refits).astype(int)}
    return Verdict(recipe.among_all(p_values, 1), 1 / (1 + len(seeds)), columns)
