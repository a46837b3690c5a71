"""Ordered variables as codes, a block of columns to a task."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from forestry.data.dtypes import conformed
from forestry.data.encoding.bins import Cuts, assign_codes, bin_marks, learn_cuts
from forestry.data.encoding.ranges import Ranges, far_cells, ranges_of
from forestry.errors import ForestryError
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks, run_tasks

_BLOCK_CELLS = 2**17
_THREADED_CELLS = 2**21
_EXACT_INTEGERS = 2**53
_BEYOND_NUMPY = {pl.Int128, pl.UInt128, pl.Decimal, pl.Boolean, pl.Null}

# Dates, times and huge integers do not fit a float, so they stand in by their rank among these sorted values.
Rankings = dict[str, pl.Series]


class BinnedBlock(NamedTuple):
    variables: Array
    names: list[str]
    cuts: Cuts

    def of(self, variables: Array) -> "BinnedBlock":
        kept, sizes = np.isin(self.variables, variables), np.diff(self.cuts.starts)
        cuts = Cuts(self.cuts.values[kept.repeat(sizes)], np.append(0, np.cumsum(sizes[kept])))
        return BinnedBlock(np.searchsorted(variables, self.variables[kept]), list(compress(self.names, kept)), cuts)


@dataclass(frozen=True)
class Numbers:
    blocks: list[BinnedBlock]
    rankings: Rankings

    def of(self, variables: Array) -> "Numbers":
        """Those of some variables, which are ascending, and are numbered anew."""
        parts = [block.of(variables) for block in self.blocks]
        return Numbers([part for part in parts if part.names], self.rankings)

    def encode(self, values: pl.DataFrame, codes: Array, threads: int) -> None:
        def encode_block(block: BinnedBlock) -> None:
            floats = as_floats(values[:, block.names], self.rankings)
            assign_codes(floats, block.cuts, block.variables, codes)

        for _ in run_tasks(encode_block, self.blocks, threads if codes.size > _THREADED_CELLS else 1, "Encoding"):
            pass

    def far_outside(self, values: pl.DataFrame) -> tuple[list[str], Array]:
        """The variables that have values far outside training, and which rows hold any."""
        names: list[str] = []
        rows = np.zeros(values.height, bool)
        compared = sum(len(block.names) for block in self.blocks)
        for block, ranges in zip(self.blocks, self._ranges, strict=True):
            variables, far_rows = far_cells(as_floats(values[:, block.names], self.rankings), ranges, compared)
            names += [block.names[j] for j in np.unique(variables).tolist()]
            rows[far_rows] = True
        return names, rows

    @cached_property
    def _ranges(self) -> list[Ranges]:
        ranges = [ranges_of(block.cuts) for block in self.blocks]
        for block, (bounds, _, _) in zip(self.blocks, ranges, strict=True):
            is_ranked = [name in self.rankings for name in block.names]  # later dates are no surprise
            bounds[0][is_ranked] = -np.inf
            bounds[1][is_ranked] = np.inf
        return ranges


def learn_numbers(values: pl.DataFrame, variables: Array, ranked: list[str], codes: Array, threads: int) -> Numbers:
    """Learn the bins, and fill `codes[variables]` on the way."""
    rankings = {name: values[name].alias("values").drop_nulls().unique().sort() for name in ranked}
    marks, all_names, huge = bin_marks(values.height), values.columns, list[str]()

    def learn_block(part: slice) -> BinnedBlock:
        names = [all_names[j] for j in variables[part].tolist()]
        floats = as_floats(values[:, names], rankings)
        cuts, magnitudes = learn_cuts(np.sort(floats), marks)
        assign_codes(floats, cuts, variables[part], codes)
        huge.extend(names[j] for j in np.flatnonzero(magnitudes >= _EXACT_INTEGERS))
        return BinnedBlock(variables[part], names, cuts)

    parts = list(run_tasks(learn_block, blocks(len(variables), _BLOCK_CELLS / values.height), threads, "Encoding"))
    if rounded := sorted(name for name in huge if not values[name].dtype.is_float()):
        return learn_numbers(values, variables, ranked + rounded, codes, threads)
    return Numbers(parts, rankings)


def as_floats(columns: pl.DataFrame, rankings: Rankings) -> Array:
    """(columns, rows) float64, with NaN for missing."""
    if rankings:
        columns = columns.with_columns(
            _ranks(columns[name], rankings[name]) for name in columns.columns if name in rankings
        )
    if not _BEYOND_NUMPY.isdisjoint(map(type, columns.dtypes)):
        columns = columns.cast(pl.Float64)
    return np.require(columns.to_numpy().T, np.float64, ["C", "W"])


def _ranks(column: pl.Series, ranking: pl.Series) -> pl.Series:
    values = conformed(column, ranking.dtype).alias("values")
    if values.dtype != ranking.dtype:
        raise ForestryError(f"Column {column.name!r} has values that its training type, {ranking.dtype}, cannot hold.")
    ranks = ranking.search_sorted(values, side="left").cast(pl.Float64)
    return ranks.set(values.is_null(), None).alias(column.name)
