"""The columns that the lasso chooses among: rules packed as bits, then linear terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from forestry.runtime.kernels import Array, kernel, step
from forestry.runtime.tasks import blocks
from forestry.runtime.vectors import WIDTH, load, padded_zeros, store
from forestry.statistics.rules.terms import Columns, Condition, Levels, Linear, Rule, Term

_LINEAR_SPREAD = 0.8  # a typical rule has 0.4, but is also the pick of many cuts
_PENALTY_PER_CONDITION = 0.25
_PENALTY_FOR_HINGE = 0.1
_FEWEST_ROWS = 5  # on either side of a rule


@dataclass(frozen=True)
class Candidates:
    terms: list[Term]
    bits: Array  # (rows / 8, rules) uint8; an even number of bytes
    linear: Array  # (linear terms, rows), centred and scaled
    means: Array  # for every term, such that column = (term - mean) x scale
    scales: Array
    penalties: Array

    def columns(self, chosen: Array) -> Array:
        """(chosen, rows): centred columns."""
        rules, rows = self.bits.shape[1], self.linear.shape[1]
        dense = np.empty((len(chosen), rows))
        for place, term in enumerate(chosen):
            if term < rules:
                dense[place] = np.unpackbits(self.bits[:, term], count=rows, bitorder="little") - self.means[term]
            else:
                dense[place] = self.linear[term - rules]
        return dense

    def products(self, residuals: Array) -> Array:
        """(outputs, terms): the mean product of each row of `residuals` with each column."""
        rules, rows = self.bits.shape[1], residuals.shape[1]
        centred, sums = residuals - residuals.mean(axis=1, keepdims=True), np.empty((len(residuals), rules))
        for block in blocks(len(residuals), WIDTH):
            values, totals, count = (
                np.zeros((8 * len(self.bits), WIDTH)),
                padded_zeros(rules * WIDTH),
                len(centred[block]),
            )
            values[:rows, :count] = centred[block].T
            _sum_within_rules(self.bits, values.ravel(), totals, padded_zeros(2, 256 * WIDTH))
            sums[block] = totals[: rules * WIDTH].reshape(rules, WIDTH)[:, :count].T
        return np.hstack([sums, residuals @ self.linear.T]) / rows


@kernel
def _sum_within_rules(bits: Array, values: Array, sums: Array, subset_sums: Array) -> None:
    """Tabulate the sum of every subset of eight rows once, then look each rule's subset up.

    Each row of `values` and each rule of `sums` is a vector of outputs.
    """
    first, second = subset_sums[0], subset_sums[1]
    for byte in range(0, len(bits), 2):
        _tabulate(values[8 * WIDTH * byte :], first)
        _tabulate(values[8 * WIDTH * (byte + 1) :], second)
        for rule in range(bits.shape[1]):
            within = load(first, WIDTH * bits[byte, rule]) + load(second, WIDTH * bits[byte + 1, rule])
            store(sums, WIDTH * rule, load(sums, WIDTH * rule) + within)


@step
def _tabulate(values: Array, subset_sums: Array) -> None:
    for bit in range(8):
        value = load(values, WIDTH * bit)
        for subset in range(1 << bit):
            store(subset_sums, WIDTH * (subset + (1 << bit)), load(subset_sums, WIDTH * subset) + value)


def build_candidates(forced: Sequence[Term], offered: list[Term], columns: Columns, rows: int) -> Candidates:
    """Forced terms have no penalty. Of rules with the same or opposite rows, only the first is kept."""
    terms = [*forced, *offered]

    @cache
    def condition_bits(condition: Condition) -> int:
        return int.from_bytes(np.packbits(condition.holds(columns(condition.variable)), bitorder="little"), "little")

    everyone, fewest = (1 << rows) - 1, min(_FEWEST_ROWS, max(1, rows // 8))
    distinct: dict[int, tuple[Rule, int]] = {}
    for rule in (term for term in terms if isinstance(term, Rule)):
        members = reduce(int.__and__, map(condition_bits, rule.conditions))
        if min(members.bit_count(), rows - members.bit_count()) >= (1 if rule in forced else fewest):
            distinct.setdefault(min(members, everyone ^ members), (rule, members))
    width = (rows + 15) // 16 * 2
    packed = np.frombuffer(b"".join(members.to_bytes(width, "little") for _, members in distinct.values()), np.uint8)

    linear = [term for term in terms if isinstance(term, Linear) and np.ptp(term.values(columns)) > 0]
    kept: list[Term] = [*(rule for rule, _ in distinct.values()), *linear]
    values = np.array([term.values(columns) for term in linear]).reshape(len(linear), rows)
    means, scales = values.mean(axis=1), _LINEAR_SPREAD / values.std(axis=1)
    return Candidates(
        kept,
        packed.reshape(len(distinct), width).T.copy(),
        (values - means[:, None]) * scales[:, None],
        np.append([members.bit_count() / rows for _, members in distinct.values()], means),
        np.append(np.ones(len(distinct)), scales),
        np.array([0.0 if term in forced else _penalty(term) for term in kept]),
    )


def _penalty(term: Term) -> float:
    """Longer rules, long lists of levels and hinges must do more to be chosen."""
    if isinstance(term, Linear):
        return 1 + _PENALTY_FOR_HINGE * term.is_hinge
    listed = [min(len(own.codes), own.levels - len(own.codes)) for own in term.conditions if isinstance(own, Levels)]
    return 1 + _PENALTY_PER_CONDITION * (len(term.conditions) - 1 + sum(max(0, size - 3) / 3 for size in listed))
