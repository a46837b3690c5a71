"""What covariates leave of any response: the amounts that an adjusted forest's trees predict."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forestry.engine.perturbation import Changes
from forestry.engine.records import Target, Trees, number_target
from forestry.engine.routing import Visits
from forestry.metrics.tree_errors import Scorer, visit_shares
from forestry.regression.rank_scores import normal_scores
from forestry.responses.numbers import Numbers
from forestry.responses.response import Response
from forestry.runtime.kernels import Array


@dataclass(frozen=True)
class Residuals(Numbers):
    """`values` are those of the first output. With several outputs, the trees take them in turn."""

    by_output: Array  # (rows, outputs)
    original: Response  # on no rows
    precisions: Array  # by which a row's weight is multiplied

    @staticmethod
    def of(response: Response, residuals: Array, precisions: Array | None) -> "Residuals":
        kind = Residuals if residuals.shape[1] == 1 else _SeveralResiduals
        precisions = np.ones(len(residuals)) if precisions is None else precisions
        by_output = np.ascontiguousarray(residuals)
        return kind(response.variable, residuals[:, 0].copy(), by_output, response.without_rows(), precisions)

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows], by_output=self.by_output[rows], precisions=self.precisions[rows])

    @property
    def outputs(self) -> int:
        return self.by_output.shape[1]

    def as_outputs(self, weights: Array) -> Array:
        return self.by_output

    def robust_outputs(self, weights: Array) -> Array:
        """Those of classes and events are bounded already, and their ranks would follow the covariates."""
        return normal_scores(self.values)[:, None] if self.original.task == self.task else self.by_output

    def targets(self, weights: Array) -> list[Target]:
        return [number_target(values, weights) for values in self.original.split_residuals(self.by_output).T.copy()]


@dataclass(frozen=True)
class _SeveralResiduals(Residuals):
    refills_leaves = True

    def scorer(self, weights: Array) -> Scorer:
        def half_squared_error_rises(trees: Trees, visits: Visits, changes: Changes) -> tuple[Array, float]:
            observed = self.by_output[visits.rows.take(changes.visits)]
            before = trees.leaves[visits.leaves.take(changes.visits)]
            after = trees.leaves[changes.leaves]
            shares, scored = visit_shares(weights, visits)
            rises = np.einsum("co,co->c", after - before, (after + before) / 2 - observed)
            return rises * shares.take(changes.visits), scored

        return half_squared_error_rises
