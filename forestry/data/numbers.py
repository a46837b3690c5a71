"""Ordered variables as codes, a block of columns to a task."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from forestry.data.bins import MAX_BINS, assign_codes, bin_marks, learn_cuts
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks, run_tasks

_BLOCK_CELLS = 2**17
_EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Numbers:
    variables: Array
    cuts: list[Array]  # for each block of variables, their cuts end to end
    starts: list[Array]  # and where each variable's begin
    # Dates, times and huge integers do not fit a float, so they stand in by their rank among these.
    rankings: dict[int, pl.Series]

    @property
    def levels(self) -> Array:
        return np.concatenate([np.zeros(0, int), *(np.diff(starts) + 1 for starts in self.starts)])

    def cuts_of(self, variable: int) -> Array:
        block, place = divmod(int(np.searchsorted(self.variables, variable)), len(self.starts[0]) - 1)
        return self.cuts[block][self.starts[block][place] : self.starts[block][place + 1]]

    def encode(self, values: pl.DataFrame, codes: Array, threads: int) -> None:
        parts = blocks(len(self.variables), len(self.starts[0]) - 1 if self.starts else 1)

        def encode_block(block: int) -> None:
            variables = self.variables[parts[block]]
            floats = as_floats(values, variables, self.rankings)
            assign_codes(floats, self.cuts[block], self.starts[block], variables, codes)

        threads = threads if codes.size > _BLOCK_CELLS else 1
        for _ in run_tasks(encode_block, range(len(parts)), threads, "Encoding"):
            pass


def learn_numbers(
    values: pl.DataFrame, variables: Array, ranked: list[int], codes: Array, threads: int
) -> Numbers:
    """Learn the bins, and fill `codes[variables]` on the way."""
    rankings = {variable: values.to_series(variable).drop_nulls().unique().sort() for variable in ranked}
    marks = bin_marks(values.height, MAX_BINS)

    def learn_block(block: slice) -> tuple[Array, Array, Array]:
        floats = as_floats(values, variables[block], rankings)
        ordered = np.sort(floats)
        cuts, counts = learn_cuts(ordered, marks)
        starts = np.append(0, np.cumsum(counts))
        assign_codes(floats, cuts, starts, variables[block], codes)
        largest = np.fmax(
            -ordered[:, 0],
            np.fmax.reduce(ordered, axis=1) if np.isnan(ordered[:, -1]).any() else ordered[:, -1],
        )
        return cuts, starts, variables[block][largest >= _EXACT_INTEGERS]

    parts = list(
        run_tasks(learn_block, blocks(len(variables), _BLOCK_CELLS / values.height), threads, "Encoding")
    )
    if rounded := [int(j) for *_, huge in parts for j in huge if values.to_series(j).dtype.is_integer()]:
        return learn_numbers(values, variables, ranked + rounded, codes, threads)
    return Numbers(variables, [part[0] for part in parts], [part[1] for part in parts], rankings)


def as_floats(values: pl.DataFrame, variables: Array, rankings: dict[int, pl.Series]) -> Array:
    """(variables, rows) float64, with NaN for missing."""
    block = values[:, variables.tolist()]
    for place, variable in _ranked_places(variables, rankings):
        block.replace_column(place, _ranks(block.to_series(place), rankings[variable]))
    array = block.to_numpy()
    if array.dtype == object:  # decimals, and Booleans with nulls
        array = block.cast(pl.Float64).to_numpy()
    return np.require(array.T, np.float64, ["C", "W"])


def _ranked_places(variables: Array, rankings: dict[int, pl.Series]) -> Iterator[tuple[int, int]]:
    if rankings:
        yield from (
            (place, variable) for place, variable in enumerate(variables.tolist()) if variable in rankings
        )


def _ranks(column: pl.Series, ranking: pl.Series) -> pl.Series:
    ranks = ranking.search_sorted(column.cast(ranking.dtype), side="left").cast(pl.Float64)
    return ranks.set(column.is_null(), None).alias(column.name)
