"""A rule model's terms as tables."""

import numpy as np
import polars as pl

from forestry.analyses.tables import as_table, ranked_table
from forestry.export.term_sql import LIMITS, named_terms
from forestry.models.rules import FittedRuleFit
from forestry.statistics.rules import description
from forestry.statistics.rules.inference import split_sample_tests


def terms_table(model: FittedRuleFit) -> pl.DataFrame:
    """In the model's own order."""
    columns = description.describe_terms(model.fitted, model.problem)
    table = named_terms(model.training, model.fitted.model).hstack(pl.DataFrame(columns, nan_to_null=True))
    if model.ratio:
        table = table.with_columns(pl.col("coefficient").exp().alias(model.ratio.replace(" ", "_")))
    response = model.training.response
    if response.labels:
        against = pl.lit(response.labels[0]) if response.outputs == 1 else "not " + pl.col("class")
        table = table.with_columns(favours=pl.when(pl.col("coefficient") > 0).then("class").otherwise(against))
    return table.select(pl.exclude(LIMITS), *LIMITS)


def rules_table(model: FittedRuleFit) -> pl.DataFrame:
    return terms_table(model).sort("importance", descending=True, maintain_order=True)


def path_table(model: FittedRuleFit) -> pl.DataFrame:
    steps = pl.DataFrame(model.fitted.path).sort("terms", "chosen", "loss", descending=[False, True, False])
    return steps.unique("terms", keep="first", maintain_order=True)


def importance(
    model: FittedRuleFit, values: pl.DataFrame | None = None, of: str = "variables", by_row: bool = False
) -> pl.DataFrame:
    """`values` holds the variables of new data."""
    terms = terms_table(model)
    if values is None and not by_row:
        scores = terms["importance"].to_numpy()
    else:
        rows = model.training.values if values is None else values
        scores = description.local_importance(model.fitted.model, model.problem, model.columns(rows), rows.height)
        scores = scores if by_row else scores.sum(axis=1)
    if of == "variables":
        names = model.training.names
        scores = description.shared_among_variables(model.fitted.model, scores, len(names))
    else:  # with many classes, one term may stand for several
        texts = terms["term"].to_list()
        names = list(dict.fromkeys(texts))
        scores = np.equal.outer(np.array(names, object), np.array(texts, object)) @ scores
    if not by_row:
        return ranked_table(names, {"importance": scores})
    return as_table(names, model.training.on_all_rows(scores.T) if values is None else scores.T)


def explanation(model: FittedRuleFit, values: pl.DataFrame) -> pl.DataFrame:
    rules = model.fitted.model
    outputs = len(rules.intercepts)
    term_values = description.term_values(rules.terms, model.columns(values), values.height)
    term_values = np.vstack([np.ones((outputs, values.height)), term_values])
    terms = terms_table(model).select("term", "kind", "variable", *["class"] * (outputs > 1))
    intercepts = {
        "term": "(intercept)",
        "kind": ["intercept"] * outputs,
        "variable": pl.Series([None] * outputs, dtype=pl.String),
        "class": model.training.response.labels,
    }
    terms = pl.concat([pl.DataFrame({name: intercepts[name] for name in terms.columns}), terms])
    rows, places = np.nonzero((term_values != 0).T | (terms["kind"] != "rule").to_numpy())
    shown = term_values[places, rows]
    contributions = np.append(rules.intercepts, rules.coefficients)[places] * shown
    return terms[places].select(pl.Series("row", rows), pl.all(), value=shown, contribution=contributions)


def significance(model: FittedRuleFit, level: float) -> pl.DataFrame:
    otherwise = " Fit the terms to other rows with a Cox model."
    model.training.response.require("significance()", "classification", "regression", otherwise=otherwise)
    refitted, tests = split_sample_tests(model.problem, level, model.seed, model.threads)
    table = named_terms(model.training, refitted).hstack(pl.DataFrame(tests, nan_to_null=True))
    return table.select(pl.exclude(LIMITS), *LIMITS).sort("p_value", nulls_last=True, maintain_order=True)
