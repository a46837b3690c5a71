"""How often the row that should score higher does: Harrell's C for survival, and the AUC for a class."""

from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array, kernel


class Ordering(NamedTuple):
    """A row should score above every row of lower rank, provided that it `leads`."""

    ranks: Array
    leads: Array  # 1.0 or 0.0
    weights: Array
    reach: Array = np.empty(0)  # if not empty: the highest rank that each row is compared with

    def take(self, rows: Array) -> "Ordering":
        reach = self.reach[rows] if len(self.reach) else self.reach
        return Ordering(self.ranks[rows], self.leads[rows], self.weights[rows], reach)

    def comparable(self, leaders: Array, others: Array) -> Array:
        """(leaders, others): should the one score above the other?"""
        ranks = self.ranks[leaders, None]
        is_above = ranks > self.ranks[others]
        return is_above & (ranks <= self.reach[others]) if len(self.reach) else is_above


def count_pairs(ordering: Ordering, scores: Array) -> Array:
    """(2, rows): the weight of the rows that each is rightly ordered with, ties counting a half; and compared with."""
    if len(ordering.reach) == 0:
        return _count_all_pairs(ordering, scores)
    # A copy of each row, ranked at its reach and of opposite weight, cancels the pairs beyond that.
    with_copies = Ordering(
        np.append(ordering.ranks, ordering.reach),
        np.append(ordering.leads, np.zeros(len(scores))),
        np.append(ordering.weights, -ordering.weights),
    )
    of_rows, of_copies = np.hsplit(_count_all_pairs(with_copies, np.tile(scores, 2)), 2)
    return of_rows - of_copies


def _count_all_pairs(ordering: Ordering, scores: Array) -> Array:
    order = np.argsort(ordering.ranks, kind="stable")
    ranks, leads, weights, _ = ordering.take(order)
    # Rounded, so that scores which differ only by the order of a sum still tie.
    places = np.unique(scores[order].round(12), return_inverse=True)[1] + 1
    as_leader = _count_below(ranks, places, weights) * leads
    as_follower = _count_below(-ranks[::-1], len(places) + 1 - places[::-1], (weights * leads)[::-1].copy())
    counts = np.empty((2, len(order)))
    counts[:, order] = as_leader + as_follower[:, ::-1]
    return counts


def _count_below(ranks: Array, places: Array, weights: Array) -> Array:
    counts = np.zeros((2, len(ranks)))
    _fill_counts(ranks, places, weights, np.zeros(len(ranks) + 1), counts)
    return counts


@kernel
def _fill_counts(ranks: Array, places: Array, weights: Array, fenwick: Array, counts: Array) -> None:
    """`fenwick` sums, by the place of their score, the weights of the rows of lower rank."""
    entered = 0
    entered_weight = 0.0
    for i in range(len(places)):
        while ranks[entered] < ranks[i]:
            node = places[entered]
            while node < len(fenwick):
                fenwick[node] += weights[entered]
                node += node & -node
            entered_weight += weights[entered]
            entered += 1
        counts[1, i] = entered_weight
        for tie in range(2):
            node = places[i] - tie
            while node:
                counts[0, i] += fenwick[node] / 2
                node -= node & -node
