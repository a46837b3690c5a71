"""The direction of a variable with two labels, in terms of those labels."""

import polars as pl

from forestry.data.references import reference_first
from forestry.runtime.kernels import Array
from forestry.statistics.association import FALLS, RISES
from forestry.study.training import Training


def with_level_names(training: Training, columns: dict[str, Array]) -> dict[str, Array | list[str]]:
    """A test's columns: `direction` names the level that raises the response; signs are against the reference."""
    directions = columns["direction"].tolist()
    statistics = columns["statistic"].copy()
    correlations = columns["correlation"].copy()
    levels = training.encoding.categories.levels.group_by("variable").agg("label")
    for variable, labels in levels.filter(pl.col("label").list.len() == 2).iter_rows():
        if variable >= len(directions) or not training.encoding.nominal[variable]:
            continue
        if labels[0] != _reference(labels, training.encoding.dtypes[variable]):
            correlations[variable] *= -1
            statistics[variable] *= -1 if directions[variable] else 1
        if directions[variable] in (RISES, FALLS):
            directions[variable] = f"{RISES} if {labels[directions[variable] == RISES]}"
    return {"statistic": statistics, "direction": directions, "correlation": correlations}


def _reference(labels: list[str], dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Enum):
        return min(labels, key=dtype.categories.to_list().index)
    return reference_first(labels)[0]
