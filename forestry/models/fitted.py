"""What every fitted model that holds its training rows provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import polars as pl

from forestry.models.predictors import Predictor
from forestry.regression.families import Family
from forestry.regression.names import FAMILIES
from forestry.runtime.kernels import Array
from forestry.statistics.performance import Assessment
from forestry.study.training import Training


@dataclass(frozen=True)
class FittedModel(ABC):
    training: Training
    seed: int
    threads: int

    @property
    @abstractmethod
    def predictor(self) -> Predictor: ...

    @property
    @abstractmethod
    def held_out(self) -> Assessment:
        """The training rows, as predicted by fits that did not see them."""

    @property
    @abstractmethod
    def settings(self) -> str:
        """How the model was fitted, in a line."""

    @property
    def family_type(self) -> type[Family]:
        """That in which effects are stated."""
        response = self.training.response
        is_ordered = response.tested_family_type is not response.family_type
        return response.tested_family_type if is_ordered else FAMILIES[response.families[0]]

    @abstractmethod
    def refit_predictions(self, training_rows: Array, tested_rows: Array) -> Array:
        """Of some rows, by the whole fit repeated on others, on the calling thread."""

    @abstractmethod
    def refit_incidence(self, training_rows: Array, tested_rows: Array, times: Array) -> Array:
        """The same, for the (rows, causes, times) of `incidence`."""

    @abstractmethod
    def mean_predictions(self, rows: Array, grid: pl.DataFrame, variables: list[int]) -> Array:
        """(points, outputs): the mean over these training rows, with `variables` as in each row of `grid`."""

    @abstractmethod
    def incidence(self, values: pl.DataFrame | None, times: Array) -> Array:
        """(rows, causes, times), for survival: of rows with these predictors, or of the held-out training rows."""

    def held_out_at(self, time: float) -> Assessment:
        """`held_out`, with each cause's incidence by that time for predictions."""
        return self.held_out._replace(predictions=self.incidence(None, np.array([time]))[:, :, 0])
