"""A formula applied to a frame, before anything is encoded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from forestry.data.formula import Variables, resolve
from forestry.data.frames import as_frame
from forestry.data.response import Response, learn_response
from forestry.runtime.kernels import Array


@dataclass(frozen=True)
class Observations:
    formula: str
    response: Response
    predictors: Variables
    used: Array  # for each row of the user's frame: has it a response? All below is for those rows.
    values: pl.DataFrame  # the predictors, sharing memory with the user's frame where they can
    y: Array
    notes: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return self.predictors.names


def observe(text: str, data: Any, *, task: str | None = None, positive: Any = None) -> Observations:
    frame = as_frame(data)
    formula = resolve(text, frame)
    response = learn_response(formula.response, frame, task, positive)
    y = response.encode(frame)
    used = ~np.isnan(y)
    values = formula.predictors.read(frame)
    if not used.all():
        values, y = values.filter(used), y[used]
    return Observations(text, response, formula.predictors, used, values, y, formula.notes)
