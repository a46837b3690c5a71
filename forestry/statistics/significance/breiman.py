"""Breiman's z. Its standard error counts only the noise from tree to tree, so it is no valid test."""

import numpy as np

from forestry.statistics.importance.permutation import scaled_importance
from forestry.statistics.significance.request import SMALLEST_FITTED_P, Request, Verdict


def z_test(request: Request) -> Verdict:
    from scipy.special import ndtr

    z = scaled_importance(request.forest)["importance"]
    columns = {"z": z, "note": np.full(len(z), "not a valid test")}
    return Verdict(np.maximum(ndtr(-z), SMALLEST_FITTED_P), SMALLEST_FITTED_P, columns)
