"""The default test: is the variable related to the response, alone or together with others?"""

import numpy as np

from forestry.statistics.significance.association import association_test
from forestry.statistics.significance.replication import replication_test
from forestry.statistics.significance.request import Request, Verdict

# The level is shared out between the two tests (weighted Bonferroni). Weak effects show in the first.
_ASSOCIATION_SHARE = 0.9


def auto_test(request: Request) -> Verdict:
    forest = request.forest
    alone, resolution = association_test(forest.recipe, request.family_wise, forest.seed)
    together = replication_test(forest, request.importance)
    combined = np.minimum(alone / _ASSOCIATION_SHARE, together / (1 - _ASSOCIATION_SHARE))
    smallest = resolution / _ASSOCIATION_SHARE
    return Verdict(np.clip(combined, smallest, 1), smallest)
