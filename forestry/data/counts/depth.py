"""Counts as log2(count / size factor + 1/2), where a sample's size factor is its depth relative to training."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestry.data.frames import find_columns
from forestry.errors import ForestryError, listing, warn
from forestry.runtime.kernels import Array

PSEUDOCOUNT = 0.5
SIZE_FACTOR = "size_factor"  # the column that a rule's SQL divides by

# A median of ratios needs columns that every sample has. With fewer, it follows one or two abundant ones.
_FEWEST_SHARED = 20
_LEAST_SHARED = 0.1  # of the table
_SHALLOW = 0.1  # of the least depth in training


@dataclass(frozen=True, eq=False)
class CountTable:
    members: frozenset[str]
    reference: list[str]  # the members from which a sample's depth is measured
    log_means: Array | None  # of those in training, for a median of ratios; or None, for their total
    typical_depth: float  # the geometric mean in training
    least_depth: float

    def size_factors(self, frame: pl.DataFrame) -> Array:
        """NaN for a sample without reads."""
        if absent := sorted(set(self.reference).difference(frame.columns)):
            raise ForestryError(
                f"The data lack {listing(absent)}. A sample's depth is measured from {len(self.reference):,} columns "
                "of the count table, so new data need them all. For an assay of fewer, normalise the counts "
                "yourself, and fit with assay='raw'."
            )
        depths = _depths(as_counts(frame, self.reference), self.log_means)
        if shallow := np.count_nonzero(depths < _SHALLOW * self.least_depth):
            warn(f"{shallow:,} rows have under a tenth of the least depth in training. Are they raw counts?")
        return depths / self.typical_depth

    def normalised(self, frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        sizes = self.size_factors(frame)
        return _on_log_scale(as_counts(frame, names) / sizes[:, None], names)

    def renormalised(self, values: pl.DataFrame, rows: Array) -> pl.DataFrame:
        """Normalised values, as they would be had only these rows given the reference."""
        if self.log_means is None or not set(self.reference) <= set(values.columns):
            return values
        names = [name for name in values.columns if name in self.members]
        counts = np.exp2(values[:, names].to_numpy().astype(float)) - PSEUDOCOUNT
        relearned = learn_depth(counts[rows], names)
        return with_replaced(values, relearned.normalised(as_frame(counts, names), names))


def learn_depth(counts: Array, names: list[str]) -> CountTable:
    """From (rows, columns): by the median of ratios (Anders and Huber 2010) or, for a sparse table, by totals."""
    counts = counts[np.nansum(counts, axis=1) > 0]
    shared = np.flatnonzero((counts > 0).all(axis=0))
    reference, log_means = names, None
    if len(shared) >= max(_FEWEST_SHARED, _LEAST_SHARED * np.count_nonzero((counts > 0).any(axis=0))):
        counts = counts[:, shared]
        reference = [names[j] for j in shared.tolist()]
        log_means = np.log(counts).mean(axis=0)
    depths = _depths(counts, log_means)
    return CountTable(frozenset(names), reference, log_means, float(np.exp(np.log(depths).mean())), float(depths.min()))


def _depths(counts: Array, log_means: Array | None) -> Array:
    depths = np.nansum(counts, axis=1)
    if log_means is not None:
        depths[depths > 0] = np.nanmedian(counts[depths > 0] / np.exp(log_means), axis=1)
    return np.where(depths > 0, depths, np.nan)


def as_counts(frame: pl.DataFrame, names: list[str]) -> Array:
    """(rows, columns), with NaN for missing."""
    columns = find_columns(frame, names)
    if odd := [name for name, dtype in columns.schema.items() if not (dtype.is_numeric() or dtype == pl.Null)]:
        raise ForestryError(f"{listing(odd)} must hold counts, as in training, and not {columns[odd[0]].dtype}.")
    is_plain = {type(dtype) for dtype in columns.dtypes}.isdisjoint({pl.Null, pl.Decimal, pl.Int128})
    counts = (columns if is_plain else columns.cast(pl.Float64)).to_numpy().astype(float)
    if (is_wrong := ((counts < 0) | np.isinf(counts)).any(axis=0)).any():
        wrong = listing([names[j] for j in np.flatnonzero(is_wrong)])
        raise ForestryError(f"Negative or infinite values in {wrong}, which held raw counts in training.")
    return counts


def as_frame(table: Array, names: list[str]) -> pl.DataFrame:
    return pl.DataFrame(table, names, orient="row", nan_to_null=bool(np.isnan(table).any()))


def with_replaced(frame: pl.DataFrame, columns: pl.DataFrame) -> pl.DataFrame:
    """As `with_columns`, which is slow for thousands."""
    replaced = set(columns.columns)
    kept = [name for name in frame.columns if name not in replaced]
    return frame[:, kept].hstack(columns)[:, frame.columns] if kept else columns[:, frame.columns]


def _on_log_scale(counts: Array, names: list[str]) -> pl.DataFrame:
    # In single precision, a row is the same on every processor, and so is known again.
    return as_frame(np.log2(counts + PSEUDOCOUNT).astype(np.float32), names)
