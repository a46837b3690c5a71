"""A formula applied to a frame, before anything is encoded."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels
from forestry.data.encoding.categories import learn_categories
from forestry.data.formulas.formula import Variables, resolve
from forestry.data.frames import as_frame, require_columns
from forestry.data.response import Response, learn_response
from forestry.data.survival import learn_survival
from forestry.data.text import check_labels
from forestry.errors import ForestryError
from forestry.runtime.kernels import Array

_FEWEST_ROWS = 4
_FEWEST_CLUSTERS = 6


@dataclass(frozen=True)
class Observations:
    formula: str
    response: Response
    predictors: Variables
    used: Array  # for each row of the user's frame: has it a response, and weight? All below is for those rows.
    values: pl.DataFrame  # the predictors, sharing memory with the user's frame where they can
    y: Array
    events: Array | None
    weights: Array | None  # with mean 1; None if all are equal
    weights_column: str | None
    clusters: Array | None  # numbered from 0
    notes: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return self.predictors.names

    @cached_property
    def indexes(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}


def observe(
    text: str, data: Any, *, task: str | None = None, positive: Any = None, weights: Any = None, clusters: Any = None
) -> Observations:
    frame = as_frame(data)
    formula = resolve(text, frame, [option for option in (weights, clusters) if isinstance(option, str)])
    if (task == "survival") != bool(formula.survival) and task is not None:
        raise ForestryError(f"task={task!r} does not suit the response: survival is written Surv(time, status) ~ ...")
    if formula.survival and positive is not None:
        raise ForestryError("positive= is for two classes. For survival, write Surv(time, status == ...).")
    response: Response
    if formula.survival:
        response = learn_survival(formula.response, formula.survival, frame)
    else:
        response = learn_response(formula.response, frame, task, positive)
    y, events = response.encode(frame)
    used, notes = ~np.isnan(y), list(formula.notes)
    if not used.all():
        notes.append(f"Rows left out for having no {response.name}: {(~used).sum():,}.")
    row_weights = read_weights(weights, frame, used)
    if row_weights is not None and (weightless := used & (row_weights == 0)).any():
        notes.append(f"Rows left out for a weight of 0: {weightless.sum():,}.")
        used &= ~weightless
        if len(np.unique(y[used])) < max(2, len(response.labels)):
            raise ForestryError(f"Weights of 0 leave a value of {response.name!r} without rows. Filter those rows out.")
    if used.sum() < _FEWEST_ROWS:
        raise ForestryError(f"Only {used.sum()} rows have a value of {response.name!r}; at least {_FEWEST_ROWS} must.")

    values = formula.predictors.read(frame)
    if not used.all():
        _check_dropped_text(values, used, formula.predictors)
        values = values.filter(used)
    kept_weights = (
        None if row_weights is None or np.ptp(row_weights[used]) == 0 else row_weights[used] / row_weights[used].max()
    )
    return Observations(
        text,
        response,
        formula.predictors,
        used,
        values,
        y[used],
        None if events is None else events[used],
        None if kept_weights is None else kept_weights / kept_weights.mean(),
        weights if isinstance(weights, str) else None,
        _read_clusters(clusters, frame, used),
        tuple(notes),
    )


def read_weights(option: Any, frame: pl.DataFrame, used: Array) -> Array | None:
    if option is None:
        return None
    column = _row_option("weights", option, frame)
    weights = column.cast(pl.Float64).to_numpy() if column.dtype.is_numeric() else np.full(len(column), np.nan)
    if bad := (used & ~(np.isfinite(weights) & (weights >= 0))).sum():
        raise ForestryError(f"weights must be numbers, and neither missing, negative nor infinite; {bad:,} are not.")
    positive = weights[used & (weights > 0)]
    if len(positive) == 0 or positive.min() < 1e-12 * positive.max():
        raise ForestryError(
            "weights must be positive in some rows, and those within a factor of 1e12. Set tiny ones to 0."
        )
    return weights


def _read_clusters(option: Any, frame: pl.DataFrame, used: Array) -> Array | None:
    if option is None:
        return None
    column = _row_option("clusters", option, frame).filter(used)
    labels = as_labels(column)
    if labels.null_count():
        raise ForestryError(f"clusters is missing in {labels.null_count():,} rows. Give every row its cluster.")
    clusters = labels.cast(pl.Enum(labels.unique(maintain_order=True))).to_physical().to_numpy().astype(np.intp)
    if column.dtype == pl.String and labels.str.strip_chars().n_unique() < labels.n_unique():
        raise ForestryError("clusters has labels that differ only in outer spaces. Unify them with str.strip_chars().")
    if clusters.max() + 1 < _FEWEST_CLUSTERS:
        raise ForestryError(
            f"clusters has {clusters.max() + 1} values; sampling needs {_FEWEST_CLUSTERS}. Make it a predictor."
        )
    return clusters if clusters.max() + 1 < len(clusters) else None


def _row_option(name: str, option: Any, frame: pl.DataFrame) -> pl.Series:
    if isinstance(option, str):
        column = require_columns(frame, [option]).to_series()
    else:
        column = as_frame({name: option}).to_series() if np.ndim(option) == 1 else pl.Series()
    if len(column) != frame.height or column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise ForestryError(f"{name} must be a column's name, or one value for each of the {frame.height:,} rows.")
    return column.alias(name)


def _check_dropped_text(values: pl.DataFrame, used: Array, variables: Variables) -> None:
    """An "NA" in a row that is left out has still made text of its whole column."""
    text = np.array([j for j, dtype in enumerate(values.dtypes) if dtype == pl.String], int)
    declared = [variables.declared(name) is not None for name in variables.names]
    check_labels(learn_categories(values, text, []).levels, variables.names, declared)
