"""A forest's default settings, from the shape of the data. The constants were fitted to losses on real data."""

import math


def default_mtry(rows: int, variables: int) -> int:
    """Few of many variables matter, so a node must see a good share of them: as many as the rows make affordable."""
    root = math.sqrt(variables)
    wanted = min(variables / 3, 20 + variables / 10)
    affordable = max(3 * root, 1e6 / rows)
    return round(max(root, min(wanted, affordable)))


def default_trees(rows: int, variables: int) -> int:
    """A stable ranking needs more trees as more variables compete."""
    affordable = 1e9 / (rows * default_mtry(rows, variables))
    return 100 * round(max(500, min(variables / 2, 10_000, affordable)) / 100)
