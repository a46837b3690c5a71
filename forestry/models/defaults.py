"""A forest's default settings, from the shape of the data."""

import math
from typing import NamedTuple


class Defaults(NamedTuple):
    trees: int
    mtry: int
    min_leaf: int
    min_split: int
    sample_share: float


def forest_defaults(rows: int, variables: int, classes: int) -> Defaults:
    """`classes` is 0 for regression."""
    root = math.sqrt(variables)
    # Few of many variables matter, so a node must see a good share of them: as many as the rows make affordable.
    affordable = max(3 * root, 1e6 / rows)
    mtry = round(max(root, min(variables / 3, 20 + variables / 10, affordable)))
    # A stable ranking needs more trees as more variables compete.
    trees = 100 * round(max(500, min(variables / 2, 10_000, 1e9 / (rows * mtry))) / 100)
    if classes == 0:
        min_leaf = max(1, round(math.sqrt(rows) / 150))
        return Defaults(trees, mtry, min_leaf, 6 * min_leaf, 0.8)
    # One row says little about a probability, so leaves grow with the rows that each class has.
    min_leaf = max(1, round((rows / classes**2 / 50) ** 0.4))
    return Defaults(trees, mtry, min_leaf, 4 * min_leaf - 2, 0.632)
