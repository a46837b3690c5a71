"""Curves of performance, drawn on matplotlib axes. Each table has a curve for each `model` and `class`.

A model that is drawn alone has no name.
"""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from forestry.report import digits
from forestry.report.charts import GREY, finish, plain_text

_MARGIN = 1.08


def roc(ax: Axes, table: pl.DataFrame, areas: dict[str, tuple[float | None, ...]]) -> Axes:
    """`areas` has each model's AUC and its 95% interval."""
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--")
    measure = "AUC" if table["class"].n_unique() == 1 else "mean AUC"
    limits = {model: [digits.metric("auc", number) for number in area] for model, area in areas.items()}
    for label, part in _labelled_curves(table):
        if (model := part["model"][0]) in limits and model:
            label += "\n {} {} ({} to {})".format(measure, *limits.pop(model))
        ax.plot(1 - part["specificity"], part["sensitivity"], label=label)
    if "" in limits:
        _write_in_corner(ax, "{} {} (95% interval {} to {})".format(measure, *limits[""]))
    ax.set_aspect("equal")
    finish(ax, "1 - specificity", _of_event("sensitivity", table))
    if (legend := ax.get_legend()) is not None:
        legend.set_loc("center right" if "" in areas else "lower right")
    return ax


def calibration(ax: Axes, table: pl.DataFrame) -> Axes:
    """The axes end a little past the largest figure, so that a rare outcome fills the picture."""
    end = min(1.02, _MARGIN * float(np.nanmax(table["predicted", "observed", "upper"].to_numpy())))
    ax.plot([0, end], [0, end], color=GREY, linestyle="--")
    for label, part in _labelled_curves(table):
        (line,) = ax.plot(part["predicted"], part["observed"], marker="o", label=label)
        ax.vlines(part["predicted"], part["lower"], part["upper"], color=line.get_color(), linewidth=0.8)
    sizes = table["rows"].to_numpy()
    counts = f"{sizes.min():,}" if sizes.min() == sizes.max() else f"{sizes.min():,} to {sizes.max():,}"
    _write_in_corner(ax, f"{counts} rows a point; 95% intervals")
    ax.set(xlim=(-0.02 * end, end), ylim=(-0.02 * end, end), aspect="equal")
    return finish(ax, "predicted probability", _of_event("observed share", table))


def decision_curve(ax: Axes, table: pl.DataFrame) -> Axes:
    """It ends soon after the last threshold at which a model treats anybody."""
    parts = _labelled_curves(table)
    is_plain = len(parts) == 1 and "time" not in table.columns and not table["model"][0]
    ax.axhline(0, color="black", linewidth=0.6, label="treat none")
    if table["class"].n_unique() == 1:
        first = parts[0][1]
        ax.plot(first["threshold"], first["net_benefit_all"], color=GREY, linestyle="--", label="treat all")
    for label, part in parts:
        ax.plot(part["threshold"], part["net_benefit"], label="model" if is_plain else label)
    highest = max(float(table["net_benefit", "net_benefit_all"].to_numpy().max()), 0.01)
    treating = table.filter(pl.col("net_benefit") != 0)["threshold"].to_numpy()
    ax.set(xlim=(0, min(1, treating.max(initial=0) + 0.05)), ylim=(-0.15 * highest, _MARGIN * highest))
    return finish(ax, "threshold probability", _of_event("net benefit", table))


def _labelled_curves(table: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    has_classes = table["class"].n_unique() > 1
    labelled = []
    for (model, label), part in table.partition_by("model", "class", as_dict=True).items():
        name = f"{model}: {label}" if model and has_classes else model or label
        labelled.append((" " + plain_text(name, 32), part))  # the space keeps a name that starts with _ in the legend
    return labelled


def _of_event(title: str, table: pl.DataFrame) -> str:
    """Where the legend names models, the axis says which event they predict."""
    return f"{title}: {table['class'][0]}" if table["model"][0] and "time" in table.columns else title


def _write_in_corner(ax: Axes, text: str) -> None:
    ax.text(0.97, 0.03, text, ha="right", transform=ax.transAxes, size="small")
