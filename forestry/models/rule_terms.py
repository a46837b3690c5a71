"""Between rule terms and the user's frame: the values that terms read, and the SQL that they print as."""

import math

import numpy as np
import polars as pl

from forestry.data import sql
from forestry.data.design import Design
from forestry.data.encoding import Encoding
from forestry.runtime.kernels import Array
from forestry.statistics.rules.terms import Condition, Levels, Linear, Range, Rule, RuleModel


class TermColumns:
    """Each variable's values as terms compare them, read when first needed."""

    def __init__(self, encoding: Encoding, values: pl.DataFrame) -> None:
        self._encoding, self._values = encoding, values
        self._read: dict[int, Array] = {}

    def __call__(self, variable: int) -> Array:
        if variable not in self._read:
            self._read[variable] = self._encoding.column(self._values, variable)
        return self._read[variable]


def term_table(design: Design, model: RuleModel, description: dict[str, Array]) -> pl.DataFrame:
    labels, terms = design.response.labels, model.terms
    columns: dict = {
        "term": pl.Series(
            [_rule_sql(design, t) if isinstance(t, Rule) else design.names[t.variable] for t in terms],
            dtype=pl.String,
        ),
        "kind": pl.Series(
            ["rule" if isinstance(term, Rule) else "linear" for term in terms], dtype=pl.String
        ),
        "coefficient": model.coefficients,
        **description,
    }
    if labels:
        columns["class"] = pl.Series(
            [labels[output if len(labels) > 2 else 1] for output in model.outputs], dtype=pl.String
        )
        with np.errstate(over="ignore"):
            columns["odds_ratio"] = np.exp(model.coefficients)
    for field in ("lower", "upper", "fill"):
        columns[field] = np.array(
            [getattr(term, field) if isinstance(term, Linear) else np.nan for term in terms]
        )
    return pl.DataFrame(columns, nan_to_null=True).sort("importance", descending=True, maintain_order=True)


def _rule_sql(design: Design, rule: Rule) -> str:
    parts = [_condition_sql(design, condition) for condition in rule.conditions]
    return " AND ".join(
        f"({' OR '.join(part)})" if len(part) > 1 and len(parts) > 1 else " OR ".join(part) for part in parts
    )


def _condition_sql(design: Design, condition: Condition) -> list[str]:
    """Alternatives, of which one must hold."""
    column = design.values.to_series(condition.variable)
    name = design.encoding.variables.sql(column.name)
    if column.dtype.is_float() and column.is_nan().any():
        name = sql.nan_to_null(name)
    if isinstance(condition, Levels):
        present = _levels_sql(design, name, column, condition)
    else:
        present = _range_sql(design, name, column, condition)
    return ([present] if present else []) + ([f"{name} IS NULL"] if condition.or_missing else [])


def _levels_sql(design: Design, name: str, column: pl.Series, condition: Levels) -> str:
    codes = (
        set(range(1, condition.levels + 1)) - condition.codes if condition.by_exclusion else condition.codes
    )
    if not codes:
        return f"{name} IS NOT NULL" if condition.by_exclusion else ""
    labels = design.encoding.categories.labels(condition.variable).gather(
        [code - 1 for code in sorted(codes)]
    )
    name, literals = sql.labelled(name, column.dtype, labels.to_list())
    return f"{name} {'NOT IN' if condition.by_exclusion else 'IN'} ({', '.join(literals)})"


def _range_sql(design: Design, name: str, column: pl.Series, condition: Range) -> str:
    variable, above, up_to, _ = condition
    if above == np.inf:
        return ""
    if above == -np.inf and up_to == np.inf:
        return f"{name} IS NOT NULL"
    if column.dtype == pl.Boolean:
        return name if above == 0 else f"NOT {name}"
    if column.dtype == pl.Enum:
        labels = design.encoding.categories.labels(variable).to_list()
        inside = [sql.text(label) for code, label in enumerate(labels, start=1) if above < code <= up_to]
        return f"{name} IN ({', '.join(inside)})"
    comparisons = []
    for operator, bound in ((">", above), ("<=", up_to)):
        if math.isfinite(bound):
            ranking = design.encoding.numbers.rankings.get(column.name)
            left, right = (
                (name, sql.number(bound))
                if ranking is None
                else sql.comparable(name, ranking.slice(int(bound), 1))
            )
            comparisons.append(f"{left} {operator} {right}")
    return " AND ".join(comparisons)
