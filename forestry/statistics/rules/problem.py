"""What a rule model is fitted to, and how."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from forestry.forests.ensemble import Ensemble
from forestry.regression.families import Family
from forestry.regression.matrices import with_intercept
from forestry.runtime.kernels import Array
from forestry.study.study import Study
from forestry.terms.linear_predictor import RuleModel, Term
from forestry.terms.rules import Columns, RowsOf, Table

KINDS = ("both", "rules", "linear", "leaves")
_COPY_CORRELATION = 0.995
_MOST_COMPARED = 1_000
_COMPARED_ROWS = 5_000


class Settings(NamedTuple):
    max_terms: int = 100
    terms: str = "both"  # one of KINDS
    candidates: int | None = None  # rules proposed, before duplicates go
    mean_leaves: float = 4
    max_conditions: int = 3
    sample_share: float | None = None
    learning_rate: float = 0.2


@dataclass(frozen=True)
class Problem:
    study: Study
    columns: Table
    variables: Array  # those on offer
    measured: Array  # (variables,) bool: may have a linear term
    family_type: type[Family]
    settings: Settings
    forced: tuple[Term, ...] = ()
    forest: Ensemble | None = None  # proposes the rules, in place of boosting

    @property
    def weights(self) -> Array:
        return self.study.design.weights

    def is_own(self, model: RuleModel) -> Array:
        """Which terms are on the predictors, and not on the covariates? Only those are shown and counted."""
        return np.array([term.variables[0] < len(self.study.predictors.codes) for term in model.terms], bool)

    def size(self, model: RuleModel) -> int:
        return int(self.is_own(model).sum())

    @property
    def candidates(self) -> int:
        """By default, more rules are proposed where there are more rows to choose among them."""
        return self.settings.candidates or min(450 + len(self.study) // 10, 1000)

    @property
    def forced_variables(self) -> set[int]:
        return {variable for term in self.forced for variable in term.variables}

    @cached_property
    def copies(self) -> frozenset[int]:
        """The variables whose ranks are all but those of a forced or an earlier one."""
        if len(self.variables) > _MOST_COMPARED:
            return frozenset()
        variables = sorted(self.variables.tolist(), key=lambda variable: variable not in self.forced_variables)
        codes = self.study.predictors.codes[variables, :: 1 + len(self.study) // _COMPARED_ROWS]
        columns = with_intercept(codes.astype(float))[1:]
        is_copy = np.zeros(len(variables), bool)
        for place, correlations in enumerate(np.abs(columns @ columns.T) / codes.shape[1]):
            is_copy[place] = (correlations[:place][~is_copy[:place]] >= _COPY_CORRELATION).any()
        return frozenset(compress(variables, is_copy))

    @cached_property
    def split_variables(self) -> Array:
        """Those that a tree may split on: all but the copies."""
        return np.setdiff1d(self.variables, list(self.copies)).astype(np.uint32)

    def family(self) -> Family:
        return self.family_type(self.study.response.outcome(self.weights))

    def columns_of(self, rows: Array) -> Columns:
        return RowsOf(self.columns, rows)
