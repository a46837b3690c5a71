"""The way from the average prediction to one row's, in a few named steps on the scale of the prediction."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forestry.analyses.rule_tables import terms_table
from forestry.analyses.shapley_values import COVARIATES, Explained
from forestry.models.rules import FittedRuleFit
from forestry.report import digits
from forestry.runtime.kernels import Array
from forestry.terms.linear_predictor import term_values


class Waterfall(NamedTuple):
    names: list[str]
    totals: Array  # (1 + steps,): the average prediction, then where each step ends


def forest_waterfall(explained: Explained, output: int, top: int) -> Waterfall:
    """The steps are the Shapley values of the first row."""
    intercept, *parts = explained.parts
    sizes = explained.contributions[0, :, output]
    groups = _largest_first(np.abs(sizes), top)
    labels = [_stated(column.name, column[0]) for column in explained.values]
    names = [_group_name(labels, group, "other variable") for group in groups] + [part.term for part in parts]
    steps = [sizes[group].sum() for group in groups] + [part.contributions[0, output] for part in parts]
    return Waterfall(names, np.cumsum([intercept.contributions[0, output], *steps]))


def rule_waterfall(model: FittedRuleFit, row: pl.DataFrame, output: int, top: int) -> Waterfall:
    """Term by term, all training rows take this row's value, and their mean prediction moves (Staniak and Biecek 2018).

    So the steps add up as probabilities, where the coefficients add up only as log odds.
    """
    rules = model.fitted.model
    weights = model.problem.weights
    in_training = term_values(rules.terms, model.problem.columns, len(weights))
    in_row = term_values(rules.terms, model.columns(row), 1)
    shifts = rules.coefficients[:, None] * (in_row - in_training)

    is_own = model.problem.is_own(rules)
    labels = np.full(len(is_own), COVARIATES, object)
    labels[is_own] = _term_labels(model, row, in_row[is_own, 0])
    labels, label_of_term = np.unique(labels, return_inverse=True)  # one rule may serve several classes
    sizes = np.bincount(label_of_term, np.abs(shifts @ weights), len(labels))
    groups = _largest_first(sizes, top)

    def mean_prediction(link: Array) -> float:
        return float(np.average(model.problem.family_type.prediction(link)[output], weights=weights))

    link = rules.link(lambda term: term.values(model.problem.columns), len(weights))
    totals = [mean_prediction(link)]
    for group in groups:
        for term in np.flatnonzero(np.isin(label_of_term, group)):
            link[rules.outputs[term]] += shifts[term]
        totals.append(mean_prediction(link))
    return Waterfall([_group_name(labels.tolist(), group, "other term") for group in groups], np.array(totals))


def _term_labels(model: FittedRuleFit, row: pl.DataFrame, values: Array) -> list[str]:
    """A variable's slopes share a label, and so a step."""
    labels = []
    for term, value in zip(terms_table(model).iter_rows(named=True), values, strict=True):
        if term["kind"] == "rule":
            labels.append(f"{term['term']}: {'yes' if value else 'no'}")
        else:
            labels.append(_stated(term["variable"], row[term["variable"]][0]))
    return labels


def _largest_first(sizes: Array, top: int) -> list[Array]:
    """The first `top` each alone, then any others together."""
    order = np.argsort(-sizes, kind="stable")
    groups = np.split(order, np.arange(1, top + 1))
    return [group for group in groups if len(group)]


def _group_name(labels: list[str], group: Array, noun: str) -> str:
    return labels[group[0]] if len(group) == 1 else digits.count(len(group), noun)


def _stated(name: str, value: object) -> str:
    if value is None or value != value:
        return f"{name} is missing"
    return f"{name} = {value:.6g}" if isinstance(value, float) else f"{name} = {value}"
