"""The response: which task it poses, and its values as floats."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels
from forestry.data.formulas.formula import Variables
from forestry.data.text import check_classes, check_labels
from forestry.errors import ForestryError, listing, warn
from forestry.runtime.kernels import Array

MAX_CLASSES = 1_000
_LARGEST_VALUE = 1e60  # fourth powers must not overflow


@dataclass(frozen=True)
class Response:
    variable: Variables
    classes: pl.Series | None  # in the response's own type; with two, the second is the positive one

    @property
    def name(self) -> str:
        return self.variable.names[0]

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def labels(self) -> list[str]:
        return [] if self.classes is None else self.classes.cast(pl.String).to_list()

    @property
    def class_values(self) -> list[Any]:
        return [] if self.classes is None else self.classes.to_list()

    def encode(self, frame: pl.DataFrame) -> tuple[Array, Array | None]:
        """Values, or the classes' indexes, with NaN where missing; and no events."""
        column = _read(self.variable, frame)
        if self.classes is None:
            return as_numbers(column), None
        labels, known = as_labels(column), as_labels(self.classes)
        indexes = labels.cast(pl.Enum(known), strict=False).to_physical()
        if len(new := labels.filter(indexes.is_null()).drop_nulls().unique().sort()):
            raise ForestryError(
                f"{self.name!r} has {listing(new.to_list())}, but the model's classes are {listing(self.labels)}."
            )
        return np.array(indexes.cast(pl.Float64).to_numpy()), None


def learn_response(variable: Variables, frame: pl.DataFrame, task: str | None, positive: Any) -> Response:
    column = _read(variable, frame).drop_nulls()
    name, dtype = column.name, column.dtype
    is_number = dtype.is_numeric()
    if not (is_number or dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null)):
        raise ForestryError(f"The response {name!r} is {dtype}. Convert it to numbers or labels.")
    distinct = column.unique()
    if len(distinct) < 2:
        found = f"only the value {distinct[0]!r}" if len(distinct) else "no value"
        raise ForestryError(f"The response {name!r} has {found}, so there is nothing to predict.")
    classes = distinct.sort() if dtype != pl.Categorical else distinct.gather(distinct.cast(pl.String).arg_sort())
    declared = variable.declared(name) is not None
    if not is_number and dtype != pl.Boolean:
        labels, meant = as_labels(classes), declared or dtype != pl.String
        notes = check_labels(pl.DataFrame({"variable": 0, "label": labels}), [name], [meant])
        if not meant:
            check_classes(name, labels)
        for note in notes:
            warn(note)

    if task == "regression" or (task is None and is_number and not declared and len(classes) > 2):
        if positive is not None:
            raise ForestryError(f"positive= is for two classes, but {name!r} is a regression response.")
        if not np.ptp(as_numbers(distinct)) > max(1 / _LARGEST_VALUE, 1e-12 * np.abs(as_numbers(distinct)).max()):
            raise ForestryError(f"The response {name!r} varies too little for floats. Centre it and rescale it.")
        return Response(variable, None)
    if len(classes) > min(MAX_CLASSES, max(2, len(column) / 2)):
        raise ForestryError(
            f"The response {name!r} has {len(classes):,} classes in {len(column):,} rows; the limit is one for every "
            f"two rows, and {MAX_CLASSES:,}. Merge classes or, if it is an amount, make it numeric."
        )
    return Response(variable, classes if positive is None else _positive_last(classes, positive))


def _positive_last(classes: pl.Series, positive: Any) -> pl.Series:
    values = classes.to_list()
    if len(values) != 2 or not np.isscalar(positive) or positive not in values:
        raise ForestryError(
            f"positive={positive!r} must be one of two classes; {classes.name!r} has {listing(values)}."
        )
    return classes.reverse() if positive == values[0] else classes


def _read(variable: Variables, frame: pl.DataFrame) -> pl.Series:
    column = variable.read(frame).to_series()
    if not column.dtype.is_float():
        return column
    for transform in variable.transforms.values():
        sources = frame[list(transform.columns)].fill_nan(None).select(pl.all_horizontal(pl.all().is_not_null()))
        if undefined := (column.is_nan() & sources.to_series()).sum():
            raise ForestryError(
                f"The response {column.name} is undefined in {undefined:,} rows. Transform it another way."
            )
    return column.fill_nan(None)


def as_numbers(column: pl.Series) -> Array:
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean or column.null_count() == len(column)):
        raise ForestryError(f"The response {column.name!r} needs numbers for this task, but is {column.dtype}.")
    values = np.array(column.cast(pl.Float64).to_numpy())
    if (np.abs(values) > _LARGEST_VALUE).any():
        raise ForestryError(
            f"The response {column.name!r} has infinite values, or values beyond {_LARGEST_VALUE:g}. "
            "Replace them, or transform it another way."
        )
    return values
