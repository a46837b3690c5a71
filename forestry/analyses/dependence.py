"""Partial dependence."""

from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from forestry.analyses.horizons import checked_times
from forestry.analyses.tables import free_name
from forestry.data.formulas.level_slopes import slopes_sharing
from forestry.engine.streams import subsample
from forestry.errors import ForestryError, listing
from forestry.models.fitted import FittedModel
from forestry.runtime.kernels import Array
from forestry.study.training import Training

MAX_POINTS = 10_000
_AVERAGED_ROWS = 1_000
_MOST_CURVES = 40_000  # rows x points, unless that leaves too few rows
_FEWEST_ROWS = 50
_BLOCK_CELLS = 2**24  # rows x points x variables


def partial_dependence(model: FittedModel, variables: list[int], points: int, time: Any = None) -> pl.DataFrame:
    for name in (model.training.names[j] for j in variables):
        if slopes := slopes_sharing(model.training.variables, name):
            raise ForestryError(
                f"{name} cannot be varied while {listing(slopes)} stays as it is. Set the column to each value in "
                "your frame, and average predict()."
            )
    if len(variables) > 2:
        raise ForestryError(f"partial_dependence() takes one or two variables, not {len(variables)}.")
    training = model.training
    grid = _grid(training, variables, points)
    rows = subsample(len(training.response), _AVERAGED_ROWS, model.seed)
    if time is None:
        means = model.mean_predictions(np.sort(rows), training.values[[0] * grid.height].with_columns(grid), variables)
    else:
        means = _mean_incidence(model, rows, grid, checked_times(training.response, "time", [time])[0])
    if training.response.outputs > 1:
        classes = pl.DataFrame({free_name("class", grid.columns): training.response.output_labels})
        grid = grid.join(classes, how="cross", maintain_order="left")
    return grid.with_columns(pl.Series(free_name("prediction", grid.columns), means.ravel()))


def _mean_incidence(model: FittedModel, rows: Array, grid: pl.DataFrame, time: float) -> Array:
    """(points, causes). A curve is no sum over the trees, so each of `rows` is predicted at each point."""
    rows = rows[: max(_FEWEST_ROWS, _MOST_CURVES // grid.height)]
    background = model.training.values[rows]
    means = []
    for points in grid.iter_slices(max(1, _BLOCK_CELLS // (len(rows) * background.width))):
        copies = background[np.tile(np.arange(len(rows)), points.height)]
        values = copies.with_columns(points[np.arange(points.height).repeat(len(rows))])
        curves = model.incidence(values, np.array([time])).reshape(points.height, len(rows), -1)
        means.append(np.average(curves, axis=1, weights=model.training.design.weights[rows]))
    return np.vstack(means)


def _grid(training: Training, variables: list[int], points: int) -> pl.DataFrame:
    """Every combination of the variables' levels or quantiles, with null for a variable that has missing values."""
    axes = [_axis(training, variable, points).to_frame() for variable in variables]
    if (size := np.prod([axis.height for axis in axes])) > MAX_POINTS:
        raise ForestryError(f"That partial dependence has {size:,} points; the limit is {MAX_POINTS:,}. Ask for fewer.")
    return reduce(lambda one, other: one.join(other, how="cross", maintain_order="left"), axes)


def _axis(training: Training, variable: int, points: int) -> pl.Series:
    codes, levels, nominal, incomplete = (field[variable] for field in training.predictors)
    if nominal or levels <= points:
        rows = np.unique(codes, return_index=True)[1][int(incomplete) :]
    else:
        ordered = np.argsort(training.encoding.column(training.values, variable))[: (codes > 0).sum()]
        rows = ordered[((np.arange(points) + 0.5) / points * len(ordered)).astype(int)]
    axis = training.values.to_series(variable).gather(rows).unique(maintain_order=True)
    return axis.extend_constant(None, 1) if incomplete else axis
