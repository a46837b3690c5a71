"""Cox models in which a hazard ratio may differ between periods of follow-up."""

from typing import Self

import numpy as np

from forestry.regression.cox import BreslowCox
from forestry.regression.families import Outcome
from forestry.regression.matrices import ModelMatrix, with_intercept
from forestry.regression.null_model import NullModel, fit_null_model
from forestry.regression.penalised import choose_penalties, fit_penalised
from forestry.runtime.kernels import Array

_PERIODS = 4


def events_by_period(outcome: Outcome, count: int) -> Array:
    """(periods, causes, rows). Periods have about equally many events, so with ties there may be fewer."""
    assert outcome.times is not None
    event_times = np.sort(outcome.times[outcome.y.any(axis=0)])
    ends = np.unique([part[-1] for part in np.array_split(event_times, count) if len(part)])
    return outcome.y * (np.searchsorted(ends, outcome.times) == np.arange(len(ends))[:, None, None])


class ShiftedCox(BreslowCox):
    """In each period, a known shift is added to a row's link."""

    def __init__(self, outcome: Outcome, events: Array, shifts: Array) -> None:
        """Both are (periods, causes, rows)."""
        super().__init__(outcome)
        self._events = events
        self._shifts = shifts
        self._periods = [(BreslowCox(outcome._replace(y=y)), shift) for y, shift in zip(events, shifts, strict=True)]

    def take(self, rows: Array) -> Self:
        return type(self)(self.outcome.take(rows), self._events[..., rows], self._shifts[..., rows])

    def losses(self, link: Array) -> Array:
        return np.sum([period.losses(link + shift) for period, shift in self._periods], axis=0)

    def mean(self, link: Array) -> Array:
        return np.sum([period.mean(link + shift) for period, shift in self._periods], axis=0)

    def scores(self, columns: Array, link: Array, outputs: Array) -> Array:
        return np.sum([period.scores(columns, link + shift, outputs) for period, shift in self._periods], axis=0)

    def risk_set_means(self, columns: Array, link: Array, output: int) -> Array:
        return np.hstack([period.risk_set_means(columns, link + shift, output) for period, shift in self._periods])


def with_changing_effects(null: NullModel, columns: Array, owners: Array) -> NullModel:
    """For survival, the fit in which these columns' effects change over time, each owner's as far as the rows show.

    Otherwise one that fades passes for an interaction with whatever brings events forward.
    """
    if not isinstance(null.family, BreslowCox) or len(columns) == 0:
        return null
    outcome = null.family.outcome
    events = events_by_period(outcome, _PERIODS)
    if len(events) < 2:
        return null
    by_period = BreslowCox(outcome._replace(y=np.vstack(list(events)), offset=np.tile(null.link, (len(events), 1))))
    matrix = ModelMatrix(with_intercept(columns))
    groups = np.append(-1, np.unique(owners, return_inverse=True)[1])
    shifts = matrix.link(fit_penalised(by_period, matrix, groups, choose_penalties(by_period, matrix, groups)))
    return fit_null_model(ShiftedCox(outcome, events, shifts.reshape(events.shape)), null.design, null.columns)
