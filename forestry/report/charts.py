"""Result frames drawn on matplotlib axes."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes

from forestry.report import digits

Lines = dict[str, tuple[Any, Any]]

BLUE = "#0072b2"
ORANGE = "#d55e00"
GREY = "#b0b0b0"
_MOST_IN_LEGEND = 12
_MOST_LINES = 7  # of a numeric variable with more values, only some get a line
_SAMPLED_LINES = 5
LEVEL = 0.05  # as for the first star of a summary


def plain_text(value: object, width: int = 42) -> str:
    """A value as text that is wrapped, and never taken for mathematics."""
    return textwrap.fill("missing" if value is None else str(value), width, break_on_hyphens=False).replace("$", r"\$")


def finish(ax: Axes, x_title: str, y_title: str = "", legend_title: str = "") -> Axes:
    ax.set(xlabel=plain_text(x_title, 70), ylabel=plain_text(y_title, 50))
    ax.spines[["top", "right"]].set_visible(False)
    if 0 < len(ax.get_legend_handles_labels()[0]) <= _MOST_IN_LEGEND:
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if legend_title else {}
        ax.legend(frameon=False, fontsize="small", title=plain_text(legend_title, 25) or None, **beside)
    return ax


def name_rows(ax: Axes, names: Iterable[object]) -> np.ndarray:
    """A row for each name, from the top down, as tall as its wrapped name."""
    labels = [plain_text(name) for name in names]
    heights = np.array([label.count("\n") + 1.4 for label in labels])
    places = np.cumsum(heights) - heights / 2
    ax.set_yticks(places, labels, fontsize=min(9, 230 / max(1, heights.sum())))
    ax.set_ylim(max(1, heights.sum()), 0)
    return places


def importance(ax: Axes, table: pl.DataFrame) -> Axes:
    places = name_rows(ax, table["term"])
    found = (table["p_adjusted"] <= LEVEL).to_numpy()
    if "null_95" in table.columns:
        ax.barh(places, table["null_95"], 0.9, color=GREY, label="95% of permuted refits")
    for rows, face, label in ((found, BLUE, f"adjusted p ≤ {LEVEL}"), (~found, "white", "not significant")):
        if rows.any():
            ax.plot(table["importance"].to_numpy()[rows], places[rows], "o", color=BLUE, mfc=face, label=label)
    ax.axvline(0, color="black", linewidth=0.6)
    return finish(ax, "permutation importance")


def ranks(ax: Axes, table: pl.DataFrame) -> Axes:
    places = name_rows(ax, table["term"])
    measures = table.columns[1:]
    for index, measure in enumerate(measures):
        offset = 0.7 * (index + 0.5) / len(measures) - 0.35
        ax.plot(table[measure], places + offset, "os^Dv"[index % 5], markersize=5, label=measure)
    if np.nanmax(table[measures].to_numpy()) > 50:
        ax.set_xscale("log")
    ax.grid(axis="y", color="#eeeeee")
    return finish(ax, "rank (1 is the most important)")


def lines(ax: Axes, curves: Lines, x_title: str, y_title: str, legend_title: str = "", **style: Any) -> Axes:
    for name, (x, y) in curves.items():
        # A leading space keeps a name that starts with an underscore in the legend.
        ax.plot(x, y, label=" " + plain_text(name, 25) if name else None, **style)
    return finish(ax, x_title, y_title, legend_title)


def dependence(ax: Axes, table: pl.DataFrame, about: str, is_nominal: bool) -> Axes:
    """The first column is on the axis, the last is the prediction, and any between them picks the line."""
    first = table.columns[0]
    group = table.columns[1] if table.width > 2 else ""
    parts = table.partition_by(group) if group else [table]
    if len(parts) > _MOST_LINES and table[group].dtype.is_numeric():
        shown = np.linspace(0, len(parts) - 1, _SAMPLED_LINES).round().astype(int)
        parts = [parts[index] for index in shown]
        ax.set_prop_cycle(color=colormaps["viridis"](np.linspace(0, 0.9, _SAMPLED_LINES)))
    named = {_line_name(part[group][0]) if group else "": part for part in parts}
    is_continuous = table[first].dtype.is_numeric() or table[first].dtype in (pl.Date, pl.Datetime)
    if is_nominal or not is_continuous:
        places = name_rows(ax, parts[0][first])
        dots: Lines = {name: (part[:, -1], places) for name, part in named.items()}
        return lines(ax, dots, about, first, group, marker="o", linestyle="")
    known = {name: part.filter(part[first].is_not_null()) for name, part in named.items()}
    curves: Lines = {name: (part[:, 0].to_numpy(), part[:, -1].to_numpy()) for name, part in known.items()}
    return lines(ax, curves, first, about, group, marker=".")


def _line_name(value: object) -> str:
    return plain_text(digits.significant(value) if isinstance(value, float) else value)


def selection_path(ax: Axes, path: pl.DataFrame) -> Axes:
    chosen = path.filter("chosen")
    ax.plot(path["variables"], path["optimistic_loss"], marker=".", color=BLUE)
    ax.plot(chosen["variables"], chosen["optimistic_loss"], "o", color=ORANGE, label="chosen")
    if path["variables"][0] > 30:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.set_xlim(left=-0.2)
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    return finish(ax, "variables", "out-of-bag loss (optimistic)")


def boxes(ax: Axes, history: pl.DataFrame, best_shadow: pl.Series) -> Axes:
    parts = history.partition_by("term")
    places = name_rows(ax, [*(part["term"][0] for part in parts), "best shadow"])
    values = [*(part["importance"] for part in parts), best_shadow]
    style: dict[str, Any] = {"widths": 0.9, "showfliers": False, "medianprops": {"color": "black"}}
    drawn = ax.boxplot(
        values, positions=places, orientation="horizontal", patch_artist=True, manage_ticks=False, **style
    )
    colours = {"selected": BLUE, "undecided": "#f0e442", "rejected": ORANGE, "shadow": GREY}
    decisions = [*(part["decision"][0] for part in parts), "shadow"]
    for place, (box, decision) in enumerate(zip(drawn["boxes"], decisions, strict=True)):
        box.set(facecolor=colours[decision], label=decision if decisions.index(decision) == place else None)
    return finish(ax, "scaled permutation importance")
