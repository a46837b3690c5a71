"""The functions that a formula may call.

Each becomes SQL, which polars turns into an expression. So a rule can print the very text that was evaluated.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from forestry.data.dtypes import conformed, ticks_per_day
from forestry.data.formulas import sql
from forestry.data.formulas.syntax import Call, Constant, Expression, columns_in
from forestry.errors import ForestryError, suggestion

FUNCTIONS = {
    "log": "LN({})",
    "log2": "LOG2({})",
    "log10": "LOG10({})",
    "log1p": "LOG1P({})",
    "exp": "EXP({})",
    "sqrt": "SQRT({})",
    "abs": "ABS({})",
    "floor": "FLOOR({})",
    "ceiling": "CEIL({})",
    "sin": "SIN({})",
    "cos": "COS({})",
    "as.numeric": "{}",
}
_DECLARATIONS: dict[str, Literal["factor", "ordered"]] = {
    "factor": "factor",
    "as.factor": "factor",
    "C": "factor",
    "ordered": "ordered",
    "as.ordered": "ordered",
}
_COMPARISONS = {"==": "=", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}

Types = Mapping[str, pl.DataType]


@dataclass(frozen=True)
class Transform:
    """A variable computed from columns."""

    name: str
    sql: str
    columns: dict[str, pl.DataType] = field(compare=False)  # with their training types, which the SQL relies on
    declared: Literal["factor", "ordered"] | None = None

    def evaluate(self, frame: pl.DataFrame) -> pl.Series:
        sources = pl.DataFrame([conformed(frame[name], dtype) for name, dtype in self.columns.items()])
        try:
            return sources.select(pl.sql_expr(self.sql)).to_series().alias(self.name)
        except pl.exceptions.PolarsError as error:
            reason = str(error).split("\n")[0]
            raise ForestryError(f"Cannot compute {self.name}: {reason}. Check its columns' types.") from None


def compile_transform(call: Call, types: Types) -> Transform:
    columns = {name: types[name] for name in columns_in(call)}
    if not call.text or not columns:
        raise ForestryError(
            f"Cannot use {call.text or call.function!r} there in the formula. Join columns with +, "
            "wrap arithmetic as in I(a / b), and put odd names in backticks."
        )
    declared = _DECLARATIONS.get(call.function)
    body = _only_argument(call) if declared else call
    return Transform(call.text, _to_sql(body, types), columns, declared)


def _to_sql(expression: Expression, types: Types) -> str:
    if isinstance(expression, str):
        return sql.identifier(expression)
    if isinstance(expression, Constant):
        return sql.text(expression.value) if isinstance(expression.value, str) else sql.number(expression.value)
    function, arguments = expression.function, expression.arguments
    if function in ("TRUE", "FALSE"):
        return function
    if function == "I":
        return _to_sql(_only_argument(expression), types)
    if function == "is.na":
        return f"({_without_nan(_only_argument(expression), types)} IS NULL)"
    if function in FUNCTIONS:
        return FUNCTIONS[function].format(_as_double(_only_argument(expression), types))
    if function in _COMPARISONS:
        left, right = (_without_nan(argument, types) for argument in arguments)
        return f"({left} {_COMPARISONS[function]} {right})"
    if function in ("&", "|"):
        return "(" + (" AND " if function == "&" else " OR ").join(_to_sql(a, types) for a in arguments) + ")"
    if function == "!":
        return f"(NOT {_to_sql(arguments[0], types)})"
    if function in ("+", "-", "*", "/", "^"):
        operands = [_as_double(argument, types) for argument in arguments]
        if function == "^":
            return f"POW({operands[0]}, {operands[1]})"
        return f"(-{operands[0]})" if function == "-" else "(" + f" {function} ".join(operands) + ")"
    known = ["I", "is.na", *FUNCTIONS, *_DECLARATIONS]
    if function == "Surv":
        raise ForestryError("Surv(time, status) must be the whole of the formula's left side.")
    if function in _DECLARATIONS or not expression.text:
        raise ForestryError(f"{function!r} cannot be used inside another function of the formula.")
    raise ForestryError(
        f"The formula calls {function!r}, which is not one of {', '.join(known)}."
        f"{suggestion(function, known)} Compute anything else as a column."
    )


def _only_argument(call: Call) -> Expression:
    if len(call.arguments) != 1:
        raise ForestryError(f"{call.function}() takes one argument in a formula, unlike in {call.text}.")
    return call.arguments[0]


def _as_double(expression: Expression, types: Types) -> str:
    """Integers would overflow, and divide to whole numbers."""
    plain = _to_sql(expression, types)
    if isinstance(expression, Constant) and not isinstance(expression.value, str):
        return sql.double(expression.value)
    if isinstance(expression, str):
        dtype = types[expression]
        if not (dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean):
            raise ForestryError(f"The formula does arithmetic on {expression!r}, which is {dtype}, not a number.")
        if dtype == pl.Float64:
            return plain
        if dtype.is_temporal():  # in days, so that dates and times of any unit can meet
            return f"(CAST({plain} AS DOUBLE) / {sql.double(ticks_per_day(dtype))})"
    return plain if _is_double(expression) else f"CAST({plain} AS DOUBLE)"


def _is_double(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function in (*FUNCTIONS, *"+-*/^")


def _without_nan(expression: Expression, types: Types) -> str:
    plain = _to_sql(expression, types)
    if isinstance(expression, str):
        return sql.nan_to_null(plain) if types[expression].is_float() else plain
    inner = expression.arguments[0] if isinstance(expression, Call) and expression.function == "I" else None
    return _without_nan(inner, types) if inner else sql.nan_to_null(plain) if _is_double(expression) else plain


def interaction(factors: list[Transform], categorical: bool) -> Transform:
    """The product of numbers, or a category for each combination of levels."""
    name = ":".join(factor.name for factor in factors)
    columns = {column: dtype for factor in factors for column, dtype in factor.columns.items()}
    if categorical:
        # Escaped, so that the levels "a:b" and "c" do not meet "a" and "b:c".
        parts = [f"REPLACE(CAST({factor.sql} AS VARCHAR), ':', '::')" for factor in factors]
        return Transform(name, "(" + " || ' : ' || ".join(parts) + ")", columns, "factor")
    return Transform(name, "(" + " * ".join(f"CAST({factor.sql} AS DOUBLE)" for factor in factors) + ")", columns)
