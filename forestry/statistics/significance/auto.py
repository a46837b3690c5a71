"""The default test: is the variable related to the response, alone or together with others?"""

from typing import NamedTuple

import numpy as np

from forestry.engine.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.statistics.significance.association import association_test
from forestry.statistics.significance.reliance import reliance_test

# The level is shared out between the two tests (weighted Bonferroni). Weak effects show in the first.
_ASSOCIATION_SHARE = 0.9


class TestResult(NamedTuple):
    p_values: Array
    smallest_p: float  # the test's resolution


def auto_test(forest: Ensemble, importance: Array, family_wise: bool, seed: int) -> TestResult:
    """Null: the variable is independent of the response and of the other predictors."""
    alone, resolution = association_test(forest, family_wise, seed)
    together = reliance_test(forest, importance, seed)
    combined = np.minimum(alone / _ASSOCIATION_SHARE, together / (1 - _ASSOCIATION_SHARE))
    smallest = resolution / _ASSOCIATION_SHARE
    return TestResult(np.clip(combined, smallest, 1), smallest)
