"""The functions that a formula may call.

Each becomes SQL, which polars turns into an expression. So a rule can print the very text that was evaluated.
"""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal

import polars as pl

from forestry.data.dtypes import conformed, ticks_per_day
from forestry.data.formulas import sql
from forestry.data.formulas.syntax import Call, Constant, Expression, columns_in, is_call
from forestry.errors import SLIP, ForestryError, listing, suggestion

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
DECLARATIONS: dict[str, Literal["factor", "ordered"]] = {
    "factor": "factor",
    "as.factor": "factor",
    "C": "factor",
    "ordered": "ordered",
    "as.ordered": "ordered",
}
_STEPS = ("floor", "ceiling")
_COMPARISONS = {"==": "=", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_WRITTEN_TIMES: dict[type, str] = {
    pl.Date: "a date as '2020-02-01'",
    pl.Datetime: "a time as '2020-02-01' or '2020-02-01 08:30', without a zone",
    pl.Time: "a time as '08:30'",
}

Types = Mapping[str, pl.DataType]


@dataclass(frozen=True)
class Transform:
    """A variable computed from columns."""

    name: str
    sql: str
    columns: dict[str, pl.DataType] = field(compare=False)  # with their training types, which the SQL relies on
    declared: Literal["factor", "ordered"] | None = None

    @property
    def dtype(self) -> pl.DataType:
        return self.evaluate(pl.DataFrame(schema=self.columns)).dtype

    @property
    def is_categorical(self) -> bool:
        dtype = self.dtype
        return self.declared is not None or not (dtype.is_numeric() or dtype.is_temporal())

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
    declared = DECLARATIONS.get(call.function)
    body = _only_argument(call) if declared else call
    return Transform(call.text, _to_sql(body, types), columns, declared)


def _to_sql(expression: Expression, types: Types) -> str:
    if isinstance(expression, str):
        return sql.identifier(expression)
    if isinstance(expression, Constant):
        return sql.text(expression.value) if isinstance(expression.value, str) else sql.number(expression.value)
    function = expression.function
    if function in ("TRUE", "FALSE"):
        return function
    if function == "I":
        return _to_sql(_only_argument(expression), types)
    if function == "is.na":
        return f"({_without_nan(_only_argument(expression), types)} IS NULL)"
    if function in FUNCTIONS:
        argument = _only_argument(expression)
        value = _as_double(argument, types)
        return FUNCTIONS[function].format(_exact_at_powers(argument, value) if function in _STEPS else value)
    if function in _OPERATORS:
        return _OPERATORS[function](expression, types)
    raise _unknown_function(expression)


def _unknown_function(call: Call) -> ForestryError:
    if call.function == "Surv":
        return ForestryError("Surv(time, status) must be the whole of the formula's left side.")
    if call.function in DECLARATIONS or not call.text:
        return ForestryError(f"{call.function!r} cannot be used inside another function of the formula.")
    known = ["I", "is.na", *FUNCTIONS, *DECLARATIONS]
    return ForestryError(
        f"The formula calls {call.function!r}, which is not one of {', '.join(known)}."
        f"{suggestion(call.function, known, SLIP)} Compute anything else as a column."
    )


def _arithmetic(call: Call, types: Types) -> str:
    if per_day := _finest_ticks(call, types):
        return f"({_in_ticks(call, types, per_day)} / {sql.double(per_day)})"
    operands = [_as_double(argument, types) for argument in call.arguments]
    if call.function == "^":
        return f"POW({operands[0]}, {operands[1]})"
    return f"(-{operands[0]})" if call.function == "-" else sql.joined(call.function, operands)


def _finest_ticks(expression: Expression, types: Types) -> float:
    """The most ticks in a day, among the dates and times that a sum is made of; 0 if there are none."""
    if isinstance(expression, str) and types[expression].is_temporal():
        return ticks_per_day(types[expression])
    if isinstance(expression, Call) and expression.function in ("+", "-", "I"):
        return max(_finest_ticks(argument, types) for argument in expression.arguments)
    return 0


def _in_ticks(expression: Expression, types: Types, per_day: float) -> str:
    """Ticks add up exactly. In fractions of days, a week from noon to noon may be a little more than 7."""
    own = _finest_ticks(expression, types)
    if own and isinstance(expression, Call):
        parts = [_in_ticks(argument, types, per_day) for argument in expression.arguments]
        return f"(-{parts[0]})" if expression.function == "-" else sql.joined("+", parts)
    value = f"CAST({_to_sql(expression, types)} AS DOUBLE)" if own else _as_double(expression, types)
    factor = per_day / (own or 1)
    return value if factor == 1 else f"({value} * {sql.double(factor)})"


def _whole_division(call: Call, types: Types) -> str:
    """R's %/% and %%, which round down. Only for divisors that floats hold exactly: to R, 1 %/% 0.1 is 9."""
    dividend, divisor = call.arguments
    size = _constant(divisor)
    if not (isinstance(size, float) and size != 0 and (4 * size).is_integer()):
        raise ForestryError(
            f"In a formula, {call.function} takes a whole number, half or quarter on its right, as in "
            f"I(age {call.function} 10). Otherwise write floor(a / b), or a - b * floor(a / b)."
        )
    if call.function == "%%" and _has_remainder(dividend):  # each one doubles the length of the SQL
        raise ForestryError("In a formula, %% cannot be applied to the result of another. Compute it as a column.")
    value = _as_double(dividend, types)
    quotient = f"FLOOR({value} / {sql.double(size)})"
    # polars multiplies by the reciprocal, and 49 * (1 / 49) is short of 1. The middle of a quarter is clear of that.
    if abs(Fraction(1 / size) * Fraction(size) - 1) > 2**-54:
        quarters = f"FLOOR({value} * {sql.double(math.copysign(4, size))})"
        quotient = f"FLOOR(({quarters} + 0.5e0) / {sql.double(4 * abs(size))})"
    return quotient if call.function == "%/%" else f"({value} - {quotient} * {sql.double(size)})"


def _has_remainder(expression: Expression) -> bool:
    return isinstance(expression, Call) and (
        expression.function == "%%" or any(map(_has_remainder, expression.arguments))
    )


def _logic(call: Call, types: Types) -> str:
    operands = [_as_truth(argument, types) for argument in call.arguments]
    if call.function == "!":
        return f"(NOT {operands[0]})"
    return sql.joined("AND" if call.function == "&" else "OR", operands)


def _comparison(call: Call, types: Types) -> str:
    left, right = call.arguments
    kinds = {_kind(left, types), _kind(right, types)}
    if call.function not in ("==", "!="):
        if is_call(left, *_COMPARISONS) and kinds != {"truth"}:
            raise ForestryError("Comparisons cannot be chained in a formula. Write I(a < b & b < c).")
        if kinds == {"text"}:
            return _ordered_comparison(call, types)
    if "text" in kinds and kinds & {"number", "truth"}:
        raise ForestryError(
            f"The formula compares text with a number, in {listing(columns_in(call))}. "
            "Put labels in quotes, and leave numbers without."
        )
    if kinds == {"time", "text"}:
        return _comparison_with_written_time(call, types)
    if kinds != {"time"} and (per_day := max(_finest_ticks(side, types) for side in call.arguments)):
        sides = [sql.nan_to_null(_in_ticks(side, types, per_day)) for side in call.arguments]
        return sql.joined(_COMPARISONS[call.function], sides)
    as_operand = _as_number if kinds == {"number", "truth"} else _without_nan
    sides = [_exact_at_powers(side, as_operand(side, types)) for side in (left, right)]
    return sql.joined(_COMPARISONS[call.function], sides)


def _comparison_with_written_time(call: Call, types: Types) -> str:
    step = 1 if _kind(call.arguments[0], types) == "time" else -1
    time, written = call.arguments[::step]
    (name,) = columns_in(time)
    dtype = types[name]
    try:
        threshold = _read_time(str(_constant(written)), dtype)
    except (KeyError, ValueError, pl.exceptions.PolarsError):
        example = _WRITTEN_TIMES.get(type(dtype), "a number of days")
        raise ForestryError(
            f"{name!r} is a {type(dtype).__name__}, so the formula cannot compare it with {_to_sql(written, types)}. "
            f"Write {example}."
        ) from None
    sides = sql.comparable(sql.identifier(name), threshold.clear(), threshold)
    return sql.joined(_COMPARISONS[call.function], list(sides[::step]))


def _read_time(text: str, dtype: pl.DataType) -> pl.Series:
    """Only ISO 8601, since 01/02/2020 is ambiguous. It is read on the column's own clock."""
    kinds: dict[type, Any] = {pl.Date: datetime.date, pl.Datetime: datetime.datetime, pl.Time: datetime.time}
    value = kinds[type(dtype)].fromisoformat(text)
    if getattr(value, "tzinfo", None):
        raise ValueError(text)
    zone = getattr(dtype, "time_zone", None)
    return (pl.Series([value]).dt.replace_time_zone(zone) if zone else pl.Series([value])).cast(dtype)


def _exact_at_powers(expression: Expression, value: str) -> str:
    """polars' log10(1000) is just short of 3, which matters where a step follows."""
    return f"(FLOOR({value} * 1e12 + 0.5e0) / 1e12)" if is_call(expression, "log2", "log10") else value


def _ordered_comparison(call: Call, types: Types) -> str:
    """As the list of levels that pass, so that new data need not be of the same Enum."""
    left, right = call.arguments
    column, level = (left, _constant(right)) if isinstance(left, str) else (right, _constant(left))
    dtype = types[column] if isinstance(column, str) else None
    if not (isinstance(dtype, pl.Enum) and level in dtype.categories.to_list()):
        raise ForestryError(
            f"Text has no order for {call.function} to follow in the formula. Cast {listing(columns_in(call))} to "
            "pl.Enum([...]) and compare it with one of its levels, or write x %in% c('a', 'b')."
        )
    levels = pl.DataFrame({str(column): dtype.categories}, {str(column): dtype})
    passing = levels.filter(pl.sql_expr(f"{_to_sql(left, types)} {call.function} {_to_sql(right, types)}"))
    if passing.is_empty():
        raise ForestryError(f"No level of {column!r} passes its comparison with {level!r}. Leave that term out.")
    return f"({_to_sql(column, types)} IN ({', '.join(map(sql.text, passing.to_series()))}))"


def _membership(call: Call, types: Types) -> str:
    """As in R, a missing value is in no list."""
    value, listed = call.arguments
    members = listed.arguments if isinstance(listed, Call) and listed.function == "c" else (listed,)
    if None in map(_constant, members):
        raise ForestryError("In a formula, %in% takes values that are written out, as in I(stage %in% c(1, 2)).")
    matches = [_comparison(Call("==", (value, member)), types) for member in members]
    return f"COALESCE({sql.joined('OR', matches)}, FALSE)"


_OPERATORS = {
    **dict.fromkeys(("+", "-", "*", "/", "^"), _arithmetic),
    **dict.fromkeys(("%/%", "%%"), _whole_division),
    **dict.fromkeys(("&", "|", "!"), _logic),
    **dict.fromkeys(_COMPARISONS, _comparison),
    "%in%": _membership,
}


def _constant(expression: Expression) -> float | str | None:
    if isinstance(expression, Call) and expression.function == "-":
        size = _constant(expression.arguments[0])
        return -size if isinstance(size, float) else None
    return expression.value if isinstance(expression, Constant) else None


def _kind(expression: Expression, types: Types) -> Literal["number", "truth", "time", "text"]:
    if isinstance(expression, Constant):
        return "text" if isinstance(expression.value, str) else "number"
    if isinstance(expression, Call):
        if expression.function == "I":
            return _kind(_only_argument(expression), types)
        return "number" if _is_double(expression) else "truth"
    dtype = types[expression]
    if dtype == pl.Boolean:
        return "truth"
    return "number" if dtype.is_numeric() else "time" if dtype.is_temporal() else "text"


def _as_truth(expression: Expression, types: Types) -> str:
    """As in R, a number is true unless it is 0."""
    kind = _kind(expression, types)
    if kind == "truth":
        return _to_sql(expression, types)
    if kind != "number":
        raise ForestryError(
            f"&, | and ! take conditions or numbers, not {listing(columns_in(expression)) or 'text'}. "
            "Write each comparison in full, as in I(g == 'a' | g == 'b')."
        )
    return f"({_without_nan(expression, types)} <> 0)"


def _as_number(expression: Expression, types: Types) -> str:
    return _as_double(expression, types) if _kind(expression, types) == "truth" else _without_nan(expression, types)


def _only_argument(call: Call) -> Expression:
    if len(call.arguments) != 1:
        raise ForestryError(f"{call.function}() takes one argument in a formula, unlike in {call.text}.")
    return call.arguments[0]


def _as_double(expression: Expression, types: Types) -> str:
    """Integers would overflow, and divide to whole numbers."""
    plain = _to_sql(expression, types)
    if isinstance(expression, Constant):
        if isinstance(expression.value, str):
            raise ForestryError(f"The formula does arithmetic on the text {plain}. Put a column's name in backticks.")
        return sql.double(expression.value)
    if isinstance(expression, str):
        dtype = types[expression]
        if not (dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean):
            raise ForestryError(f"The formula does arithmetic on {expression!r}, which is {dtype}, not a number.")
        return plain if dtype == pl.Float64 else sql.as_double(plain, dtype)
    return plain if _is_double(expression) else f"CAST({plain} AS DOUBLE)"


def _is_double(expression: Expression) -> bool:
    return is_call(expression, *FUNCTIONS, *"+-*/^", "%/%", "%%")


def _without_nan(expression: Expression, types: Types) -> str:
    if isinstance(expression, Call) and expression.function == "I":
        return _without_nan(_only_argument(expression), types)
    plain = _to_sql(expression, types)
    if _constant(expression) is not None:
        return plain
    is_float = types[expression].is_float() if isinstance(expression, str) else _is_double(expression)
    return sql.nan_to_null(plain) if is_float else plain


def interaction(factors: list[Transform], categorical: bool) -> Transform:
    """The product of numbers, or a category for each combination of levels."""
    name = ":".join(factor.name for factor in factors)
    columns = {column: dtype for factor in factors for column, dtype in factor.columns.items()}
    if categorical:
        # Escaped, so that the levels "a:b" and "c" do not meet "a" and "b:c".
        values = [sql.nan_to_null(factor.sql) if factor.dtype.is_float() else factor.sql for factor in factors]
        parts = [f"REPLACE(CAST({value} AS VARCHAR), ':', '::')" for value in values]
        return Transform(name, "(" + " || ' : ' || ".join(parts) + ")", columns, "factor")
    return Transform(
        name, "(" + " * ".join(sql.as_double(factor.sql, factor.dtype) for factor in factors) + ")", columns
    )
