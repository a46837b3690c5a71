"""The times at which a survival model is judged."""

from typing import Any

import numpy as np

from forestry import options
from forestry.errors import ForestryError
from forestry.responses.at_time import at_time
from forestry.responses.response import Response
from forestry.statistics.performance import Assessment


def checked_times(response: Response, name: str, times: Any) -> list[float]:
    response.require(f"{name}=", "survival")
    return options.numbers(name, times, 0, float(response.values.max())).tolist()


def chosen_time(response: Response, time: Any) -> float | None:
    """The time asked for, or else the usual one. None for a response that has no times."""
    return response.usual_time if time is None else checked_times(response, "time", [time])[0]


def summary_times(assessment: Assessment, time: float | None = None) -> list[float] | None:
    """That time or else the usual one, if the rows can be scored at it."""
    time = assessment.truth.usual_time if time is None else time
    return None if time is None or _obstacle(assessment.predicted(), time) else [time]


def check_scorable(assessment: Assessment, time: float) -> None:
    if obstacle := _obstacle(assessment, time):
        raise ForestryError(obstacle)


def _obstacle(assessment: Assessment, time: float) -> str | None:
    truth = assessment.truth
    design = assessment.design
    target = truth.target(design.weights)
    exits = set(zip(design.units.tolist(), target.values.tolist(), strict=True))
    if not exits.isdisjoint(zip(design.units.tolist(), target.entries.tolist(), strict=False)):
        return (
            "Some clusters are followed over several rows, whose predictors were not known at the start. To judge "
            "predictions by a time, pass data with one row for each, or read the C-index."
        )
    if not np.any(target.events[target.values <= time]):
        return f"No row has had an event by time {time:,g}. Choose a later time."
    if not at_time(truth, time, 0).horizon(design.weights).is_reached:
        return f"No row is followed at time {time:,g}. Choose a time at which some are at risk."
    return None
