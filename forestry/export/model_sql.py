"""A whole rule model as one SQL expression."""

import math

import numpy as np
import polars as pl

from forestry.data.counts.depth import SIZE_FACTOR
from forestry.data.formulas import sql
from forestry.export.term_sql import TermWriter
from forestry.study.training import Training
from forestry.terms.linear_predictor import RuleModel
from forestry.terms.rules import Rule

DIALECTS = ("polars", "duckdb", "postgres", "sqlite")
_SAFE_EXPONENT = 600  # PostgreSQL refuses to overflow or underflow, which EXP does from about 709
_FEW_CLASSES = 6  # so few are compared in pairs, which needs no GREATEST and so runs on SQLite too


def model_sql(
    training: Training, model: RuleModel, family: str, probability_of: int | None, dialect: str | None
) -> str:
    """The model's prediction as SQL: written for polars, then respelt. Without a dialect, for as many as can be."""
    text = _prediction(training, model, family, probability_of)
    if dialect == "polars":
        return text
    from forestry.export.databases import in_dialect  # sqlglot is slow to import

    used = sorted({variable for term in model.terms for variable in term.variables}) or [0]
    types: dict[str, pl.DataType] = {SIZE_FACTOR: pl.Float64()} if training.variables.counts else {}
    for variable in used:
        name = training.variables.names[variable]
        transform = training.variables.transforms.get(name)
        types |= transform.columns if transform else {name: training.encoding.dtypes[variable]}
    return in_dialect(text, dialect, types, training.variables.columns + training.response.variable.columns)


def _links(training: Training, model: RuleModel) -> list[str]:
    writer = TermWriter(training, for_any_data=True)
    summands = [[f"CAST({sql.double(intercept)} AS DOUBLE)"] for intercept in model.intercepts]
    for term, output, coefficient in zip(model.terms, model.outputs, map(sql.double, model.coefficients), strict=True):
        text = writer.term(term)
        is_rule = isinstance(term, Rule)
        summands[output].append(
            f"CASE WHEN {text} THEN {coefficient} ELSE 0e0 END" if is_rule else f"{coefficient} * {text}"
        )
    if not model.terms:  # it must still mention a column, to give a value for each row
        summands[0].append(f"CASE WHEN {writer.variable(0)} IS NULL THEN 0e0 ELSE 0e0 END")
    return [sql.joined("+", parts) for parts in summands]


def _prediction(training: Training, model: RuleModel, family: str, probability_of: int | None) -> str:
    links = _links(training, model)
    classes = training.response.class_series
    if classes.is_empty():
        return f"EXP({links[0]})" if family == "poisson" else links[0]
    links = ["0e0", *links] if len(links) == 1 else links
    if probability_of is not None:
        return _probability(links, probability_of, _widest_gap(model))
    is_text = classes.dtype in (pl.String, pl.Categorical, pl.Enum)
    return _likeliest(links, [sql.text(label) if is_text else label for label in training.response.labels])


def _probability(links: list[str], wanted: int, widest_gap: float) -> str:
    gaps = [f"({link} - {links[wanted]})" for k, link in enumerate(links) if k != wanted]
    if widest_gap > _SAFE_EXPONENT:
        most = sql.double(_SAFE_EXPONENT)
        gaps = [
            f"CASE WHEN {gap} > {most} THEN {most} WHEN {gap} < -{most} THEN -{most} ELSE {gap} END" for gap in gaps
        ]
    return f"1e0 / {sql.joined('+', ['1e0', *(f'EXP({gap})' for gap in gaps)])}"


def _widest_gap(model: RuleModel) -> float:
    """A bound on the difference between any two classes' linear predictors."""
    extremes = np.tile(model.intercepts[:, None], 2)
    for term, output, coefficient in zip(model.terms, model.outputs, model.coefficients, strict=True):
        limits = (0.0, 1.0) if isinstance(term, Rule) else (term.lower, term.upper)
        extremes[output] += np.sort(np.multiply(coefficient, limits))
    return float(extremes.max(initial=0) - extremes.min(initial=0))


def _likeliest(links: list[str], labels: list[str]) -> str:
    """SQL for the label with the largest link; of ties the first, as in `predict`."""
    if len(links) <= _FEW_CLASSES:
        wins = [" AND ".join(f"{link} >= {later}" for later in links[k + 1 :]) for k, link in enumerate(links)]
        return _case("CASE", wins, labels)
    # First the best group, then the best within it, since polars and DuckDB work out GREATEST anew for each WHEN.
    size = math.isqrt(len(links))
    groups = [slice(start, start + size) for start in range(0, len(links), size)]
    winners = [_case(f"CASE {_greatest(links[group])}", links[group], labels[group]) for group in groups]
    return _case(f"CASE {_greatest(links)}", [_greatest(links[group]) for group in groups], winners)


def _greatest(links: list[str]) -> str:
    return links[0] if len(links) == 1 else f"GREATEST({', '.join(links)})"


def _case(opening: str, tests: list[str], results: list[str]) -> str:
    """A CASE expression, whose last result is its ELSE."""
    branches = " ".join(f"WHEN {test} THEN {result}" for test, result in zip(tests[:-1], results[:-1], strict=True))
    return f"{opening} {branches} ELSE {results[-1]} END" if branches else results[-1]
