"""The terms that a user forces into a rule model."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from forestry.data.dtypes import in_days
from forestry.data.references import compared_levels
from forestry.errors import ForestryError, suggestion
from forestry.runtime.kernels import Array
from forestry.study.training import Training
from forestry.study.values import TermColumns
from forestry.terms.linear_predictor import Term
from forestry.terms.rounding import roundest
from forestry.terms.rules import Condition, Levels, Range, Rule
from forestry.terms.slopes import linear_terms


def forced_terms(training: Training, force: Sequence[str], max_terms: int) -> tuple[Term, ...]:
    terms: dict[Term, None] = {}
    for text in force:
        is_variable = text in training.indexes
        terms |= dict.fromkeys(_variable_terms(training, text, max_terms) if is_variable else [_rule(training, text)])
    if len(terms) * max(1, len(training.response.labels) - 1, len(training.response.by_cause())) > max_terms:
        raise ForestryError(f"force alone makes more than max_terms={max_terms} terms. Raise it, or force fewer.")
    return tuple(terms)


def _variable_terms(training: Training, name: str, max_terms: int) -> list[Term]:
    """A number is forced as a slope over its whole range, and a category as a rule for each level but its reference."""
    variable, encoding = training.indexes[name], training.encoding
    values, levels = encoding.column(training.values, variable), int(encoding.levels[variable])
    if levels < 2:
        raise ForestryError(f"force has {name!r}, which has no two values to compare.")
    if encoding.nominal[variable]:
        codes = encoding.categories.codes(variable).tolist()
        labels = encoding.categories.labels(variable)
        reference = compared_levels(training.values[name])[:1]
        others = [code for code in codes if labels[code - 1] not in reference]
        return [Rule((Levels(variable, frozenset([code]), levels, False),)) for code in others]
    if encoding.measured[variable] and (linear := linear_terms(variable, values)):
        return [max(linear, key=lambda term: term.upper - term.lower)]  # winsorised, its tails would confound
    if encoding.dtypes[variable].is_temporal():
        raise ForestryError(
            f"force has {name!r}, a date or duration. For a slope, put as.numeric({name}) in its place."
        )
    cuts = np.unique(values[~np.isnan(values)])[:-1].tolist()
    return [Rule((Range(variable, cut, np.inf, False),)) for cut in cuts[: max_terms + 1]]


def _rule(training: Training, text: str) -> Rule:
    """The rule that selects the same training rows as an SQL predicate, found by varying one of those rows."""
    refusal = ForestryError(
        f"force has {text!r}, which is neither a variable of the formula nor conditions on single variables joined "
        f"by AND, such as 'age > 60 AND smoker', that some rows meet and some do not.{suggestion(text, training.names)}"
    )
    try:
        expression = pl.sql_expr(text)
        names = sorted(set(expression.meta.root_names()), key=training.indexes.__getitem__)
        frame = training.values[names].fill_nan(None)
        if not re.search(r"(?i)\b(CAST|INTERVAL|TIME)\b", text):  # SQL would compare a bare number with ticks
            frame = frame.with_columns(in_days(column) for column in frame if column.dtype in (pl.Duration, pl.Time))

        def holds(rows: pl.DataFrame) -> Array:
            return rows.select(expression.fill_null(False)).to_series().to_numpy()

        members = holds(frame)
    except (pl.exceptions.PolarsError, KeyError):
        raise refusal from None
    if members.dtype != bool or len(members) != len(training.response) or members.all() or not members.any():
        raise refusal
    example, columns = (
        frame[[int(members.argmax())] * (frame.height + 1)],
        TermColumns(training.encoding.as_grown, training.values),
    )
    numbers = [float(number) for number in re.findall(r"-?\d*\.?\d+(?:[eE][-+]?\d+)?", text)]
    conditions = []
    for name in names:
        admitted = holds(example.with_columns(frame[name].extend_constant(None, 1)))  # each row's value, then null
        variable = training.indexes[name]
        conditions.append(_condition(training, variable, columns(variable), admitted, numbers))
    if not np.array_equal((rule := Rule(tuple(conditions))).values(columns), members):
        raise refusal
    if not rule.values(TermColumns(training.encoding, training.values)).any():
        raise ForestryError(f"force has {text!r}, but a level of one row cannot be in a rule. Merge it with another.")
    return rule


def _condition(training: Training, variable: int, values: Array, admitted: Array, numbers: list[float]) -> Condition:
    inside, or_missing = values[admitted[:-1]], bool(admitted[-1])
    if training.encoding.nominal[variable]:
        return Levels(variable, frozenset(inside.tolist()) - {0}, int(training.encoding.levels[variable]), or_missing)
    if len(inside := inside[~np.isnan(inside)]) == 0:
        return Range(variable, np.inf, np.inf, or_missing)

    def cut(low: np.floating, high: np.floating) -> float:
        typed = [number for number in numbers if low <= number < high and training.encoding.measured[variable]]
        return typed[0] if typed else roundest(low, high)

    below, beyond = values[values < inside.min()], values[values > inside.max()]
    above = cut(below.max(), inside.min()) if len(below) else -np.inf
    return Range(variable, above, cut(inside.max(), beyond.min()) if len(beyond) else np.inf, or_missing)
