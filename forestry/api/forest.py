"""`Forest`."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Literal

import polars as pl

from forestry import options
from forestry.analyses.distributions import Distributions
from forestry.analyses.importance import Comparison, ImportanceTables
from forestry.analyses.interactions import Proposal, forest_proposal
from forestry.analyses.performance import performance_by_trees
from forestry.analyses.shapley_values import ShapleyValues
from forestry.analyses.significance import SignificanceTables
from forestry.analyses.summaries import forest_summary
from forestry.analyses.variables import group_indexes
from forestry.api import choices
from forestry.api.model import Model
from forestry.api.rulefit import RuleFit
from forestry.errors import ForestryError
from forestry.models.forest import FittedForest
from forestry.models.rule_options import rule_settings, with_room_for
from forestry.models.rules import RuleOptions, fit_rulefit
from forestry.report.summary import Summary
from forestry.report.table import Table
from forestry.runtime.tasks import on_cluster
from forestry.saving import disclosure, schema
from forestry.saving.archive import Document


class Forest(Model):
    """A fitted forest. Without `data`, predictions and performance are of the training rows, held out."""

    _model: FittedForest

    def __init__(self, model: FittedForest) -> None:
        super().__init__(model)
        self._importance = ImportanceTables(model)
        self._significance = SignificanceTables(model, self._importance)
        self._distributions = Distributions(model)
        self._shapley = ShapleyValues(model)
        recipe = model.ensemble.recipe
        self.trees = recipe.trees
        self.mtry = recipe.growth.mtry
        self.min_leaf = recipe.growth.min_leaf
        self.stretch = model.scaling.stretch
        self.regression_weight = model.regression_weight
        self.split = model.options.split
        self.screen = model.options.screen

    @options.known_options
    def importance(
        self,
        measure: choices.Measure = "permutation",
        *,
        scaled: bool = False,
        by: Literal["class", "cause", "row"] | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
    ) -> pl.DataFrame:
        """`term, importance, ...`, most important first.

        "permutation" is the rise in a tree's out-of-bag loss when the variable is permuted: squared error, Brier
        score or 1 - C. It alone can be `scaled` by its error over the trees, be taken for named `groups` of
        variables, or be broken down `by` "class" (a further column for each) or "row" (a column per variable).
        For competing risks, by="cause" adds the importance in a forest grown for each cause alone.

        Args:
            measure: "permutation"; "conditional", which shuffles among like rows; "auc" and "margin", for classes;
                "shapley"; "used_trees", over the trees that split on the variable; "routing", for many missing values;
                "factorial", with others lost too; "chi_square", within subgroups; "minimal_depth", "depth" and
                "splits"; "impurity" and "corrected_impurity"; "subspace" and "holdout", which grow further forests.
            scaled: Whether to divide by the standard error over the trees.
            by: "class", "cause" or "row".
            groups: Names for lists of variables, which then count as one each.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> table = forest.importance(groups={"exercise": ["max_heart_rate", "st_depression"]})
        """
        if not options.flag("scaled", scaled) and by is None and groups is None:
            return self._importance.table(measure)
        if measure != "permutation":
            raise ForestryError(f"scaled, by and groups are for measure='permutation', not {measure!r}.")
        if by is None:
            return self._importance.of_groups(group_indexes(self._training, groups), scaled)
        if scaled or groups is not None:
            raise ForestryError("by= goes with neither scaled nor groups. Ask for one at a time.")
        by = options.one_of("by", by, ("class", "cause", "row"))
        if by == "cause":
            return self._importance.beside({label: forest._importance for label, forest in self._causes.items()})
        return self._importance.by_class() if by == "class" else self._importance.by_row()

    @options.known_options
    def compare_importance(
        self, measures: Sequence[choices.Measure] = ("permutation", "impurity", "minimal_depth")
    ) -> Comparison:
        """Several measures side by side in `.table`, and Spearman's correlation of each pair in `.agreement`.

        Args:
            measures: Any of those of `Forest.importance`.

        Returns:
            The two frames, as a named tuple.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> table, agreement = forest.compare_importance(["permutation", "conditional"])
        """
        return self._importance.compare(measures)

    @options.known_options
    def significance(
        self,
        method: choices.Test = "auto",
        *,
        measure: choices.Measure | None = None,
        adjust: choices.Adjustment = "bh",
        refits: int | None = None,
        null: choices.Null = "empirical",
        groups: Mapping[str, Sequence[str]] | None = None,
        cause: Any = None,
        client: Any = None,
    ) -> pl.DataFrame:
        """`term, importance, p_value, p_adjusted, smallest_p, ...`, most important first.

        For "auto", the null is that the variable is unrelated to the response and to the other predictors;
        `summary` states the null of any method. "auto" and "conditional" add `statistic`, the signed z of the p-value,
        the `correlation` of the residuals, and `direction`; they can test `groups`. The direction is "+" where
        the response or risk rises with the variable, "-", "U" or "^"; or "missing" or "interaction" where the evidence
        is only its missingness, or only the trees' splits. `smallest_p` is the least that the test can give.
        With competing risks the test is of all hazards, or of one `cause`'s.

        Args:
            method: "auto": is the variable related to the response at all? "conditional": does it add to the others?
                "shadow", "column", "altmann", "subsample" and "janitza" test the importance itself, by refitting. "z"
                only reproduces old papers, and is not valid.
            measure: The importance that is tested: any of `importance`'s.
            adjust: For the number of variables: "bh" (a false discovery rate), "holm" or "maxt".
            refits: How many forests a refitting method grows.
            null: For "altmann": "empirical", or "fitted" to pool the refits, which then need be fewer.
            groups: Names for lists of variables, which then count as one each.
            cause: With competing risks, which one.
            client: A Dask client, to share the work among machines.

        Returns:
            A polars frame. Report `p_adjusted`.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> found = forest.significance("conditional").filter(pl.col("p_adjusted") <= 0.05)
        """
        self._model.refuse_if_selected("A test")
        forest = self
        if cause is not None:
            output = self._response.cause_index(cause)
            forest = list(self._causes.values())[output]
        with on_cluster(options.client_option(client)):
            return Table(forest._significance.test(method, measure, adjust, refits, null, groups)[0])

    @options.known_options
    def summary(
        self,
        method: choices.Test = "auto",
        *,
        measure: choices.Measure | None = None,
        adjust: choices.Adjustment = "bh",
        refits: int | None = None,
        null: choices.Null = "empirical",
        data: Any = None,
        time: float | None = None,
        against: Mapping[str, Any] | None = None,
    ) -> Summary:
        """Performance, importance with p-values and effects, and a short rule table.

        An external validation is then the summary's `.performance`; for survival, with `.risk_groups`.
        Rivals add `.comparisons`.

        Args:
            method: As for `significance`.
            measure: As for `significance`.
            adjust: As for `significance`.
            refits: As for `significance`.
            null: As for `significance`.
            data: Rows for an external validation.
            time: For survival, the time by which an event is counted; by default about the middle of follow-up.
            against: Names for rival models, or for outside predictions as `compare` takes them.

        Returns:
            A `Summary`, which prints, and holds its tables as frames.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> text = str(forest.summary())
        """
        self._model.refuse_if_selected("A summary")
        return self._summary(partial(self._own_summary, method, measure, adjust, refits, null), data, time, against)

    def _own_summary(
        self, method: str, measure: str | None, adjust: str, refits: int | None, null: str, time: float | None
    ) -> Summary:
        importance, test = self._significance.test(method, measure, adjust, refits, null)
        importance, test = self._significance.beside_conditional(importance, test, adjust)
        by_cause = {}
        for label, forest in self._causes.items():
            table, _ = forest._significance.test(method, measure, adjust, refits, null)
            by_cause[label] = table, forest._effects.beside_tests(table, test.method)
        effects = self._effects.beside_tests(importance, test.method)
        return forest_summary(self._model, importance, test, by_cause, effects, time)

    @options.known_options
    def explain(self, data: Any = None) -> pl.DataFrame:
        """`row, term, kind, variable, value, contribution`: the intercept, then each variable's Shapley value.

        A row's contributions add up to its value, risk or probability (of the positive class or, if there are many,
        of each `class`). Variables that the model does not use are left out, and `value` is null unless it is a number.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.

        Returns:
            A polars frame.

        Example:
            >>> heart = forestry.datasets.load("heart")
            >>> forest = forestry.fit("disease ~ .", heart)
            >>> contributions = forest.explain(heart.head(2))
        """
        return self._shapley.table(data)

    @options.known_options
    def performance_by_trees(self) -> pl.DataFrame:
        """`trees, metric, value, baseline`: out-of-bag performance of the first so many trees.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> growth = forest.performance_by_trees().filter(metric="auc")
        """
        return performance_by_trees(self._model)

    @options.known_options
    def rulefit(
        self, *, max_terms: int | None = None, terms: choices.Terms = "both", candidates: int | None = None
    ) -> RuleFit:
        """RuleFit with its candidates taken from the top of this forest's trees, and not from boosting.

        Args:
            max_terms: The most terms in the table.
            terms: "both", "rules", "linear" or "leaves".
            candidates: About how many rules are proposed.

        Returns:
            A `RuleFit`.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> table = forest.rulefit(max_terms=5).rules
        """
        self._model.refuse_if_selected("A cross-validated rule model")
        settings = rule_settings(max_terms=max_terms, terms=terms, candidates=candidates)
        settings = with_room_for(self._response.outputs, settings, max_terms)
        given = RuleOptions(self._response.families[0], settings, source=self._model)
        return RuleFit(fit_rulefit(self._training, given, self.seed, self._threads))

    @options.known_options
    def predict_quantiles(
        self, data: Any = None, *, quantiles: Sequence[float] | float = (0.1, 0.5, 0.9)
    ) -> pl.DataFrame:
        """A column for each quantile of the response, given the predictors.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.
            quantiles: Shares between 0 and 1.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("Ozone ~ .", forestry.datasets.load("airquality"))
            >>> forest.predict_quantiles(quantiles=[0.25, 0.75]).columns
            ['0.25', '0.75']
        """
        return self._distributions.quantiles(data, quantiles)

    @options.known_options
    def predict_interval(self, data: Any = None, *, level: float = 0.9) -> pl.DataFrame:
        """`lower, upper`: central quantiles, moved until they cover `level` of the out-of-bag rows.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.
            level: The share of responses that should fall inside.

        Returns:
            A polars frame.

        Example:
            >>> forest = forestry.fit("Ozone ~ .", forestry.datasets.load("airquality"))
            >>> limits = forest.predict_interval(level=0.8)
        """
        return self._distributions.interval(data, options.share("level", level))

    @cached_property
    def _causes(self) -> "dict[str, Forest]":
        return {label: Forest(forest) for label, forest in self._model.refit_by_cause().items()}

    def _interaction_proposal(self, is_tested: bool) -> Proposal:
        if is_tested:
            self._model.refuse_if_selected("A test")
        return forest_proposal(self._model)

    def _document(self, training_rows: bool, smallest_leaf: int = 1) -> Document:
        if training_rows:
            return schema.write_forest(self._model)
        disclosure.check_forest(self._model, smallest_leaf)
        return schema.write_predictor(self._predictor)
