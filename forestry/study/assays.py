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
from forestry.data.dtypes import as_labels
from forestry.data.formulas.formula import Variables
from forestry.errors import ForestryError, listing, warn
from forestry.regression.sampling_design import SamplingDesign
from forestry.responses.response import Response
from forestry.runtime.kernels import Array

_LEVEL = 0.05  # at which depth is taken to follow the response
_SHALLOWEST = 0.05  # the share of the rows that may stay shallower than the rest
_KEPT_COLUMNS = 100
_FAILED = 0.05  # of the median depth, in a table that is not sparse
_SWEEPS = 10


class Assay(NamedTuple):
    variables: Variables
    values: pl.DataFrame  # of the variables, in every row of the frame
    notes: tuple[str, ...] = ()
    unthinned: pl.DataFrame | None = None  # some columns of the rows used, by which those are known again


def read_assay(
    frame: pl.DataFrame,
    predictors: Variables,
    covariates: Variables,
    others: set[str],
    response: Response,
    used: Array,
    assay: str | None,
) -> Assay:
    """`others` are the columns that have another role, and `response` is of the rows `used`."""
    assay = None if assay is None else options.one_of("assay", assay, ("counts", "raw"))
    variables = predictors.joined(covariates)
    names = [] if assay == "raw" else count_columns(frame, others, assay == "counts")
    counts = as_counts(frame, names) if names else np.empty((frame.height, 0))
    if set(names).isdisjoint(variables.names) or not np.nansum(counts[used]):
        if assay == "counts":
            raise ForestryError("assay='counts' needs predictors that are counts: numbers, and none of them negative.")
        return Assay(variables, variables.read(frame))

    table = learn_depth(counts[used], names)
    sizes = table.size_factors(frame[np.flatnonzero(used)] if not used.all() else frame)
    is_failed = (sizes < _FAILED * np.nanmedian(sizes)) & (table.log_means is not None)
    if is_failed.any():
        rows = listing(np.flatnonzero(used)[is_failed].tolist())
        warn(f"Rows {rows} have under a twentieth of the usual depth, so their counts are taken as missing.")
    sizes[is_failed] = np.nan
    given = covariates.read(frame).filter(used) if covariates.names else pl.DataFrame()
    shares = _shares_to_keep(sizes, response, given) * ~is_failed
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


def _shares_to_keep(sizes: Array, response: Response, covariates: pl.DataFrame) -> Array:
    """Of each row's reads: by the regression of log depth on the response, shrunken to nothing if it may be chance."""
    from scipy.special import fdtri

    is_read = ~np.isnan(sizes)
    outputs = response.robust_outputs(np.ones(len(sizes)))[is_read]
    columns = np.vstack([np.log(sizes[is_read]), outputs.T])
    (depths, *given), taken = _less_covariates(columns, covariates.filter(is_read) if covariates.width else covariates)
    slopes, _, rank, _ = np.linalg.lstsq(np.transpose(given), depths, rcond=1e-6)
    explained = slopes @ given
    shares = np.ones(len(sizes))
    if (df := len(depths) - rank - taken) > 0 and explained @ explained > 1e-12:
        by_chance = fdtri(rank, df, 1 - _LEVEL) * rank * np.sum((depths - explained) ** 2) / df
        excess = np.maximum(outputs @ slopes - np.quantile(outputs @ slopes, _SHALLOWEST), 0)
        shares[is_read] = np.exp(-excess * max(0, 1 - by_chance / (explained @ explained)))
    return shares


def _less_covariates(columns: Array, covariates: pl.DataFrame) -> tuple[Array, int]:
    """(columns, rows) less their fit on the covariates' levels and slopes, and how many terms those are."""
    rows = columns.shape[1]

    def is_number(column: pl.Series) -> bool:
        return column.dtype.is_numeric() and not column.name.startswith(("factor(", "strata("))

    numbers = [each.cast(pl.Float64).to_numpy() for each in covariates if is_number(each)]
    slopes = np.reshape(
        [np.where(np.isfinite(each), each, np.ma.masked_invalid(each).mean()) for each in numbers], (-1, rows)
    )
    labels = [as_labels(each).rank("dense").fill_null(0) for each in covariates if not is_number(each)]
    factors = [np.unique(each, return_inverse=True)[1] for each in labels] or [np.zeros(rows, int)]
    both = np.vstack([columns, slopes])
    for factor in factors * _SWEEPS:
        both = SamplingDesign(np.ones(rows), strata=factor).within_strata(both)
    columns, slopes = np.split(both, [len(columns)])
    if len(slopes):
        columns = columns - np.linalg.lstsq(slopes.T, columns.T)[0].T @ slopes
    return columns, 1 + len(slopes) + sum(factor.max() for factor in factors)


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
    if (least := shares[shares > 0].min()) < 1:
        notes.append(
            f"Depth differs with {response}, so the deeper samples were thinned at random to match, keeping "
            f"{least:.0%} of their reads or more."
        )
    if empty := np.count_nonzero(np.isnan(sizes)):
        notes.append(f"Rows with hardly any reads, whose counts are taken as missing: {empty:,}.")
    return tuple(notes)
