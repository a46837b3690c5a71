"""A forest's default settings, from the shape of the data."""

import math
from typing import NamedTuple

from forestry.engine.records import Target


class TreeSize(NamedTuple):
    min_leaf: int
    min_split: int
    sample_share: float


def default_mtry(rows: int, variables: int) -> int:
    """Few of many variables matter, so a node must see a good share of them: as many as the rows make affordable."""
    root = math.sqrt(variables)
    return round(max(root, min(variables / 3, 20 + variables / 10, max(3 * root, 1e6 / rows))))


def default_trees(rows: int, variables: int) -> int:
    """A stable ranking needs more trees as more variables compete."""
    affordable = 1e9 / (rows * default_mtry(rows, variables))
    return 100 * round(max(500, min(variables / 2, 10_000, affordable)) / 100)


def default_tree_size(target: Target) -> TreeSize:
    rows = len(target.values)
    if target.is_survival:
        min_leaf = max(2, round(math.sqrt(rows) / 2.5))
        return TreeSize(min_leaf, 2 * min_leaf, 0.632)
    if target.classes:  # one row says little about a probability, so leaves grow with the rows that each class has
        min_leaf = max(1, round((rows / target.classes**2 / 50) ** 0.4))
        return TreeSize(min_leaf, 4 * min_leaf - 2, 0.632)
    min_leaf = max(1, round(math.sqrt(rows) / 150))
    return TreeSize(min_leaf, 6 * min_leaf if rows >= 30 else 2, 0.8)
