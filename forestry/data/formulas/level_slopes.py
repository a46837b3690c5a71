"""A number by a category, as a regression needs it: a variable for how each level's slope differs from the reference's.

The number and the category stay variables too, so `arm:age` spans what `arm * age` does in R.
"""

import math
import re
from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl

from forestry.data.formulas import sql
from forestry.data.formulas.formula import Variables
from forestry.data.formulas.transforms import Transform, interaction
from forestry.data.references import compared_levels
from forestry.errors import ForestryError
from forestry.runtime.kernels import Array

MAX_SLOPES = 200  # of one term


def with_slopes(variables: Variables, frame: pl.DataFrame, used: Array) -> Variables:
    """With the slopes of each term that crosses numbers with categories, for the levels in the `used` rows."""
    for factors in variables.mixed_terms:
        variables = _with(variables, _slopes(factors, frame, used))
    return variables


def with_forced_slopes(
    variables: Variables, force: Sequence[str], frame: pl.DataFrame, used: Array
) -> tuple[Variables, list[str]]:
    """With the slopes of each such term in `force`; and `force`, with the term's variables in its place."""
    forced: list[str] = []
    for text in force:
        names = list(dict.fromkeys(name.strip(" `") for name in re.split(r"[:*](?![^(]*\))", text)))
        is_crossing = text not in variables.names and set(names) <= set(variables.names)
        factors = [_as_transform(variables, name, frame) for name in names] if is_crossing else []
        slopes = _slopes(factors, frame, used) if len({factor.is_categorical for factor in factors}) == 2 else []
        variables = _with(variables, slopes)
        forced += [*names, *(slope.name for slope in slopes)] if slopes else [text]
    return variables, forced


def _as_transform(variables: Variables, name: str, frame: pl.DataFrame) -> Transform:
    return variables.transforms.get(name) or Transform(name, sql.identifier(name), {name: frame[name].dtype})


def _with(variables: Variables, transforms: list[Transform]) -> Variables:
    new = {transform.name: transform for transform in transforms if transform.name not in variables.names}
    return variables.joined(Variables(list(new), new)) if new else variables


def _slopes(factors: Sequence[Transform], frame: pl.DataFrame, used: Array) -> list[Transform]:
    """R's columns for the full crossing, but for the factors themselves."""
    ordered = sorted(factors, key=lambda factor: (not factor.is_categorical, factor.name))
    columns = [_columns(factor, factor.evaluate(frame).filter(used)) for factor in ordered]
    if (count := math.prod(len(each) + 1 for each in columns) // 2) > MAX_SLOPES:
        name = ":".join(factor.name for factor in factors)
        raise ForestryError(f"{name} makes {count:,} slopes; the limit is {MAX_SLOPES}. Merge levels, or write a +.")
    choices = product(*([None, *each] for each in columns))
    crossings = [[part for part in choice if part is not None] for choice in choices]
    return [interaction(parts, categorical=False) for parts in crossings if len(parts) > 1]


def _columns(factor: Transform, values: pl.Series) -> list[Transform]:
    """A category's indicators; or the number, centred so that the category's own effect is that at a usual value.

    Neither is ever missing, since the product's own mean would be far from what either level has. The factor is still
    missing as a variable, which is what leaves a row out of a test.
    """
    if factor.is_categorical:
        labels = compared_levels(values)[1:]
        value, literals = sql.labelled(factor.sql, values.dtype, labels)
        return [
            Transform(f"{factor.name}[{label}]", f"COALESCE({value} IN ({literal}), FALSE)", factor.columns)
            for label, literal in zip(labels, literals, strict=True)
        ]
    numbers = values.to_frame("x").select(pl.sql_expr(sql.as_double("x", values.dtype))).to_series().to_numpy()
    centre = _round_mean(numbers[np.isfinite(numbers)])
    name = f"({factor.name} {'+' if centre < 0 else '-'} {sql.number(abs(centre))})" if centre else factor.name
    number = sql.nan_to_null(sql.as_double(factor.sql, values.dtype))
    return [Transform(name, f"COALESCE({number} - ({sql.double(centre)}), 0e0)", factor.columns)]


def _round_mean(numbers: Array) -> float:
    spread = numbers.std() if len(numbers) else 0
    return round(float(numbers.mean()), -math.floor(math.log10(spread))) if 0 < spread < np.inf else 0.0


def slopes_sharing(variables: Variables, name: str) -> list[str]:
    """The other variables that are such slopes, and are computed from a column of this one."""
    columns = variables.of([variables.names.index(name)]).columns
    slopes = [each for each in variables.transforms.values() if "]:" in each.name and "COALESCE" in each.sql]
    return [slope.name for slope in slopes if slope.name != name and not slope.columns.keys().isdisjoint(columns)]
