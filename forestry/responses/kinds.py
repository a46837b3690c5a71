"""Which kind of response a formula has."""

from typing import Any

import polars as pl

from forestry import options
from forestry.data.dtypes import as_labels
from forestry.data.formulas.formula import Formula
from forestry.data.text import check_classes, check_labels
from forestry.errors import ForestryError, warn
from forestry.responses.classes import Classes, TwoClasses, learn_classes
from forestry.responses.columns import read_column
from forestry.responses.competing_risks import CompetingRisks, learn_competing_risks
from forestry.responses.counts import Counts, are_counts
from forestry.responses.numbers import Numbers, learn_numbers
from forestry.responses.ordinal import Ordinal, learn_ordinal
from forestry.responses.response import Response
from forestry.responses.survival import Survival, learn_survival

KINDS: tuple[type[Response], ...] = (TwoClasses, Classes, Ordinal, Numbers, Counts, Survival, CompetingRisks)
TASKS = tuple(dict.fromkeys(kind.task for kind in KINDS))


def learn_response(formula: Formula, frame: pl.DataFrame, task: str | None, positive: Any) -> Response:
    """The response on all rows of the frame."""
    if task is not None:
        task = options.one_of("task", task, TASKS)
    if task is not None and (task == Survival.task) != bool(formula.survival):
        raise ForestryError(f"task={task!r} does not suit the response: survival is written Surv(time, status) ~ ...")
    variable = formula.response
    if formula.survival:
        if positive is not None:
            raise ForestryError("positive= is for two classes. For survival, write Surv(time, status == ...).")
        if variable.declared(variable.names[-1]) is not None:
            return learn_competing_risks(variable, formula.survival, frame)
        return learn_survival(variable, formula.survival, frame)

    if task in (None, Counts.task) and positive is None and are_counts(formula, frame):
        return Counts(variable, learn_numbers(variable, frame).values)
    column = read_column(variable, frame)
    declared = variable.declared(column.name) is not None
    distinct = _distinct_values(column, declared)
    is_amount = column.dtype.is_numeric() and not declared and len(distinct) > 2
    if task == Numbers.task or (task is None and is_amount):
        if positive is not None:
            raise ForestryError(f"positive= is for two classes, but {column.name!r} is a regression response.")
        return learn_numbers(variable, frame)
    if variable.declared(column.name) == "ordered":
        return learn_ordinal(variable, frame, distinct, positive)
    return learn_classes(variable, frame, distinct, positive)


def _distinct_values(column: pl.Series, declared: bool) -> pl.Series:
    """In order. A column that cannot be a response is refused."""
    name = column.name
    dtype = column.dtype
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    if not (is_text or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise ForestryError(f"The response {name!r} is {dtype}. Convert it to numbers or labels.")
    distinct = (column.drop_nulls() if column.has_nulls() else column).unique()
    if len(distinct) < 2:
        found = f"only the value {distinct[0]!r}" if len(distinct) else "no value"
        raise ForestryError(f"The response {name!r} has {found}, so there is nothing to predict.")
    distinct = distinct.sort() if dtype != pl.Categorical else distinct.gather(distinct.cast(pl.String).arg_sort())
    if is_text:
        labels = as_labels(distinct)
        is_meant = declared or dtype != pl.String
        notes = check_labels(pl.DataFrame({"variable": 0, "label": labels}), [name], [is_meant])
        if not is_meant:
            check_classes(name, labels)
        for note in notes:
            warn(note)
    return distinct
