"""A time to an event, perhaps censored: Surv(time, status), or Surv(entry, exit, status). Its values are the times."""

import math
import re
from abc import abstractmethod
from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, Context
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from forestry.data.dtypes import NUMBER, in_days, kind_of
from forestry.data.formulas import sql
from forestry.data.formulas.formula import Variables
from forestry.data.references import reference_first
from forestry.engine.records import LOGRANK, Target, Trees
from forestry.engine.routing import Visits
from forestry.errors import ForestryError, listing, warn
from forestry.metrics import accuracy
from forestry.metrics.concordance import Ordering
from forestry.metrics.estimate import Scored
from forestry.metrics.tree_concordance import concordance_falls
from forestry.metrics.tree_errors import Scorer
from forestry.regression.families import Outcome
from forestry.regression.risk_sets import RiskSets, cause_indicators
from forestry.responses.columns import as_numbers, warn_of_strays
from forestry.responses.response import MeanError, Response, TreeSize
from forestry.runtime.kernels import Array

_ROUNDING_ERROR = 1.5e-8  # relative; the tolerance of R's aeqSurv
_CENSORING_FLAG = re.compile(r"(?<!un)(cnsr|censor)|^(is_?)?(alive|living|survived)$", re.IGNORECASE)


@dataclass(frozen=True)
class TimeToEvent(Response):
    """What survival and competing risks share. An output is the relative hazard of one cause."""

    events: Array  # 0.0 for censored, or the cause, from 1.0
    entries: Array | None  # when each row comes under observation, if not at the start
    text: str  # as typed in the formula

    task = "survival"
    metrics: ClassVar = {"c_index": accuracy.mean_concordance}
    headline_metric = "c_index"
    compared_metrics = ("c_index",)
    error_metric = "c_index"
    cart_splits: ClassVar = {"logrank": LOGRANK}
    families = ("cox",)
    outcome_words = "events per unit of time"
    is_stretched = False

    @abstractmethod
    def _read_events(self, status: pl.Series) -> Array:
        """With NaN where the status is missing."""

    def read(self, frame: pl.DataFrame) -> Self:
        *entry, time, status = self.variable.read(frame).get_columns()
        times, *entry_times = _tied(np.array([_read_times(column) for column in (time, *entry)]))
        if (times < 0).any():
            raise ForestryError(f"The time {time.name!r} is negative in {(times < 0).sum():,} rows. Check its dates.")
        events = self._read_events(status)
        is_known = ~np.isnan(events)
        entries = entry_times[0] if entry else None
        if entries is not None:
            _check_entries(entries, times, self.text)
            is_known &= entries < times
        return replace(self, values=np.where(is_known, times, np.nan), events=events, entries=entries)

    def learn(self, frame: pl.DataFrame) -> Self:
        """`read`, for training."""
        response = self.read(frame)
        warn_of_strays(self.variable.of([len(self.variable.names) - 2]), frame)
        if not ((response.events > 0) & (response.values < np.nanmax(response.values, initial=0))).any():
            raise ForestryError(f"{self.text} has no event before the last time, so there is nothing to predict.")
        return response

    def take(self, rows: Array) -> Self:
        entries = None if self.entries is None else self.entries[rows]
        return replace(self, values=self.values[rows], events=self.events[rows], entries=entries)

    @property
    def fold_strata(self) -> Array:
        return self.events.astype(np.uint16)

    @property
    def informative_rows(self) -> int:
        return min(len(self), 2 * int(np.count_nonzero(self.events)))

    @property
    def follow_up(self) -> Array:
        return self.values if self.entries is None else self.values - self.entries

    @property
    def usual_time(self) -> float:
        """A round time by which about half of the rows have left, and half of the events have happened."""
        event_times = self.values[self.events > 0] if self.events.any() else self.values
        middle = max(np.median(self.values), np.median(event_times))
        rounded = float(Context(prec=2, rounding=ROUND_DOWN).create_decimal(str(middle)))
        return rounded if rounded >= event_times.min() else float(middle)

    def as_outputs(self, weights: Array) -> Array:
        """Log-rank scores: events less those expected."""
        target = self.target(weights)
        return cause_indicators(target).T - target.expected

    def node_residuals(self, less_node_means: Array, weights: Array, rows: Array, nodes: Array) -> Array:
        """Log-rank scores from each node's own risk sets, or longer follow-up would pass for a difference in hazard."""
        taken = self.take(rows)
        risk_sets = RiskSets(taken.values, taken.entries, strata=nodes)
        causes = taken.outcome(weights[rows]).y
        return np.column_stack([events - risk_sets.expected_events(events, weights[rows]) for events in causes])

    def outcome(self, weights: Array, strata: Array | None = None) -> Outcome:
        causes = (self.events == np.arange(1, self.outputs + 1)[:, None]).astype(float)
        return Outcome(causes, weights, None, self.values, self.entries, strata)

    def orderings(self, weights: Array) -> list[Ordering]:
        """At equal times, an event comes before a censored row. An event of another cause censors.

        A row is not compared with the events before its entry.
        """
        negated_times, latest_first = np.unique(-self.values, return_inverse=True)
        reach = np.empty(0) if self.entries is None else 2.0 * np.searchsorted(negated_times, -self.entries) - 1
        causes = [(self.events == cause).astype(float) for cause in range(1, self.outputs + 1)]
        return [Ordering(2 * latest_first + events, events, weights, reach) for events in causes]

    def target(self, weights: Array) -> Target:
        entries = np.empty(0) if self.entries is None else self.entries
        target = Target(self.values, weights, self.events, 0, entries, np.empty((len(self), self.outputs)))
        risk_sets = RiskSets(target.values, target.entries)
        for output, events in enumerate(cause_indicators(target)):
            target.expected[:, output] = risk_sets.expected_events(events, weights)
        return target

    @property
    def growing_order(self) -> Array:
        return np.argsort(self.values, kind="stable")

    def default_size(self) -> TreeSize:
        """The constants were fitted to the cross-validated C-index and Brier score of real studies."""
        min_leaf = max(2, round(math.sqrt(len(self)) / 3.5))
        return TreeSize(min_leaf, 2 * min_leaf, sample_share=0.5)

    def scorer(self, weights: Array) -> Scorer:
        return partial(concordance_falls, self.orderings(weights))

    def tree_losses(self, weights: Array, trees: Trees, visits: Visits) -> Array:
        rows = np.split(visits.rows, visits.starts[1:-1])
        risks = np.split(trees.leaves[visits.leaves], visits.starts[1:-1])
        pairs = zip(rows, risks, strict=True)
        return np.array([self.take(part).error(risk, weights[part]).value for part, risk in pairs])

    def error(self, predictions: Array, weights: Array) -> MeanError:
        discordance = 1 - accuracy.mean_concordance(Scored(self, predictions, weights)).value
        events = max(1, int((self.events > 0).sum()))
        return MeanError(discordance, math.sqrt(max(0, discordance * (1 - discordance)) / events))

    @property
    def name(self) -> str:
        return self.text

    @property
    def prediction_words(self) -> str:
        return "hazard score"


@dataclass(frozen=True)
class Survival(TimeToEvent):
    """One kind of event."""

    event_status: int  # the status that marks an event: 1, or as R allows, 2 where the others are 1

    def _read_events(self, status: pl.Series) -> Array:
        events = _statuses(status) - (self.event_status - 1)
        if not np.isin(events[~np.isnan(events)], (0, 1)).all():
            raise ForestryError(
                f"The status {status.name!r} has {listing(_distinct(status))}, but the model was trained with "
                f"{self.event_status - 1} for censored and {self.event_status} for an event. Recode it as in training."
            )
        return events

    def cause_index(self, cause: Any) -> int:
        if cause is not None:
            raise ForestryError(f"cause= is for competing risks, but {self.text} has one kind of event.")
        return 0

    def description(self) -> str:
        events = int(self.events.sum())
        return f"Survival, {events:,} event{'' if events == 1 else 's'}"

    def effect_words(self, ratio: str | None) -> str:
        return "hazard of the event"

    @property
    def prediction_name(self) -> str:
        return "risk"


def learn_survival(variable: Variables, text: str, frame: pl.DataFrame) -> Survival:
    refuse_censoring_flag(variable, frame)
    status = variable.read(frame).to_series(-1)
    statuses = _statuses(status)
    event_status = 2 if (statuses == 2).any() else 1
    if not np.isin(statuses[~np.isnan(statuses)], (event_status - 1, event_status)).all():
        raise _status_refusal(status)
    return Survival(variable, np.empty(0), np.empty(0), None, text, event_status).learn(frame)


def refuse_censoring_flag(variable: Variables, frame: pl.DataFrame) -> None:
    """In CDISC's CNSR the event is 0, but many a column named censor has 1 for it."""
    status = variable.of([len(variable.names) - 1])
    name, *others = status.columns
    is_bare = not others and status.sql(status.names[0]) == sql.identifier(name)
    if is_bare and _CENSORING_FLAG.search(name) and kind_of(type(status.read(frame).dtypes[0])) == NUMBER:
        raise ForestryError(
            f"The status {name!r} is named as if it marked censoring, but Surv needs the event. Say which value that "
            f"is: Surv(time, {name} == 0), as in CDISC data, or Surv(time, {name} == 1). Or else rename the column."
        )


def _tied(times: Array) -> Array:
    """Times that differ only by rounding error become the least of them. The tolerance scales with their unit."""
    distinct = np.unique(times[~np.isnan(times)])
    if len(distinct) < 2:
        return times
    sizes = np.maximum(np.abs(distinct), np.median(np.abs(distinct)))  # near 0, the error is that of larger terms
    firsts = distinct[np.diff(distinct, prepend=-np.inf) > _ROUNDING_ERROR * sizes]
    return np.where(np.isnan(times), np.nan, firsts[np.searchsorted(firsts, times, "right") - 1])


def _read_times(column: pl.Series) -> Array:
    return as_numbers(in_days(column) if column.dtype == pl.Duration else column)


def _check_entries(entries: Array, exits: Array, text: str) -> None:
    if backwards := (entries > exits).sum():
        raise ForestryError(
            f"In {backwards:,} rows of {text}, the exit comes before the entry. Both are times since the same "
            "origin, such as ages: write Surv(entry, entry + duration, status) for a duration."
        )
    if instant := (entries == exits).sum():
        warn(
            f"In {instant:,} rows of {text}, the exit equals the entry, so they are never at risk and are left out. "
            "To keep them, move their entry a little earlier."
        )


def _statuses(status: pl.Series) -> Array:
    if not (status.dtype.is_numeric() or status.dtype == pl.Boolean):
        raise _status_refusal(status)
    return as_numbers(status)


def _distinct(status: pl.Series) -> list[Any]:
    return (status.fill_nan(None) if status.dtype.is_float() else status).drop_nulls().unique().sort().to_list()


def _status_refusal(status: pl.Series) -> ForestryError:
    values = _distinct(status)
    event = reference_first(values)[-1] if values and isinstance(values[0], str) else (values or [1])[-1]
    one_event = f"which value is the event, as in Surv(time, {status.name} == {event!r})"
    advice = f"Say {one_event}."
    if len(values) > 2:
        advice = (
            f"For competing risks, write Surv(time, factor({status.name})), whose first level is censoring. Only if "
            f"all other values are censoring, say {one_event}: that overstates the risk where they rule the event out."
        )
    return ForestryError(
        f"The status {status.name!r} has {listing(values)}, but must be 0 for censored and 1 for an event. {advice}"
    )
