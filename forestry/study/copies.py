"""Rows that are copies of one another, as oversampling, a bootstrap or a careless join leaves them.

A tree that has seen one copy knows the response of the others, so copies must be one unit. But rows also tie by
chance, where columns have few values. So each distinct row, or pattern, gets the number of other rows that chance
would make equal to it. That is the larger of two estimates: from the columns' shares as if they were independent, and
from near misses, which count in whatever way the columns go together.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.runtime.tasks import BLOCK_CELLS, blocks
from forestry.study.roles import FEWEST_CLUSTERS

_PROBED_COLUMNS = 64  # enough to tell most rows apart, and to find a column that is nearly free of the rest
_CHANCE_SHARE = 0.25  # of the ties taken for copies. Joining a tie costs little, and missing a copy leaks.
_LEVEL = 1e-4  # the share of frames without copies in which some are found
_FEWEST_CATEGORY_PATTERNS = 30  # fewer, without a measurement, are the cells of a table
_RARITY_CLASSES = 4  # of patterns, each with its own rate of near misses
_LARGEST_ODDS = 20  # so that one near miss in an almost constant column does not explain every tie
_FEW_COLUMNS = 4  # with the response; among so few, a row that differs in one is not near
_TYPED_DIGITS = 4  # significant; a value with more was measured or computed, and seldom recurs
_HEAP = 0.1  # of the rows
_UNSEEN_ROWS = 0.001  # that have, by chance, such a value that no other row has


class Column(NamedTuple):
    """A column at full precision, where codes put several values in a bin."""

    ranks: Array  # equal for equal values, and 0 for missing
    is_unrounded: bool

    def take(self, rows: Array) -> "Column":
        return self._replace(ranks=self.ranks[rows])


def exact_columns(values: Array, codes: Array | None = None) -> list[Column]:
    """A `Column` for each of (columns, rows) floats. Their `codes` spare a search wherever each value has its own."""
    columns = []
    for place, column in enumerate(values):
        distinct = np.unique(column)
        distinct = distinct[~np.isnan(distinct)]
        if codes is not None and codes[place].max() == len(distinct):
            ranks = codes[place]
        else:
            ranks = np.where(np.isnan(column), 0, np.unique(column, return_inverse=True)[1] + 1).astype(np.uint32)
        columns.append(Column(ranks, is_unrounded=2 * int(_is_typed(distinct).sum()) < len(distinct)))
    return columns


def _is_typed(values: Array) -> Array:
    """Which values look typed in: whole, or of few digits but for the rounding of single precision."""
    is_whole = values == values.round()
    if is_whole.all():
        return is_whole
    with np.errstate(all="ignore"):
        digits = values / 10 ** (np.floor(np.log10(np.abs(values))) + 1 - _TYPED_DIGITS)
        return is_whole | (np.abs(digits - digits.round()) <= np.abs(digits) * np.finfo(np.float32).eps)


def may_have_copies(codes: Array, variables: Array) -> bool:
    """Do any rows tie in a few of the variables? A quick check before the full search."""
    keys = np.sort(_row_keys(codes[_probed(variables)]))
    return bool((keys[1:] == keys[:-1]).any())


def find_copies(codes: Array, exact: list[Column], response: Column, units: Array) -> Array:
    """For each row, the first row that it is a copy of, or else itself.

    The predictors are `codes`, (variables, rows), and `exact`. Equal rows of one unit need no explaining.
    """
    keys = _row_keys(codes, np.array([column.ranks for column in (*exact, response)]))
    _, firsts, patterns = np.unique(keys, return_index=True, return_inverse=True)
    counted = np.unique(patterns * len(units) + units, return_index=True)[1]  # a row for each pattern in each unit
    is_copied = _copied_patterns(
        codes[:, firsts],
        [column.take(firsts) for column in exact],
        response.take(firsts),
        keys[firsts],
        sizes=np.bincount(patterns[counted]),
    )
    return np.where(is_copied[patterns], firsts[patterns], np.arange(len(units)))


def _copied_patterns(codes: Array, exact: list[Column], response: Column, keys: Array, sizes: Array) -> Array:
    has_measurement = any(column.is_unrounded for column in (*exact, response))
    if sizes.max() == 1 or len(sizes) < (FEWEST_CLUSTERS if has_measurement else _FEWEST_CATEGORY_PATTERNS):
        return np.zeros(len(sizes), bool)
    # Rows in which everything is missing or at its lowest, such as those of the unexposed, are alike for that reason.
    is_blank = np.all([codes.max(axis=0, initial=0) <= 1, *(column.ranks <= 1 for column in exact)], axis=0)
    ties = np.where(is_blank, 0, sizes - 1)

    # The predictors may well determine a class or a count, so its share is no evidence.
    telling = [*exact, response] if response.is_unrounded else exact
    expected = sizes.sum() * np.exp(_log_chances(codes, telling, sizes))
    suspects = _unexplained(ties, expected, expected)
    if not suspects.any():
        return suspects

    typical, particular = _near_misses(codes, [*exact, response], keys, sizes, rarities=expected)
    expected = np.maximum(expected, typical)
    proven = _unexplained(ties, expected, np.maximum(expected, particular))
    # Where nearly all suspects are proven, the rest are merely near misses of each other.
    return suspects if proven.sum() >= (1 - _CHANCE_SHARE) * suspects.sum() else proven


def joined_units(units: Array, originals: Array) -> Array:
    """Units that share a copied row become one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = units.max() + 1
    links = coo_array((np.ones(len(units)), (units, units[originals])), shape=(count, count))
    return connected_components(links, directed=False)[1].astype(np.intp)[units]


def _probed(variables: Array) -> Array:
    return variables[:: -(-len(variables) // _PROBED_COLUMNS) or 1]


@lru_cache(8)
def _multipliers(count: int) -> Array:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _row_keys(*tables: Array) -> Array:
    """A hash of each row. It is a sum over the columns, so that one can be taken out again."""
    rows = tables[0].shape[1]
    keys = np.zeros(rows, np.uint64)
    multipliers = _multipliers(sum(map(len, tables)))
    for table in tables:
        for block in blocks(len(table), BLOCK_CELLS / rows):
            keys += (multipliers[block, None] * table[block]).sum(axis=0)
        multipliers = multipliers[len(table) :]
    return keys


def _log_chances(codes: Array, exact: list[Column], sizes: Array) -> Array:
    """The log probability of another row equalling each pattern, if the columns are independent."""
    log_chances = np.zeros(len(sizes))
    for block in blocks(len(codes), BLOCK_CELLS / len(sizes)):
        widths = codes[block].max(axis=1).astype(np.intp) + 1
        cells = codes[block] + (np.cumsum(widths) - widths)[:, None]
        shares = np.bincount(cells.ravel(), np.tile(sizes, len(cells))) / sizes.sum()
        log_chances += np.log(shares[cells]).sum(axis=0)
    return log_chances + sum(np.log(_shares(column, sizes)) for column in exact)


def _near_misses(codes: Array, exact: list[Column], keys: Array, sizes: Array, rarities: Array) -> tuple[Array, Array]:
    """The ties expected from rows that differ in one column: among patterns as rare as each, and for it alone.

    Such rows, times the odds of the pattern's value there, is right if the column is independent of the rest, and
    too few if it is not. So the largest estimate counts. The arguments have a value for each pattern.
    """
    rarity_classes = np.argsort(np.argsort(rarities, kind="stable")) * _RARITY_CLASSES // len(keys)
    multipliers = _multipliers(len(codes) + len(exact))
    columns = [(Column(codes[j], is_unrounded=False), multipliers[j]) for j in _probed(np.arange(len(codes)))]
    columns += zip(exact, multipliers[len(codes) :], strict=True)
    typical = np.zeros(_RARITY_CLASSES)
    particular = np.zeros(len(keys))
    near_rows = np.zeros(len(keys))
    for column, multiplier in columns:
        neighbourhoods = np.unique(keys - multiplier * column.ranks.astype(np.uint64), return_inverse=True)[1]
        other_patterns = np.bincount(neighbourhoods)[neighbourhoods] - 1
        other_rows = np.bincount(neighbourhoods, sizes)[neighbourhoods] - sizes
        shares = _shares(column, sizes)
        odds = shares / np.maximum(1 - shares, 1 / _LARGEST_ODDS)
        means = np.bincount(rarity_classes, other_patterns * odds) / np.bincount(rarity_classes)
        typical = np.maximum(typical, means)
        particular = np.maximum(particular, other_rows * odds)
        near_rows += other_rows
    if len(columns) > _FEW_COLUMNS:  # where all go together, a pattern may be as common as all its near misses
        particular = np.maximum(particular, near_rows)
    return typical[rarity_classes], particular


def _shares(column: Column, sizes: Array) -> Array:
    """For each pattern, the chance that another row has its value in this column."""
    sharing = np.bincount(column.ranks, sizes)[column.ranks]
    # A pattern's own rows are no sign that a measurement recurs, unless they are a heap, as at a limit of detection.
    is_measured = column.is_unrounded & (column.ranks > 0) & (sizes < _HEAP * sizes.sum())
    return np.where(is_measured, sharing - sizes + _UNSEEN_ROWS, sharing) / sizes.sum()


def _unexplained(ties: Array, expected: Array, expected_further: Array) -> Array:
    """Which patterns have more ties than chance gives, by Benjamini and Hochberg's rule.

    The tail is geometric, which is Poisson's with an uncertain mean. Ties after the first have a mean of their own.
    """
    from scipy.special import pdtrc

    further = (expected_further / (1 + expected_further)) ** np.maximum(ties - 1, 0)
    p_values = np.where(ties > 0, expected / (1 + expected) * further, 1)
    ascending = np.sort(p_values)
    found = np.arange(1, len(ties) + 1)
    by_chance = len(ties) * ascending
    passes = (by_chance <= _CHANCE_SHARE * found) & (pdtrc(found - 1, by_chance) <= _LEVEL)
    return p_values <= ascending[passes].max(initial=-1)
