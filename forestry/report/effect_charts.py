"""Effects with their intervals, drawn on matplotlib axes."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from forestry.report.charts import BLUE, finish, name_rows, plain_text
from forestry.runtime.kernels import Array

_WIDEST_RATIO = 1e8
_RUG_SHARES = np.arange(2, 99) / 100


def forest_plot(
    ax: Axes, names: Iterable[str], limits: pl.DataFrame, words: str, ratio: str | None, level: float
) -> Axes:
    """`limits` has each estimate, then its interval."""
    places = name_rows(ax, names)
    middle, low, high = _drawable(limits, ratio)
    ax.hlines(places, low, high, color=BLUE)
    ax.plot(middle, places, "s", color=BLUE)
    ax.axvline(1 if ratio else 0, color="black", linewidth=0.6)
    if ratio:
        ax.set_xscale("log")
        _label_ratios(ax.xaxis, np.append(low, high))
    return finish(ax, f"{words}, with its {100 * level:g}% interval")


def curve(ax: Axes, table: pl.DataFrame, values: pl.Series, words: str, ratio: str | None, level: float) -> Axes:
    """The first column is on the axis, the last three are the curve and its band, and any other picks the curve."""
    group = table.columns[1] if table.width > 4 else ""
    for part in table.partition_by(group) if group else [table]:
        points = _on_axis(part.to_series())
        middle, low, high = _drawable(part[:, -3:], ratio)
        (line,) = ax.plot(points, middle, label=" " + plain_text(part[group][0], 25) if group else None)
        ax.fill_between(points, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    known = np.sort(_on_axis(values.drop_nulls().drop_nans() if values.dtype.is_float() else values.drop_nulls()))
    rug = known[(_RUG_SHARES * len(known)).astype(int)]
    ax.plot(rug, np.full(len(rug), 0.015), "|", color="black", alpha=0.5, transform=ax.get_xaxis_transform())
    ax.axhline(1 if ratio else 0, color="black", linewidth=0.6)
    if ratio:
        ax.set_yscale("log")
        _label_ratios(ax.yaxis, _drawable(table[:, -2:], ratio).ravel())
    reference = table.filter(pl.nth(-1) == pl.nth(-2)).item(0, 0)
    against = f"{reference:.4g}" if isinstance(reference, float) else reference
    return finish(
        ax, table.columns[0], f"{words} against {table.columns[0]} = {against},\nwith its {100 * level:g}% band", group
    )


def _on_axis(values: pl.Series) -> Array:
    return (values if values.dtype in (pl.Date, pl.Datetime) else values.to_physical().cast(pl.Float64)).to_numpy()


def _drawable(limits: pl.DataFrame, ratio: str | None) -> Array:
    numbers = limits.to_numpy().T.astype(float)
    return numbers.clip(1 / _WIDEST_RATIO, _WIDEST_RATIO) if ratio else numbers


def _label_ratios(axis: Axis, ratios: Array) -> None:
    decades = np.ptp(np.log10(np.nan_to_num(np.append(ratios, 1), nan=1)))
    if decades < 0.5:
        axis.set_major_locator(ticker.MaxNLocator(6))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())
