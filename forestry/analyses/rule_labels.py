"""A rule model's terms as a person would write them."""

import re
from fractions import Fraction

import numpy as np
import polars as pl

from forestry.data.dtypes import ticks_per_day
from forestry.data.formulas import sql
from forestry.models.rules import FittedRuleFit
from forestry.report import digits
from forestry.report.rule_sections import slope_step
from forestry.study.training import Training
from forestry.terms.linear_predictor import Term
from forestry.terms.rules import Condition, Levels, Range, Rule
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


def term_labels(model: FittedRuleFit, references: bool = True) -> pl.Series:
    rules = model.shown
    labels = []
    for term, output in zip(rules.terms, rules.outputs, strict=True):
        if isinstance(term, Linear):
            labels.append(_slope_label(model.training, term))
            continue
        beside = [other for other, owner in zip(rules.terms, rules.outputs, strict=True) if owner == output]
        reference = _reference(model, term, beside) if references and len(term.conditions) == 1 else ""
        labels.append(rule_label(model.training, term) + f" (vs {reference})" * bool(reference))
    return pl.Series("label", labels, pl.String)


def _slope_label(training: Training, slope: Linear) -> str:
    """A limit that holds no row back goes unsaid."""
    values = training.study.values(slope.variable)
    low, high = digits.limits(slope.lower, slope.upper)
    start = f" from {low}" * bool(np.any(values < slope.lower))
    end = f" {'to' if start else 'up to'} {high}" * bool(np.any(values > slope.upper))
    return f"{training.names[slope.variable]}{start}{end}, per {slope_step(slope.lower, slope.upper):,g}"


def rule_label(training: Training, rule: Rule) -> str:
    texts = [condition_label(training, condition) for condition in rule.conditions]
    return " and ".join(f"({text})" if " or " in text and len(texts) > 1 else text for text in texts)


def condition_label(training: Training, condition: Condition) -> str:
    name = _name(training, condition.variable)
    is_named = isinstance(condition, Levels) or training.encoding.dtypes[condition.variable] == pl.Enum
    known = _levels_label(training, condition) if is_named else _range_label(training, condition)  # type: ignore[arg-type]
    if not condition.or_missing:
        return known or "never"
    return f"{known} or missing" if known else f"{name} is missing"


def _name(training: Training, variable: int) -> str:
    """`factor(site)` is simply site."""
    name = training.variables.names[variable]
    is_wrapped = training.variables.declared(name) and name.startswith(("factor(", "ordered(")) and name.endswith(")")
    return name[name.index("(") + 1 : -1] if is_wrapped else name


def _levels_label(training: Training, condition: Condition) -> str:
    variable = condition.variable
    name = _name(training, variable)
    categories = training.encoding.categories
    codes = categories.codes(variable)
    holds = condition.holds(codes)
    by_exclusion = isinstance(condition, Levels) and condition.by_exclusion
    labels = categories.labels(variable).gather(codes[holds != by_exclusion] - 1)
    named = [_written_level(label, training.encoding.dtypes[variable]) for label in labels]
    if not named:
        return f"{name} is known" * by_exclusion
    listed = " or ".join(filter(None, [", ".join(named[:-1]), named[-1]]))
    return f"{name} is not {listed}" if by_exclusion else f"{name} = {listed}"


def _range_label(training: Training, condition: Range) -> str:
    variable, above, up_to, _ = condition
    column = training.values.to_series(variable)
    name = column.name
    if condition.cuts == 0:
        return f"{name} is known" * (above < np.inf)
    if column.dtype == pl.Boolean:
        return name if above > -np.inf else f"not {name}"
    if pair := _two_values(training, condition):
        return f"{name} = {pair[0]}"
    ranking = training.encoding.numbers.rankings.get(name)
    values = training.study.values(variable)
    is_whole = ranking is None and not np.any(np.abs(values[np.isfinite(values)] % 1) > 0)

    def cut(bound: float) -> str:
        return sql.number(bound) if ranking is None else written(ranking.slice(int(bound), 1))

    if is_whole:
        above, up_to = np.floor(above), np.floor(up_to)
        if up_to == above + 1 or (up_to == 0 and np.nanmin(values) == 0):
            return f"{name} = {cut(up_to)}"
    if above == -np.inf:
        return f"{name} <= {cut(up_to)}"
    is_closed = is_whole and not (above >= 10 and above % 5 == 0)  # at least 4, but over 100
    if up_to == np.inf:
        return f"{name} {'>=' if is_closed else '>'} {cut(above + is_closed)}"
    return f"{cut(above + is_closed)} {'<=' if is_closed else '<'} {name} <= {cut(up_to)}"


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
    return written(pl.Series([int(label)]).cast(dtype)) if dtype == pl.Duration else _quoted(label)


def _quoted(label: str) -> str:
    """Only where it would read as several levels, or as none."""
    return sql.text(label) if re.search(r",| (or|and) |^(missing|known|not .*)$|^\s|\s$", label) else label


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
    """The levels that one of several rules on a category is compared with: those that differ by it alone."""
    training = model.training
    (condition,) = rule.conditions
    variable = condition.variable
    if not (training.encoding.nominal[variable] or training.encoding.dtypes[variable] == pl.Enum):
        return ""
    codes, sizes = np.unique(model.problem.columns(variable), return_counts=True)
    others = [term for term in beside if isinstance(term, Rule) and term.variables == [variable] and term != rule]
    if not others:  # then it is all the rest
        return ""
    patterns = [tuple(row) for row in np.array([term.conditions[0].holds(codes) for term in (rule, *others)]).T]
    places = [place for place, pattern in enumerate(patterns) if not pattern[0] and (True, *pattern[1:]) in patterns]
    labels = training.encoding.categories.labels(variable)
    names = [_level_name(labels, training.encoding.dtypes[variable], codes[place], sizes[place]) for place in places]
    if len(places) > _MOST_NAMED or None in names:
        return "the levels in no rule"
    return ", ".join(map(str, names))


def _level_name(labels: pl.Series, dtype: pl.DataType, code: float, size: int) -> str | None:
    """A level's label as it is printed, or None if it is too rare to be named."""
    if np.isnan(code) or code == 0:
        return "missing"
    return _written_level(labels[int(code) - 1], dtype) if code <= len(labels) and size >= _FEWEST_ROWS else None
