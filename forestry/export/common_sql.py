"""polars' SQL respelt so that polars, DuckDB, PostgreSQL and SQLite each compute the same, or else fail to run it."""

import math
import re
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import polars as pl
from sqlglot import exp, parse_one

from forestry.data.formulas import sql

_LONGEST = 10**8  # characters; each guard repeats its operand, so nested ones multiply
_ORDERINGS: dict[type, str] = {exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="}
_COMPARISONS: dict[type, str] = {**_ORDERINGS, exp.EQ: "=", exp.NEQ: "<>"}
_MIRRORED = str.maketrans("<>", "><")
_NUMBER_LABEL = r"-?(\d+\.?\d*(e[-+]?\d+)?|inf)"
_TIMESTAMP_LABEL = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+"
_TYPE = exp.DataType.Type
FLOAT = "DOUBLE PRECISION"


class NotPortableError(Exception):
    """The message names what the model uses that the dialect cannot compute."""


class CommonSQL:
    """A subclass for each database overrides what that one spells otherwise."""

    target: ClassVar[str] = ""  # sqlglot's name for the dialect
    # SQLite takes the text 'NaN' or 'inf' for 0. It has no NaN, and reads an overflow as infinity.
    nan: ClassVar[str] = f"NULLIF(CAST('NaN' AS {FLOAT}), 0)"
    infinity: ClassVar[str] = f"CAST(CASE WHEN CAST('inf' AS {FLOAT}) = 0 THEN '9e999' ELSE 'inf' END AS {FLOAT})"

    def __init__(self, text: str, types: Mapping[str, pl.DataType]) -> None:
        """`text` is polars' SQL with every name in quotes, and `types` are those of its columns."""
        self._tree = parse_one(text)
        self._types = types

    def write(self) -> str:
        return self.spelt(self._tree)

    def spelt(self, tree: exp.Expr) -> str:
        def respell(node: exp.Expr) -> exp.Expr:
            text = self._respelt(node)
            return node if text is None else exp.Var(this=text)

        text = tree.transform(respell).sql(self.target, copy=False)
        if len(text) > _LONGEST:
            raise NotPortableError("functions nested this deep")
        return text

    def _respelt(self, node: exp.Expr) -> str | None:
        """One node in this dialect, or None where sqlglot's own spelling will do."""
        match node:
            case exp.Column():
                return self.name(node.name)
            case exp.Cast():
                return self._cast(node)
            case exp.Greatest():
                return self.greatest([self.spelt(part) for part in (node.this, *node.expressions)])
            case exp.In() if self.dtype(node.this) == pl.Float32:
                matches = [self._float32_comparison(node.this, "=", _value(item)) for item in node.expressions]
                return sql.joined("OR", matches)
            case exp.And() | exp.Or() | exp.Not() if any(
                self.dtype(part).is_numeric() for part in node.iter_expressions()
            ):
                raise NotPortableError("&, | or ! on the bits of numbers")
        if type(node) in _COMPARISONS:
            return self._comparison(node.this, _COMPARISONS[type(node)], node.expression)
        return self._guarded(node)

    def dtype(self, node: exp.Expr) -> pl.DataType:
        match node:
            case exp.Column():
                return self._types[node.name]
            case exp.Paren() | exp.Nullif() | exp.Coalesce():
                return self.dtype(node.this)
            case exp.Predicate() | exp.Connector() | exp.Not() | exp.Boolean():
                return pl.Boolean()
            case exp.Cast() if node.is_type(_TYPE.FLOAT):
                return pl.Float32()
            case exp.Cast() if node.is_type(_TYPE.DATE, _TYPE.TIMESTAMP):
                return pl.Datetime()
        return pl.String() if node.is_string or isinstance(node, exp.DPipe) else pl.Float64()

    def name(self, column: str) -> str:
        return exp.to_identifier(column, quoted=True).sql(self.target)

    def greatest(self, operands: list[str]) -> str:
        return f"GREATEST({', '.join(operands)})"

    def instant(self, text: str, dtype: pl.DataType) -> str:
        """A date or time in a form that compares with others."""
        return text

    def instant_literal(self, value: str) -> str:
        """A date or time as a literal. Not a cast, which SQLite would run, and keep only the year."""
        return f"{'TIMESTAMP' if ':' in value else 'DATE'} {sql.text(value)}"

    def ticks(self, text: str, dtype: pl.DataType) -> str:
        """The whole number that polars stores for a date, time or duration."""
        raise NotPortableError(f"a {dtype} as a number")

    def _cast(self, cast: exp.Cast) -> str:
        if cast.this.is_string:
            constants = {"NaN": self.nan, "inf": self.infinity, "-inf": f"(-{self.infinity})"}
            return constants[cast.name]
        dtype = self.dtype(cast.this)
        if cast.is_type(_TYPE.VARCHAR):
            return self._label(cast.this, dtype)
        value = self.spelt(cast.this)
        if dtype.is_temporal():
            return self.ticks(value, dtype)
        return f"CAST(CAST({value} AS INTEGER) AS {FLOAT})" if dtype == pl.Boolean else f"CAST({value} AS {FLOAT})"

    def _label(self, node: exp.Expr, dtype: pl.DataType) -> str:
        """A value as polars would write it. Databases write few types alike, so the others are looked up."""
        value = self.spelt(node)
        if dtype == pl.Boolean:
            return f"CASE WHEN {value} THEN 'true' WHEN NOT {value} THEN 'false' END"
        if dtype == pl.Date:  # without the midnight that may be stored beside it
            return f"SUBSTR(CAST({value} AS VARCHAR), 1, 10)"
        if dtype.is_integer() or not (dtype.is_numeric() or dtype.is_temporal()):
            return f"CAST({value} AS VARCHAR)"
        if dtype.is_numeric():
            literals = {label: sql.double(float(label)) for label in self._labels(_NUMBER_LABEL)}
        elif isinstance(dtype, pl.Datetime) and dtype.time_zone is None:
            literals = {label: sql.text(label) for label in self._labels(_TIMESTAMP_LABEL)}
        else:
            raise NotPortableError(f"a {dtype} as a category")
        cases = [
            f"WHEN {self._comparison(node, '=', parse_one(literal))} THEN {sql.text(label)}"
            for label, literal in literals.items()
        ]
        return f"CASE {' '.join(cases)} WHEN {value} IS NOT NULL THEN 'other' END"

    def _labels(self, pattern: str) -> list[str]:
        """Those of this form that the model names, alone or in a crossing."""
        named = {item.name for listed in self._tree.find_all(exp.In) for item in listed.expressions if item.is_string}
        parts = {part.replace("::", ":") for label in named for part in label.split(" : ")}
        return sorted(part for part in parts if re.fullmatch(pattern, part))

    def _comparison(self, left: exp.Expr, operator: str, right: exp.Expr) -> str:
        if left.is_number and not right.is_number:
            return self._comparison(right, operator if operator == "<>" else operator.translate(_MIRRORED), left)
        dtypes = [self.dtype(left), self.dtype(right)]
        if dtypes[0] == pl.Float32 and right.unnest().is_number:
            return self._float32_comparison(left, operator, _value(right))
        if any(dtype.is_temporal() for dtype in dtypes):
            return f"{self._instant(left)} {operator} {self._instant(right)}"
        if operator in _ORDERINGS.values() and not all(dtype.is_numeric() or dtype == pl.Boolean for dtype in dtypes):
            raise NotPortableError("the order of text")
        if isinstance(left, exp.Cast) and self._needs_nanoseconds(left.this, right):
            raise NotPortableError("a time to the nanosecond")
        return f"{self.spelt(left)} {operator} {self.spelt(right)}"

    def _needs_nanoseconds(self, column: exp.Expr, ticks: exp.Expr) -> bool:
        dtype = self.dtype(column)
        in_nanoseconds = dtype == pl.Time or getattr(dtype, "time_unit", None) == "ns"
        return in_nanoseconds and ticks.is_int and int(ticks.sql()) % 1000 != 0

    def _instant(self, node: exp.Expr) -> str:
        literal = node.this if isinstance(node, exp.Cast) else node
        if literal.is_string:
            return self.instant_literal(literal.name)
        if not self.dtype(node).is_temporal():
            raise NotPortableError("a date compared with a number")
        return self.instant(self.spelt(node), self.dtype(node))

    def _float32_comparison(self, node: exp.Expr, operator: str, number: float) -> str:
        """polars rounds the number to single precision. Here the column meets the ends of what rounds to the same."""
        with np.errstate(over="ignore"):
            single = np.float32(number)
        neighbours = np.nextafter(single, np.array([-np.inf, np.inf], np.float32)).astype(float)
        low, high = (self.spelt(parse_one(sql.double(end))) for end in (neighbours + float(single)) / 2)
        value = self.spelt(node)
        if operator in ("=", "<>"):
            return f"({value} {'NOT ' * (operator == '<>')}BETWEEN {low} AND {high})"
        return f"{value} {operator} {high if operator in ('>', '<=') else low}"

    def _guarded(self, node: exp.Expr) -> str | None:
        """Where polars gives an infinity or NaN, a database raises an error or gives NULL. NULL stands for NaN."""
        match node:
            case exp.Ln():
                return self._log(self.spelt(node.this))
            case exp.Log():  # as polars computes it, to the last bit
                return f"({self._log(self.spelt(node.expression))} * {sql.double(1 / math.log(_value(node.this)))})"
            case exp.Anonymous() if node.name == "LOG1P":
                x = self.spelt(node.expressions[0])  # 1 + x loses a small x, for which two terms of the series do
                return f"CASE WHEN ABS({x}) < 1e-5 THEN {x} * (1e0 - 0.5e0 * {x}) ELSE {self._log(f'(1e0 + {x})')} END"
            case exp.Sqrt():
                x = self.spelt(node.this)
                return f"CASE WHEN {x} >= 0 THEN SQRT({x}) END"
            case exp.Div():
                return self._quotient(node.this, node.expression)
            case exp.Pow():
                return self._power(node.this, node.expression)
        return None

    def _log(self, x: str) -> str:
        return f"CASE WHEN {x} > 0 THEN LN({x}) WHEN {x} = 0 THEN (-{self.infinity}) END"

    def _quotient(self, dividend: exp.Expr, divisor: exp.Expr) -> str:
        x = self.spelt(dividend)
        y = self.spelt(divisor)
        if _is_positive(divisor):
            return f"{x} / {y}"
        return f"({x} * CASE WHEN {y} = 0 THEN {self.infinity} ELSE 1e0 END / CASE WHEN {y} = 0 THEN 1e0 ELSE {y} END)"

    def _power(self, base: exp.Expr, exponent: exp.Expr) -> str:
        x = self.spelt(base)
        y = self.spelt(exponent)
        power = f"POWER({x}, {y})"
        if _is_positive(base) or (_is_positive(exponent) and exponent.is_number and _value(exponent).is_integer()):
            return power
        return f"CASE WHEN {x} = 0 AND {y} < 0 THEN {self.infinity} WHEN {x} >= 0 OR {y} = FLOOR({y}) THEN {power} END"


def _value(literal: exp.Expr) -> float:
    return float(literal.name if isinstance(literal, exp.Cast) else literal.unnest().sql())


def _is_positive(node: exp.Expr) -> bool:
    node = node.unnest()
    if isinstance(node, exp.Add):
        return _is_positive(node.this) and _is_positive(node.expression)
    return isinstance(node, exp.Exp) or (node.is_number and _value(node) > 0)
