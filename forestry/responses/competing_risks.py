"""A time to the first of several kinds of event: Surv(time, factor(status)). Each cause's hazard is an output."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels
from forestry.data.formulas.formula import Variables
from forestry.data.references import names_censoring, names_event
from forestry.errors import ForestryError, listing, warn
from forestry.responses.response import Response
from forestry.responses.survival import Survival, TimeToEvent, refuse_censoring_flag
from forestry.runtime.kernels import Array

MAX_CAUSES = 20


@dataclass(frozen=True)
class CompetingRisks(TimeToEvent):
    statuses: pl.Series  # in the column's own type: censoring, then the causes

    output_word = "cause"

    def _read_events(self, status: pl.Series) -> Array:
        labels = as_labels(status)
        known = as_labels(self.statuses)
        events = labels.cast(pl.Enum(known), strict=False).to_physical()
        if len(new := labels.filter(events.is_null()).drop_nulls().unique().sort()):
            raise ForestryError(
                f"The status {status.name!r} has {listing(new.to_list())}, but the model was trained with "
                f"{known[0]!r} for censored and the causes {listing(self.output_labels)}. Recode it as in training."
            )
        return np.array(events.cast(pl.Float64).to_numpy())

    @property
    def outputs(self) -> int:
        return len(self.statuses) - 1

    @property
    def output_labels(self) -> list[str]:
        return as_labels(self.statuses).to_list()[1:]

    def by_cause(self) -> dict[str, Response]:
        causes: dict[str, Response] = {}
        for cause, label in enumerate(self.output_labels, start=1):
            events = (self.events == cause).astype(float)
            causes[label] = Survival(self.variable, self.values, events, self.entries, f"cause {label}", 1)
        return causes

    def cause_index(self, cause: Any) -> int:
        if cause is None and self.outputs == 1:
            return 0
        label = as_labels(pl.Series([cause])).item() if np.isscalar(cause) else None
        if label not in self.output_labels:
            raise ForestryError(f"cause must be one of {listing(self.statuses[1:].to_list())}, not {cause!r}.")
        return self.output_labels.index(label)

    def description(self) -> str:
        censored, *counts = np.bincount(self.events.astype(int), minlength=len(self.statuses))
        causes = ", ".join(f"{label} ({count:,})" for label, count in zip(self.output_labels, counts, strict=True))
        return f"Competing risks, causes {causes}; {as_labels(self.statuses)[0]} is censored ({censored:,})"

    def effect_words(self, ratio: str | None) -> str:
        return "hazard of each cause"

    @property
    def prediction_words(self) -> str:
        return f"hazard score of cause {self.output_labels[0]}"

    @property
    def prediction_name(self) -> str:
        return f"risk of {self.output_labels[0]}"


def learn_competing_risks(variable: Variables, text: str, frame: pl.DataFrame) -> CompetingRisks:
    refuse_censoring_flag(variable, frame)
    statuses = _statuses(variable.read(frame).to_series(-1))
    return CompetingRisks(variable, np.empty(0), np.empty(0), None, text, statuses).learn(frame)


def _statuses(column: pl.Series) -> pl.Series:
    """As in R, the first level is censoring. An Enum's is that even if no row has it."""
    present = column.filter(as_labels(column).is_not_null()).unique()
    if isinstance(column.dtype, pl.Enum):
        first = pl.Series(column.name, column.dtype.categories[:1], column.dtype)
        statuses = pl.concat([first, present]).unique().sort()
    else:
        statuses = (present.cast(pl.String) if column.dtype == pl.Categorical else present).sort()
    if not 2 <= len(statuses) <= MAX_CAUSES + 1:
        raise ForestryError(
            f"The status {column.name!r} has {len(statuses):,} values, but needs one for censored and one for each "
            f"of 1 to {MAX_CAUSES} causes."
        )
    _check_censoring(column.name, as_labels(statuses).to_list(), is_chosen=column.dtype == pl.Enum)
    return statuses


def _check_censoring(name: str, labels: list[str], is_chosen: bool) -> None:
    censoring = [label for label in labels if names_censoring(label)]
    advice = "Cast the column to a pl.Enum whose first level is censoring, even if no row has it."
    if censoring and labels[0] not in censoring:
        raise ForestryError(
            f"The first level of {name!r} marks censoring, but is {labels[0]!r}, not {censoring[0]!r}. {advice}"
        )
    if names_event(labels[0]) and not is_chosen:
        raise ForestryError(f"The first level of {name!r} marks censoring, but is {labels[0]!r}. {advice}")
    if not (censoring or is_chosen):
        warn(f"{labels[0]!r} is the first level of {name!r}, so it is taken for censored. Is it an event? {advice}")
