"""Permutation within the cells that related variables' splits mark out (Debeer and Strobl 2020)."""

import numpy as np

from forestry.engine.anatomy import unit_uses
from forestry.engine.association import evidence
from forestry.engine.ensemble import Ensemble
from forestry.engine.perturbation import Perturbation, tree_streams
from forestry.engine.records import TEST, VARIABLE, Predictors, Trees
from forestry.engine.routing import Visits
from forestry.engine.splits import goes_right
from forestry.engine.streams import random_below
from forestry.runtime.kernels import Array, allocating_kernel, step
from forestry.statistics.importance.permutation import loss_rises

_RELATED = 1.645  # the normal quantile of p = 0.05
# Fewer rows miss even strong relations, and leave most cells with one row. Cells see no response, so in-bag rows can
# make up the number.
_FEWEST_ROWS = 300


def conditional_importance(forest: Ensemble) -> dict[str, Array]:
    """`permutable` is the share of the variable's trees in which a permutation could move it across a cut."""
    count, batches = len(forest.codes), []

    def within_cells(trees: Trees, visits: Visits) -> Perturbation:
        variables = trees.splits[:, VARIABLE].copy()
        uses = unit_uses(trees, variables)
        slots, moved = uses.slots[uses.of_split], np.zeros(len(uses.units))
        donors = np.empty((slots.max(initial=0) + 1, len(visits.rows)), np.uint32)
        used = uses.units, np.searchsorted(uses.trees, np.arange(len(trees.seeds) + 1)), slots
        _fill_donors(trees, forest.recipe.predictors, visits, used, donors, moved, tree_streams(trees.seeds, 0))
        batches.append((uses.units, moved))
        return Perturbation(variables, donors, slots, np.empty(0))

    rises = loss_rises(forest, within_cells)
    users, could_move = map(np.concatenate, zip(*batches, strict=True))
    moved = np.bincount(users, could_move, count)
    shares = np.divide(moved, rises.users, np.full(count, np.nan), where=rises.users > 0)
    return {"importance": rises.mean, "permutable": shares}


@allocating_kernel
def _fill_donors(
    trees: Trees,
    predictors: Predictors,
    visits: Visits,
    used: tuple[Array, Array, Array],
    donors: Array,
    moved: Array,
    streams: Array,
) -> None:
    all_variables, firsts, slots = used
    for tree in range(len(trees.seeds)):
        start, end = visits.starts[tree], visits.starts[tree + 1]
        rows, variables = visits.rows[start:end], all_variables[firsts[tree] : firsts[tree + 1]]
        if len(rows) == 0 or len(variables) == 0:
            continue
        rows = _topped_up(rows, predictors.codes.shape[1]) if len(rows) < _FEWEST_ROWS else rows
        # Codes that go the same way at all of the tree's splits on a variable share a bin.
        code_bins = np.zeros((len(variables), predictors.levels[variables].max() + 1), np.uint32)
        labels = np.empty(2 * max(code_bins.shape[1], len(rows)), np.int32)
        sides, level_lists = np.empty(code_bins.shape[1], np.uint32), trees.level_lists[trees.list_starts[tree] :]
        for split in range(trees.split_starts[tree], trees.split_starts[tree + 1]):
            own = code_bins[slots[split], : predictors.levels[variables[slots[split]]] + 1]
            for code in range(len(own)):
                sides[code] = 2 * own[code] + goes_right(trees.splits[split, TEST], code, level_lists)
            _renumber(sides[: len(own)], 2 * len(own), labels, own)
        bins, sizes = np.empty((len(variables), len(rows)), np.uint32), np.empty(len(variables), np.int64)
        for slot in range(len(variables)):
            for i in range(len(rows)):
                bins[slot, i] = code_bins[slot, predictors.codes[variables[slot], rows[i]]]
            sizes[slot] = _renumber(bins[slot], code_bins.shape[1], labels, bins[slot])

        related, shuffled = _find_related(bins, sizes), np.empty(len(rows), np.uint32)
        order, spare, counts = (
            np.empty(len(rows), np.uint32),
            np.empty(len(rows), np.uint32),
            np.empty(len(rows) + 1, np.uint32),
        )
        for slot in range(len(variables)):
            for i in range(len(rows)):
                order[i] = i
            others = np.flatnonzero(related[slot])
            for other in others:  # a radix sort, which leaves each cell's rows side by side
                _sort_by_bin(order, bins[other], counts[: sizes[other] + 1], spare)
                order, spare = spare, order
            moved[firsts[tree] + slot] = _shuffle_cells(order, bins, slot, others, rows, shuffled, streams[tree:])
            for i in range(end - start):
                donors[slot, start + i] = shuffled[i]


@allocating_kernel
def _topped_up(rows: Array, total: int) -> Array:
    """`rows`, then others at even steps."""
    is_other = np.ones(total, np.bool_)
    for row in rows:
        is_other[row] = False
    others, topped = np.flatnonzero(is_other), np.empty(min(total, _FEWEST_ROWS), np.uint32)
    for i in range(len(topped)):
        topped[i] = rows[i] if i < len(rows) else others[(i - len(rows)) * len(others) // (len(topped) - len(rows))]
    return topped


@step
def _renumber(keys: Array, bound: int, labels: Array, out: Array) -> int:
    """Number the distinct keys from 0, and return how many there are."""
    for key in range(bound):
        labels[key] = -1
    count = 0
    for i in range(len(keys)):
        label = labels[keys[i]]
        out[i] = labels[keys[i]] = count if label < 0 else label
        count += label < 0
    return count


@allocating_kernel
def _find_related(bins: Array, sizes: Array) -> Array:
    """Pearson's chi-square test of every pair of binned variables."""
    variables, rows = bins.shape
    width = np.uint64(sizes.max())
    inverses, table = np.zeros((variables, sizes.max())), np.zeros(width * width, np.int32)
    for slot in range(variables):
        for i in range(rows):
            inverses[slot, bins[slot, i]] += 1
    inverses = 1 / inverses
    related = np.zeros((variables, variables), np.bool_)
    for one in range(variables):
        for other in range(one):
            df, total = float((sizes[one] - 1) * (sizes[other] - 1)), 0.0
            if df == 0:
                continue
            for i in range(rows):  # a count's square is the sum of the odd numbers up to it
                a, b = bins[one, i], bins[other, i]
                total += (2 * table[a * width + b] + 1) * inverses[one, a] * inverses[other, b]
                table[a * width + b] += 1
            if sizes[one] * sizes[other] < rows:
                for a in range(sizes[one]):
                    for b in range(sizes[other]):
                        table[np.uint64(a) * width + np.uint64(b)] = 0
            else:
                for i in range(rows):
                    table[bins[one, i] * width + bins[other, i]] = 0
            statistic = rows * (total - 1)
            related[one, other] = related[other, one] = statistic > df and evidence(statistic, df) > _RELATED
    return related


@step
def _sort_by_bin(order: Array, bins: Array, places: Array, out: Array) -> None:
    for i in range(len(places)):
        places[i] = 0
    for i in range(len(order)):
        places[bins[i] + np.uint32(1)] += 1
    for i in range(1, len(places)):
        places[i] += places[i - 1]
    for i in range(len(order)):
        own = bins[order[i]]
        out[places[own]] = order[i]
        places[own] += 1


@step
def _shuffle_cells(
    order: Array, bins: Array, slot: int, others: Array, rows: Array, donors: Array, stream: Array
) -> bool:
    """Fill `donors` by a shuffle within each cell. Returns whether some cell holds two of the variable's bins."""
    first, mixed = 0, False
    for i in range(len(order)):
        same_cell = True
        for other in others:
            same_cell &= bins[other, order[i]] == bins[other, order[first]]
        first = first if same_cell else i
        mixed |= bins[slot, order[i]] != bins[slot, order[first]]
        partner = order[np.uint64(first + random_below(stream, i - first + 1))]
        donors[order[i]] = donors[partner]
        donors[partner] = rows[order[i]]
    return mixed
