"""A sum of one curve for each variable, held in arrays, since a wide table has too many terms for an object each."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks
from forestry.terms.rules import Table

_BLOCK_CELLS = 2**17  # they stay in the processor's cache


class Ramps(NamedTuple):
    """Each rises from 0 at `lower` to 1 at `upper`, and is `fill` where its variable is missing.

    One whose ends are equal stays 0, so with a fill of 1 it marks the missing values.
    """

    variables: Array
    lower: Array
    upper: Array
    fill: Array

    def take(self, places: Array) -> "Ramps":
        return Ramps(*(field[places] for field in self))

    def columns(self, values: Array) -> Array:
        """(ramps, rows), in place of the values of each one's variable."""
        lower = self.lower[:, None]
        upper = self.upper[:, None]
        np.minimum(np.maximum(values, lower, out=values), upper, out=values)
        values -= lower
        values *= 1 / np.where(upper > lower, upper - lower, 1)
        np.copyto(values, self.fill[:, None], where=np.isnan(values))
        return values


class Indicators(NamedTuple):
    """Each is 1 for one level of a factor."""

    variables: Array
    codes: Array

    def take(self, places: Array) -> "Indicators":
        return Indicators(*(field[places] for field in self))

    def columns(self, values: Array) -> Array:
        """(levels, rows), from the codes of each one's factor."""
        return (values == self.codes[:, None]).astype(float)


@dataclass(frozen=True)
class AdditiveModel:
    """link = intercepts + coefficients x (terms - their means). The terms are the ramps, then the indicators."""

    intercepts: Array  # (outputs,)
    ramps: Ramps
    indicators: Indicators
    means: Array  # (terms,)
    coefficients: Array  # (outputs, terms)

    @cached_property
    def owners(self) -> Array:
        """The variable of each term."""
        return np.append(self.ramps.variables, self.indicators.variables)

    @cached_property
    def variables(self) -> Array:
        return np.unique(self.owners)

    def only(self, is_kept: Array) -> "AdditiveModel":
        """With the terms that a mask keeps."""
        of_ramps, of_indicators = np.split(is_kept, [len(self.ramps.variables)])
        terms = self.ramps.take(of_ramps), self.indicators.take(of_indicators)
        return AdditiveModel(self.intercepts, *terms, self.means[is_kept], self.coefficients[:, is_kept])

    def link(self, table: Table, rows: int) -> Array:
        """(outputs, rows)."""
        values = table.of(self.variables)
        link = np.repeat(self.intercepts[:, None], rows, axis=1)
        for block in blocks(rows * bool(len(self.means)), _BLOCK_CELLS / max(1, self.coefficients.size)):
            # A running sum adds in one order, so that a row's link does not depend on which rows are beside it.
            link[:, block] += np.cumsum(self._by_term(values[:, block]), axis=0)[-1]
        return link

    def contributions(self, table: Table, rows: int) -> Array:
        """(rows, variables, outputs): each one's part of the link, which averages 0 over the training rows."""
        values = table.of(self.variables)
        order = np.argsort(self.owners, kind="stable")
        firsts = np.searchsorted(self.owners[order], self.variables)
        parts = np.zeros((len(self.variables), len(self.intercepts), rows))
        for block in blocks(rows * bool(len(order)), _BLOCK_CELLS / max(1, self.coefficients.size)):
            parts[:, :, block] = np.add.reduceat(self._by_term(values[:, block])[order], firsts)
        return parts.transpose(2, 0, 1)

    def _by_term(self, values: Array) -> Array:
        """(terms, outputs, rows)."""
        columns = term_columns(self.ramps, self.indicators, self.variables, values)
        columns -= self.means[:, None]
        return self.coefficients.T[:, :, None] * columns[:, None]


def term_columns(ramps: Ramps, indicators: Indicators, variables: Array, values: Array) -> Array:
    """(terms, rows), from the (variables, rows) of `values`."""
    of_ramps = ramps.columns(values[np.searchsorted(variables, ramps.variables)])
    if len(indicators.codes) == 0:
        return of_ramps
    return np.vstack([of_ramps, indicators.columns(values[np.searchsorted(variables, indicators.variables)])])
