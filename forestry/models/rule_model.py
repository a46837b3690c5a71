"""`rulefit`, and the rule model that it returns."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forestry.data.design import Design, encode
from forestry.data.observations import observe
from forestry.models import options
from forestry.models.model import Model, predictors_of
from forestry.models.rule_terms import TermColumns, term_table
from forestry.report.summary import Summary
from forestry.runtime.kernels import Array
from forestry.statistics.rules.description import describe_terms
from forestry.statistics.rules.fitting import Problem, fit_rules
from forestry.statistics.rules.terms import term_reader

MAX_TERMS = 500


@options.known_options
def rulefit(
    formula: str,
    data: Any,
    *,
    task: str | None = None,
    positive: Any = None,
    max_terms: int = 30,
    seed: int = 0,
    threads: int | None = None,
) -> "RuleFit":
    """Fit a short list of rules and linear terms (Friedman and Popescu 2008).

    Cross-validation chooses how many, up to `max_terms`. The other arguments are as for `fit`.
    """
    max_terms = options.whole_number("max_terms", max_terms, 1, MAX_TERMS)
    seed, threads = options.seed_option(seed), options.threads_option(threads)
    observed = observe(formula, data, task=options.task_option(task), positive=positive)
    design = encode(observed, threads)
    return RuleFit(design, max_terms, seed, threads)


class RuleFit(Model):
    """A fitted rule model. Without `data`, predictions and performance are cross-validated."""

    def __init__(self, design: Design, max_terms: int, seed: int, threads: int) -> None:
        super().__init__(design, seed, threads)
        self.max_terms = max_terms
        columns = TermColumns(design.encoding, design.values)
        self._problem = Problem(
            predictors_of(design),
            columns,
            design.varying,
            design.encoding.measured,
            design.y,
            len(self.classes),
        )
        self._fitted = fit_rules(self._problem, np.arange(len(design.y)), max_terms, seed, threads)

    @property
    def rules(self) -> pl.DataFrame:
        """The terms, most important first. A rule's `term` is SQL: `data.filter(pl.sql_expr(term))` gives its rows."""
        return self._rules.clone()

    @property
    def intercept(self) -> float | dict[str, float]:
        """On the scale of the coefficients; with many classes, one for each label."""
        intercepts = self._fitted.model.intercepts.tolist()
        return (
            intercepts[0]
            if len(intercepts) == 1
            else dict(zip(self._design.response.labels, intercepts, strict=True))
        )

    def importance(self) -> pl.DataFrame:
        """`term, importance` for each variable: its terms' importance, a rule's being shared equally."""
        totals = np.zeros(len(self._design.names))
        for term, importance in zip(self._fitted.model.terms, self._description["importance"], strict=True):
            totals[term.variables] += importance / len(term.variables)
        return self._ranked(importance=totals)

    def summary(self) -> Summary:
        """Cross-validated performance, each variable's importance, and the rule table."""
        return Summary(self._facts("RuleFit"), self.performance(), self.importance(), self.rules)

    @cached_property
    def _description(self) -> dict[str, Array]:
        return describe_terms(self._fitted, self._problem)

    @cached_property
    def _rules(self) -> pl.DataFrame:
        return term_table(self._design, self._fitted.model, self._description)

    @property
    def _settings(self) -> str:
        return f"{len(self._fitted.model.terms)} terms of at most {self.max_terms}, seed {self.seed}"

    def _predict(self, values: pl.DataFrame) -> Array:
        link = self._fitted.model.link(term_reader(TermColumns(self._design.encoding, values)), values.height)
        return self._problem.loss.mean(link).T

    @property
    def _held_out(self) -> Array:
        return self._fitted.held_out
