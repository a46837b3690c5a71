"""How much each change of leaf raises its tree's out-of-bag loss."""

from collections.abc import Callable

import numpy as np

from forestry.engine.perturbation import Changes, shuffled
from forestry.engine.records import Target, Trees
from forestry.engine.routing import Visits
from forestry.runtime.kernels import Array, kernel, summing_step
from forestry.statistics.concordance import Ordering, orderings

# Returns each change's part of the rise in its tree's loss, and the number of trees that have a loss.
Scorer = Callable[[Target, Trees, Visits, Changes], tuple[Array, float]]

_BLOCK = 128  # rows are compared within random blocks of this size, which keeps concordance linear in the rows


def default_scorer(target: Target) -> Scorer:
    return concordance_falls if target.is_survival else squared_error_rises


def squared_errors(target: Target, leaves: Array, reached: Array, rows: Array) -> Array:
    """Of each row in the leaf that it reached. For many classes, half the sum, which is the same thing for two."""
    errors = np.empty(len(rows))
    _fill_errors(target.values, leaves, np.einsum("ij,ij->i", leaves, leaves), reached, rows, errors)
    return errors


@kernel
def _fill_errors(y: Array, leaves: Array, squares: Array, reached: Array, rows: Array, errors: Array) -> None:
    for i in range(len(rows)):
        leaf, value = np.uint32(reached[i]), y[rows[i]]
        if leaves.shape[1] == 1:
            errors[i] = (leaves[leaf, 0] - value) ** 2
        else:
            errors[i] = (squares[leaf] + 1) / 2 - leaves[leaf, np.uint32(value)]


def row_rises(target: Target, trees: Trees, visits: Visits, changes: Changes) -> Array:
    before = squared_errors(target, trees.leaves, visits.leaves, visits.rows).take(changes.visits)
    return squared_errors(target, trees.leaves, changes.leaves, visits.rows.take(changes.visits)) - before


def visit_shares(weights: Array, visits: Visits) -> tuple[Array, float]:
    """Each visit's share of its tree's total weight, and the number of trees that have any."""
    weights, sizes = weights.take(visits.rows), np.diff(visits.starts)
    totals = np.add.reduceat(np.append(weights, 0), visits.starts[:-1]) * (sizes > 0)
    return weights / np.repeat(np.where(totals > 0, totals, 1), sizes), float((totals > 0).sum())


def squared_error_rises(target: Target, trees: Trees, visits: Visits, changes: Changes) -> tuple[Array, float]:
    shares, scored = visit_shares(target.weights, visits)
    return row_rises(target, trees, visits, changes) * shares.take(changes.visits), scored


def concordance_falls(target: Target, trees: Trees, visits: Visits, changes: Changes) -> tuple[Array, float]:
    """The fall in the tree's C-index, or in its AUC; with many classes, the mean of one against the rest."""
    dealt = shuffled(np.arange(len(visits.rows), dtype=np.uint32), visits, trees.seeds, salt=2)
    places = np.empty(len(dealt), np.int64)
    places[dealt] = np.arange(len(dealt))
    tree_of = np.repeat(np.arange(len(trees.seeds)), np.diff(visits.starts))
    opens_block = (np.arange(len(dealt)) - visits.starts[tree_of]) % _BLOCK == 0
    block_starts, block_of = np.append(np.flatnonzero(opens_block), len(dealt)), np.cumsum(opens_block) - 1
    changed = places.take(changes.visits)
    cases = block_of.take(changed) << 32 | changes.units
    order = np.argsort(cases << 8 | (changed - block_starts.take(cases >> 32)))
    changed, cases, reached = changed[order], cases[order], changes.leaves[order]

    falls, scored = np.zeros(len(order)), 0.0
    for ordering, leaves in zip(orderings(target), trees.leaves.T, strict=True):
        gains, pairs, work = np.empty(len(order)), np.zeros(len(block_starts) - 1), np.empty(_BLOCK)
        dealt_ordering, scores = ordering.take(visits.rows[dealt]), leaves.take(visits.leaves[dealt])
        _fill_gains(dealt_ordering, scores, block_starts, (cases, changed, leaves.take(reached)), gains, pairs, work)
        tree_pairs = np.bincount(tree_of[block_starts[:-1]], pairs, len(trees.seeds))
        falls[order] -= gains / np.where(tree_pairs > 0, tree_pairs, 1)[tree_of[changed]] / target.outputs
        scored += (tree_pairs > 0).sum() / target.outputs
    return falls, scored


@kernel
def _fill_gains(
    ordering: Ordering,
    scores: Array,
    block_starts: Array,
    changes: tuple[Array, Array, Array],
    gains: Array,
    pairs: Array,
    current: Array,
) -> None:
    """Make the changes of one case, a block and a unit, one after another, so that their gains add up to its own."""
    cases, places, new_scores = changes
    change = 0
    for block in range(len(pairs)):
        start, end = block_starts[block], block_starts[block + 1]
        own = Ordering(ordering.ranks[start:end], ordering.leads[start:end], ordering.weights[start:end])
        for i in range(end - start):
            if own.leads[i]:
                pairs[block] += own.weights[i] * _weight_below(own, i)
        while change < len(cases) and cases[change] >> 32 == block:
            if change == 0 or cases[change] != cases[change - 1]:
                for i in range(end - start):
                    current[i] = scores[start + i]
            i = places[change] - start
            gains[change] = own.weights[i] * _gain(own, current, i, new_scores[change])
            current[i], change = new_scores[change], change + 1


@summing_step
def _weight_below(ordering: Ordering, i: int) -> float:
    total, rank = 0.0, ordering.ranks[i]
    for j in range(len(ordering.ranks)):
        total += ordering.weights[j] * (ordering.ranks[j] < rank)
    return total


@summing_step
def _gain(ordering: Ordering, scores: Array, i: int, new: float) -> float:
    """The weight of the pairs with row i that its new score puts right, less those that it puts wrong."""
    total, rank, lead, old = 0.0, ordering.ranks[i], ordering.leads[i], scores[i]
    low, high = min(old, new), max(old, new)
    for j in range(len(ordering.ranks)):
        other, other_rank, other_lead = scores[j], ordering.ranks[j], ordering.leads[j]
        wanted = (lead if rank > other_rank else 0.0) - (other_lead if other_rank > rank else 0.0)
        passed = (0.5 if (low < other) & (other <= high) else 0.0) + (0.5 if (low <= other) & (other < high) else 0.0)
        total += ordering.weights[j] * wanted * passed
    return total if new > old else -total
