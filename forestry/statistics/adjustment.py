"""Adjusting p-values for the number of variables tested."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array


class Adjustment(NamedTuple):
    title: str
    of_sorted: Callable[[Array], Array]
    family_wise: bool  # is a p-value judged alone, and not eased by the other small ones?

    def __call__(self, p_values: Array) -> Array:
        order = np.argsort(p_values)
        adjusted = np.empty(len(p_values))
        adjusted[order] = np.clip(self.of_sorted(p_values[order]), p_values[order], 1)
        return adjusted


def _benjamini_hochberg(p: Array) -> Array:
    scaled = p * len(p) / np.arange(1, len(p) + 1)
    return np.minimum.accumulate(scaled[::-1])[::-1]


def _holm(p: Array) -> Array:
    return np.maximum.accumulate(p * np.arange(len(p), 0, -1))


ADJUSTMENTS = {
    "bh": Adjustment("Benjamini-Hochberg", _benjamini_hochberg, family_wise=False),
    "holm": Adjustment("Holm", _holm, family_wise=True),
}
