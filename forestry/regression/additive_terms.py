"""The terms of an additive regression on any number of variables. The response has no part in them.

A term that would set fewer than `FEWEST_ROWS` apart is left out: it tells little, and a saved model would tell of them.
"""

import numpy as np

from forestry.runtime.kernels import Array
from forestry.terms.additive import Indicators, Ramps

SLOPES, CURVES, FIRST_FACTOR = range(3)  # groups of terms, each with a penalty of its own
FEWEST_ROWS = 5
_FEW_LEVELS = 5  # so few cannot tell their own variance, and share that of the slopes
_MOST_LEVELS = 2_000  # of a factor; the rarer ones are predicted as new
_LEAST_WIDTH = 1e-300


def learn_ramps(variables: Array, values: Array, pieces: int) -> tuple[Ramps, Array]:
    """A slope for each number, a linear spline of so many pieces, and a mark for being missing; with their groups.

    A slope goes on for half an interquartile range beyond the values. Every knot lies between two values, or is
    shared by two rows, so that a model holds nobody's own.
    """
    ordered = np.sort(np.where(np.isfinite(values), values, np.nan))
    last = np.count_nonzero(ordered == ordered, axis=1)[:, None] - 1

    def at(places: Array) -> Array:
        return np.take_along_axis(ordered, np.clip(places, 0, np.maximum(last, 0)), axis=1)

    below = (np.linspace(0, 1, pieces + 1) * (last - 1)).round().astype(int)
    knots = at(below) / 2 + at(below + 1) / 2
    lower = np.column_stack([knots[:, 0], knots[:, :-1]])
    upper = np.column_stack([knots[:, -1], knots[:, 1:]])
    is_kept = upper / 2 - lower / 2 > _LEAST_WIDTH
    is_kept &= (at(np.full_like(last, FEWEST_ROWS - 1)) < upper) & (at(last - (FEWEST_ROWS - 1)) > lower)
    is_kept[:, 1:] &= is_kept[:, 1:].sum(axis=1, keepdims=True) > 1  # one piece is the slope again
    reach = np.diff(at(last * np.array([1, 3]) // 4) / 2)[:, 0]
    lower[:, 0] -= reach
    upper[:, 0] += reach
    owners, places = np.nonzero(is_kept)

    incomplete = variables[_sets_enough_apart(np.isnan(values).sum(axis=1), values.shape[1])]
    marks = np.zeros(len(incomplete))
    ramps = Ramps(
        np.append(variables[owners], incomplete),
        np.append(lower[is_kept], marks),
        np.append(upper[is_kept], marks),
        np.append(np.full(len(owners), np.nan), marks + 1),
    )
    return ramps, np.append(np.where(places == 0, SLOPES, CURVES), np.full(len(incomplete), SLOPES))


def learn_indicators(variables: Array, codes: Array) -> tuple[Indicators, Array]:
    """One for each level, with their groups.

    A factor of many levels is a group of its own, which makes it a random effect. The largest come last.
    """
    sizes = codes.max(axis=1, initial=0) + 1
    starts = np.cumsum(sizes) - sizes
    counts = np.bincount((codes + starts[:, None]).ravel(), minlength=sizes.sum())
    cells = np.flatnonzero(_sets_enough_apart(counts, codes.shape[1]))
    owners = np.searchsorted(starts, cells, side="right") - 1

    cells = cells[np.lexsort((-counts[cells], owners))]
    ranks = np.arange(len(cells)) - np.searchsorted(owners, owners)
    is_whole = np.bincount(owners, counts[cells], len(variables)) == codes.shape[1]
    is_pair = is_whole & (np.bincount(owners, minlength=len(variables)) == 2)  # then one level says it all
    is_kept = (ranks < _MOST_LEVELS) & ((ranks > 0) | ~is_pair[owners])
    cells = cells[is_kept]
    owners = owners[is_kept]

    levels = np.bincount(owners, minlength=len(variables))
    largest_first = np.argsort(-levels, kind="stable")
    others = np.cumsum(levels[largest_first]) - levels.max(initial=0)  # a fit's time follows the cube of these
    is_own = (levels[largest_first] > _FEW_LEVELS) & (others <= _MOST_LEVELS // 4)
    groups = np.full(len(variables), SLOPES)
    groups[largest_first[is_own][::-1]] = FIRST_FACTOR + np.arange(is_own.sum())
    order = np.argsort(groups[owners], kind="stable")
    return Indicators(variables[owners], cells - starts[owners]).take(order), groups[owners[order]]


def _sets_enough_apart(counts: Array, rows: int) -> Array:
    return np.minimum(counts, rows - counts) >= FEWEST_ROWS
