"""Curves over time: those that a model predicts, and those observed in its groups of risk."""

from typing import Any

import numpy as np
import polars as pl

from forestry import options
from forestry.analyses.tables import as_table, plain_numbers
from forestry.data.frames import as_frame
from forestry.models.fitted import FittedModel
from forestry.regression.risk_sets import count_at_risk
from forestry.responses.incidence import observed_incidence
from forestry.runtime.kernels import Array
from forestry.statistics.curves import risks_by_output, tertiles

_GROUP_NAMES = {1: ["all"], 2: ["low", "high"], 3: ["low", "middle", "high"]}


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


def risk_groups(model: FittedModel, cause: Any) -> pl.DataFrame:
    """`group, time, incidence, at_risk`: what was observed in each tertile of the held-out predictions.

    `at_risk` counts the rows at risk at that time, and at any time since the one before.
    """
    response = model.training.response
    output = response.cause_index(cause)
    # With one cause the hazard ranks the rows. With more, a row at risk of another has little time for this one.
    held_out = (model.held_out if response.outputs == 1 else model.held_out_at(response.usual_time or 0)).predicted()
    groups = tertiles(risks_by_output(held_out)[output])
    tables = []
    for group, name in enumerate(_GROUP_NAMES[groups.max() + 1]):
        members = held_out.take(np.flatnonzero(groups == group))
        target = members.truth.target(members.design.weights)
        times = np.union1d(target.values, target.entries if len(target.entries) else [0])
        columns = {
            "group": name,
            "time": times,
            "incidence": observed_incidence(target, times)[output],
            "at_risk": count_at_risk(target, times),
        }
        tables.append(pl.DataFrame(columns))
    return pl.concat(tables)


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
