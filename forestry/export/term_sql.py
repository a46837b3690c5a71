"""Between rule terms and the user's frame: the values that terms read, and the SQL that they print as."""

import math

import numpy as np
import polars as pl

from forestry.data.formulas import sql
from forestry.statistics.rules.terms import Condition, Levels, Linear, Range, RuleModel, Term
from forestry.study.training import Training

LIMITS = ["variable", "lower", "upper", "fill"]  # such a term is its variable, filled in and held within limits


def named_terms(training: Training, model: RuleModel) -> pl.DataFrame:
    """`term, kind, coefficient`, the `class` if any, and what describes a term that is no rule."""
    rows, labels = [], training.response.labels
    for term, output, coefficient in zip(model.terms, model.outputs, model.coefficients, strict=True):
        row = {"term": term_sql(training, term, nan_safe=False), "kind": "rule", "coefficient": coefficient}
        if isinstance(term, Linear):
            name = training.names[term.variable]
            row |= {"kind": "hinge"} if term.is_hinge else {"kind": "linear", "term": name}
            row |= dict(zip(LIMITS, (name, term.lower, term.upper, term.fill), strict=True))
        rows.append(row | ({"class": labels[output if len(labels) > 2 else 1]} if labels else {}))
    names = ["term", "kind", "coefficient", *["class"] * bool(labels), *LIMITS]
    schema = {name: pl.Float64 if name in ("coefficient", *LIMITS[1:]) else pl.String for name in names}
    return pl.DataFrame(rows, schema).fill_nan(None)


def term_sql(training: Training, term: Term, nan_safe: bool) -> str:
    """A predicate for a rule, and otherwise a number. NaN and "" are provided for if `nan_safe` or in training."""
    if isinstance(term, Linear):
        name = f"CAST({_variable_sql(training, term.variable, nan_safe)} AS DOUBLE)"
        fill, lower, upper = map(sql.double, (term.fill, term.lower, term.upper))
        return f"LEAST(GREATEST(COALESCE({name}, {fill}), {lower}), {upper})"
    parts = [_condition_sql(training, condition, nan_safe) for condition in term.conditions]
    brackets = "({})" if len(parts) > 1 else "{}"
    return " AND ".join(brackets.format(" OR ".join(part)) if len(part) > 1 else part[0] for part in parts)


def _variable_sql(training: Training, variable: int, nan_safe: bool) -> str:
    column, name = training.values.to_series(variable).alias("values"), training.variables.sql(training.names[variable])
    if column.dtype in (pl.String, pl.Categorical, pl.Enum) and (nan_safe or (column.cast(pl.String) == "").any()):
        return f"NULLIF(CAST({name} AS VARCHAR), '')"
    return sql.nan_to_null(name) if column.dtype.is_float() and (nan_safe or column.is_nan().any()) else name


def _condition_sql(training: Training, condition: Condition, nan_safe: bool) -> list[str]:
    """Alternatives, of which one must hold."""
    column, name = training.values.to_series(condition.variable), _variable_sql(training, condition.variable, nan_safe)
    if isinstance(condition, Levels):
        present = _levels_sql(training, name, column, condition)
    else:
        present = _range_sql(training, name, column, condition)
    return ([present] if present else []) + ([f"{name} IS NULL"] if condition.or_missing else [])


def _levels_sql(training: Training, name: str, column: pl.Series, condition: Levels) -> str:
    codes = set(range(1, condition.levels + 1)) - condition.codes if condition.by_exclusion else condition.codes
    if not codes:
        return f"{name} IS NOT NULL" if condition.by_exclusion else ""
    labels = training.encoding.categories.labels(condition.variable).gather([code - 1 for code in sorted(codes)])
    name, literals = sql.labelled(name, column.dtype, labels.to_list())
    return f"{name} {'NOT IN' if condition.by_exclusion else 'IN'} ({', '.join(literals)})"


def _range_sql(training: Training, name: str, column: pl.Series, condition: Range) -> str:
    variable, above, up_to, _ = condition
    if above == np.inf:
        return ""
    if above == -np.inf and up_to == np.inf:
        return f"{name} IS NOT NULL"
    if column.dtype == pl.Boolean:
        return name if above == 0 else f"NOT {name}"
    if column.dtype == pl.Enum:
        labels = training.encoding.categories.labels(variable).to_list()
        inside = [sql.text(label) for code, label in enumerate(labels, start=1) if above < code <= up_to]
        return f"{name} IN ({', '.join(inside)})"
    comparisons = []
    for operator, bound in ((">", above), ("<=", up_to)):
        if math.isfinite(bound):
            ranking = training.encoding.numbers.rankings.get(column.name)
            left, right = (name, sql.number(bound)) if ranking is None else sql.comparable(name, ranking, int(bound))
            comparisons.append(f"{left} {operator} {right}")
    return " AND ".join(comparisons)
