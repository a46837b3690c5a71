"""Ordered variables as codes, a block of columns to a task."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from forestry.data.encoding.bins import Cuts, assign_codes, bin_marks, learn_cuts
from forestry.data.encoding.ranges import Ranges, far_cells, ranges_of
from forestry.data.encoding.rankings import Rankings, learn_ranking, ranks
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks, run_tasks

_BLOCK_CELLS = 2**17
_THREADED_CELLS = 2**21
_EXACT_INTEGERS = 2**53
_BEYOND_NUMPY = {pl.Int128, pl.UInt128, pl.Decimal, pl.Boolean, pl.Null}


class BinnedBlock(NamedTuple):
    variables: Array
    names: list[str]
    cuts: Cuts

    def of(self, variables: Array) -> "BinnedBlock":
        kept = np.isin(self.variables, variables)
        sizes = np.diff(self.cuts.starts)
        cuts = Cuts(self.cuts.values[kept.repeat(sizes)], np.append(0, np.cumsum(sizes[kept])))
        return BinnedBlock(np.searchsorted(variables, self.variables[kept]), list(compress(self.names, kept)), cuts)


@dataclass(frozen=True)
class Numbers:
    blocks: list[BinnedBlock]
    rankings: Rankings

    def of(self, variables: Array) -> "Numbers":
        """Those of some variables, which are ascending, and are numbered anew."""
        parts = [block.of(variables) for block in self.blocks]
        names = {name for part in parts for name in part.names}
        rankings = {name: ranking for name, ranking in self.rankings.items() if name in names}
        return Numbers([part for part in parts if part.names], rankings)

    def cuts(self, variable: int) -> Array:
        block = next(block for block in self.blocks if variable in block.variables)
        return block.of(np.array([variable])).cuts.values

    def scan(self, values: pl.DataFrame, codes: Array | None = None, threads: int = 1) -> tuple[list[str], Array]:
        """The variables that have values far outside training, and which rows hold any. Fills `codes` on the way."""
        compared = sum(len(block.names) for block in self.blocks)
        ranges = self._ranges
        is_far = np.zeros(values.height, bool)

        def scan_block(place: int) -> list[str]:
            block = self.blocks[place]
            floats = as_floats(values[:, block.names], self.rankings)
            if codes is not None:
                assign_codes(floats, block.cuts, block.variables, codes)
            variables, rows = far_cells(floats, ranges[place], compared)
            is_far[rows] = True
            return [block.names[j] for j in np.unique(variables).tolist()]

        threads = threads if compared * values.height > _THREADED_CELLS else 1
        found = run_tasks(scan_block, range(len(self.blocks)), threads, "Encoding")
        return [name for names in found for name in names], is_far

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
    rankings = {name: learn_ranking(values[name]) for name in ranked}
    marks = bin_marks(values.height)
    all_names = values.columns
    huge: list[str] = []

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
            ranks(columns[name], rankings[name]) for name in columns.columns if name in rankings
        )
    if not _BEYOND_NUMPY.isdisjoint(map(type, columns.dtypes)):
        columns = columns.cast(pl.Float64)
    return np.require(columns.to_numpy().T, np.float64, ["C", "W"])
