"""The columns that the lasso chooses among: rules packed as bits, then slopes.

They cover all rows, so that the folds can share them, but each fold learns from its training rows alone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array, kernel, step
from forestry.terms.linear_predictor import Term
from forestry.terms.rules import Columns, Rule
from forestry.terms.slopes import Linear

_LEAST_SPREAD = 0.3  # of a rule that a tenth of the rows meet; a rarer one is no cheaper


class Slopes(NamedTuple):
    terms: list[Linear]
    columns: Array  # (terms, rows) float32: (term - its fill) x scale
    scales: Array


def scaled_slopes(terms: list[Linear], columns: Columns, rows: int) -> Slopes:
    scaled = np.zeros((len(terms), rows), np.float32)
    scales = np.zeros(len(terms))
    for place, term in enumerate(terms):
        centred = term.values(columns) - term.fill
        if spread := np.sqrt(centred @ centred / rows):
            scales[place] = 1 / spread
            scaled[place] = centred * scales[place]
    return Slopes(terms, scaled, scales)


@dataclass(frozen=True)
class Candidates:
    rules: list[Rule]
    bits: Array  # (rows / 8, rules) uint8; an even number of bytes
    slopes: Slopes
    training: Array  # (rows,) bool
    # For every term:
    means: Array  # column = (term - mean) x scale
    prices: Array

    @cached_property
    def terms(self) -> list[Term]:
        return [*self.rules, *self.slopes.terms]

    @cached_property
    def scales(self) -> Array:
        return np.append(np.ones(len(self.rules)), self.slopes.scales)

    @cached_property
    def spreads(self) -> Array:
        """Each column's standard deviation."""
        shares = self.means[: len(self.rules)]
        return np.append(np.sqrt(shares * (1 - shares)), np.ones(len(self.means) - len(self.rules)))

    @cached_property
    def penalties(self) -> Array:
        """In the lasso."""
        least = self.prices.min(initial=np.inf)
        return np.maximum(self.spreads, _LEAST_SPREAD) * self.prices / np.sqrt(least)

    def columns(self, chosen: Array, rows: Array) -> Array:
        """(chosen, rows): the chosen terms' columns, where `rows` is a mask. The term -1 is an intercept."""
        dense = np.empty((len(chosen), np.count_nonzero(rows)))
        _fill_columns(self.bits, self.slopes.columns, self.means, chosen, np.flatnonzero(rows), dense)
        return dense

    def products(self, residuals: Array) -> Array:
        """(outputs, terms): the mean product of each row of `residuals` with each column, over the training rows."""
        padded = np.zeros((len(residuals), 8 * len(self.bits)))
        on_all_rows = padded[:, : len(self.training)]
        on_all_rows[:, self.training] = residuals - residuals.mean(axis=1, keepdims=True)
        sums = np.zeros((len(residuals), len(self.means)))
        _sum_within_rules(self.bits, padded, sums, np.zeros((2, 256)))
        sums[:, len(self.rules) :] = on_all_rows.astype(np.float32) @ self.slopes.columns.T
        return sums / residuals.shape[1]


@kernel
def _fill_columns(bits: Array, slopes: Array, means: Array, chosen: Array, rows: Array, dense: Array) -> None:
    rules = bits.shape[1]
    for place, term in enumerate(chosen):
        for position, row in enumerate(rows):
            if term < 0:
                dense[place, position] = 1
            elif term < rules:
                dense[place, position] = (bits[row >> 3, term] >> (row & 7) & 1) - means[term]
            else:
                dense[place, position] = slopes[term - rules, row]


@kernel
def _sum_within_rules(bits: Array, values: Array, sums: Array, subset_sums: Array) -> None:
    """Tabulate the sum of every subset of eight rows once, then look each rule's subset up."""
    first, second = subset_sums[0], subset_sums[1]
    for output in range(len(values)):
        totals = sums[output]
        for byte in range(0, len(bits), 2):
            _tabulate(values[output, 8 * byte :], first)
            _tabulate(values[output, 8 * (byte + 1) :], second)
            low, high = bits[byte], bits[byte + 1]
            for rule in range(len(low)):
                totals[rule] += first[low[rule]] + second[high[rule]]


@step
def _tabulate(values: Array, subset_sums: Array) -> None:
    for bit in range(8):
        with_bit = subset_sums[1 << bit :]
        for subset in range(1 << bit):
            with_bit[subset] = subset_sums[subset] + values[bit]
