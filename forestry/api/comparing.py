"""`compare`."""

from typing import Any

import polars as pl

from forestry import options
from forestry.analyses.performance import Sample, assess, read_samples, with_held_out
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
    Any of a model's training rows in `data` are held out from it too, with a warning.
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
    first, second = read_samples([a._model, b._model], data)
    return comparison(_assessed(a, first), _assessed(b, second), level)


def _assessed(model: Model | Selection, sample: Sample | None) -> Assessment:
    if isinstance(model, Model):
        return assess(model._model, sample)
    if sample is None:
        return model._tables.validation().assessment
    if model.forest is None:
        raise ForestryError("No variable was selected, so there is nothing to predict with.")
    predictions = model.forest._predictions(sample.frame)
    return with_held_out(sample, predictions, lambda: model._tables.validation().assessment)
