"""What every selection method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from forestry.forests.ensemble import Recipe
from forestry.runtime.kernels import Array


class Criteria(NamedTuple):
    seed: int
    alpha: float
    adjust: str


@dataclass(frozen=True)
class Choice:
    selected: Array  # (variables,) bool
    evidence: dict[str, Array]  # a value per variable; the first column ranks them, largest first
    undecided: Array | None = None
    path: dict[str, Array] = field(default_factory=dict)  # a value per step
    history: dict[str, Array] = field(default_factory=dict)  # variable, run and importance, for the leading variables


Method = Callable[[Recipe, Criteria], Choice]
