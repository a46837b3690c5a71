"""Which columns of a frame are one table of counts, and which are clinical columns beside it."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import polars as pl
from polars.datatypes import FloatType, IntegerType

from forestry.runtime.kernels import Array

_FEWEST_COLUMNS = 50
_PROBE = 300  # rows and columns that are read to rule a table out
_LEAST_TOTAL = 100  # reads in the median sample
# Whole-number measurements look much like counts. But they seldom have zeros, are seldom many, and share no depth.
_LEAST_RANGE = 30  # of the columns' means, from the 2nd to the 98th percentile
_LEAST_ZEROS = 0.005
_MANY_COLUMNS = 500
_LEAST_RANGE_OF_MANY = 5
_LEFT_BY_DEPTH = 0.8  # of a typical column's deviance
_ONE_TOTAL = 0.01  # the spread of the logs of totals that rounding leaves in a table that has been scaled
_MOST_MISSING = 0.05
_WHOLE_ESTIMATES = 0.15  # of the positive cells in expected counts, as RSEM and Salmon write them

_USUAL = 0.9  # the share of the names whose style is the table's
_EDGE = 30  # columns at either end, where a join puts clinical ones
_CLEAR = 5.0  # a log likelihood ratio; it must be three times that among genes
_CLINICAL = re.compile(
    r"(?i)(^|[^a-z0-9])(age|batch|bmi|days?|dead|death|depth|dose|ecog|er|event|gender|gleason|grade|group|height|her2|"
    r"id|ldh|months?|nodes|os|pfs|pr|psa|race|reads|score|sex|site|size|smoker|smoking|stage|status|time|total|"
    r"visit|weeks?|weight|years?)($|[^a-z0-9])"
)


def count_columns(frame: pl.DataFrame, others: Collection[str], is_declared: bool) -> list[str]:
    """The table's columns, or none. `others` have another role. A declared table need not look like one."""
    if frame.width < _FEWEST_COLUMNS and not is_declared:
        return []
    numeric = {dtype for dtype in set(map(type, frame.dtypes)) if issubclass(dtype, IntegerType | FloatType)}
    typed = zip(frame.columns, frame.dtypes, strict=True)
    names = [name for name, dtype in typed if type(dtype) in numeric and name not in others]
    if not names or not (is_declared or _may_hold_counts(frame, names)):
        return []
    values = frame[:, names].cast({pl.Int128: pl.Float64}).to_numpy().astype(float)
    kept = np.flatnonzero(_are_amounts(values, is_declared))
    if len(kept):
        kept = kept[~_are_clinical(np.nan_to_num(values[:, kept]), [names[j] for j in kept.tolist()])]
    is_large = len(kept) >= _FEWEST_COLUMNS and not _are_intensities(values)
    is_table = is_declared or (is_large and _are_reads(values[:, kept]))
    return [names[j] for j in kept.tolist()] if is_table else []


def _may_hold_counts(frame: pl.DataFrame, names: list[str]) -> bool:
    """Measurements and genotypes are ruled out from a few of their columns."""
    probe = frame[:_PROBE, names[:: 1 + len(names) // _PROBE]].cast(pl.Float64).to_numpy()
    positive = probe[probe > 0]
    return len(positive) > 0 and np.mean(positive % 1 == 0) > _WHOLE_ESTIMATES and np.quantile(positive, 0.99) > 2


def _are_amounts(values: Array, is_declared: bool) -> Array:
    """Columns of whole numbers from 0 up; and those with fractions too, if they are a large part of the table."""
    is_amount = np.count_nonzero((values < 0) | np.isinf(values), axis=0) == 0
    is_fraction = (values > np.floor(values)) & is_amount
    has_fraction = is_fraction.any(axis=0)
    if has_fraction.sum() < min(_FEWEST_COLUMNS, is_amount.sum() / 2):
        return is_amount & ~has_fraction
    are_estimates = is_fraction.sum() < (1 - _WHOLE_ESTIMATES) * (values[:, is_amount] > 0).sum()
    return is_amount & (~has_fraction | are_estimates | is_declared)


def _are_intensities(values: Array) -> bool:
    """Less their background, many of those have negative whole numbers."""
    negative = values[:, (values < 0).any(axis=0)]
    return bool(np.count_nonzero((negative == np.floor(negative)).all(axis=0)) > max(_EDGE, values.shape[1] / 10))


def _are_reads(counts: Array) -> bool:
    """Reads are many, far more for some columns than others, and more variable than Poisson counts."""
    counts = counts[~np.isnan(counts).all(axis=1)]
    if len(counts) < 2 or np.isnan(counts).mean() > _MOST_MISSING:
        return False
    counts = np.nan_to_num(counts)
    totals = counts.sum(axis=1)
    if np.median(totals) < _LEAST_TOTAL or np.log(totals[totals > 0]).std() < _ONE_TOTAL:
        return False
    counts = counts[:, counts.any(axis=0)]
    means = counts.mean(axis=0)
    rare, common, abundant = np.quantile(means, [0.02, 0.75, 0.98])
    is_dispersed = counts.var(axis=0, ddof=1) > means
    is_sparse = abundant > _LEAST_RANGE * rare and (counts == 0).mean() >= _LEAST_ZEROS
    left_by_depth = _deviances(counts, _rough_depths(counts)) / _deviances(counts, np.ones(len(counts)))
    is_telling = len(means) >= _MANY_COLUMNS or np.median(left_by_depth) < _LEFT_BY_DEPTH
    is_wide = abundant > _LEAST_RANGE_OF_MANY * rare and is_telling
    return bool((is_sparse or is_wide) and is_dispersed[means >= common].mean() > 0.75)


def _are_clinical(counts: Array, names: list[str]) -> Array:
    """By its name; by a name unlike the rest, unless it follows depth; or by values that plainly do not."""
    is_odd, has_stem = _odd_names(names)
    is_at_end = np.minimum(np.arange(len(names)), np.arange(len(names))[::-1]) < _EDGE
    is_worded = np.array([_CLINICAL.search(name) is not None for name in names]) & (is_odd | (not has_stem))
    # A few gene symbols are in another case than the rest, but none in lower case alone.
    is_foreign = is_odd & (has_stem | is_at_end | np.array([name.islower() for name in names]))
    depths = _rough_depths(counts[:, ~(is_odd | is_worded)])
    flat, scaled = _deviances(counts, np.ones(len(counts))), _deviances(counts, depths)
    follows_depth = len(counts) / 2 * np.log(flat / scaled)
    is_doubted = is_foreign | (is_at_end & (not has_stem))
    is_steady = np.where(is_doubted, (follows_depth < -_CLEAR) & (scaled > 1.5 * flat), False)
    is_steady |= (follows_depth < -3 * _CLEAR) & (scaled > 2 * flat) & (counts.min(axis=0) > 0) & (not has_stem)
    is_graded = counts.var(axis=0, ddof=1) < 0.8 * counts.mean(axis=0)  # as no count is, but 0 and 1 or a grade are
    return is_worded | (is_foreign & (follows_depth < _CLEAR)) | is_steady | (is_doubted & is_graded)


def _odd_names(names: list[str]) -> tuple[Array, bool]:
    """Those that lack the start that nearly all share, as Otu or ENSG, or else its case; and whether there is one."""
    starts = [re.sub(r"\d+", "0", name)[:3] for name in names]
    cases = [f"{name[:1].islower()}, {name[1:2].islower()}" for name in names]
    for styles in (starts, cases):
        ((usual, count),) = Counter(styles).most_common(1)
        if count >= min(_USUAL * len(names), max(len(names) - _EDGE, len(names) / 2 + 1)):
            return np.array([style != usual for style in styles]), styles is starts
    return np.zeros(len(names), bool), False


def _rough_depths(counts: Array) -> Array:
    """Totals, with no column counting for more than the 95th percentile of their means."""
    means = counts.mean(axis=0)
    most = np.quantile(means, 0.95) if len(means) else 0
    return counts @ np.minimum(1, most / np.maximum(means, 1e-9)) + 1e-9


def _deviances(counts: Array, depths: Array) -> Array:
    """Poisson's, of each column, about means in proportion to the depths."""
    expected = np.outer(depths / depths.sum(), counts.sum(axis=0))
    is_positive = counts > 0
    ratios = np.divide(counts, expected, out=np.ones_like(counts), where=is_positive)
    return 2 * (counts * np.log(ratios)).sum(axis=0) + 1e-9
