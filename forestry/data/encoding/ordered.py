"""Ordered variables as codes, a block of columns to a task."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from forestry.data.encoding.bins import Cuts, assign_codes, bin_marks, learn_cuts
from forestry.data.encoding.ranges import far_cells, ranges_of
from forestry.data.encoding.rankings import Rankings, learn_ranking, ranks
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import BLOCK_CELLS, blocks, run_tasks

_SORTED_CELLS = 2**17
_THREADED_CELLS = 2**21
_EXACT_INTEGERS = 2**53
_BEYOND_NUMPY = {pl.Int128, pl.UInt128, pl.Decimal, pl.Boolean, pl.Null}


class BinnedBlock(NamedTuple):
    variables: Array
    names: list[str]
    cuts: Cuts
    ranges: Array  # as `ranges_of` gives them

    def of(self, places: Array) -> "BinnedBlock":
        sizes = np.diff(self.cuts.starts)[places]
        starts = np.append(0, np.cumsum(sizes))
        taken = np.arange(starts[-1]) + (self.cuts.starts[places] - starts[:-1]).repeat(sizes)
        names = [self.names[place] for place in places.tolist()]
        return BinnedBlock(self.variables[places], names, Cuts(self.cuts.values[taken], starts), self.ranges[:, places])

    def part(self, places: slice) -> "BinnedBlock":
        """A view of some consecutive variables."""
        cuts = Cuts(self.cuts.values, self.cuts.starts[places.start : places.stop + 1])
        return BinnedBlock(self.variables[places], self.names[places], cuts, self.ranges[:, places])


def _joined(parts: list[BinnedBlock]) -> BinnedBlock:
    sizes = np.concatenate([np.diff(part.cuts.starts) for part in parts])
    return BinnedBlock(
        np.concatenate([part.variables for part in parts]),
        [name for part in parts for name in part.names],
        Cuts(np.concatenate([part.cuts.values for part in parts]), np.append(0, np.cumsum(sizes))),
        np.hstack([part.ranges for part in parts]),
    )


@dataclass(frozen=True)
class BinnedNumbers:
    """The bins of all numbers, dates and times among the predictors."""

    blocks: list[BinnedBlock]
    rankings: Rankings

    def of(self, variables: Array) -> "BinnedNumbers":
        """The bins of some variables, which are ascending and are numbered anew, in one block at most."""
        parts = [block.of(np.flatnonzero(np.isin(block.variables, variables, kind="table"))) for block in self.blocks]
        if not any(part.names for part in parts):
            return BinnedNumbers([], {})
        block = _joined(parts)
        rankings = {name: self.rankings[name] for name in block.names if name in self.rankings}
        return BinnedNumbers([block._replace(variables=np.searchsorted(variables, block.variables))], rankings)

    def coarsened(self, variables: Array, codes: Array) -> tuple["BinnedNumbers", Array]:
        """The bins with only the cuts just above these codes of these variables; and what the codes then become."""
        codes = codes.copy()
        coarse_blocks = []
        for block in self.blocks:
            starts = block.cuts.starts
            owners = np.full(max(block.variables.max(), variables.max(initial=0)) + 1, -1)
            owners[block.variables] = np.arange(len(block.variables))
            owners = owners[variables]
            is_cut = (owners >= 0) & (codes > 0) & (codes <= np.diff(starts)[owners])
            owners = owners[is_cut]
            places = starts[owners] + codes[is_cut] - 1
            new_places = np.zeros(len(block.cuts.values), np.int32)
            new_places[places] = 1
            kept = np.flatnonzero(new_places)
            new_places[kept] = np.arange(len(kept))
            cuts = Cuts(block.cuts.values[kept], np.searchsorted(kept, starts))
            codes[is_cut] = new_places[places] + 1 - cuts.starts[owners]
            coarse_blocks.append(block._replace(cuts=cuts))
        return BinnedNumbers(coarse_blocks, self.rankings), codes

    def cuts(self, variable: int) -> Array:
        block = next(block for block in self.blocks if variable in block.variables)
        return block.of(np.flatnonzero(block.variables == variable)).cuts.values

    def scan(self, values: pl.DataFrame, codes: Array | None = None, threads: int = 1) -> tuple[list[str], Array]:
        """The variables that have values far outside training, and which rows hold any. Fills `codes` on the way."""
        compared = sum(len(block.names) for block in self.blocks)
        width = BLOCK_CELLS / max(1, values.height)
        pieces = [block.part(places) for block in self.blocks for places in blocks(len(block.names), width)]
        is_far = np.zeros(values.height, bool)

        def scan_piece(block: BinnedBlock) -> list[str]:
            floats = as_floats(values[:, block.names], self.rankings)
            if codes is not None:
                assign_codes(floats, block.cuts, block.variables, codes)
            variables, rows = far_cells(floats, block.ranges, compared)
            is_far[rows] = True
            return [block.names[j] for j in np.unique(variables).tolist()]

        threads = threads if compared * values.height > _THREADED_CELLS else 1
        found = run_tasks(scan_piece, pieces, threads, "Encoding")
        return [name for names in found for name in names], is_far


def learn_numbers(
    values: pl.DataFrame, variables: Array, ranked: list[str], codes: Array, threads: int
) -> BinnedNumbers:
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
        is_ranked = [name in rankings for name in names]  # later dates are no surprise
        return BinnedBlock(variables[part], names, cuts, ranges_of(cuts, is_open=is_ranked))

    parts = list(run_tasks(learn_block, blocks(len(variables), _SORTED_CELLS / values.height), threads, "Encoding"))
    if rounded := sorted(name for name in huge if not values[name].dtype.is_float()):
        return learn_numbers(values, variables, ranked + rounded, codes, threads)
    return BinnedNumbers(parts, rankings)


def as_floats(columns: pl.DataFrame, rankings: Rankings) -> Array:
    """(columns, rows) float64, with NaN for missing."""
    if rankings:
        columns = columns.with_columns(
            ranks(columns[name], rankings[name]) for name in columns.columns if name in rankings
        )
    if not _BEYOND_NUMPY.isdisjoint(map(type, columns.dtypes)):
        columns = columns.cast(pl.Float64)
    return np.require(columns.to_numpy().T, np.float64, ["C", "W"])
