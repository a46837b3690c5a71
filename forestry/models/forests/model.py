"""A fitted forest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forestry.data.design import Design
from forestry.engine.dependence import mean_dependence
from forestry.engine.ensemble import Ensemble
from forestry.errors import ForestryError
from forestry.models import options
from forestry.models.arrays import target_of
from forestry.models.forests.importance import Comparison, ImportanceTables
from forestry.models.forests.prediction import TreePredictor
from forestry.models.forests.settings import ForestOptions
from forestry.models.forests.significance import SignificanceTables
from forestry.models.model import Model
from forestry.models.rules.model import RuleFit, rule_problem
from forestry.models.rules.settings import rule_settings
from forestry.models.saving.records import SavedForest, SavedPredictor
from forestry.models.tables import as_table, score_table
from forestry.report import sections
from forestry.report.summary import Summary
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import on_cluster
from forestry.statistics import quantiles as quantile_forest
from forestry.statistics.performance import score
from forestry.statistics.rules.problem import Settings
from forestry.statistics.survival import survival_curves

_SUMMARY_TERMS = 10


class Forest(Model):
    """A fitted forest. Without `data`, predictions and performance are out-of-bag."""

    def __init__(self, design: Design, given: ForestOptions, ensemble: Ensemble, selected: bool = False) -> None:
        super().__init__(design, ensemble.seed, ensemble.recipe.threads)
        self._options, self._ensemble, self._selected = given, ensemble, selected
        self._importance = ImportanceTables(design, ensemble)
        self._significance = SignificanceTables(design, ensemble, self._importance)
        growth = ensemble.recipe.growth
        self.trees, self.mtry, self.min_leaf = ensemble.recipe.trees, growth.mtry, growth.min_leaf
        self.split, self.screen = given.split, given.screen

    @options.known_options
    def importance(
        self,
        measure: str = "permutation",
        *,
        scaled: bool = False,
        by: str | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
    ) -> pl.DataFrame:
        """`term, importance, ...`, most important first.

        "permutation" is the rise in a tree's out-of-bag loss when the variable is permuted: squared error, Brier
        score or 1 - C. It alone can be `scaled` by its error over the trees, be taken for named `groups` of
        variables, or be broken down `by` "class" (a further column for each) or "row" (a column per variable).
        """
        if not options.flag("scaled", scaled) and by is None and groups is None:
            return self._importance.table(measure)
        if measure != "permutation":
            raise ForestryError(f"scaled, by and groups are for measure='permutation', not {measure!r}.")
        if by is None:
            return self._importance.of_groups(self._groups(groups), scaled)
        if scaled or groups is not None:
            raise ForestryError("by= goes with neither scaled nor groups. Ask for one at a time.")
        if options.one_of("by", by, ("class", "row")) == "class":
            self._require("by='class'", "classification")
            return self._importance.by_class()
        self._require("by='row'", "classification", "regression", otherwise=" The C-index belongs to pairs of rows.")
        return as_table(self._design.names, self._on_all_rows(self._importance.by_row().T))

    @options.known_options
    def compare_importance(self, measures: Sequence[str] = ("permutation", "impurity", "minimal_depth")) -> Comparison:
        """Several measures side by side in `.table`, and Spearman's correlation of each pair in `.agreement`."""
        return self._importance.compare(measures)

    @options.known_options
    def significance(
        self,
        method: str = "auto",
        *,
        measure: str | None = None,
        adjust: str = "bh",
        refits: int | None = None,
        null: str = "empirical",
        client: Any = None,
    ) -> pl.DataFrame:
        """`term, importance, p_value, p_adjusted, smallest_p, ...`, most important first.

        For "auto", the null is that the variable is unrelated to the response and to the other predictors;
        `summary` states the null of any method. `adjust` is "bh" (Benjamini-Hochberg), "holm" or "maxt".
        `refits` and a Dask `client` are for the methods that grow forests, and null="fitted" for "altmann".
        """
        self._refuse_if_selected("A test")
        with on_cluster(options.client_option(client)):
            return self._significance.test(method, measure, adjust, refits, null)[0].clone()

    @options.known_options
    def summary(
        self,
        method: str = "auto",
        *,
        measure: str | None = None,
        adjust: str = "bh",
        refits: int | None = None,
        null: str = "empirical",
    ) -> Summary:
        """Performance, importance with p-values, and a short rule table. The options are those of `significance`."""
        performance, facts = self.performance(), self._facts("Random forest")
        importance, test = self._significance.test(method, measure, adjust, refits, null)
        rules = self._rule_model
        parts = [
            sections.heading(facts),
            sections.performance("Out-of-bag performance", forest=performance),
            sections.tested_importance(importance, test),
            sections.rules(facts, rules.rules, rules.ratio, rules.performance(), performance),
        ]
        return Summary(performance, importance.clone(), rules.rules, parts)

    @options.known_options
    def performance_by_trees(self) -> pl.DataFrame:
        """`trees, metric, value, baseline`: out-of-bag performance of the first so many trees."""
        self._refuse_if_selected("An out-of-bag figure")
        tables, truth = [], target_of(self._design)
        for count in np.unique(np.geomspace(min(5, self.trees), self.trees, 20).round().astype(int)).tolist():
            first = replace(self._ensemble, trees=self._ensemble.trees.part(slice(0, count)))
            tables.append(
                score_table(score(truth, first.out_of_bag, truth)).select(pl.lit(count).alias("trees"), pl.all())
            )
        return pl.concat(tables)

    @options.known_options
    def rulefit(self, *, max_terms: int | None = None, terms: str = "both", candidates: int | None = None) -> RuleFit:
        """RuleFit with its candidates taken from the top of this forest's trees, and not from boosting."""
        self._refuse_if_selected("A cross-validated rule model")
        settings = rule_settings(max_terms=max_terms, terms=terms, candidates=candidates)
        return RuleFit(
            self._design,
            rule_problem(self._design, settings, forest=self._ensemble),
            self.seed,
            self._threads,
            source=self._saved,
        )

    @options.known_options
    def predict_survival(self, data: Any = None, *, times: Sequence[float] | float | None = None) -> pl.DataFrame:
        """The probability of being free of the event, in a column for each time. Null past the last follow-up.

        By default, the times are 0 and the percentiles of those in training.
        """
        self._require("predict_survival()", "survival")
        if times is None:
            times = [0, *np.quantile(self._design.y, np.linspace(0, 1, 101), method="nearest").tolist()]
        wanted = options.numbers("times", times, 0, np.inf)
        curves = survival_curves(self._ensemble, self._codes(data), self._design.y, wanted)
        curves[:, wanted > self._design.y.max()] = np.nan
        return self._row_table(wanted, curves, data)

    @options.known_options
    def predict_quantiles(
        self, data: Any = None, *, quantiles: Sequence[float] | float = (0.1, 0.5, 0.9)
    ) -> pl.DataFrame:
        """A column for each quantile of the response, given the predictors."""
        self._require("predict_quantiles()", "regression")
        levels = options.numbers("quantiles", quantiles, 0, 1)
        return self._row_table(levels, quantile_forest.quantiles(self._drawn, self._codes(data), levels), data)

    @options.known_options
    def predict_interval(self, data: Any = None, *, level: float = 0.9) -> pl.DataFrame:
        """`lower, upper`: central quantiles, moved until they cover `level` of the out-of-bag rows."""
        self._require("predict_interval()", "regression")
        self._refuse_if_selected("An interval")
        level = options.share("level", level)
        margin = quantile_forest.interval_margin(self._drawn, level)
        if margin == np.inf:
            raise ForestryError(f"Too few rows are out of bag to calibrate level={level}. Lower it.")
        lower, upper = quantile_forest.quantiles(
            self._drawn, self._codes(data), quantile_forest.central_levels(level)
        ).T
        margins = np.maximum(margin, (lower - upper) / 2)
        bounds = np.column_stack([lower - margins, upper + margins])
        return as_table(["lower", "upper"], self._on_all_rows(bounds) if data is None else bounds)

    def _groups(self, groups: Any) -> dict[str, list[int]] | None:
        if groups is None:
            return None
        if not (isinstance(groups, Mapping) and groups):
            raise ForestryError("groups must map names to lists of variables, as in {'lipids': ['hdl', 'ldl']}.")
        return {str(name): self._variable_indexes(f"The group {name!r}", members) for name, members in groups.items()}

    def _codes(self, data: Any) -> Array | None:
        if data is None:
            self._refuse_if_selected("An out-of-bag prediction")
        return None if data is None else self._design.encoding.encode(self._read(data), self._threads)

    def _row_table(self, points: Array, results: Array, data: Any) -> pl.DataFrame:
        names = [repr(point).removesuffix(".0") for point in points.tolist()]
        return as_table(names, self._on_all_rows(results) if data is None else results)

    def _refuse_if_selected(self, subject: str) -> None:
        if self._selected:
            raise ForestryError(
                f"{subject} from this forest would be optimistic, since the same rows chose its variables. "
                "Use the selection's validate(), or pass new data."
            )

    @property
    def _saved(self) -> SavedForest:
        design, recipe, trees = self._design, self._ensemble.recipe, self._ensemble.trees
        settled = {
            "mtry": self.mtry,
            "min_leaf": self.min_leaf,
            "min_split": recipe.growth.min_split,
            "share": recipe.share,
        }
        return SavedForest(design.observed, design.encoding, self._options, settled, trees, self.seed, self._selected)

    @property
    def _saved_predictor(self) -> SavedPredictor:
        return SavedPredictor(self.formula, self._response, self._encoding, self._ensemble.trees, None, None)

    @cached_property
    def _drawn(self) -> Ensemble:
        return quantile_forest.with_drawn_leaves(self._ensemble)

    @cached_property
    def _rule_model(self) -> RuleFit:
        settings = Settings(max_terms=max(_SUMMARY_TERMS, 2 * len(self.classes)))
        return RuleFit(self._design, rule_problem(self._design, settings), self.seed, self._threads)

    @property
    def _settings(self) -> str:
        given = self._options
        parts = [f"{self.trees:,} {given.split} trees", f"mtry {self.mtry:,}", f"min_leaf {self.min_leaf:,}"]
        parts += [f"{name} {value}" for name in ("max_depth", "balance", "screen") if (value := getattr(given, name))]
        return ", ".join([*parts, *["votes"] * given.votes, f"seed {self.seed}"])

    @cached_property
    def _predictor(self) -> TreePredictor:
        return TreePredictor(self._encoding, self._ensemble.trees)

    def _predict(self, frame: pl.DataFrame) -> Array:
        return self._predictor.predict(frame, self._threads)

    def _mean_predictions(self, rows: Array, grid: pl.DataFrame, variables: list[int], weights: Array) -> Array:
        points = self._design.encoding.encode(grid, self._threads)
        return mean_dependence(self._ensemble, rows, weights, points, variables)

    @property
    def _held_out(self) -> Array:
        self._refuse_if_selected("An out-of-bag figure")
        return self._ensemble.out_of_bag
