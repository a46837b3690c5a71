"""`RuleFit`."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import polars as pl

from forestry import options
from forestry.analyses import rule_tables
from forestry.analyses.interactions import Proposal, rule_proposal
from forestry.analyses.summaries import rule_summary
from forestry.api import choices
from forestry.api.model import Model
from forestry.errors import ForestryError
from forestry.export.model_sql import DIALECTS, model_sql
from forestry.models.rules import FittedRuleFit
from forestry.report.summary import Summary
from forestry.report.table import Table
from forestry.saving import disclosure, schema
from forestry.saving.archive import Document


class RuleBased(Model):
    """What a rule model and a tree have in common."""

    _model: FittedRuleFit

    @options.known_options
    def explain(self, data: Any) -> pl.DataFrame:
        """`row, term, kind, value, contribution`: the intercept, the rules that fired and the linear terms.

        A row's contributions add up to its prediction on the scale of the coefficients (for each `class`, if many).

        Args:
            data: The rows to explain.

        Returns:
            A polars frame.

        Example:
            >>> heart = forestry.datasets.load("heart")
            >>> rules = forestry.rulefit("disease ~ .", heart)
            >>> contributions = rules.explain(heart.head(2))
        """
        return rule_tables.explanation(self._model, self._read(data))

    @options.known_options
    def to_sql(self, *, probability_of: Any = None, dialect: choices.Dialect | None = None) -> str:
        """One SQL expression over the data's columns that gives what `predict` does, or one class's probability.

        `dialect` is "polars", "duckdb", "postgres" or "sqlite". Without it the text is for all four, and fails to run
        on any where it would be wrong.

        Args:
            probability_of: The class whose probability is meant.
            dialect: The database that will run it.

        Returns:
            The expression, as text.

        Example:
            >>> rules = forestry.rulefit("disease ~ .", forestry.datasets.load("heart"))
            >>> sql = rules.to_sql(probability_of="present", dialect="postgres")
        """
        return self._export(probability_of, None if dialect is None else options.one_of("dialect", dialect, DIALECTS))

    @options.known_options
    def to_polars(self, *, probability_of: Any = None) -> pl.Expr:
        """The same as `to_sql`, as a polars expression.

        Args:
            probability_of: The class whose probability is meant.

        Returns:
            A polars expression.

        Example:
            >>> heart = forestry.datasets.load("heart")
            >>> rules = forestry.rulefit("disease ~ .", heart)
            >>> scored = heart.with_columns(rules.to_polars(probability_of="present"))
        """
        expression = pl.sql_expr(self._export(probability_of, "polars"))
        if self.classes and probability_of is None:
            expression = expression.cast(self._response.class_series.dtype)
        return expression.alias(self._response.prediction_name)

    def _interaction_proposal(self, is_tested: bool) -> Proposal:
        return rule_proposal(self._model)

    def _export(self, label: Any, dialect: str | None) -> str:
        if label is not None and label not in self.classes:
            raise ForestryError(f"probability_of={label!r} is not one of the model's classes, {self.classes}.")
        wanted = None if label is None else self.classes.index(label)
        return model_sql(self._training, self._model.fitted.model, self._model.options.family, wanted, dialect)


class RuleFit(RuleBased):
    """A fitted rule model. Without `data`, predictions and performance are cross-validated."""

    def __init__(self, model: FittedRuleFit) -> None:
        super().__init__(model)
        self.family = model.options.family
        self.ratio = model.ratio

    @property
    def rules(self) -> pl.DataFrame:
        """The terms, most important first. A rule's `term` is SQL: `data.filter(pl.sql_expr(term))` gives its rows.

        `support` is their share, and `inside` and `outside` the observed outcome in them and in the rest. `favours` is
        the class that the term makes likelier. A slope runs from `lower` to `upper`, and takes `fill` for a missing
        value. For intervals, see `significance`.
        """
        return Table(rule_tables.rules_table(self._model))

    @property
    def intercept(self) -> float | dict[str, float]:
        """On the scale of the coefficients; with many classes, one for each label."""
        intercepts = self._model.fitted.model.intercepts.tolist()
        return (
            intercepts[0] if len(intercepts) == 1 else dict(zip(self._response.output_labels, intercepts, strict=True))
        )

    @property
    def path(self) -> pl.DataFrame:
        """`terms, loss, std_error, chosen`: what each further term buys in cross-validated loss."""
        return rule_tables.path_table(self._model)

    @options.known_options
    def importance(
        self, data: Any = None, *, of: Literal["variables", "terms"] = "variables", by: Literal["row"] | None = None
    ) -> pl.DataFrame:
        """`term, importance`, `of` the "variables" or the "terms". A rule's goes in equal parts to its variables.

        With `data`, it is the sum over those rows of how far the term moves each from the mean. With by="row",
        it is that for each row: a column per term or variable.

        Args:
            data: Rows to sum over; by default those of training.
            of: "variables" or "terms".
            by: "row", for each row's own.

        Returns:
            A polars frame.

        Example:
            >>> rules = forestry.rulefit("disease ~ .", forestry.datasets.load("heart"))
            >>> table = rules.importance(of="terms")
        """
        of = options.one_of("of", of, ("variables", "terms"))
        by_row = by is not None and options.one_of("by", by, ["row"]) == "row"
        return rule_tables.importance(self._model, None if data is None else self._read(data), of, by_row)

    @options.known_options
    def significance(self, *, level: float = 0.95) -> pl.DataFrame:
        """`term, kind, coefficient, std_error, conf_low, conf_high, p_value, p_adjusted`, and any ratio's interval.

        The terms of `rules` are refitted on all rows without penalty. The null is that a term adds nothing to the
        others. The interval and p-value of a term that was not forced allow for all the terms like it that might have
        been chosen. Adjusted by Holm; null where no test is possible.

        For survival, `p_proportional` tests that a hazard ratio is constant over time, as R's `cox.zph` does.
        `time_varying` marks those that fail at 0.05, after Holm's adjustment.

        Args:
            level: The confidence level of the intervals.

        Returns:
            A polars frame.

        Example:
            >>> rules = forestry.rulefit("disease ~ .", forestry.datasets.load("heart"))
            >>> manuscript = forestry.to_markdown(rules.significance())
        """
        return Table(rule_tables.significance(self._model, options.share("level", level)))

    @options.known_options
    def summary(
        self, *, data: Any = None, time: float | None = None, against: Mapping[str, Any] | None = None
    ) -> Summary:
        """Cross-validated performance beside a forest's, each variable's importance, and the rule table.

        Args:
            data: Rows for an external validation.
            time: For survival, the time by which an event is counted; by default about the middle of follow-up.
            against: Names for rival models, or for outside predictions as `compare` takes them.

        Returns:
            A `Summary`, which prints, and holds its tables as frames.

        Example:
            >>> rules = forestry.rulefit("disease ~ .", forestry.datasets.load("heart"))
            >>> text = str(rules.summary())
        """
        return self._summary(partial(rule_summary, self._model), data, time, against)

    def _document(self, training_rows: bool, smallest_leaf: int = 1) -> Document:
        if training_rows:
            return schema.write_rulefit(self._model)
        disclosure.check_rules(self._model.fitted.model, self._training, smallest_leaf)
        table = disclosure.without_telling_means(self.rules, self._model, smallest_leaf)
        return schema.write_predictor(self._predictor, rule_tables.without_references(table))
