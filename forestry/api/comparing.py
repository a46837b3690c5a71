"""`compare`."""

from typing import Any

import polars as pl

from forestry import options
from forestry.analyses.performance import assess
from forestry.analyses.validation import check_comparable, comparison, comparison_at
from forestry.api.model import Model
from forestry.api.selection import Selection
from forestry.errors import ForestryError
from forestry.statistics.performance import Assessment


@options.known_options
def compare(
    a: Model | Selection, b: Model | Selection, data: Any = None, *, level: float = 0.95, time: float | None = None
) -> pl.DataFrame:
    """`metric, difference, lower, upper, p_value`: the performance of `b` less that of `a`, on the same rows.

    Without `data` those are the training rows, which both models must share, each as held out from its own fit.
    For survival, a `time` compares their risks of an event by then, and of each `cause`.
    """
    for model in (a, b):
        if not isinstance(model, Model | Selection):
            raise ForestryError(
                f"compare() takes fitted models with their training rows, not a {type(model).__name__}."
            )
    level = options.share("level", level)
    check_comparable(a._model.training, b._model.training, same_rows=data is None)
    if time is not None:
        if not (isinstance(a, Model) and isinstance(b, Model)):
            raise ForestryError("time= compares forests and rule models. Pass a selection's .forest, and new data.")
        return comparison_at(a._model, b._model, data, time, level)
    return comparison(_assessed(a, data), _assessed(b, data), level)


def _assessed(model: Model | Selection, data: Any) -> Assessment:
    if isinstance(model, Model):
        return assess(model._model, data)
    if data is None:
        return model._tables.validation().assessment
    if model.forest is None:
        raise ForestryError("No variable was selected, so there is nothing to predict with.")
    return assess(model.forest._model, data)
