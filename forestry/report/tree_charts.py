"""A tree drawn from left to right, so that each leaf has a line of its own however many there are."""

import math
import textwrap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes

from forestry.report import digits
from forestry.report.charts import BLUE, GREY, plain_text
from forestry.runtime.kernels import Array

# In inches, of a figure that is made for the tree.
_BRANCH_WIDTH = 1.9
_PANEL_WIDTH = 2.4
_TEXT_WIDTH = 1.3
_LEAF_HEIGHT = 0.62
_PANEL_HEIGHT = 0.7  # as a share of a leaf's
_FONT = 8  # points
_CHARACTERS_PER_INCH = 15
_LONGEST_LABEL = 90
_LEAST_SHRINKAGE = 0.7


class Panels(NamedTuple):
    """What is drawn in the leaves, on one scale."""

    draw: Callable[[Axes, int], None]  # for a leaf, around the height of its number
    limits: tuple[float, float]
    title: str


def figure_size(nodes: pl.DataFrame) -> tuple[float, float]:
    leaves = (len(nodes) + 1) // 2
    return _width(nodes), min(200, 1.3 + max(_LEAF_HEIGHT * leaves, 1.8))


def _width(nodes: pl.DataFrame) -> float:
    return _BRANCH_WIDTH * max(nodes["depth"]) + _PANEL_WIDTH + _TEXT_WIDTH + 0.5


def tree(ax: Axes, nodes: pl.DataFrame, captions: list[str], panels: Panels) -> Axes:
    """`captions` has one for each leaf."""
    heights = {node: float(place) for place, node in enumerate(nodes.filter(pl.col("split").is_null())["node"])}
    for (parent,), children in reversed(nodes[1:].partition_by("parent", as_dict=True).items()):
        heights[parent] = float(np.mean([heights[child] for child in children["node"]]))
    width = _width(nodes)
    scale = min(1, ax.get_position().width * ax.figure.get_figwidth() / width / 0.8)  # type: ignore[union-attr]
    end = _BRANCH_WIDTH * max(nodes["depth"]) + 0.1
    for node in nodes.iter_rows(named=True):
        _branch(ax, node, heights, end, _FONT * scale)
    for place, caption in enumerate(captions):
        ax.text(end + _PANEL_WIDTH + 0.1, place, caption, va="center", fontsize=_FONT * scale)
    ax.set(xlim=(-0.4, width - 0.4), ylim=(len(captions) - 0.5, -0.8))
    ax.axis("off")

    leaves = ax.inset_axes((end, -0.5, _PANEL_WIDTH, len(captions)), transform=ax.transData)
    for place in range(len(captions)):
        panels.draw(leaves, place)
    leaves.set(xlim=panels.limits, ylim=(len(captions) - 0.5, -0.5), yticks=[])
    leaves.set_xlabel(plain_text(panels.title, 45), fontsize=_FONT * scale)
    leaves.tick_params(labelsize=_FONT * scale)
    leaves.xaxis.set_major_locator(ticker.MaxNLocator(4))
    leaves.spines[["top", "right", "left"]].set_visible(False)
    if leaves.get_legend_handles_labels()[0]:
        leaves.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=_FONT * scale)
    return ax


def _branch(ax: Axes, node: dict, heights: dict[int, float], end: float, font: float) -> None:
    """The line to a node, with its condition above, and any split's p-value."""
    x, y = _BRANCH_WIDTH * node["depth"], heights[node["node"]]
    if node["split"] is not None:
        box = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": GREY}
        p_value = f"p {'< 0.001' if node['p_value'] < 0.001 else '= ' + digits.p_value(node['p_value'], False)}"
        ax.text(x, y, p_value, ha="center", va="center", fontsize=0.85 * font, bbox=box)
    if node["parent"] is not None:
        start, above = x - _BRANCH_WIDTH, heights[node["parent"]]
        stop = end if node["split"] is None else x
        ax.plot([start, start, stop], [above, y, y], color=GREY, linewidth=1, zorder=1)
        room = stop - start - (0.15 if node["split"] is None else 0.4)
        text = textwrap.shorten(node["condition"], _LONGEST_LABEL, placeholder=" ...")
        fitting = room * _CHARACTERS_PER_INCH
        shrinkage = min(1, math.sqrt(2.2 * fitting / len(text)), fitting / max(map(len, text.split() or [" "])))
        shrinkage = max(shrinkage, _LEAST_SHRINKAGE)
        is_upper = y < above
        ax.annotate(
            plain_text(text, math.ceil(fitting / shrinkage)),
            (start, y),
            (2, 2 if is_upper else -3),
            textcoords="offset points",
            fontsize=font * shrinkage,
            va="bottom" if is_upper else "top",
        )


def bars(shares: Array, labels: list[str]) -> Panels:
    """`shares` is (leaves, classes)."""
    colours = [BLUE, "#dddddd"] if len(labels) == 2 else colormaps["viridis"](np.linspace(0, 0.95, len(labels)))
    if len(labels) == 2:
        shares, labels = shares[:, ::-1], labels[::-1]

    def draw(ax: Axes, leaf: int) -> None:
        names = [" " + plain_text(label, 20) for label in labels] if leaf == 0 else None
        left = np.cumsum(shares[leaf]) - shares[leaf]
        ax.barh(leaf, 100 * shares[leaf], _PANEL_HEIGHT, 100 * left, color=colours, label=names)

    return Panels(draw, (0, 100), "% of the leaf")


def boxes(quantiles: Array, title: str) -> Panels:
    """`quantiles` has each leaf's 5, 25, 50, 75 and 95% points."""

    def draw(ax: Axes, leaf: int) -> None:
        low, first, median, third, high = quantiles[leaf]
        ax.hlines(leaf, low, high, color=BLUE, linewidth=1)
        ax.barh(leaf, third - first, _PANEL_HEIGHT / 1.5, first, color="#cfe5f2", edgecolor=BLUE, zorder=2)
        ax.vlines(median, leaf - _PANEL_HEIGHT / 3, leaf + _PANEL_HEIGHT / 3, color="black", zorder=3)

    margin = 0.04 * np.ptp(quantiles) or 1
    return Panels(draw, (quantiles.min() - margin, quantiles.max() + margin), f"{title}: median, quartiles, 5 to 95%")


def curves(times: Array, shares: Array, causes: list[str]) -> Panels:
    """`shares` is (leaves, causes, times), with NaN past a leaf's follow-up. Without causes, it is of survival."""

    def draw(ax: Axes, leaf: int) -> None:
        bottom = leaf + 0.42
        ax.barh(leaf, times[-1], 0.84, color="#f3f3f3")
        for cause, curve in enumerate(shares[leaf]):
            name = " " + plain_text(causes[cause], 20) if causes and leaf == 0 else None
            ax.step(times, bottom - 0.84 * curve, where="post", color=f"C{cause}", linewidth=1.2, label=name)

    return Panels(draw, (0, times[-1]), f"time; each box is {'incidence' if causes else 'survival'} from 0 to 100%")
