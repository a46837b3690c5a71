"""A count of events over some exposure, whose logarithm is the formula's offset."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from forestry.data.formulas.formula import Formula
from forestry.metrics import accuracy, calibration
from forestry.responses.columns import as_numbers, read_column
from forestry.responses.numbers import Numbers


@dataclass(frozen=True)
class Counts(Numbers):
    metrics: ClassVar = {
        "deviance": accuracy.poisson_deviance,
        "deviance_explained": accuracy.deviance_explained,
        "rmse": accuracy.root_squared_error,
        "mae": accuracy.absolute_error,
        "calibration_slope": calibration.slope,
        "observed_over_expected": calibration.observed_over_expected,
    }
    headline_metric = "deviance_explained"
    compared_metrics = ("deviance", "rmse", "mae")
    error_metric = "deviance"
    families = ("poisson",)
    outcome_words = "count per unit of exposure"

    def description(self) -> str:
        return f"Counts with a log link, {self.values.sum():,.10g} in all"

    def checked_family(self, family: str | None) -> str:
        """Other families take the offset on the scale of the response."""
        return family if family in Numbers.families else super().checked_family(family)


def are_counts(formula: Formula, frame: pl.DataFrame) -> bool:
    """With an offset, whole numbers from 0 are. With one that is a logarithm, so are 0 and 1 alone, and fractions."""
    offsets = [formula.covariates.transforms[name] for name in formula.covariates.offsets]
    column = read_column(formula.response, frame)
    if not offsets or not column.dtype.is_numeric() or formula.response.declared(column.name):
        return False
    values = as_numbers(column.drop_nulls())
    is_logarithm = any("LN(" in offset.sql for offset in offsets)
    return bool((values >= 0).all() and (is_logarithm or ((values % 1 == 0).all() and len(np.unique(values)) > 2)))
