"""A survival response: Surv(time, status)."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestry.data.formulas.formula import Variables
from forestry.data.response import Response, as_numbers
from forestry.errors import ForestryError, listing
from forestry.runtime.kernels import Array


@dataclass(frozen=True)
class SurvivalResponse(Response):
    text: str
    event: int  # the status that marks one: 1, or as R allows, 2 where the others are 1

    @property
    def name(self) -> str:
        return self.text

    @property
    def task(self) -> str:
        return "survival"

    def encode(self, frame: pl.DataFrame) -> tuple[Array, Array | None]:
        """Times and events; a time is NaN where either is missing."""
        time, status = self.variable.read(frame).get_columns()
        times = (time.dt.total_nanoseconds() / 86_400e9 if time.dtype == pl.Duration else time).alias(time.name)
        y, events = as_numbers(times), _statuses(status) - (self.event - 1)
        if (y < 0).any():
            raise ForestryError(f"The time {time.name!r} is negative in {(y < 0).sum():,} rows. Check its dates.")
        if not np.isin(events[~np.isnan(events)], (0, 1)).all():
            raise _status_refusal(status)
        return np.where(np.isnan(events), np.nan, y), events


def learn_survival(variable: Variables, text: str, frame: pl.DataFrame) -> SurvivalResponse:
    status = variable.read(frame).to_series(1)
    response = SurvivalResponse(variable, None, text, 2 if (_statuses(status) == 2).any() else 1)
    times, events = response.encode(frame)
    if not ((events == 1) & (times < np.nanmax(times, initial=0))).any():
        raise ForestryError(f"{text} has no event before the last time, so there is nothing to predict.")
    return response


def _statuses(status: pl.Series) -> Array:
    if not (status.dtype.is_numeric() or status.dtype == pl.Boolean):
        raise _status_refusal(status)
    return as_numbers(status)


def _status_refusal(status: pl.Series) -> ForestryError:
    values = status.drop_nulls().unique().sort().to_list()
    return ForestryError(
        f"The status {status.name!r} has {listing(values)}, but must be 0 for censored and 1 for an event. "
        f"Say which value is the event, as in Surv(time, {status.name} == {(values or [1])[-1]!r})."
    )
