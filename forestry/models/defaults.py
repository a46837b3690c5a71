"""A forest's default settings, from the shape of the data and the size of its classes."""

import math
from typing import NamedTuple

import numpy as np


class Defaults(NamedTuple):
    trees: int
    mtry: int
    min_leaf: int
    sample_share: float


def forest_defaults(rows: int, variables: int, class_sizes: list[int]) -> Defaults:
    return Defaults(500, max(1, int(math.sqrt(variables))), 2, 0.632)
