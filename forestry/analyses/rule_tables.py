"""A rule model's terms as tables."""

import numpy as np
import polars as pl

from forestry.analyses.rule_labels import term_labels
from forestry.analyses.shapley_values import COVARIATES, INTERCEPT
from forestry.analyses.tables import as_table, ranked_table
from forestry.export.term_sql import LIMITS, named_terms
from forestry.models.rules import FittedRuleFit
from forestry.report.rule_sections import with_ratios
from forestry.statistics.rules import description
from forestry.statistics.rules.inference import lost_to_separation, proportionality_tests, term_tests
from forestry.terms.linear_predictor import term_reader, term_values


def terms_table(model: FittedRuleFit) -> pl.DataFrame:
    """A row for each term, in the model's own order."""
    columns = description.describe_terms(model.shown, model.fitted.fold_models, model.problem)
    table = named_terms(model.training, model.shown).hstack(pl.DataFrame(columns, nan_to_null=True))
    if model.ratio:
        table = with_ratios(table, {"coefficient": model.ratio.replace(" ", "_")})
    response = model.training.response
    if response.labels:
        against = pl.lit(response.labels[0]) if response.outputs == 1 else "not " + pl.col("class")
        table = table.with_columns(favours=pl.when(pl.col("coefficient") > 0).then("class").otherwise(against))
    return table.select(pl.exclude(LIMITS), *LIMITS)


def rules_table(model: FittedRuleFit) -> pl.DataFrame:
    """The terms by importance. One without an estimate has no ratio, but keeps the coefficient that predicts."""
    table = terms_table(model).with_columns(term_labels(model))
    if model.ratio:
        is_lost = lost_to_separation(model.problem, model.shown)
        table = table.with_columns(pl.when(pl.Series(~is_lost)).then(model.ratio.replace(" ", "_")))
    table = table.with_columns(_proportionality(model).drop("p_proportional", strict=False))
    return table.sort("importance", descending=True, maintain_order=True)


def _proportionality(model: FittedRuleFit) -> pl.DataFrame:
    """No columns, unless the effects are hazard ratios."""
    if model.ratio != "hazard ratio":
        return pl.DataFrame()
    return pl.DataFrame(proportionality_tests(model.problem, model.fitted.model), nan_to_null=True)


def without_references(rules: pl.DataFrame) -> pl.DataFrame:
    """A rule's label names values that the model does not need, so a file without rows has its SQL instead."""
    return rules.with_columns(label=pl.when(pl.col("kind") == "rule").then("term").otherwise("label"))


def path_table(model: FittedRuleFit) -> pl.DataFrame:
    steps = pl.DataFrame(model.fitted.path).sort("terms", "chosen", "loss", descending=[False, True, False])
    return steps.unique("terms", keep="first", maintain_order=True)


def importance(
    model: FittedRuleFit, values: pl.DataFrame | None = None, of: str = "variables", by_row: bool = False
) -> pl.DataFrame:
    """The importance of variables or terms: in training, or in the new data whose variables `values` holds."""
    terms = terms_table(model)
    if values is None and not by_row:
        scores = terms["importance"].to_numpy()
    else:
        rows = model.training.values if values is None else values
        scores = description.local_importance(model.shown, model.problem, model.columns(rows), rows.height)
        scores = scores if by_row else scores.sum(axis=1)
    if of == "variables":
        names = model.training.names
        scores = description.shared_among_variables(model.shown, scores, len(names))
    else:  # with many classes, one term may stand for several
        texts = terms["term"].to_list()
        names = list(dict.fromkeys(texts))
        scores = np.equal.outer(np.array(names, object), np.array(texts, object)) @ scores
    if not by_row:
        return ranked_table(names, {"importance": scores})
    return as_table(names, model.training.on_all_rows(scores.T) if values is None else scores.T)


def explanation(model: FittedRuleFit, values: pl.DataFrame) -> pl.DataFrame:
    rules = model.shown
    outputs = len(rules.intercepts)
    columns = model.columns(values)
    parts = {(INTERCEPT, "intercept"): np.repeat(rules.intercepts[:, None], values.height, axis=1)}
    if model.training.design.is_adjusted:
        covariates = model.fitted.model.only(~model.problem.is_own(model.fitted.model))
        parts[COVARIATES, "covariates"] = (
            covariates.link(term_reader(columns), values.height) - rules.intercepts[:, None]
        )

    terms = named_terms(model.training, rules).select("term", "kind", "variable", *["class"] * (outputs > 1))
    classes = [(label,) for label in model.training.response.output_labels] if outputs > 1 else [()]
    named_parts = [(term, kind, None, *label) for term, kind in parts for label in classes]
    terms = pl.concat([pl.DataFrame(named_parts, terms.schema, orient="row"), terms])
    of_terms = term_values(rules.terms, columns, values.height)
    multipliers = np.vstack([np.ones((len(named_parts), values.height)), of_terms])
    contributions = np.vstack([*parts.values(), rules.coefficients[:, None] * of_terms])
    rows, places = np.nonzero((multipliers != 0).T | (terms["kind"] != "rule").to_numpy())
    return terms[places].select(
        pl.Series("row", rows), pl.all(), value=multipliers[places, rows], contribution=contributions[places, rows]
    )


def significance(model: FittedRuleFit, level: float) -> pl.DataFrame:
    tests = pl.DataFrame(term_tests(model.problem, model.shown, level), nan_to_null=True)
    table = named_terms(model.training, model.shown).with_columns(tests).select(pl.exclude(LIMITS), *LIMITS)
    if model.ratio:
        names = {"coefficient": model.ratio.replace(" ", "_"), "conf_low": "ratio_low", "conf_high": "ratio_high"}
        table = with_ratios(table, names)
    table = table.with_columns(*_proportionality(model), term_labels(model), level=level)
    return table.sort("p_value", nulls_last=True, maintain_order=True)
