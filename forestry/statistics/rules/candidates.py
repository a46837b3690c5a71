"""The columns that the lasso chooses among: rules packed as bits, then linear terms."""

from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from forestry.runtime.kernels import Array, kernel
from forestry.statistics.rules.terms import Columns, Condition, Levels, Linear, Rule, Term, winsorised

_LINEAR_SPREAD = 0.6  # a typical rule has 0.4, but is also the pick of many cuts
_PENALTY_PER_CONDITION = 0.25
_FEWEST_ROWS = 5  # on either side of a rule


@dataclass(frozen=True)
class Candidates:
    terms: list[Term]
    bits: Array  # (rows / 8, rules) uint8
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
                dense[place] = (
                    np.unpackbits(self.bits[:, term], count=rows, bitorder="little") - self.means[term]
                )
            else:
                dense[place] = self.linear[term - rules]
        return dense

    def products(self, residuals: Array) -> Array:
        """(outputs, terms): the mean product of each row of `residuals` with each column."""
        rules, rows = self.bits.shape[1], residuals.shape[1]
        padded, sums = np.zeros((len(residuals), 8 * len(self.bits))), np.zeros((len(residuals), rules))
        padded[:, :rows] = residuals - residuals.mean(axis=1, keepdims=True)
        _sum_within_rules(self.bits, padded, sums, np.zeros(256))
        return np.hstack([sums, residuals @ self.linear.T]) / rows


@kernel
def _sum_within_rules(bits: Array, values: Array, sums: Array, subset_sums: Array) -> None:
    """Eight rows at a time: tabulate the sum of every subset once, then look each rule's subset up."""
    for output in range(len(values)):
        for byte in range(len(bits)):
            for bit in range(8):
                value, filled = values[output, 8 * byte + bit], subset_sums[1 << bit :]
                for subset in range(1 << bit):
                    filled[subset] = subset_sums[subset] + value
            for rule in range(bits.shape[1]):
                sums[output, rule] += subset_sums[bits[byte, rule]]


def build_candidates(
    rules: list[Rule], linear_variables: list[int], columns: Columns, rows: int
) -> Candidates:
    """Of rules with the same or opposite rows, only the first is kept."""

    @cache
    def condition_bits(condition: Condition) -> int:
        return int.from_bytes(
            np.packbits(condition.holds(columns(condition.variable)), bitorder="little"), "little"
        )

    everyone, fewest = (1 << rows) - 1, min(_FEWEST_ROWS, max(1, rows // 8))
    distinct: dict[int, tuple[Rule, int]] = {}
    for rule in rules:
        members = reduce(int.__and__, map(condition_bits, rule.conditions))
        if fewest <= members.bit_count() <= rows - fewest:
            distinct.setdefault(min(members, everyone ^ members), (rule, members))
    width = (rows + 7) // 8
    packed = np.frombuffer(
        b"".join(members.to_bytes(width, "little") for _, members in distinct.values()), np.uint8
    )

    linear: list[Linear] = [term for j in linear_variables if (term := winsorised(j, columns(j)))]
    values = np.array([term.values(columns) for term in linear]).reshape(len(linear), rows)
    means, scales = values.mean(axis=1), _LINEAR_SPREAD / values.std(axis=1)
    return Candidates(
        [*(rule for rule, _ in distinct.values()), *linear],
        packed.reshape(len(distinct), width).T.copy(),
        (values - means[:, None]) * scales[:, None],
        np.append([members.bit_count() / rows for _, members in distinct.values()], means),
        np.append(np.ones(len(distinct)), scales),
        np.append([_penalty(rule) for rule, _ in distinct.values()], np.ones(len(linear))),
    )


def _penalty(rule: Rule) -> float:
    """Longer rules, and long lists of levels, must do more to be chosen."""
    listed = [
        min(len(own.codes), own.levels - len(own.codes)) for own in rule.conditions if isinstance(own, Levels)
    ]
    return 1 + _PENALTY_PER_CONDITION * (
        len(rule.conditions) - 1 + sum(max(0, size - 3) / 3 for size in listed)
    )
