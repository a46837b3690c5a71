"""`tree` and `Tree`."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import polars as pl

from forestry import options
from forestry.analyses import tree_tables
from forestry.analyses.summaries import tree_sections, tree_summary
from forestry.api import choices
from forestry.api.rulefit import RuleBased
from forestry.engine.records import UNLIMITED
from forestry.models.tree import FittedTree, fit_tree
from forestry.report.render import as_html, as_text
from forestry.report.summary import Summary
from forestry.report.table import Table
from forestry.saving import disclosure, schema
from forestry.saving.archive import Document
from forestry.statistics.rules.tree import TreeSettings
from forestry.study.observations import observe
from forestry.study.training import encode


class Tree(RuleBased):
    """One conditional inference tree. Without `data`, predictions and performance are cross-validated."""

    _model: FittedTree

    def __repr__(self) -> str:
        return as_text(tree_sections(self._model, self._nodes))

    def _repr_html_(self) -> str:
        return as_html(tree_sections(self._model, self._nodes))

    @property
    def rules(self) -> pl.DataFrame:
        """`node, label, rows`, the outcome and `term`, for each leaf. `data.filter(pl.sql_expr(term))` gives its rows.

        The outcome is each class's share; the `mean` or `rate`; or the `events`, and the `risk` by the printed time.
        """
        return Table(tree_tables.leaves_table(self._nodes))

    @property
    def nodes(self) -> pl.DataFrame:
        """As `rules`, for every node, with its `parent, depth, condition`, and the variable and p of its `split`."""
        return self._nodes.clone()

    @options.known_options
    def summary(
        self, *, data: Any = None, time: float | None = None, against: Mapping[str, Any] | None = None
    ) -> Summary:
        """The tree, and its cross-validated performance beside a forest's.

        Args:
            data: Rows for an external validation.
            time: For survival, the time by which an event is counted; by default about the middle of follow-up.
            against: Names for rival models, or for outside predictions as `compare` takes them.

        Returns:
            A `Summary`, which prints, and holds its tables as frames.

        Example:
            >>> tree = forestry.tree("disease ~ .", forestry.datasets.load("heart"))
            >>> text = str(tree.summary())
        """
        return self._summary(partial(tree_summary, self._model, self._nodes), data, time, against)

    @cached_property
    def _nodes(self) -> pl.DataFrame:
        return tree_tables.nodes_table(self._model)

    def _document(self, training_rows: bool, smallest_leaf: int = 1) -> Document:
        if training_rows:
            return schema.write_tree(self._model)
        disclosure.check_rules(self._model.fitted.model, self._training, smallest_leaf)
        return schema.write_predictor(self._predictor, self.rules.with_columns(label="term"))


@options.known_options
def tree(
    formula: str,
    data: Any,
    *,
    alpha: float = 0.05,
    max_depth: int | None = None,
    min_leaf: int = 7,
    task: choices.Task | None = None,
    positive: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    clusters: Any = None,
    assay: choices.Assay | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Tree:
    """Grow one conditional inference tree, which stops where no variable is significant. Print it, or `plots.tree`.

    Args not listed are as for `fit`.

    Args:
        alpha: The level of each split's test, after Bonferroni's correction for the number of variables.
        max_depth: The most splits from root to leaf. By default, no limit.
        min_leaf: The fewest rows in a leaf.
        seed: Deals the folds of cross-validation. The tree does not depend on it.

    Returns:
        A `Tree`.

    Example:
        >>> tree = forestry.tree("disease ~ .", forestry.datasets.load("heart"))
        >>> leaves = tree.rules
    """
    settings = TreeSettings(
        options.share("alpha", alpha, whole_allowed=True),
        options.optional_number("max_depth", max_depth, UNLIMITED) or UNLIMITED,
        options.whole_number("min_leaf", min_leaf, 1, UNLIMITED),
    )
    seed = options.seed_option(seed)
    threads = options.threads_option(threads)
    design = {"weights": weights, "frequencies": frequencies, "clusters": clusters}
    observed = observe(formula, data, task=task, positive=positive, assay=assay, **design)
    return Tree(fit_tree(encode(observed, threads), settings, seed, threads))
