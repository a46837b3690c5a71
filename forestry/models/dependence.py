"""The values at which partial dependence is worked out."""

from functools import reduce

import numpy as np
import polars as pl

from forestry.data.design import Design
from forestry.errors import ForestryError

MAX_POINTS = 10_000


def dependence_grid(design: Design, variables: list[int], points: int) -> pl.DataFrame:
    """Every combination of the variables' levels or quantiles, with null for a variable that has missing values."""
    axes = [_axis(design, variable, points).to_frame() for variable in variables]
    if (size := np.prod([axis.height for axis in axes])) > MAX_POINTS:
        raise ForestryError(f"That partial dependence has {size:,} points; the limit is {MAX_POINTS:,}. Ask for fewer.")
    return reduce(lambda one, other: one.join(other, how="cross", maintain_order="left"), axes)


def _axis(design: Design, variable: int, points: int) -> pl.Series:
    column, codes = design.values.to_series(variable), design.codes[variable]
    if design.encoding.nominal[variable] or design.encoding.levels[variable] <= points:
        rows = np.unique(codes, return_index=True)[1][int(design.incomplete[variable]) :]
    else:
        ordered = np.argsort(design.encoding.column(design.values, variable))[: (codes > 0).sum()]
        rows = ordered[((np.arange(points) + 0.5) / points * len(ordered)).astype(int)]
    axis = column.gather(rows).unique(maintain_order=True)
    return axis.extend_constant(None, 1) if design.incomplete[variable] else axis
