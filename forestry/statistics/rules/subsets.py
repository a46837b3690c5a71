"""The few columns that fit best: forward selection with swaps, on a quadratic loss."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array, kernel, step

_ALIASED = 1e-6  # a column with less than this share of its variance left is a sum of those chosen


class _Search(NamedTuple):
    """Goodnight's (1979) sweep table, with the scores as its last row and column.

    Between chosen columns it holds minus their inverse Hessian, and between the others what those leave unexplained.
    """

    table: Array
    chosen: Array
    fixed: Array
    floors: Array  # the least that may be left unexplained of a column that enters
    costs: Array
    rivals: Array  # (columns, columns) bool: may not both be chosen
    chosen_rivals: Array  # how many each column has


def best_subsets(
    hessian: Array, scores: Array, fixed: Array, costs: Array, rivals: Array
) -> Iterator[tuple[Array, Array]]:
    """For each size from 0: which columns are kept beside the `fixed`, and all columns' coefficients.

    A subset seeks the least `b' hessian b - 2 b' scores` over its coefficients b, plus its columns' `costs`.
    """
    count = len(scores)
    floors = _ALIASED * hessian.diagonal() + 1e-14
    table = np.zeros((count + 1, count + 1))
    table[:count, :count] = hessian + np.diag(floors / 100)
    table[count, :count] = table[:count, count] = scores
    search = _Search(table, np.zeros(count, bool), fixed, floors, costs, rivals, np.zeros(count, np.int64))
    for size in range(count):
        _grow_to(search, size)
        if np.count_nonzero(search.chosen & ~fixed) < size:
            return
        yield search.chosen | fixed, np.where(search.chosen, table[count, :count], 0)


@kernel
def _grow_to(search: _Search, size: int) -> None:
    count = len(search.chosen)
    for column in range(count):
        if search.fixed[column] and not search.chosen[column] and search.table[column, column] > search.floors[column]:
            _sweep(search, column)
        size -= search.chosen[column] and not search.fixed[column]
    for _ in range(size):
        entering = _best_addition(search)
        if entering >= 0:
            _sweep(search, entering)
    for _ in range(count):
        leaving, entering = _best_swap(search)
        if entering < 0:
            break
        _sweep(search, leaving)
        _sweep(search, entering)


@step
def _best_addition(search: _Search) -> int:
    table = search.table
    best = -1
    best_gain = -np.inf
    for column in range(len(search.chosen)):
        is_free = not (search.chosen[column] or search.fixed[column] or search.chosen_rivals[column] > 0)
        if is_free and table[column, column] > search.floors[column]:
            gain = table[-1, column] ** 2 / table[column, column] - search.costs[column]
            if gain > best_gain:
                best = column
                best_gain = gain
    return best


@step
def _best_swap(search: _Search) -> tuple[int, int]:
    table = search.table
    best = (-1, -1)
    best_gain = 1e-10
    for leaving in range(len(search.chosen)):
        if not search.chosen[leaving] or search.fixed[leaving]:
            continue
        variance = -table[leaving, leaving]
        lost = table[-1, leaving] ** 2 / variance - search.costs[leaving]
        for entering in range(len(search.chosen)):
            unexplained = table[entering, entering] + table[leaving, entering] ** 2 / variance
            if search.chosen[entering] or search.fixed[entering] or unexplained <= search.floors[entering]:
                continue
            if search.chosen_rivals[entering] > search.rivals[leaving, entering]:
                continue
            score = table[-1, entering] + table[leaving, entering] * table[-1, leaving] / variance
            gain = score**2 / unexplained - search.costs[entering] - lost
            if gain > best_gain:
                best = (leaving, entering)
                best_gain = gain
    return best


@step
def _sweep(search: _Search, column: int) -> None:
    """The sweep operator: take the column into the regression, or out again."""
    pivot_row = search.table[column]
    pivot = pivot_row[column]
    sign = -1.0 if search.chosen[column] else 1.0
    for other, row in enumerate(search.table):
        if other != column:
            factor = row[column] / pivot
            for place in range(len(row)):
                row[place] -= factor * pivot_row[place]
            row[column] = sign * factor
    for place in range(len(pivot_row)):
        pivot_row[place] *= sign / pivot
    pivot_row[column] = -1 / pivot
    for other in range(len(search.chosen)):
        search.chosen_rivals[other] += int(sign) * search.rivals[column, other]
    search.chosen[column] = not search.chosen[column]
