"""Rule terms as polars' SQL over the user's columns."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from forestry.data.dtypes import plain_spelling
from forestry.data.formulas import sql
from forestry.study.training import Training
from forestry.terms.linear_predictor import RuleModel, Term
from forestry.terms.rules import Condition, Levels, Range
from forestry.terms.slopes import Linear

LIMITS = ["variable", "lower", "upper", "fill"]  # such a term is its variable, filled in and held within limits
_TEXT = (pl.String, pl.Categorical, pl.Enum)


def named_terms(training: Training, model: RuleModel) -> pl.DataFrame:
    """`term, kind, coefficient`, the `class` if any, and what describes a term that is no rule."""
    writer = TermWriter(training)
    labels = training.response.output_labels
    rows = []
    for term, output, coefficient in zip(model.terms, model.outputs, model.coefficients, strict=True):
        row = {"term": writer.term(term), "kind": "rule", "coefficient": coefficient}
        if isinstance(term, Linear):
            name = training.variables.names[term.variable]
            row |= {"kind": "hinge"} if term.is_hinge else {"kind": "linear", "term": name}
            row |= dict(zip(LIMITS, (name, term.lower, term.upper, term.fill), strict=True))
        rows.append(row | ({"class": labels[output]} if labels else {}))
    names = ["term", "kind", "coefficient", *["class"] * bool(labels), *LIMITS]
    schema = {name: pl.Float64 if name in ("coefficient", *LIMITS[1:]) else pl.String for name in names}
    return pl.DataFrame(rows, schema).fill_nan(None)


@dataclass(frozen=True)
class TermWriter:
    """Terms as polars' SQL: as short as the training rows allow, for reading, or else `for_any_data`."""

    training: Training
    for_any_data: bool = False

    def term(self, term: Term) -> str:
        """A predicate for a rule, and otherwise a number."""
        if isinstance(term, Linear):
            return self._linear(term)
        parts = [self._alternatives(condition) for condition in term.conditions]
        brackets = "({})" if len(parts) > 1 else "{}"
        return " AND ".join(brackets.format(" OR ".join(part)) if len(part) > 1 else part[0] for part in parts)

    def variable(self, variable: int) -> str:
        """A variable's values, with NULL for whatever counts as missing."""
        variables = self.training.variables
        name = variables.names[variable]
        column = self.training.values.to_series(variable)
        text = variables.sql(name)
        if variables.counts and name in variables.counts.members:
            return f"CAST({sql.with_quoted_names(text, [name])} AS REAL)"
        if self.for_any_data:
            text = sql.with_quoted_names(text, variables.of([variable]).columns)
            text = f"CAST({text} AS REAL)" if column.dtype == pl.Float32 else text
        if column.dtype in _TEXT and (self.for_any_data or (column.cast(pl.String) == "").any()):
            return f"NULLIF(CAST({text} AS VARCHAR), '')"
        may_be_nan = column.dtype.is_float() and (self.for_any_data or column.is_nan().any())
        return sql.nan_to_null(text) if may_be_nan else text

    def labelled(self, value: str, dtype: pl.DataType, labels: list[str]) -> tuple[str, list[str]]:
        return sql.labelled(value, dtype, labels)

    def comparable(self, value: str, column: pl.Series, threshold: pl.Series) -> tuple[str, str]:
        return sql.comparable(value, column, threshold)

    def _linear(self, term: Linear) -> str:
        value = f"CAST({self.variable(term.variable)} AS DOUBLE)"
        if math.isnan(term.fill):  # an offset, without which there is no prediction
            return value
        fill, lower, upper = map(sql.double, (term.fill, term.lower, term.upper))
        if not self.for_any_data:
            return f"LEAST(GREATEST(COALESCE({value}, {fill}), {lower}), {upper})"
        limited = f"WHEN {value} < {lower} THEN {lower} WHEN {value} > {upper} THEN {upper}"  # SQLite has no LEAST
        return f"CASE {limited} ELSE COALESCE({value}, {fill}) END"

    def _alternatives(self, condition: Condition) -> list[str]:
        """The condition as predicates to be joined by OR."""
        value = self.variable(condition.variable)
        present = self._levels(value, condition) if isinstance(condition, Levels) else self._range(value, condition)
        alternatives = [present] if present else []
        if condition.or_missing:
            alternatives.append(f"{value} IS NULL")
        if condition.or_missing and self.for_any_data and self._is_ordered_enum(condition.variable):
            every_level = self.training.encoding.categories.labels(condition.variable)
            alternatives.append(f"{value} NOT IN ({', '.join(map(sql.text, every_level))})")  # a new one is missing
        return alternatives or ["FALSE"]

    def _is_ordered_enum(self, variable: int) -> bool:
        encoding = self.training.encoding
        return encoding.dtypes[variable] == pl.Enum and not encoding.nominal[variable]

    def _levels(self, value: str, condition: Levels) -> str:
        categories = self.training.encoding.categories
        codes = categories.codes(condition.variable).tolist()
        named = [code for code in codes if (code in condition.codes) != condition.by_exclusion]
        if not named:
            return f"{value} IS NOT NULL" if condition.by_exclusion else ""
        every_label = categories.labels(condition.variable)
        labels = every_label.gather([code - 1 for code in named])
        dtype = self.training.encoding.dtypes[condition.variable]
        if self.for_any_data and dtype in _TEXT:
            labels = _with_other_spellings(labels, every_label)
        value, literals = self.labelled(value, dtype, labels.to_list())
        return f"{value} {'NOT IN' if condition.by_exclusion else 'IN'} ({', '.join(literals)})"

    def _range(self, value: str, condition: Range) -> str:
        variable, above, up_to, _ = condition
        encoding = self.training.encoding
        column = self.training.values.to_series(variable)
        if above == np.inf:
            return ""
        if above == -np.inf and up_to == np.inf:
            return f"{value} IS NOT NULL"
        if column.dtype == pl.Boolean:
            return value if above > -np.inf else f"NOT {value}"
        if self._is_ordered_enum(variable):
            labels = enumerate(encoding.categories.labels(variable), start=1)
            return f"{value} IN ({', '.join(sql.text(label) for code, label in labels if above < code <= up_to)})"
        ranking = encoding.numbers.rankings.get(column.name)
        comparisons = []
        for operator, bound in ((">", above), ("<=", up_to)):
            if math.isfinite(bound) and ranking is None:
                comparisons.append(f"{value} {operator} {sql.number(bound)}")
            elif math.isfinite(bound) and ranking is not None:
                left, right = self.comparable(value, column, ranking.slice(int(bound), 1))
                comparisons.append(f"{left} {operator} {right}")
        return " AND ".join(comparisons)


def _with_other_spellings(labels: pl.Series, every_label: pl.Series) -> pl.Series:
    """A pandas categorical of numbers or truth values is text here, but may be floats, integers or Booleans there."""
    plain = plain_spelling(labels)
    others = pl.concat([plain, plain.filter(plain.str.contains(r"^-?\d+$")) + ".0"]).unique(maintain_order=True)
    return pl.concat([labels, others.filter(~others.is_in(every_label.implode()))])
