"""Plots, with matplotlib. Each takes a model and, if you like, an `ax`, and returns the Axes that it drew on."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from matplotlib.axes import Axes

from forestry import options
from forestry.api.forest import Forest
from forestry.api.model import Model
from forestry.api.rulefit import RuleFit
from forestry.api.selection import Selection
from forestry.errors import ForestryError
from forestry.report import charts
from forestry.report.sections import METRIC_TITLES, linear_label
from forestry.runtime.forks import refused_after_fork


@refused_after_fork
def _axes(ax: Axes | None, model: Any, kind: type) -> Axes:
    if not isinstance(model, kind):
        raise ForestryError(f"This plot is for a {kind.__name__} with its training rows, not a {type(model).__name__}.")
    return ax or plt.subplots(figsize=(7, 5), layout="constrained")[1]


def importance(forest: Forest, *, top: int = 20, refits: int = 20, ax: Axes | None = None) -> Axes:
    """Permutation importance, against what it reaches in `refits` forests on a permuted response.

    With refits=0 there are none, nor with clusters or weights, which a permutation would not respect.
    """
    ax = _axes(ax, forest, Forest)
    table = forest.significance().head(options.whole_number("top", top, 1, 200))
    if refits and not (forest.clustered or forest.weighted):
        table = table.join(
            forest.significance("altmann", refits=refits)["term", "null_95"], on="term", maintain_order="left"
        )
    return charts.importance(ax, table)


def measures(
    forest: Forest,
    measures: Sequence[str] = ("permutation", "impurity", "minimal_depth"),
    *,
    top: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """The rank that each measure gives to the first measure's top variables."""
    ax = _axes(ax, forest, Forest)
    table = forest.compare_importance(measures).table
    return charts.ranks(ax, table.with_columns(pl.exclude("term").rank(descending=True)).head(top))


def error_by_trees(forest: Forest, *, ax: Axes | None = None) -> Axes:
    """Out-of-bag performance as trees are added."""
    ax = _axes(ax, forest, Forest)
    metric = forest._response.error_metric
    table = forest.performance_by_trees().filter(metric=metric)
    ax.set_xscale("log")
    return charts.lines(ax, {"": (table["trees"], table["value"])}, "trees", f"out-of-bag {METRIC_TITLES[metric]}")


def roc(model: Model, data: Any = None, *, ax: Axes | None = None) -> Axes:
    """Sensitivity against 1 - specificity on `data`, or on held-out training rows; of each class if there are many."""
    ax = _axes(ax, model, Model)
    table = model.roc(data).select("class", (1 - pl.col("specificity")).alias("1 - specificity"), "sensitivity")
    return charts.unit_square(ax, table, marker="")


def calibration(model: Model, data: Any = None, *, ax: Axes | None = None) -> Axes:
    """The observed share of a class against its predicted probability, in tenths of the rows."""
    ax = _axes(ax, model, Model)
    return charts.unit_square(ax, model.calibration(data), marker="o")


def partial_dependence(model: Model, variables: str | Sequence[str], *, ax: Axes | None = None) -> Axes:
    """The mean prediction against one variable, with a line for each class or each value of a second variable."""
    ax, names = _axes(ax, model, Model), options.several("variables", variables)
    if len(names) > 1 and len(model.classes) > 2:
        raise ForestryError("With many classes, plot one variable at a time; partial_dependence() tabulates two.")
    table = model.partial_dependence(names)
    about = model._response.prediction_words
    return charts.dependence(ax, table, about, model.variables.filter(term=names[0])["kind"].item() == "category")


def survival(forest: Forest, data: Any = None, *, ax: Axes | None = None) -> Axes:
    """A curve for each row of `data`; without it, the mean out-of-bag curve of each third of the risks."""
    ax = _axes(ax, forest, Forest)
    table = forest.predict_survival(data)
    times, shares = np.array(table.columns, float), table.to_numpy()
    if data is None:
        risks = forest.predict().to_numpy()
        thirds = np.array_split(np.argsort(risks)[: (~np.isnan(risks)).sum()], 3)
        found = {
            f"{name} risk": shares[rows].mean(axis=0)
            for name, rows in zip(("low", "middle", "high"), thirds, strict=True)
        }
    else:
        found = {f"row {row}": curve for row, curve in enumerate(shares)}
    ax.set_ylim(0, 1.02)
    return charts.lines(
        ax,
        {name: (times, curve) for name, curve in found.items()},
        "time",
        "share free of the event",
        drawstyle="steps-post",
    )


def selection_path(selection: Selection, *, ax: Axes | None = None) -> Axes:
    """The out-of-bag loss that "backward" and "recursive" steer by. It is optimistic, and no measure of performance."""
    ax = _axes(ax, selection, Selection)
    if "chosen" not in selection.path.columns:
        raise ForestryError(f"method={selection.method!r} has no path of sets. Use 'backward' or 'recursive'.")
    return charts.selection_path(ax, selection.path)


def boruta(selection: Selection, *, ax: Axes | None = None) -> Axes:
    """The leading variables' importance over Boruta's runs, beside the best shadow's."""
    ax = _axes(ax, selection, Selection)
    if selection.method != "boruta":
        raise ForestryError(f"This plot is for method='boruta', not {selection.method!r}.")
    return charts.boxes(
        ax,
        selection.history.join(selection.table["term", "decision"], on="term", maintain_order="left"),
        selection.path["best_shadow"],
    )


def rule_effects(model: RuleFit, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """Effects with their intervals, from `significance`: terms chosen on half of the rows and fitted on the rest."""
    ax = _axes(ax, model, RuleFit)
    rows = []
    for term in model.significance(level=level).drop_nulls("p_value").iter_rows(named=True):
        name, step = (term["term"], 1.0) if term["kind"] == "rule" else linear_label(term)
        prefix = f"{term['class']}: " if len(model.classes) > 2 else ""
        rows.append((prefix + name, *(term[key] * step for key in ("coefficient", "conf_low", "conf_high"))))
    return charts.effects(ax, rows, model.ratio, level)


def explanation(model: RuleFit, row: Any, *, ax: Axes | None = None) -> Axes:
    """What each term adds to one row's prediction. With many classes, for the class predicted."""
    ax = _axes(ax, model, RuleFit)
    table = model.explain(row)
    if table["row"].n_unique() != 1:
        raise ForestryError("This plot explains one row. Pass one, as in data[0].")
    if len(model.classes) > 2:
        table = table.filter(pl.col("class") == model.predict(row).cast(pl.String).item())
    return charts.contributions(ax, table, model.ratio)
