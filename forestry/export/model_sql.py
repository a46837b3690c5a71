"""A whole rule model as one SQL expression."""

import polars as pl

from forestry.data.formulas import sql
from forestry.export.term_sql import term_sql
from forestry.statistics.rules.terms import Rule, RuleModel
from forestry.study.training import Training


def model_sql(training: Training, model: RuleModel, family: str, probability_of: int | None, nan_safe: bool) -> str:
    links = [_link_sql(training, model, output, nan_safe) for output in range(len(model.intercepts))]
    classes = training.response.class_series
    if classes.is_empty():
        return f"EXP({links[0]})" if family == "poisson" else links[0]
    links = ["0e0", *links] if len(links) == 1 else links
    if probability_of is not None:
        rivals = [f"EXP({link} - {links[probability_of]})" for k, link in enumerate(links) if k != probability_of]
        return f"1e0 / (1e0 + {' + '.join(rivals)})"
    is_text = classes.dtype in (pl.String, pl.Categorical, pl.Enum)
    labels = [sql.text(label) if is_text else label for label in training.response.labels]
    # The first of the largest, as in predict.
    wins = [" AND ".join(f"{link} >= {later}" for later in links[k + 1 :]) for k, link in enumerate(links[:-1])]
    cases = " ".join(f"WHEN {won} THEN {label}" for won, label in zip(wins, labels[:-1], strict=True))
    return f"CASE {cases} ELSE {labels[-1]} END"


def _link_sql(training: Training, model: RuleModel, output: int, nan_safe: bool) -> str:
    # Even an empty model must mention a column, to give a value for each row.
    anchor = training.variables.sql(training.names[0])
    parts = [sql.double(model.intercepts[output])]
    for term, own, coefficient in zip(model.terms, model.outputs, map(sql.double, model.coefficients), strict=True):
        if own == output:
            text = term_sql(training, term, nan_safe)
            parts.append(
                f"CASE WHEN {text} THEN {coefficient} ELSE 0e0 END"
                if isinstance(term, Rule)
                else f"{coefficient} * {text}"
            )
    return f"({' + '.join(parts if model.terms else [*parts, f'CASE WHEN {anchor} IS NULL THEN 0e0 ELSE 0e0 END'])})"
