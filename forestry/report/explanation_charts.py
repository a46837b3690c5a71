"""What moves predictions, drawn on matplotlib axes."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap

from forestry.report import digits
from forestry.report.charts import BLUE, GREY, ORANGE, finish, name_rows
from forestry.runtime.kernels import Array

_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#b07aa1", ORANGE])
_SWARM_BINS = 80
_SWARM_HEIGHT = 0.55  # on each side of a line; lines are 1.4 apart
_DOT_AREA = 9
_MOST_LEVELS = 25


def waterfall(ax: Axes, names: Sequence[str], totals: Array, about: str) -> Axes:
    """From the average prediction, by named steps, to one row's."""
    sizes = np.diff(totals)
    places = name_rows(ax, ["average prediction", *names, "this row"])
    colours = np.where(sizes > 0, ORANGE, BLUE).tolist()
    ax.barh(places[1:-1], sizes, 0.9, totals[:-1], color=colours)
    ax.vlines(totals, places[:-1], places[1:], color=GREY, linewidth=0.8, zorder=0)
    ax.plot(totals[[0, -1]], places[[0, -1]], "D", color="black")

    signed = [text if text.startswith("-") else f"+{text}" for text in digits.aligned(sizes.tolist())]
    average, prediction = _end_labels(totals[0], totals[-1])
    labels = [average, *signed, prediction]
    right_ends = [totals[0], *np.maximum(totals[:-1], totals[1:]), totals[-1]]
    for label, right_end, place in zip(labels, right_ends, places, strict=True):
        ax.annotate(label, (right_end, place), (6, 0), textcoords="offset points", va="center", fontsize="small")
    ax.use_sticky_edges = False
    ax.margins(x=0.12)
    return finish(ax, about)


def _end_labels(average: float, prediction: float) -> list[str]:
    """Both numbers, with figures enough to tell them apart."""
    labels = [digits.significant(average), digits.significant(prediction)]
    if labels[0] != labels[1] or math.isclose(average, prediction):
        return labels
    return digits.limits(average, prediction) if average < prediction else digits.limits(prediction, average)[::-1]


def beeswarm(ax: Axes, values: pl.DataFrame, contributions: Array, is_ordered: Sequence[bool], about: str) -> Axes:
    """A line of dots for each column of both, coloured by the rank of the value."""
    places = name_rows(ax, values.columns)
    span = contributions.min(), contributions.max()
    colours = _LOW_TO_HIGH.with_extremes(bad=GREY)
    for place, column, x, has_order in zip(places, values, contributions.T, is_ordered, strict=True):
        shades = _shades(column) if has_order else np.full(len(column), np.nan)
        ax.scatter(x, place + _swarm_offsets(x, span), _DOT_AREA, colours(shades), linewidths=0)
    _mark_zero(ax)
    key = ax.figure.colorbar(ScalarMappable(cmap=colours), ax=ax, aspect=40)
    key.set_ticks([0, 1], labels=["low", "high"])
    key.set_label("value (grey: missing, or a category)", labelpad=-12)
    return finish(ax, about)


def dependence(ax: Axes, values: pl.Series, contributions: Array, is_ordered: bool, about: str) -> Axes:
    """Contributions against one variable's values; for levels, a line of dots each."""
    values = _nan_as_null(values)
    if not (is_ordered and (values.dtype.is_numeric() or values.dtype in (pl.Date, pl.Datetime))):
        return _by_level(ax, values, contributions, about)
    missing = values.is_null().to_numpy()
    ax.scatter(values.drop_nulls().to_numpy(), contributions[~missing], _DOT_AREA, BLUE, alpha=0.6, linewidths=0)
    if missing.any():  # at the edge of the axes, since they have no place on it
        edge = ax.get_yaxis_transform()
        ax.plot(
            np.full(missing.sum(), 0.01), contributions[missing], "_", color=ORANGE, transform=edge, label="missing"
        )
    ax.axhline(0, color="black", linewidth=0.6, zorder=0)
    return finish(ax, values.name, about)


def _by_level(ax: Axes, values: pl.Series, contributions: Array, about: str) -> Axes:
    rows = pl.DataFrame({"level": values, "contribution": contributions})
    groups = rows.sort("level", nulls_last=True).group_by("level", maintain_order=True).agg("contribution")
    is_common = pl.col("contribution").list.len().rank("ordinal", descending=True) <= _MOST_LEVELS
    levels = groups.filter(is_common).rows()
    if rare := groups.filter(~is_common).rows():
        levels.append((digits.count(len(rare), "other level"), [x for _, group in rare for x in group]))
    span = contributions.min(), contributions.max()
    for place, (_, x) in zip(name_rows(ax, [level for level, _ in levels]), levels, strict=True):
        ax.scatter(x, place + _swarm_offsets(np.array(x), span), _DOT_AREA, BLUE, alpha=0.6, linewidths=0)
    _mark_zero(ax)
    return finish(ax, about, values.name)


def _mark_zero(ax: Axes) -> None:
    ax.axvline(0, color="black", linewidth=0.6, zorder=0)
    ax.locator_params("x", nbins=6)  # long numbers would touch


def _shades(column: pl.Series) -> Array:
    """From 0 for the lowest value to 1 for the highest, by rank; NaN where missing."""
    ranks = _nan_as_null(column).rank().to_numpy() - 1
    lowest = np.nanmin(ranks, initial=len(ranks))
    highest = np.nanmax(ranks, initial=0)
    return (ranks - lowest) / (highest - lowest or 1)


def _nan_as_null(column: pl.Series) -> pl.Series:
    return column.fill_nan(None) if column.dtype.is_float() else column


def _swarm_offsets(x: Array, span: tuple[float, float]) -> Array:
    """Dots that share a stretch of the axis pile up by turns above and below their line."""
    stretches = np.digitize(x, np.linspace(*span, _SWARM_BINS))
    turns = pl.DataFrame({"stretch": stretches}).select(pl.int_range(pl.len()).over("stretch")).to_series().to_numpy()
    layers = (turns + 1) // 2 * (-1) ** turns
    return _SWARM_HEIGHT * layers / max(4, np.abs(layers).max())
