"""A fitted rule model."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forestry.data.design import Design
from forestry.engine.ensemble import Ensemble
from forestry.errors import ForestryError
from forestry.export.model_sql import model_sql
from forestry.export.term_sql import LIMITS, named_terms
from forestry.models import options
from forestry.models.arrays import predictors_of, target_of
from forestry.models.forests.settings import ForestOptions
from forestry.models.model import Model
from forestry.models.rules.prediction import RulePredictor, TermColumns
from forestry.models.rules.settings import family_for
from forestry.models.saving.records import SavedForest, SavedPredictor, SavedRules
from forestry.models.tables import as_table, ranked_table, score_table
from forestry.report import sections
from forestry.report.summary import Summary
from forestry.runtime.kernels import Array
from forestry.statistics import performance
from forestry.statistics.rules import description, interactions
from forestry.statistics.rules.fitting import FittedRules, fit_rules
from forestry.statistics.rules.inference import split_sample_tests
from forestry.statistics.rules.losses import FAMILIES
from forestry.statistics.rules.problem import Problem, Settings
from forestry.statistics.rules.terms import Term, term_reader


def rule_problem(
    design: Design,
    settings: Settings,
    family: str | None = None,
    forced: tuple[Term, ...] = (),
    forest: Ensemble | None = None,
) -> Problem:
    return Problem(
        predictors_of(design),
        TermColumns(design.encoding, design.values),
        design.varying,
        design.encoding.measured,
        target_of(design),
        design.clusters,
        FAMILIES[family_for(design, family)],
        settings,
        forced,
        forest,
    )


class RuleFit(Model):
    """A fitted rule model. Without `data`, predictions and performance are cross-validated."""

    def __init__(
        self,
        design: Design,
        problem: Problem,
        seed: int,
        threads: int,
        fitted: FittedRules | None = None,
        source: SavedForest | None = None,
    ) -> None:
        super().__init__(design, seed, threads)
        self._fitted = fitted or fit_rules(problem, np.arange(len(design.y)), seed, threads)
        self._problem, self._model, self._source = problem, self._fitted.model, source
        self.family = next(name for name, loss in FAMILIES.items() if loss is problem.family)
        self.ratio = problem.family.ratio  # what exp(coefficient) is, if anything

    @property
    def rules(self) -> pl.DataFrame:
        """The terms, most important first. A rule's `term` is SQL: `data.filter(pl.sql_expr(term))` gives its rows."""
        return self._terms.sort("importance", descending=True, maintain_order=True)

    @property
    def intercept(self) -> float | dict[str, float]:
        """On the scale of the coefficients; with many classes, one for each label."""
        intercepts, labels = self._model.intercepts.tolist(), self.labels
        return intercepts[0] if len(intercepts) == 1 else dict(zip(labels, intercepts, strict=True))

    @property
    def path(self) -> pl.DataFrame:
        """`terms, loss, std_error, chosen`: what each further term buys in cross-validated loss."""
        steps = pl.DataFrame(self._fitted.path).sort("terms", "chosen", "loss", descending=[False, True, False])
        return steps.unique("terms", keep="first", maintain_order=True)

    @options.known_options
    def importance(self, data: Any = None, *, of: str = "variables", by: str | None = None) -> pl.DataFrame:
        """`term, importance`, `of` the "variables" or the "terms". A rule's goes in equal parts to its variables.

        With `data`, it is the sum over those rows of how far the term moves each from the mean. With by="row",
        it is that for each row: a column per term or variable.
        """
        of, per_row = (
            options.one_of("of", of, ("variables", "terms")),
            by is not None and options.one_of("by", by, ["row"]),
        )
        if data is None and not per_row:
            values = self._terms["importance"].to_numpy()
        else:
            frame = self._design.values if data is None else self._read(data)
            values = description.local_importance(self._model, self._problem, self._columns(frame), frame.height)
            values = values if per_row else values.sum(axis=1)
        if of == "variables":
            names = self._design.names
            values = description.shared_among_variables(self._model, values, len(names))
        else:  # with many classes, one term may stand for several
            texts = self._terms["term"].to_list()
            names = list(dict.fromkeys(texts))
            values = (
                np.array([[text == name for text in texts] for name in names]).reshape(len(names), len(texts)) @ values
            )
        if per_row:
            return as_table(names, self._on_all_rows(values.T) if data is None else values.T)
        return ranked_table(names, {"importance": values})

    @options.known_options
    def explain(self, data: Any) -> pl.DataFrame:
        """`row, term, kind, value, contribution`: the intercept, the rules that fired and the linear terms.

        A row's contributions add up to its prediction on the scale of the coefficients (for each `class`, if many).
        """
        frame, model, labels = self._read(data), self._model, self.labels
        values = description.term_values(model.terms, self._columns(frame), frame.height)
        values = np.vstack([np.ones((len(model.intercepts), frame.height)), values])
        terms = self._terms.select("term", "kind", "variable", *["class"] * (len(labels) > 2))
        constants = {
            "term": "(intercept)",
            "kind": ["intercept"] * len(model.intercepts),
            "variable": pl.Series([None] * len(model.intercepts), dtype=pl.String),
            "class": labels,
        }
        terms = pl.concat([pl.DataFrame({name: constants[name] for name in terms.columns}), terms])
        rows, places = np.nonzero((values != 0).T | (terms["kind"] != "rule").to_numpy())
        contributions = np.append(model.intercepts, model.coefficients)[places] * values[places, rows]
        return terms[places].select(
            pl.Series("row", rows), pl.all(), value=values[places, rows], contribution=contributions
        )

    @options.known_options
    def significance(self, *, level: float = 0.95) -> pl.DataFrame:
        """`term, kind, coefficient, std_error, conf_low, conf_high, p_value, p_adjusted`, by sample splitting.

        Half of the rows choose terms anew, so those may differ from `rules`; the other half fit them, with no
        penalty. The null is that a term adds nothing to the others. Adjusted by Holm; null where no test is possible.
        """
        self._require(
            "significance()", "classification", "regression", otherwise=" Fit the terms to other rows with a Cox model."
        )
        model, tests = split_sample_tests(self._problem, options.share("level", level), self.seed, self._threads)
        table = (
            named_terms(self._design, model)
            .hstack(pl.DataFrame(tests, nan_to_null=True))
            .select(pl.exclude(LIMITS), *LIMITS)
        )
        return table.sort("p_value", nulls_last=True, maintain_order=True)

    @options.known_options
    def interactions(self, *, pairs: bool = False, refits: int = 0) -> pl.DataFrame:
        """Friedman's `h` for each variable with all others, or for `pairs`; `strength` is the root of its numerator.

        With `refits`, the fit is repeated on that many responses simulated from an additive model, which gives
        `null_mean`, `null_sd` and an approximate `p_value`.
        """
        size, names = 1 + options.flag("pairs", pairs), self._design.names
        cases = sorted({case for term in self._model.terms for case in itertools.combinations(term.variables, size)})
        h, strengths = interactions.h_statistics(self._model, self._problem, cases)
        columns: dict = {"h": h, "strength": strengths}
        if options.whole_number("refits", refits, 0, 10_000):
            self._require("The null of H", "classification", "regression")
            null = interactions.null_h_statistics(self._problem, cases, refits, self.seed, self._threads)
            columns |= {"null_mean": null.mean(axis=0), "null_sd": null.std(axis=0)}
            columns["p_value"] = (1 + (null >= h).sum(axis=0)) / (1 + refits)
        if pairs:
            columns["other"] = pl.Series([names[case[1]] for case in cases], dtype=pl.String)
        table = ranked_table([names[case[0]] for case in cases], columns)
        return table.select("term", *["other"] * pairs, pl.exclude("term", "other"))

    @options.known_options
    def to_sql(self, *, probability_of: Any = None) -> str:
        """One SQL expression over the data's columns that gives what `predict` does, or one class's probability.

        Missing values must be NULL: NaN and empty text are provided for only where training had them.
        """
        return self._export(probability_of, nan_safe=False)

    @options.known_options
    def to_polars(self, *, probability_of: Any = None) -> pl.Expr:
        """The same as `to_sql`, as a polars expression, which also takes any NaN or empty text as missing."""
        expression, response = pl.sql_expr(self._export(probability_of, nan_safe=True)), self._design.response
        if response.classes is not None and probability_of is None:
            expression = expression.cast(response.classes.dtype)
        return expression.alias("risk" if self.task == "survival" else response.name)

    @options.known_options
    def summary(self) -> Summary:
        """Cross-validated performance beside a forest's, each variable's importance, and the rule table."""
        design, own, importance = self._design, self.performance(), self.importance()
        forest = self._problem.forest or ForestOptions().recipe(design, self._threads).grow(self.seed)
        beside = score_table(performance.score(target_of(design), forest.out_of_bag, target_of(design)))
        facts = self._facts("RuleFit")
        parts = [
            sections.heading(facts),
            sections.performance(
                "Performance: the rules cross-validated, a forest out of bag", rules=own, forest=beside
            ),
            sections.rule_importance(importance),
            sections.rules(facts, self.rules, self.ratio),
        ]
        return Summary(own, importance, self.rules, parts)

    def _export(self, label: Any, nan_safe: bool) -> str:
        if label is not None and label not in self.classes:
            raise ForestryError(f"probability_of={label!r} is not one of the model's classes, {self.classes}.")
        wanted = None if label is None else self.classes.index(label)
        return model_sql(self._design, self._model, self.family, wanted, nan_safe)

    @property
    def _saved(self) -> SavedRules:
        design, problem = self._design, self._problem
        how = problem.settings, self.family, problem.forced
        return SavedRules(design.observed, design.encoding, *how, self._fitted, self._source, self.seed)

    @property
    def _saved_predictor(self) -> SavedPredictor:
        return SavedPredictor(self.formula, self._response, self._encoding, self._model, self.family, self.rules)

    @cached_property
    def _terms(self) -> pl.DataFrame:
        """In the model's own order."""
        design, labels = self._design, self.labels
        columns = description.describe_terms(self._fitted, self._problem, None if design.events is None else design.y)
        table = named_terms(design, self._model).hstack(pl.DataFrame(columns, nan_to_null=True))
        if self.ratio:
            table = table.with_columns(pl.col("coefficient").exp().alias(self.ratio.replace(" ", "_")))
        if labels:
            against = pl.lit(labels[0]) if len(labels) == 2 else "not " + pl.col("class")
            table = table.with_columns(favours=pl.when(pl.col("coefficient") > 0).then("class").otherwise(against))
        return table.select(pl.exclude(LIMITS), *LIMITS)

    @property
    def _settings(self) -> str:
        terms, cap = len(self._model.terms), self._problem.settings.max_terms
        return f"{self.family} loss, {terms} of at most {cap} terms, seed {self.seed}"

    def _columns(self, values: pl.DataFrame) -> TermColumns:
        return TermColumns(self._design.encoding, values)

    def _predict(self, frame: pl.DataFrame) -> Array:
        return RulePredictor(self._encoding, self._model, self.family).predict(frame, self._threads)

    def _mean_predictions(self, rows: Array, grid: pl.DataFrame, variables: list[int], weights: Array) -> Array:
        background, points = self._problem.columns_of(rows), self._columns(grid)

        def mean_at(point: int) -> Array:
            reader = term_reader(lambda j: points(j)[point : point + 1] if j in variables else background(j))
            return np.average(
                self._problem.family.prediction(self._model.link(reader, len(rows))), axis=1, weights=weights
            )

        return np.array([mean_at(point) for point in range(grid.height)])

    @property
    def _folds(self) -> Array:
        return self._fitted.folds

    @property
    def _held_out(self) -> Array:
        return self._fitted.held_out
