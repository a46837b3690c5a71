"""The curves over time that a model predicts."""

from typing import Any

import numpy as np
import polars as pl

from forestry import options
from forestry.analyses.tables import as_table, plain_numbers
from forestry.data.frames import as_frame
from forestry.models.fitted import FittedModel
from forestry.runtime.kernels import Array


def predict_survival(model: FittedModel, data: Any, times: Any) -> pl.DataFrame:
    model.training.response.require("predict_survival()", "survival")
    times = _chosen_times(model, times)
    return _curve_table(model, data, times, np.maximum(1 - _incidence(model, data, times).sum(axis=1), 0))


def predict_incidence(model: FittedModel, data: Any, times: Any, cause: Any) -> pl.DataFrame:
    response = model.training.response
    response.require("predict_incidence()", "survival")
    output = response.cause_index(cause)
    times = _chosen_times(model, times)
    return _curve_table(model, data, times, _incidence(model, data, times)[:, output])


def _chosen_times(model: FittedModel, times: Any) -> Array:
    if times is None:
        percentiles = np.quantile(model.training.response.values, np.linspace(0, 1, 101), method="nearest")
        times = [0, *percentiles.tolist()]
    return options.numbers("times", times, 0, np.inf)


def _incidence(model: FittedModel, data: Any, times: Array) -> Array:
    values = None if data is None else model.predictor.read(as_frame(data))
    curves = model.incidence(values, times)
    curves[:, :, times > model.training.response.values.max()] = np.nan
    return curves


def _curve_table(model: FittedModel, data: Any, times: Array, curves: Array) -> pl.DataFrame:
    return as_table(plain_numbers(times), model.training.on_all_rows(curves) if data is None else curves)
