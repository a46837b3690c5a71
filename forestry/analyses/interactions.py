"""Which variables interact."""

import itertools

import polars as pl

from forestry.analyses.tables import ranked_table
from forestry.models.rules import FittedRuleFit
from forestry.statistics.rules.interactions import h_statistics, null_h_statistics


def interactions(model: FittedRuleFit, pairs: bool, refits: int) -> pl.DataFrame:
    names = model.training.names
    terms = model.fitted.model.terms
    cases = sorted({case for term in terms for case in itertools.combinations(term.variables, 1 + pairs)})
    h, strengths = h_statistics(model.fitted.model, model.problem, cases)
    columns: dict = {"h": h, "strength": strengths}
    if refits:
        model.training.response.require("The null of H", "classification", "regression")
        null = null_h_statistics(model.problem, cases, refits, model.seed, model.threads)
        columns |= {"null_mean": null.mean(axis=0), "null_sd": null.std(axis=0)}
        columns["p_value"] = (1 + (null >= h).sum(axis=0)) / (1 + refits)
    if pairs:
        columns["other"] = pl.Series([names[case[1]] for case in cases], dtype=pl.String)
    table = ranked_table([names[case[0]] for case in cases], columns)
    return table.select("term", *["other"] * pairs, pl.exclude("term", "other"))
