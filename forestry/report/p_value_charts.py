"""Many p-values at a glance."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from forestry.report.charts import BLUE, GREY, LEVEL, finish, plain_text

_BAND_POINTS = 200


def volcano(ax: Axes, table: pl.DataFrame, named: int) -> Axes:
    """A category has no signed effect, so it stands at 0."""
    points = table.sort("p_value").with_columns(
        x=pl.col("correlation").fill_null(0), y=-pl.col("p_value").log10(), found=pl.col("p_adjusted") <= LEVEL
    )
    for found, colour, label in ((False, GREY, "not significant"), (True, BLUE, f"adjusted p ≤ {LEVEL}")):
        if len(rows := points.filter(found=found)):
            ax.plot(rows["x"], rows["y"], "o", color=colour, markersize=3, label=label)
    for term, x, y in points.filter("found").head(named)["term", "x", "y"].iter_rows():
        ax.annotate(plain_text(term, 25), (x, y), (3, 2), textcoords="offset points", fontsize="x-small")
    return finish(ax, "correlation with the response, given any covariates", "-log10 p")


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
