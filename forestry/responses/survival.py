"""A time to an event, perhaps censored: Surv(time, status). Its values are the times."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import polars as pl

from forestry.data.formulas.formula import Variables
from forestry.engine.records import LOGRANK, Target, Trees
from forestry.engine.routing import Visits
from forestry.errors import ForestryError, listing
from forestry.responses import metrics
from forestry.responses.columns import as_numbers
from forestry.responses.concordance import Ordering
from forestry.responses.response import Estimate, Response, TreeSize
from forestry.responses.risk_sets import RiskSets
from forestry.responses.tree_concordance import concordance_falls
from forestry.responses.tree_errors import Scorer
from forestry.runtime.kernels import Array

_NANOSECONDS_A_DAY = 86_400e9


@dataclass(frozen=True)
class Survival(Response):
    events: Array  # 1.0, or 0.0 for censored
    text: str  # as typed in the formula
    event_status: int  # the status that marks an event: 1, or as R allows, 2 where the others are 1

    task = "survival"
    metrics: ClassVar = {"c_index": metrics.mean_concordance}
    headline_metric = "c_index"
    error_metric = "c_index"
    cart_splits: ClassVar = {"logrank": LOGRANK}
    families = ("cox",)
    outcome_words = "events per unit of time"

    def read(self, frame: pl.DataFrame) -> Self:
        time, status = self.variable.read(frame).get_columns()
        if time.dtype == pl.Duration:
            time = time.dt.total_nanoseconds() / _NANOSECONDS_A_DAY
        times = as_numbers(time)
        events = _statuses(status) - (self.event_status - 1)
        if (times < 0).any():
            raise ForestryError(f"The time {time.name!r} is negative in {(times < 0).sum():,} rows. Check its dates.")
        if not np.isin(events[~np.isnan(events)], (0, 1)).all():
            raise _status_refusal(status)
        return replace(self, values=np.where(np.isnan(events), np.nan, times), events=events)

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows], events=self.events[rows])

    @property
    def fold_strata(self) -> Array:
        return self.events.astype(np.uint16)

    @property
    def follow_up(self) -> Array:
        return self.values

    def as_outputs(self, weights: Array) -> Array:
        """Log-rank scores: events less those expected."""
        return (self.events - RiskSets(self.target(weights)).sweep().hazards)[:, None]

    def orderings(self, weights: Array) -> list[Ordering]:
        """At equal times, an event comes before a censored row."""
        ranks = 2 * np.unique(-self.values, return_inverse=True)[1] + self.events
        return [Ordering(ranks, self.events, weights)]

    def target(self, weights: Array) -> Target:
        still_followed = 1 - np.searchsorted(np.sort(self.values), self.values) / len(self)
        return Target(still_followed, weights, self.events, 0)

    @property
    def growing_order(self) -> Array:
        return np.argsort(self.values, kind="stable")

    def default_size(self) -> TreeSize:
        """The constant was fitted to cross-validated concordance on real data."""
        min_leaf = max(2, round(math.sqrt(len(self)) / 2.5))
        return TreeSize(min_leaf, 2 * min_leaf, sample_share=0.632)

    def scorer(self, weights: Array) -> Scorer:
        return partial(concordance_falls, self.orderings(weights))

    def tree_losses(self, weights: Array, trees: Trees, visits: Visits) -> Array:
        rows = np.split(visits.rows, visits.starts[1:-1])
        risks = np.split(trees.leaves[visits.leaves], visits.starts[1:-1])
        pairs = zip(rows, risks, strict=True)
        return np.array([1 - metrics.mean_concordance(self.take(part), risk, weights[part]) for part, risk in pairs])

    def error(self, predictions: Array, weights: Array) -> Estimate:
        discordance = 1 - metrics.mean_concordance(self, predictions, weights)
        return Estimate(discordance, math.sqrt(max(0, discordance * (1 - discordance)) / max(1, self.events.sum())))

    @property
    def name(self) -> str:
        return self.text

    def description(self) -> str:
        events = int(self.events.sum())
        return f"Survival, {events:,} event{'' if events == 1 else 's'}"

    def effect_words(self, ratio: str | None) -> str:
        return "hazard of the event"

    @property
    def prediction_words(self) -> str:
        return "risk"

    @property
    def prediction_name(self) -> str:
        return "risk"


def learn_survival(variable: Variables, text: str, frame: pl.DataFrame) -> Survival:
    status = variable.read(frame).to_series(1)
    event_status = 2 if (_statuses(status) == 2).any() else 1
    response = Survival(variable, np.empty(0), np.empty(0), text, event_status).read(frame)
    if not ((response.events == 1) & (response.values < np.nanmax(response.values, initial=0))).any():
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
