"""Checks of RuleFit's options, and the terms that a user forces in."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from forestry.data.design import Design
from forestry.data.formula import Variables
from forestry.data.frames import require_columns
from forestry.data.observations import Observations
from forestry.data.transforms import Transform
from forestry.errors import ForestryError, suggestion
from forestry.models import options
from forestry.statistics.rules.losses import FAMILIES
from forestry.statistics.rules.problem import KINDS, Settings
from forestry.statistics.rules.terms import Levels, Range, Rule, Term, linear_terms

MAX_TERMS = 500
MAX_CANDIDATES = 50_000


def rule_settings(**given: Any) -> Settings:
    checks = {
        "max_terms": lambda value: options.whole_number("max_terms", value, 1, MAX_TERMS),
        "terms": lambda value: options.one_of("terms", value, KINDS),
        "candidates": lambda value: options.whole_number("candidates", value, 1, MAX_CANDIDATES),
        "mean_leaves": lambda value: float(options.numbers("mean_leaves", [value], 2, 64)[0]),
        "max_conditions": lambda value: options.whole_number("max_conditions", value, 1, 10),
        "sample_share": lambda value: options.share("sample_share", value, whole_allowed=True),
        "learning_rate": lambda value: float(options.numbers("learning_rate", [value], 0, 1)[0]),
    }
    return Settings(**{name: checks[name](value) for name, value in given.items() if value is not None})  # type: ignore[arg-type]


def family_for(observed: Observations, family: str | None) -> str:
    response = observed.response
    by_classes = {0: "gaussian", 2: "binomial"}.get(len(response.labels), "multinomial")
    natural = "cox" if response.task == "survival" else by_classes
    if family is None or (family, natural) == ("multinomial", "binomial"):
        return natural
    if FAMILIES[family].task != response.task or (response.labels and family != natural):
        raise ForestryError(f"family={family!r} does not suit {response.name!r}. Use {natural!r}.")
    if family == "poisson" and (observed.y < 0).any():
        raise ForestryError(f"family='poisson' is for counts, but {response.name!r} has negative values.")
    return family


def with_forced_rules(observed: Observations, frame: pl.DataFrame, force: list[str]) -> Observations:
    """Whatever is forced and is no variable must be an SQL predicate, which then becomes one."""
    transforms = {text: _predicate(text, observed, frame) for text in force if text not in observed.names}
    added = [transform.evaluate(frame).filter(observed.used) for transform in transforms.values()]
    predictors = Variables([*observed.names, *transforms], observed.predictors.transforms | transforms)
    return replace(observed, predictors=predictors, values=observed.values.hstack(added))


def _predicate(text: str, observed: Observations, frame: pl.DataFrame) -> Transform:
    refusal = ForestryError(
        f"force has {text!r}, which is neither a variable of the formula nor an SQL condition on the predictors, "
        f"such as 'age > 60'.{suggestion(text, observed.names)}"
    )
    try:
        expression = pl.sql_expr(text)
    except pl.exceptions.PolarsError:
        raise refusal from None
    columns = list(dict.fromkeys(expression.meta.root_names()))
    if (
        not columns
        or not set(frame.columns).issuperset(columns)
        or set(columns) & set(observed.response.variable.columns)
    ):
        raise refusal
    transform = Transform(text, f"({text})", dict(require_columns(frame, columns).schema))
    if transform.evaluate(frame).dtype != pl.Boolean:
        raise refusal
    return transform


def forced_terms(design: Design, force: list[str], max_terms: int) -> tuple[Term, ...]:
    """A number is forced as a linear term, and a category as a rule for each level but its commonest."""
    terms: list[Term] = []
    for name in force:
        variable, encoding = design.indexes[name], design.encoding
        values, levels = encoding.column(design.values, variable), int(encoding.levels[variable])
        if variable not in design.varying:
            raise ForestryError(f"force has {name!r}, which is the same in every row.")
        if encoding.nominal[variable]:
            others = np.delete(np.arange(1, levels + 1), np.bincount(values)[1:].argmax()).tolist()
            terms += [Rule((Levels(variable, frozenset([code]), levels, False),)) for code in others]
        elif linear := linear_terms(variable, values)[: int(encoding.measured[variable])]:
            terms += linear
        else:
            cuts = np.unique(values[~np.isnan(values)])[:-1].tolist()
            terms += [Rule((Range(variable, cut, np.inf, False),)) for cut in cuts[: max_terms + 1]]
    if len(terms) * max(1, len(design.response.labels) - 1) > max_terms:
        raise ForestryError(f"force alone makes more than max_terms={max_terms} terms. Raise it, or force fewer.")
    return tuple(terms)
