"""Curves of performance, drawn on matplotlib axes."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from forestry.report import digits
from forestry.report.charts import GREY, finish, plain_text

_MARGIN = 1.08


def roc(ax: Axes, table: pl.DataFrame, auc: tuple[float | None, ...]) -> Axes:
    """`auc` is the area and its 95% interval."""
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--")
    for part in table.partition_by("class"):
        ax.plot(1 - part["specificity"], part["sensitivity"], label=_class_label(part))
    area, lower, upper = (digits.metric("auc", number) for number in auc)
    name = "AUC" if table["class"].n_unique() == 1 else "mean AUC"
    ax.text(
        0.97, 0.03, f"{name} {area} (95% interval {lower} to {upper})", ha="right", transform=ax.transAxes, size="small"
    )
    ax.set_aspect("equal")
    finish(ax, "1 - specificity", "sensitivity")
    if (legend := ax.get_legend()) is not None:
        legend.set_loc("center right")
    return ax


def calibration(ax: Axes, table: pl.DataFrame) -> Axes:
    """The axes end a little past the largest figure, so that a rare outcome fills the picture."""
    parts = table.partition_by("class")
    end = min(1.02, _MARGIN * float(np.nanmax(table["predicted", "observed", "upper"].to_numpy())))
    ax.plot([0, end], [0, end], color=GREY, linestyle="--")
    for part in parts:
        (line,) = ax.plot(part["predicted"], part["observed"], marker="o", label=_class_label(part))
        ax.vlines(part["predicted"], part["lower"], part["upper"], color=line.get_color(), linewidth=0.8)
    sizes = table["rows"].to_numpy()
    counts = f"{sizes.min():,}" if sizes.min() == sizes.max() else f"{sizes.min():,} to {sizes.max():,}"
    ax.text(0.97, 0.03, f"{counts} rows a point; 95% intervals", ha="right", transform=ax.transAxes, size="small")
    ax.set(xlim=(-0.02 * end, end), ylim=(-0.02 * end, end), aspect="equal")
    return finish(ax, "predicted probability", "observed share")


def decision_curve(ax: Axes, table: pl.DataFrame) -> Axes:
    """It ends soon after the last threshold at which the model treats anybody."""
    parts = table.partition_by("class")
    is_plain = len(parts) == 1 and "time" not in table.columns
    ax.axhline(0, color="black", linewidth=0.6, label="treat none")
    if len(parts) == 1:
        ax.plot(table["threshold"], table["net_benefit_all"], color=GREY, linestyle="--", label="treat all")
    for part in parts:
        ax.plot(part["threshold"], part["net_benefit"], label="model" if is_plain else _class_label(part))
    highest = max(float(table["net_benefit", "net_benefit_all"].to_numpy().max()), 0.01)
    treating = table.filter(pl.col("net_benefit") != 0)["threshold"].to_numpy()
    ax.set(xlim=(0, min(1, treating.max(initial=0) + 0.05)), ylim=(-0.15 * highest, _MARGIN * highest))
    return finish(ax, "threshold probability", "net benefit")


def _class_label(part: pl.DataFrame) -> str:
    return " " + plain_text(part["class"][0], 32)  # the space keeps a name that starts with _ in the legend
