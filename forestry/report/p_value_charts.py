"""Many p-values at a glance."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from forestry.report.charts import BLUE, GREY, LEVEL, finish, plain_text

_BAND_POINTS = 200
_LINE_HEIGHT = 0.04  # as shares of the chart
_INDENT = 0.025


def volcano(ax: Axes, table: pl.DataFrame, named: int, scale: str) -> Axes:
    points = table.sort("p_value").with_columns(
        x="difference", y=-pl.col("p_value").log10(), found=pl.col("p_adjusted") <= LEVEL
    )
    for found, colour, label in ((False, GREY, "not significant"), (True, BLUE, f"FDR ≤ {LEVEL}")):
        if len(rows := points.filter(found=found)):
            ax.plot(rows["x"], rows["y"], "o", color=colour, markersize=3, label=label)
    labelled = points.filter("found").head(named)
    line = points["y"][0] * min(_LINE_HEIGHT, 1 / max(1, named))
    for _, side in labelled.group_by(pl.col("x") > 0, maintain_order=True):
        _name_points(ax, side, line)
    return finish(ax, plain_text(scale, 80), "-log10 p")


def _name_points(ax: Axes, points: pl.DataFrame, line: float) -> None:
    """From the top down, each name a line or more below the last, and joined to its point."""
    height = np.inf
    pointer = {"arrowstyle": "-", "color": "black", "linewidth": 0.5, "relpos": (0, 0.5), "shrinkA": 0}
    backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.5}
    for term, x, y in points["term", "x", "y"].iter_rows():
        height = min(y, height - line)
        place = x + _INDENT * np.ptp(ax.get_xlim()), height
        ax.annotate(
            plain_text(term, 25), (x, y), place, arrowprops=pointer, va="center", fontsize="x-small", bbox=backing
        )


def qq(ax: Axes, p_values: np.ndarray) -> Axes:
    from scipy.special import betaincinv

    count = len(p_values)
    ranks = np.unique(np.geomspace(1, count, _BAND_POINTS).round())
    line, *band = (-np.log10(betaincinv(ranks, count + 1 - ranks, share)) for share in (0.5, 0.025, 0.975))
    ax.fill_between(line, *band, color=GREY, alpha=0.4, linewidth=0, label="95% of independent noise")
    ax.plot(line, line, color="black", linewidth=0.6)
    every_rank = np.arange(1, count + 1)
    medians = betaincinv(every_rank, every_rank[::-1], 0.5)
    ax.plot(-np.log10(medians), -np.log10(np.sort(p_values)), "o", color=BLUE, markersize=3)
    return finish(ax, "-log10 p expected of noise", "-log10 p")
