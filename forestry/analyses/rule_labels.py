"""A rule model's terms as a reader sees them: their SQL, but with two-valued variables and references named."""

from fractions import Fraction

import numpy as np
import polars as pl

from forestry.data.dtypes import ticks_per_day
from forestry.data.formulas import sql
from forestry.export.term_sql import TermWriter
from forestry.models.rules import FittedRuleFit
from forestry.report.rule_sections import slope_label
from forestry.study.training import Training
from forestry.terms.linear_predictor import Term
from forestry.terms.rules import Condition, Range, Rule
from forestry.terms.slopes import Linear

_MOST_NAMED = 3  # levels of a reference
_FEWEST_ROWS = 5  # of a level that is named, since a table is published
_UNITS_IN_A_DAY = {
    "day": 1,
    "hour": 24,
    "minute": 1_440,
    "second": 86_400,
    "millisecond": 86_400_000,
    "microsecond": 86_400_000_000,
}


class _LabelWriter(TermWriter):
    """Writes terms for readers: no guards against NaN and empty text, and times as people write them."""

    def variable(self, variable: int) -> str:
        variables = self.training.variables
        name = variables.names[variable]
        transform = variables.transforms.get(name)
        reads_times = transform and any(dtype.is_temporal() for dtype in transform.columns.values())
        is_count = variables.counts is not None and name in variables.counts.members
        return name if reads_times or is_count else variables.sql(name)

    def labelled(self, value: str, dtype: pl.DataType, labels: list[str]) -> tuple[str, list[str]]:
        if dtype == pl.Duration:
            return value, [_written_level(label, dtype) for label in labels]
        return super().labelled(value, dtype, labels)

    def comparable(self, value: str, column: pl.Series, threshold: pl.Series) -> tuple[str, str]:
        exact = super().comparable(value, column, threshold)
        return exact if exact[0] == value else (value, written(threshold))


def term_labels(model: FittedRuleFit, references: bool = True) -> pl.Series:
    rules = model.shown
    labels = []
    for term, output in zip(rules.terms, rules.outputs, strict=True):
        if isinstance(term, Linear):
            labels.append(slope_label(model.training.names[term.variable], term.lower, term.upper))
        else:
            beside = [other for other, owner in zip(rules.terms, rules.outputs, strict=True) if owner == output]
            labels.append(_rule_label(model, term, beside if references else None))
    return pl.Series("label", labels, pl.String)


def _rule_label(model: FittedRuleFit, rule: Rule, beside: list[Term] | None) -> str:
    texts = [_condition_label(model.training, condition) for condition in rule.conditions]
    if len(texts) == 1:
        reference = None if beside is None else _reference(model, rule, beside)
        return f"{texts[0]} (vs {reference})" if reference else texts[0]
    has_alternative = [
        condition.or_missing and " OR " in text for condition, text in zip(rule.conditions, texts, strict=True)
    ]
    return " AND ".join(
        f"({text})" if bracketed else text for text, bracketed in zip(texts, has_alternative, strict=True)
    )


def _condition_label(training: Training, condition: Condition) -> str:
    pair = _two_values(training, condition)
    name = training.names[condition.variable]
    if pair is None:
        return _LabelWriter(training).term(Rule((condition,)))
    return f"{name} = {pair[0]}" + (f" OR {name} IS NULL" if condition.or_missing else "")


def _two_values(training: Training, condition: Condition) -> tuple[str, str] | None:
    """For a cut of a two-valued number or date: the value inside it, and the one outside."""
    column = training.values.to_series(condition.variable)
    is_cut = isinstance(condition, Range) and condition.cuts == 1
    if not is_cut or column.dtype in (pl.Boolean, pl.Enum) or training.encoding.levels[condition.variable] != 2:
        return None
    present = column.drop_nulls()
    values = (present.drop_nans() if column.dtype.is_float() else present).unique().sort()
    if len(values) != 2:
        return None
    low, high = (written(values.slice(place, 1)) for place in range(2))
    return (low, high) if isinstance(condition, Range) and condition.above == -np.inf else (high, low)


def _written_level(label: str, dtype: pl.DataType) -> str:
    return written(pl.Series([int(label)]).cast(dtype)) if dtype == pl.Duration else sql.text(label)


def _written_duration(days: Fraction) -> str:
    """A duration in the largest unit that needs no more than two decimals."""
    lengths = {unit: days * per_day for unit, per_day in _UNITS_IN_A_DAY.items()}
    fitting = (unit for unit, length in lengths.items() if (100 * length).denominator == 1 and not 0 < abs(length) < 1)
    unit = next(fitting, "microsecond")
    return f"{float(lengths[unit]):.15g} {unit}{'s' * (lengths[unit] != 1)}"


def written(value: pl.Series) -> str:
    if value.dtype == pl.Duration:
        return _written_duration(Fraction(value.to_physical().item(), int(ticks_per_day(value.dtype))))
    return value.cast(pl.String).item().removesuffix(".0") if value.dtype.is_numeric() else str(value.item())


def _reference(model: FittedRuleFit, rule: Rule, beside: list[Term]) -> str:
    """The levels that a rule on one category is compared with: those that differ from its own by this rule alone."""
    training = model.training
    (condition,) = rule.conditions
    if pair := _two_values(training, condition):
        return pair[1]
    variable = condition.variable
    if not (training.encoding.nominal[variable] or training.encoding.dtypes[variable] == pl.Enum):
        return ""
    codes, sizes = np.unique(model.problem.columns(variable), return_counts=True)
    others = [term for term in beside if isinstance(term, Rule) and term.variables == [variable] and term != rule]
    patterns = [tuple(row) for row in np.array([term.conditions[0].holds(codes) for term in (rule, *others)]).T]
    places = [place for place, pattern in enumerate(patterns) if not pattern[0] and (True, *pattern[1:]) in patterns]
    labels = training.encoding.categories.labels(variable)
    names = [_level_name(labels, training.encoding.dtypes[variable], codes[place], sizes[place]) for place in places]
    if len(places) > _MOST_NAMED or None in names:
        return "the levels in no rule" if others else "all other levels"
    return ", ".join(map(str, names))


def _level_name(labels: pl.Series, dtype: pl.DataType, code: float, size: int) -> str | None:
    """A level's label as it is printed, or None if it is too rare to be named."""
    if np.isnan(code) or code == 0:
        return "missing"
    return _written_level(labels[int(code) - 1], dtype) if code <= len(labels) and size >= _FEWEST_ROWS else None
