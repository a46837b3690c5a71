"""Finding new values that are far outside training, of which only the cuts are known."""

import numpy as np

from forestry.data.encoding.bins import Cuts
from forestry.runtime.kernels import Array

# Together these keep ordinary new rows silent, from normal to Pareto columns: see tests/data/test_new_data.py.
_LEAST_STRETCH = 10
_FEW_CUTS = 30
_FALSE_ALARMS = 1e-4  # the chance that any column of a frame from the training population seems to have moved
_FEWEST_MOVED = 3  # rows; one or two just outside are never a sign
_TWO_VALUE_CUTS = (0.5, 1.5)  # of 0/1 and 1/2; a lone cut elsewhere tells nothing of how far apart its values are
_MISSING_CODES = (-99, -999, -9999, -99999, -999999)


def ranges_of(cuts: Cuts, is_open: list[bool]) -> Array:
    """(5, variables): two bounds that hold every training value; two fences, beyond which the training tails give no
    reason to expect one; and the number of bins.

    Bounds and fences are infinite or NaN where the cuts say too little. One that `is_open` has no bounds.
    """
    counts = np.diff(cuts.starts)
    padded = np.append(cuts.values, np.nan)  # for variables without a cut

    def cut(places: Array | int) -> Array:
        return padded[np.where(counts > 0, cuts.starts[:-1] + np.clip(places, 0, counts - 1), -1)]

    with np.errstate(all="ignore"):
        first = cut(0)
        last = cut(counts - 1)
        lone_gap = np.where(np.isin(first, _TWO_VALUE_CUTS), 1.0, np.inf)
        # The least value has a bin to itself, and its cut is halfway to the next, which is below the next cut.
        lower = first - np.where(counts > 1, cut(1) - first, lone_gap)
        upper = last + np.where(counts > 1, last - cut(counts - 2), lone_gap)
        median = cut(counts // 2)
        quartile_range = np.where(counts > 1, cut(3 * counts // 4) - cut(counts // 4), lone_gap)

        def reach(tail: Array) -> Array:
            """The longer a tail is beside the middle, and the fewer values show it, the further it may go on."""
            tail = np.maximum(tail, quartile_range)
            stretch = np.maximum(_LEAST_STRETCH, 2 * (tail / quartile_range) ** 3)
            return tail * stretch * (1 + _FEW_CUTS / counts)

        fences = median - reach(median - lower), median + reach(upper - median)
    lower[is_open] = -np.inf
    upper[is_open] = np.inf
    return np.array([lower, upper, *fences, counts + 1])


def far_cells(values: Array, ranges: Array, compared: int) -> tuple[Array, Array]:
    """The variable and the row of each far one of `values` (variables, rows), of `compared` variables in all."""
    lower, upper, lower_fence, upper_fence, bins = ranges
    is_outside = (values < lower[:, None]) | (values > upper[:, None])
    variables, rows = np.divmod(np.flatnonzero(is_outside), max(1, values.shape[1]))
    if len(rows) == 0:
        return variables, rows
    outside = values[variables, rows]
    is_wild = (outside < lower_fence[variables]) | (outside > upper_fence[variables])
    is_code = np.isin(outside, _MISSING_CODES) & (outside < _LEAST_STRETCH * lower[variables])

    sides = 2 * variables + (outside > upper[variables])
    counts = np.bincount(sides)[sides]  # on the same side of the same variable
    is_far = is_wild | is_code
    if counts.max() >= _FEWEST_MOVED:
        many = np.flatnonzero(counts >= _FEWEST_MOVED)
        suspects, places = np.unique(variables[many], return_inverse=True)
        present = np.count_nonzero(~np.isnan(values[suspects]), axis=1)[places]
        chances = _log_chance_outside(counts[many], present, bins[variables[many]])
        is_far[many] |= chances < np.log(_FALSE_ALARMS / (2 * compared))
    is_far &= outside < np.inf  # the cuts do not show whether training had one
    return variables[is_far], rows[is_far]


def _log_chance_outside(outside: Array, new: Array, trained: Array) -> Array:
    """The log probability that the `outside` most extreme rows are all new, if all rows are exchangeable."""
    from scipy.special import gammaln

    def log_draws(rows: Array) -> Array:
        return gammaln(rows + 1) - gammaln(rows - outside + 1)

    return log_draws(new) - log_draws(new + trained)
