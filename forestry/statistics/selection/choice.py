"""What every selection method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from forestry.forests.ensemble import Recipe
from forestry.runtime.kernels import Array


class Criteria(NamedTuple):
    seed: int
    alpha: float
    adjust: str
    size: int | None = None  # of the panel, if that is fixed


@dataclass(frozen=True)
class Choice:
    selected: Array  # (variables,) bool
    evidence: dict[str, Array]  # a value per variable; the first column ranks them, largest first
    undecided: Array | None = None
    path: dict[str, Array] = field(default_factory=dict)  # a value per step
    history: dict[str, Array] = field(default_factory=dict)  # variable, run and importance, for the leading variables

    order: Array | None = None  # of the variables, the best panel first, where the evidence does not rank them

    def of_size(self, size: int, offered: Array) -> "Choice":
        """The method's best so many variables, whatever it would have kept."""
        scores = np.nan_to_num(next(iter(self.evidence.values())), nan=-np.inf)
        standing = self.evidence.get("smallest_set", ~self.selected)  # an elimination keeps its best the longest
        order = offered[np.lexsort((-scores[offered], standing[offered]))] if self.order is None else self.order
        best = order[:size]
        path = self.path | {"chosen": self.path["variables"] == size} if "chosen" in self.path else self.path
        return replace(self, selected=np.isin(np.arange(len(scores)), best), undecided=None, path=path)


Method = Callable[[Recipe, Criteria], Choice]
