"""A training frame's table of counts: normalised for depth, and thinned where depth follows the response.

Dividing by depth evens out the mean of a count, but not its zeros or its noise. Trees and ranks tell shallow samples by
those. Thinning, as in rarefaction, evens out all three, so it is done as far as the response needs and no further.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from forestry import options
from forestry.data.counts.depth import CountTable, as_counts, as_frame, learn_depth, with_replaced
from forestry.data.counts.recognition import count_columns
from forestry.data.formulas.formula import Variables
from forestry.errors import ForestryError, listing
from forestry.responses.response import Response
from forestry.runtime.kernels import Array

_LEVEL = 0.05  # at which depth is taken to follow the response
_SHALLOWEST = 0.05  # the share of the rows that may stay shallower than the rest
_KEPT_COLUMNS = 100


class Assay(NamedTuple):
    variables: Variables
    values: pl.DataFrame  # of the variables, in every row of the frame
    notes: tuple[str, ...] = ()
    unthinned: pl.DataFrame | None = None  # some columns of the rows used, by which those are known again


def read_assay(
    frame: pl.DataFrame, variables: Variables, others: set[str], response: Response, used: Array, assay: str | None
) -> Assay:
    """`others` are the columns that have another role, and `response` is of the rows `used`."""
    assay = None if assay is None else options.one_of("assay", assay, ("counts", "raw"))
    names = [] if assay == "raw" else count_columns(frame, others, assay == "counts")
    counts = as_counts(frame, names) if names else np.empty((frame.height, 0))
    if set(names).isdisjoint(variables.names) or not np.nansum(counts[used]):
        if assay == "counts":
            raise ForestryError("assay='counts' needs predictors that are counts: numbers, and none of them negative.")
        return Assay(variables, variables.read(frame))

    table = learn_depth(counts[used], names)
    sizes = table.size_factors(frame[np.flatnonzero(used)] if not used.all() else frame)
    shares = _shares_to_keep(sizes, response)
    thinned, unthinned = frame, None
    if shares.min() < 1:
        counts[used] = list(map(_thinned, counts[used], shares))
        table = learn_depth(counts[used], names)
        thinned = with_replaced(frame, as_frame(counts, names))
        means = dict(zip(names, np.nansum(counts, axis=0), strict=True))
        abundant = sorted(table.reference, key=means.__getitem__)[-_KEPT_COLUMNS:]
        unthinned = table.normalised(frame.filter(used), abundant)
    variables = replace(variables, counts=table)
    values = variables.read(thinned)
    return Assay(variables, values, _notes(table, values, sizes, shares, response.name), unthinned)


def _shares_to_keep(sizes: Array, response: Response) -> Array:
    """Of each row's reads: by the regression of log depth on the response, shrunken to nothing if it may be chance."""
    from scipy.special import fdtri

    is_read = ~np.isnan(sizes)
    outputs = response.robust_outputs(np.ones(len(sizes)))[is_read]
    outputs = outputs - outputs.mean(axis=0)
    depths = np.log(sizes[is_read]) - np.log(sizes[is_read]).mean()
    slopes, _, rank, _ = np.linalg.lstsq(outputs, depths, rcond=1e-8)
    fitted = outputs @ slopes
    shares = np.ones(len(sizes))
    if (df := len(depths) - rank - 1) > 0 and fitted @ fitted > 1e-12:
        by_chance = fdtri(rank, df, 1 - _LEVEL) * rank * np.sum((depths - fitted) ** 2) / df
        excess = np.maximum(fitted - np.quantile(fitted, _SHALLOWEST), 0)
        shares[is_read] = np.exp(-excess * max(0, 1 - by_chance / (fitted @ fitted)))
    return shares


def _thinned(counts: Array, share: float) -> Array:
    """One sample's. It is seeded by the sample, so that copies stay copies and the order of rows does not matter."""
    whole = np.nan_to_num(counts).astype(np.int64)
    return np.random.default_rng(whole.sum()).binomial(whole, share) + share * (counts - whole)


def _notes(table: CountTable, values: pl.DataFrame, sizes: Array, shares: Array, response: str) -> tuple[str, ...]:
    method = "totals" if table.log_means is None else "the median of ratios"
    count = len(table.members.intersection(values.columns))
    note = f"Counts in {count:,} columns are normalised for depth by {method}, and put on a log2 scale."
    if others := [name for name, dtype in values.schema.items() if dtype.is_numeric() and name not in table.members]:
        note += f" Left as they are: {listing(others, 12)}."
    notes = [note]
    if shares.min() < 1:
        notes.append(
            f"Depth differs with {response}, so the deeper samples were thinned at random to match, keeping "
            f"{shares.min():.0%} of their reads or more."
        )
    if empty := np.count_nonzero(np.isnan(sizes)):
        notes.append(f"Rows with no reads, whose counts are taken as missing: {empty:,}.")
    return tuple(notes)
