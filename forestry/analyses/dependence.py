"""Partial dependence."""

from functools import reduce

import numpy as np
import polars as pl

from forestry.analyses.tables import free_name
from forestry.engine.streams import Purpose, generator
from forestry.errors import ForestryError
from forestry.models.fitted import FittedModel
from forestry.study.training import Training

MAX_POINTS = 10_000
_AVERAGED_ROWS = 1_000


def partial_dependence(model: FittedModel, variables: list[int], points: int) -> pl.DataFrame:
    if len(variables) > 2:
        raise ForestryError(f"partial_dependence() takes one or two variables, not {len(variables)}.")
    training = model.training
    grid = _grid(training, variables, points)
    rows = np.sort(generator(model.seed, Purpose.FOLDS).permutation(len(training.response))[:_AVERAGED_ROWS])
    means = model.mean_predictions(rows, training.values[[0] * grid.height].with_columns(grid), variables)
    if training.response.outputs > 1:
        classes = pl.DataFrame({free_name("class", grid.columns): training.response.output_labels})
        grid = grid.join(classes, how="cross", maintain_order="left")
    return grid.with_columns(pl.Series(free_name("prediction", grid.columns), means.ravel()))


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
