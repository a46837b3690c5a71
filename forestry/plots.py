"""Plots, with matplotlib. Each takes a model and, if you like, an `ax`, and returns the Axes that it drew on."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from matplotlib.axes import Axes

from forestry import options
from forestry.analyses import comparisons, tree_tables
from forestry.analyses.differences import checked_contrast, usual_contrast
from forestry.analyses.horizons import chosen_time
from forestry.analyses.lineup import Lineup, Round
from forestry.analyses.performance import DECISION_THRESHOLDS, Curve, read_sample
from forestry.analyses.risk_groups import RiskGroups, held_out_curves
from forestry.analyses.variables import variable_indexes
from forestry.analyses.waterfalls import forest_waterfall, rule_waterfall
from forestry.api import choices
from forestry.api.assessed import Assessed, as_entries
from forestry.api.forest import Forest
from forestry.api.model import Model
from forestry.api.rulefit import RuleFit
from forestry.api.selection import Selection
from forestry.api.tree import Tree
from forestry.data.frames import as_frame
from forestry.errors import ForestryError
from forestry.report import (
    charts,
    effect_charts,
    explanation_charts,
    p_value_charts,
    survival_charts,
    tree_charts,
    validation_charts,
)
from forestry.report.rule_sections import unit
from forestry.report.sections import METRIC_TITLES
from forestry.report.tree_sections import outcome_cells
from forestry.runtime.forks import refused_after_fork
from forestry.statistics import curves

Kind = TypeVar("Kind")


@refused_after_fork
def _checked(model: Any, kind: type[Kind]) -> Kind:
    if not isinstance(model, kind):
        raise ForestryError(f"This plot is for a {kind.__name__} with its training rows, not a {type(model).__name__}.")
    return model


def _axes(ax: Axes | None, model: Any, kind: type) -> Axes:
    _checked(model, kind)
    return _new_axes(ax)


def _new_axes(ax: Axes | None) -> Axes:
    return ax or plt.subplots(figsize=(7, 5), layout="constrained")[1]


def importance(forest: Forest, *, top: int = 20, refits: int = 0, ax: Axes | None = None) -> Axes:
    """Permutation importance, marked by the default test as in `summary`.

    With `refits`, it stands against what it reaches in so many forests on permuted data, and the marks come from those
    same forests, adjusted by maxT. Not with weights, which a permutation would not respect.

    Args:
        forest: From `fit`.
        top: How many to show.
        refits: How many forests to grow on permuted data.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.importance(forest, top=8)
    """
    ax = _axes(ax, forest, Forest)
    top = options.whole_number("top", top, 1, 200)
    if refits and not forest.weighted:
        table = forest.significance("altmann", adjust="maxt", refits=refits).head(top)
    else:
        table = forest.significance().head(top)
    return charts.importance(ax, table)


def volcano(forest: Forest, *, contrast: tuple[Any, Any] | None = None, top: int = 10, ax: Axes | None = None) -> Axes:
    """The p-values of `differences` against their sizes; the `top` are named.

    With many classes and no `contrast`, it is the last against the reference. For any other response, or without
    numeric predictors, it draws the default test against each variable's correlation with the response.

    Args:
        forest: From `fit`.
        contrast: Two classes: the first is compared with the second.
        top: How many to name.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> stool = forestry.datasets.load("colorectal").drop("age", "sex", "bmi", "site", "blood_test")
        >>> forest = forestry.fit("diagnosis ~ .", stool, trees=100)
        >>> ax = plots.volcano(forest, contrast=("cancer", "normal"))
    """
    ax = _axes(ax, forest, Forest)
    top = options.whole_number("top", top, 0, 200)
    training = forest._training
    if contrast is None and not (forest.labels and training.study.measured[training.varying].any()):
        table = _tested(forest).with_columns(difference=pl.col("correlation").fill_null(0))
        return p_value_charts.volcano(ax, table, top, "correlation with the response, given any covariates")
    first, second = usual_contrast(training) if contrast is None else checked_contrast(training, contrast)
    table = forest.differences(contrast=(first, second)).drop_nulls("p_value")
    if counted := training.variables.counted:  # clinical columns are on other scales
        table = table.filter(pl.col("term").is_in(counted))
    scale = "log2 fold change" if counted else "difference in means"
    return p_value_charts.volcano(ax, table, top, f"{scale}, {first} against {second}")


def qq(forest: Forest, *, ax: Axes | None = None) -> Axes:
    """The default test's p-values against those of noise. If most lie above the line, suspect a confounder.

    Args:
        forest: From `fit`.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.qq(forest)
    """
    ax = _axes(ax, forest, Forest)
    return p_value_charts.qq(ax, _tested(forest)["p_value"].to_numpy())


def _tested(forest: Forest) -> pl.DataFrame:
    """The default test's table, without the variables that are never used."""
    training = forest._training
    return forest.significance().filter(pl.col("term").is_in([training.names[j] for j in training.varying]))


def measures(
    forest: Forest,
    measures: Sequence[choices.Measure] = ("permutation", "impurity", "minimal_depth"),
    *,
    top: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """The rank that each measure gives to the first measure's top variables.

    Args:
        forest: From `fit`.
        measures: Any of those of `Forest.importance`.
        top: How many to show.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.measures(forest, ["permutation", "conditional"])
    """
    ax = _axes(ax, forest, Forest)
    table = forest.compare_importance(measures).table
    return charts.ranks(ax, table.with_columns(pl.exclude("term").rank(descending=True)).head(top))


def error_by_trees(forest: Forest, *, ax: Axes | None = None) -> Axes:
    """Out-of-bag performance as trees are added.

    Args:
        forest: From `fit`.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.error_by_trees(forest)
    """
    ax = _axes(ax, forest, Forest)
    metric = forest._response.error_metric
    table = forest.performance_by_trees().filter(metric=metric)
    ax.set_xscale("log")
    return charts.lines(ax, {"": (table["trees"], table["value"])}, "trees", f"out-of-bag {METRIC_TITLES[metric]}")


def roc(model: Any, data: Any = None, *, time: float | None = None, cause: Any = None, ax: Axes | None = None) -> Axes:
    """Sensitivity against 1 - specificity on `data`, or on held-out training rows; of each class if there are many.

    Here and in the next two plots, `model` is a forest, rule model or selection. Or it maps names to several, and to
    outside predictions as `compare` takes them; all are then drawn on the rows that all predict.

    For survival, this and the next three plots are of an event by a `time`: by default the summary's. With competing
    risks, it is one of a `cause`: by default the first.

    Args:
        model: A model, or a mapping of names to models and outside predictions.
        data: New rows. Without them, the training rows, as predicted by fits that did not see them.
        time: For survival, the time by which an event is counted; by default about the middle of follow-up.
        cause: With competing risks, which one.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.roc(forest)
    """
    lineup = _lineup(model, data, time)
    plotted = comparisons.plotted_round(lineup, "roc()", cause)
    areas = {
        name: comparisons.scores(lineup, plotted, name).filter(metric="auc")["value", "lower", "upper"].row(0)
        for name in lineup.names
    }
    return _with_rows(validation_charts.roc(_new_axes(ax), _curves(plotted, curves.roc), areas), lineup)


def calibration(
    model: Any, data: Any = None, *, time: float | None = None, cause: Any = None, ax: Axes | None = None
) -> Axes:
    """The observed share of a class, with its interval, against its predicted probability, by decile.

    Outside predictions must be probabilities; for survival, of an event by a `time` that is given.

    Args:
        model: A model, or a mapping of names to models and outside predictions.
        data: New rows. Without them, the training rows, as predicted by fits that did not see them.
        time: For survival, the time by which an event is counted; by default about the middle of follow-up.
        cause: With competing risks, which one.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.calibration(forest)
    """
    lineup = _lineup(model, data, time)
    lineup.require_probabilities("A calibration curve")
    plotted = comparisons.plotted_round(lineup, "calibration()", cause)
    table = _curves(plotted, partial(curves.calibration, level=0.95))
    return _with_rows(validation_charts.calibration(_new_axes(ax), table), lineup)


def decision_curve(
    model: Any, data: Any = None, *, time: float | None = None, cause: Any = None, ax: Axes | None = None
) -> Axes:
    """The net benefit of treating the rows above each threshold, beside treating all and none.

    Outside predictions must be probabilities; for survival, of an event by a `time` that is given.

    Args:
        model: A model, or a mapping of names to models and outside predictions.
        data: New rows. Without them, the training rows, as predicted by fits that did not see them.
        time: For survival, the time by which an event is counted; by default about the middle of follow-up.
        cause: With competing risks, which one.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.decision_curve(forest)
    """
    lineup = _lineup(model, data, time)
    lineup.require_probabilities("A decision curve")
    plotted = comparisons.plotted_round(lineup, "decision_curve()", cause)
    table = _curves(plotted, partial(curves.net_benefit, thresholds=DECISION_THRESHOLDS))
    return _with_rows(validation_charts.decision_curve(_new_axes(ax), table), lineup)


@refused_after_fork
def _lineup(model: Any, data: Any, time: Any) -> Lineup:
    if isinstance(model, Mapping):
        return Lineup(as_entries(model), data, time)
    return Lineup({"": model._model if isinstance(model, Assessed) else model}, data, time)


def _with_rows(ax: Axes, lineup: Lineup) -> Axes:
    if lineup.left_out:
        ax.set_xlabel(f"{ax.get_xlabel()} (the {lineup.size:,} rows that all predict)")
    return ax


def _curves(plotted: Round, curve: Curve) -> pl.DataFrame:
    """For survival, `class` names the event in full."""
    table = comparisons.curves_by_entry(plotted, curve)
    if plotted.time is None:
        return table
    return table.with_columns(pl.lit(_Event(plotted.time, plotted.cause).words).alias("class"), time=plotted.time)


def partial_dependence(
    model: Model,
    variables: str | Sequence[str],
    *,
    time: float | None = None,
    cause: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean prediction against one variable, with a line for each class or each value of a second variable.

    Args:
        model: A fitted model.
        variables: The names of one or two predictors.
        time: For survival, the time by which an event is counted; by default about the middle of follow-up.
        cause: With competing risks, which one.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.partial_dependence(forest, ["age", "sex"])
    """
    ax = _axes(ax, model, Model)
    names = options.several("variables", variables)
    if len(names) > 1 and len(model.classes) > 2:
        raise ForestryError("With many classes, plot one variable at a time; partial_dependence() tabulates two.")
    event = _event(model, time, cause)
    table = model.partial_dependence(names, time=event.time)
    if event.cause is not None and model._response.outputs > 1:
        table = table.filter(table[:, -2] == event.cause).drop(table.columns[-2])
    about = model._response.prediction_words if event.time is None else f"probability of {event.words}"
    return charts.dependence(ax, table, about, model.variables.filter(term=names[0])["kind"].item() == "category")


def survival(model: Model, data: Any = None, *, cause: Any = None, ax: Axes | None = None) -> Axes:
    """The observed curve of each tertile of held-out risk, with the numbers at risk; or each row's predicted one.

    With competing risks, they are curves of the incidence of a `cause`, by default the first.

    Args:
        model: A fitted model.
        data: Rows whose predicted curves to draw.
        cause: With competing risks, which one.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("Surv(time, status) ~ .", forestry.datasets.load("gbsg2"))
        >>> ax = plots.survival(forest)
    """
    ax = _axes(ax, model, Model)
    model._response.require("plots.survival()", "survival")
    cause = _event(model, None, cause).cause
    if data is None:
        return survival_charts.observed(ax, held_out_curves(model._model, model._response.cause_index(cause)), cause)
    return survival_charts.predicted(ax, model.predict_incidence(data, cause=cause), cause)


@refused_after_fork
def risk_groups(
    model: Model | Selection, data: Any = None, *, time: float | None = None, cause: Any = None, ax: Axes | None = None
) -> Axes:
    """The observed curve of each third of predicted risk by `time`, beside its mean predicted curve.

    They are of `data`, or of the held-out training rows: Kaplan-Meier curves or, with competing risks, the cumulative
    incidence of a `cause`, by default the first.

    Args:
        model: A fitted model.
        data: New rows. Without them, the training rows, as predicted by fits that did not see them.
        time: For survival, the time by which an event is counted; by default about the middle of follow-up.
        cause: With competing risks, which one.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("Surv(time, status) ~ .", forestry.datasets.load("gbsg2"))
        >>> ax = plots.risk_groups(forest, time=1825)
    """
    if not isinstance(model, Assessed):
        raise ForestryError(f"This plot is for a fitted model with its training rows, not a {type(model).__name__}.")
    fitted = model._model
    response = fitted.training.response
    response.require("plots.risk_groups()", "survival")
    time, cause = _event(model, time, cause)
    assert time is not None
    sample = read_sample(fitted, data)
    groups = RiskGroups.of(fitted, sample, time, response.cause_index(cause))
    predicted = groups.predicted_curves(fitted, sample)
    return survival_charts.beside_predicted(_new_axes(ax), groups.observed_curves(), predicted, time, cause)


class _Event(NamedTuple):
    """What a survival model's plot is of."""

    time: float | None  # None for any other model
    cause: str | None  # None without competing risks

    @property
    def words(self) -> str:
        return f"{'the event' if self.cause is None else f'cause {self.cause}'} by time {self.time:,g}"


def _event(model: Assessed, time: Any, cause: Any) -> _Event:
    response = model._model.training.response
    causes = list(response.by_cause())
    label = causes[0] if causes else None
    if cause is not None:
        output = response.cause_index(cause)
        label = causes[output]
    return _Event(chosen_time(response, time), label)


def tree(model: Tree, *, ax: Axes | None = None) -> Axes:
    """The tree, with each leaf's classes as a bar, its numbers as a box, or its observed survival curve.

    Args:
        model: From `forestry.tree`.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> tree = forestry.tree("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.tree(tree)
    """
    nodes = _checked(model, Tree).nodes
    ax = ax or plt.subplots(figsize=tree_charts.figure_size(nodes), layout="constrained")[1]
    leaves = model.rules
    cells = outcome_cells(leaves, model._training.response)
    captions = []
    for place, rows in enumerate(leaves["rows"]):
        figures = [f"{header}: {column[place]}".replace("\n", " ") for header, column in cells.items()]
        shown = [] if len(cells) > 2 else figures[-1:] if model.task != "survival" else figures[:1]
        captions.append("\n".join(charts.plain_text(text, 22) for text in [f"{rows:,} rows", *shown]))
    return tree_charts.tree(ax, nodes, captions, _leaf_panels(model, leaves))


def _leaf_panels(model: Tree, leaves: pl.DataFrame) -> tree_charts.Panels:
    if model.labels:
        return tree_charts.bars(leaves[:, 3:-1].to_numpy(), model.labels)
    if model.task == "survival":
        return tree_charts.curves(*tree_tables.leaf_curves(model._model), model._response.output_labels)
    is_rate = "rate" in leaves.columns
    return tree_charts.boxes(tree_tables.leaf_quantiles(model._model), "rate" if is_rate else model.response)


def selection_path(selection: Selection, *, ax: Axes | None = None) -> Axes:
    """The out-of-bag loss that "backward" and "recursive" steer by. It is optimistic, and no measure of performance.

    Args:
        selection: From `select`.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> heart = forestry.datasets.load("heart")
        >>> selection = forestry.select("disease ~ .", heart, method="backward", trees=100)
        >>> ax = plots.selection_path(selection)
    """
    ax = _axes(ax, selection, Selection)
    if "chosen" not in selection.path.columns:
        raise ForestryError(f"method={selection.method!r} has no path of sets. Use 'backward' or 'recursive'.")
    return charts.selection_path(ax, selection.path)


def boruta(selection: Selection, *, ax: Axes | None = None) -> Axes:
    """The leading variables' importance over Boruta's runs, beside the best shadow's.

    Args:
        selection: From `select`.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> heart = forestry.datasets.load("heart")
        >>> selection = forestry.select("disease ~ .", heart, method="boruta", trees=50)
        >>> ax = plots.boruta(selection)
    """
    ax = _axes(ax, selection, Selection)
    if selection.method != "boruta":
        raise ForestryError(f"This plot is for method='boruta', not {selection.method!r}.")
    return charts.boxes(
        ax,
        selection.history.join(selection.table["term", "decision"], on="term", maintain_order="left"),
        selection.path["best_shadow"],
    )


def rule_effects(model: RuleFit, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """Effects with their intervals, from `significance`: the terms of `rules`, refitted without shrinkage.

    Args:
        model: From `rulefit`.
        level: The confidence level of the intervals.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> rules = forestry.rulefit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.rule_effects(rules)
    """
    ax = _axes(ax, model, RuleFit)
    rows = []
    for term in model.significance(level=level).iter_rows(named=True):
        prefix = f"{term['class']}: " if model._response.outputs > 1 else ""
        if term["p_value"] is None:
            rows.append((f"{prefix}{term['label']} (no test)", np.nan, np.nan, np.nan))
        else:
            effects = [term[key] * unit(term) for key in ("coefficient", "conf_low", "conf_high")]
            rows.append((prefix + term["label"], *effects))
    table = pl.DataFrame(rows, ["name", "estimate", "lower", "upper"], orient="row")
    limits = table.select(pl.nth(1, 2, 3).cast(pl.Float64).exp() if model.ratio else pl.nth(1, 2, 3).cast(pl.Float64))
    return effect_charts.forest_plot(
        ax, table["name"], limits, f"unshrunken {model.ratio or 'effect'}", model.ratio, level
    )


def effects(
    model: Model, *, given: choices.Given = "others", level: float = 0.95, top: int = 30, ax: Axes | None = None
) -> Axes:
    """A forest plot of `effects`: of the `top` contrasts by their p-values, in the order of the formula.

    Args:
        model: A fitted model.
        given: "others" adjusts for all other variables and the covariates, and "covariates" for those alone.
        level: The confidence level of the intervals.
        top: How many to show.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.effects(forest, top=10)
    """
    ax = _axes(ax, model, Model)
    table = model.effects(given=given, level=level)
    table = table.filter(pl.col("p_value").fill_null(2).rank("ordinal") <= options.whole_number("top", top, 1, 200))
    names = table.select(pl.concat_str(table.columns[: table.columns.index("scale")], separator=", ")).to_series()
    return effect_charts.forest_plot(
        ax,
        names,
        table["estimate", "lower", "upper"],
        _effect_words(model, given),
        model._model.family_type.ratio,
        level,
    )


def effect_curve(
    model: Model, variable: str, *, given: choices.Given = "others", level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """`effect_curve` with its band, and a rug of the variable's percentiles.

    Args:
        model: A fitted model.
        variable: A predictor's name.
        given: "others" adjusts for all other variables and the covariates, and "covariates" for those alone.
        level: The confidence level of the intervals.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.effect_curve(forest, "st_depression")
    """
    ax = _axes(ax, model, Model)
    table = model.effect_curve(variable, given=given, level=level)
    words, ratio = _effect_words(model, given), model._model.family_type.ratio
    if model._training.indexes[variable] in model._training.encoding.labelled:
        names = table.select(pl.concat_str(table.columns[:-3], separator=", ")).to_series()
        return effect_charts.forest_plot(ax, names, table[:, -3:], words, ratio, level)
    return effect_charts.curve(ax, table, model._training.values[variable], words, ratio, level)


def _effect_words(model: Model, given: str) -> str:
    is_adjusted = model._training.design.is_adjusted or (given == "others" and len(model._training.varying) > 1)
    return f"{'adjusted' if is_adjusted else 'crude'} {model._effects.scale}"


def explanation(
    model: Forest | RuleFit, row: Any, *, probability_of: Any = None, top: int = 12, ax: Axes | None = None
) -> Axes:
    """From the average prediction to one row's, by its `top` variables or terms.

    For classes it is a probability: by default of the positive class or, with many, of the class predicted.

    Args:
        model: A fitted model.
        row: A frame of one row.
        probability_of: The class whose probability is meant.
        top: How many to show.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> heart = forestry.datasets.load("heart")
        >>> forest = forestry.fit("disease ~ .", heart)
        >>> ax = plots.explanation(forest, heart[0])
    """
    ax = _axes(ax, model, Model)
    top = options.whole_number("top", top, 1, 200)
    row = as_frame(row)
    if row.height != 1:
        raise ForestryError("This plot explains one row. Pass one, as in data[0].")
    if probability_of is None and len(model.classes) > 2:
        probability_of = model.predict(row).item()
    shown = _shown_output(model, probability_of)
    if isinstance(model, Forest):
        names, totals = forest_waterfall(model._shapley.explained(row), shown.output, top)
    else:
        names, totals = rule_waterfall(model._model, model._read(row), shown.output, top)
    return explanation_charts.waterfall(ax, names, 1 - totals if shown.is_complement else totals, shown.words)


def beeswarm(
    forest: Forest, data: Any = None, *, probability_of: Any = None, top: int = 15, ax: Axes | None = None
) -> Axes:
    """The Shapley values of the `top` variables, with a dot for each of up to 2,000 rows; out of bag without `data`.

    Args:
        forest: From `fit`.
        data: New rows. Without them, the training rows, as predicted by fits that did not see them.
        probability_of: The class whose probability is meant.
        top: How many to show.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.beeswarm(forest)
    """
    ax = _axes(ax, forest, Forest)
    top = options.whole_number("top", top, 1, 200)
    values, contributions, about = _shapley_dots(forest, data, probability_of)
    leading = np.argsort(-np.abs(contributions).mean(axis=0), kind="stable")[:top]
    values = values[:, leading.tolist()]
    is_ordered = [_is_ordered(forest, name) for name in values.columns]
    return explanation_charts.beeswarm(ax, values, contributions[:, leading], is_ordered, about)


def shapley_dependence(
    forest: Forest, variable: str, data: Any = None, *, probability_of: Any = None, ax: Axes | None = None
) -> Axes:
    """One variable's Shapley values against its own, for the rows of `beeswarm`. Scatter at a value is interaction.

    Args:
        forest: From `fit`.
        variable: A predictor's name.
        data: New rows. Without them, the training rows, as predicted by fits that did not see them.
        probability_of: The class whose probability is meant.
        ax: The matplotlib Axes to draw on; by default, a new figure's.

    Returns:
        The Axes.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> ax = plots.shapley_dependence(forest, "age")
    """
    ax = _axes(ax, forest, Forest)
    if not isinstance(variable, str):
        raise ForestryError(f"variable must be one name, not {variable!r:.80}.")
    variable_indexes(forest._training, "variable", variable)  # refuses an unknown name
    values, contributions, about = _shapley_dots(forest, data, probability_of)
    if variable not in values.columns:
        raise ForestryError(f"No tree splits on {variable!r}, so all of its Shapley values are 0. Plot another.")
    column = values.get_column_index(variable)
    is_ordered = _is_ordered(forest, variable)
    return explanation_charts.dependence(ax, values.to_series(column), contributions[:, column], is_ordered, about)


class _Shown(NamedTuple):
    output: int
    is_complement: bool  # the first of two classes has no output of its own
    words: str


def _shown_output(model: Model, probability_of: Any) -> _Shown:
    """The output that a plot explains: by default the last, which for two classes is the positive one."""
    response = model._response
    if probability_of is None and not model.classes:
        return _Shown(0, False, response.prediction_words)
    if probability_of is not None and probability_of not in model.classes:
        raise ForestryError(f"probability_of={probability_of!r} is not one of the model's classes, {model.classes}.")
    label = model.labels[-1 if probability_of is None else model.classes.index(probability_of)]
    is_complement = label not in response.output_labels
    return _Shown(
        0 if is_complement else response.output_labels.index(label), is_complement, response.probability_words(label)
    )


def _shapley_dots(forest: Forest, data: Any, probability_of: Any) -> tuple[pl.DataFrame, np.ndarray, str]:
    """The variables' values, their (rows, variables) contributions, and the title of that axis."""
    shown = _shown_output(forest, probability_of)
    explained = forest._shapley.explained(data, sample=True)
    contributions = explained.contributions[:, :, shown.output]
    if contributions.size == 0:
        raise ForestryError("There is no Shapley value to plot: it takes a row, and a tree with a split.")
    sign = -1 if shown.is_complement else 1
    return explained.values, sign * contributions, f"Shapley value: change in {shown.words}"


def _is_ordered(model: Model, variable: str) -> bool:
    return not model._training.encoding.nominal[model._training.indexes[variable]]
