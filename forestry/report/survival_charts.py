"""Curves over time. Without a cause they show survival, and with one its incidence."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from forestry.report.charts import BLUE, ORANGE, Lines, finish, lines

_LINE_HEIGHT = 12  # points
_RISK_COLOURS = {1: [BLUE], 2: [BLUE, ORANGE], 3: [BLUE, "#7f7f7f", ORANGE]}  # from low to high
_TABLE_TOP = -44  # points from the axis: under its title


def predicted(ax: Axes, incidence: pl.DataFrame, cause: Any) -> Axes:
    """A curve for each row. The columns' names are the times."""
    times = np.array(incidence.columns, float)
    curves: Lines = {f"row {row}": (times, curve) for row, curve in enumerate(incidence.to_numpy())}
    return _draw(ax, curves, "predicted", cause)


def observed(ax: Axes, table: pl.DataFrame, cause: Any, legend_title: str = "held-out risk") -> Axes:
    """A curve for each `group` with its band, and under the axis its number `at_risk` at each tick."""
    groups = table.partition_by("group")
    curves: Lines = {part["group"][0]: (part["time"], part["incidence"].to_numpy()) for part in groups}
    ax.set_prop_cycle(color=_RISK_COLOURS[len(groups)])
    _draw(ax, curves, "observed", cause, legend_title)
    start, end = np.quantile(table["time"], [0, 1])
    ticks = np.array([tick for tick in ax.get_xticks() if start <= tick <= end])
    ax.set_xticks(ticks)
    _write_beside(ax, "number at risk", 0, "black")
    for line, (part, curve) in enumerate(zip(groups, ax.lines[-len(groups) :], strict=True), start=1):
        band = part.drop_nulls(["lower", "upper"])
        lower, upper = (1 - band[side] if cause is None else band[side] for side in ("lower", "upper"))
        ax.fill_between(band["time"], lower, upper, color=curve.get_color(), alpha=0.15, linewidth=0)
        _write_beside(ax, part["group"][0], line, curve.get_color())
        counts = np.append(part["at_risk"], 0)[np.searchsorted(part["time"], ticks)]
        for tick, count in zip(ticks, counts, strict=True):
            place = {"xycoords": ("data", "axes fraction"), "xytext": (0, _TABLE_TOP - line * _LINE_HEIGHT)}
            _write(ax, f"{count:,}", (tick, 0), ha="center", color=curve.get_color(), **place)
    return ax


def beside_predicted(ax: Axes, table: pl.DataFrame, means: pl.DataFrame, time: float, cause: Any) -> Axes:
    """`observed`, with each group's mean predicted curve dashed in its colour."""
    observed(ax, table, cause)
    groups = means.partition_by("group")
    for part, curve in zip(groups, ax.lines[-len(groups) :], strict=True):
        shares = 1 - part["incidence"] if cause is None else part["incidence"]
        ax.plot(part["time"], shares, color=curve.get_color(), linestyle="--", linewidth=1.2)
    ax.plot([], [], color="black", linestyle="--", linewidth=1.2, label=" mean predicted")
    if cause is not None:
        ax.autoscale(axis="y")
        ax.set_ylim(bottom=0)
    return finish(ax, "time", _axis_title(cause), f"risk by time {time:,g}")


def _axis_title(cause: Any) -> str:
    return "share free of the event" if cause is None else f"incidence of cause {cause}"


def _draw(ax: Axes, incidence: Lines, source: str, cause: Any, legend_title: str = "") -> Axes:
    title = f"{source} {_axis_title(cause)}"
    if cause is None:
        curves = {name: (times, 1 - shares) for name, (times, shares) in incidence.items()}
        lines(ax, curves, "time", title, legend_title, drawstyle="steps-post")
        ax.set_ylim(0, 1.02)
    else:
        lines(ax, incidence, "time", title, legend_title, drawstyle="steps-post")
        ax.set_ylim(bottom=0)
    return ax


def _write_beside(ax: Axes, text: str, line: int, colour: Any) -> None:
    place = {"xycoords": "axes fraction", "xytext": (-52, _TABLE_TOP - line * _LINE_HEIGHT)}
    _write(ax, text, (0, 0), color=colour, **place)


def _write(ax: Axes, text: str, anchor: tuple[float, float], **style: Any) -> None:
    ax.annotate(text, anchor, textcoords="offset points", fontsize="small", annotation_clip=False, **style)
