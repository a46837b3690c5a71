"""How often the row that should score higher does: Harrell's C for survival, and the AUC for a class."""

from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array, kernel


class Ordering(NamedTuple):
    """A row should score above every row of lower rank, provided that it `leads`."""

    ranks: Array
    leads: Array  # 1.0 or 0.0
    weights: Array

    def take(self, rows: Array) -> "Ordering":
        return Ordering(*(array[rows] for array in self))


def concordance(ordering: Ordering, scores: Array) -> float:
    """Equal scores count a half. NaN if no pair can be compared."""
    order = np.argsort(ordering.ranks, kind="stable")
    # Rounded, so that scores which differ only by the order of a sum still tie.
    places = np.unique(scores[order].round(12), return_inverse=True)[1] + 1
    agreeing, pairs = _count_pairs(ordering.take(order), places, np.zeros(len(scores) + 1))
    return agreeing / pairs if pairs else np.nan


@kernel
def _count_pairs(ordering: Ordering, places: Array, fenwick: Array) -> tuple[float, float]:
    """`fenwick` sums, by the place of their score, the weights of the rows of lower rank."""
    agreeing = pairs = entered_weight = 0.0
    entered = 0
    for i in range(len(places)):
        while ordering.ranks[entered] < ordering.ranks[i]:
            node = places[entered]
            while node < len(fenwick):
                fenwick[node] += ordering.weights[entered]
                node += node & -node
            entered, entered_weight = entered + 1, entered_weight + ordering.weights[entered]
        weight = ordering.weights[i] * ordering.leads[i]
        pairs += weight * entered_weight
        for tie in range(2):
            node = places[i] - tie
            while node:
                agreeing += weight * fenwick[node] / 2
                node -= node & -node
    return agreeing, pairs
