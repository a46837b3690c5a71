"""What a rule model is fitted to, and how."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from forestry.forests.ensemble import Ensemble
from forestry.responses.losses import Loss
from forestry.runtime.kernels import Array
from forestry.study.study import Study
from forestry.study.terms import Columns, Term

KINDS = ("both", "rules", "linear", "leaves")


class Settings(NamedTuple):
    max_terms: int = 100
    terms: str = "both"  # one of KINDS
    candidates: int | None = None  # rules proposed, before duplicates go
    mean_leaves: float = 4
    max_conditions: int = 3
    sample_share: float | None = None
    learning_rate: float = 0.03


@dataclass(frozen=True)
class Problem:
    study: Study
    columns: Columns
    variables: Array  # those on offer
    measured: Array  # (variables,) bool: may have a linear term
    family: type[Loss]
    settings: Settings
    forced: tuple[Term, ...] = ()
    forest: Ensemble | None = None  # proposes the rules, in place of boosting

    @property
    def weights(self) -> Array:
        return self.study.design.weights

    @property
    def candidates(self) -> int:
        """By default, more rules are proposed where there are more rows to choose among them."""
        return self.settings.candidates or min(500 + len(self.study) // 2, 2000)

    @property
    def forced_variables(self) -> set[int]:
        return {variable for term in self.forced for variable in term.variables}

    def loss(self) -> Loss:
        return self.family(self.study.response, self.weights)

    def columns_of(self, rows: Array) -> Columns:
        return cache(lambda variable: self.columns(variable)[rows])
