"""Forward selection of terms for the residuals of the response and of the tested variables at once."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.scores.null_model import NullModel, Output, orthonormal
from forestry.study.covariates import with_intercept

_MOST_RESIDUALS = 3  # of either side
_SHORT_LIST = 8  # terms whose evidence is worked out with care
_ALIASED = 1e-8  # the share of a term's squares below which the model already holds it


class Offer(NamedTuple):
    term: int
    of_response: float  # a chi-square
    of_tested: float


class Residuals:
    """What a null model on some columns leaves of both sides."""

    def __init__(self, null: NullModel, columns: Array, tested: Array) -> None:
        self.metric = _plain_metric(null.outputs[0], columns)
        basis = self.metric.basis
        responses = np.array([output.residuals * output.roots for output in null.outputs])
        responses = _leading(responses - responses @ basis.T @ basis)
        self.values = np.vstack([responses, _leading(self.metric.left_of(tested))])
        self.is_response = np.arange(len(self.values)) < len(responses)

    def pulls(self) -> Array:
        """(residuals, rows), whose products with a term are its scores."""
        return self.values * np.sqrt(self.metric.design.weights / self.metric.design.weights.mean())


class Search:
    """Least squares, updated as each term is admitted."""

    def __init__(self, residuals: Residuals, terms: Array) -> None:
        metric = residuals.metric
        self._design = metric.design
        self._df = metric.df
        self._basis = metric.basis
        self._residuals = residuals.values.copy()
        self._is_response = residuals.is_response
        self._columns = metric.whitened(terms)
        whole = np.einsum("jr,jr->j", self._columns, self._columns)
        self._least_sizes = _ALIASED * whole
        self._sizes = whole - ((self._columns @ self._basis.T) ** 2).sum(axis=1)
        self._scores = self._columns @ self._residuals.T

    def offers(self) -> list[Offer]:
        """The terms that would explain most, best first.

        A variance is the larger of the plain and the sandwich one, so that a few odd rows or clusters admit nothing.
        """
        plain = np.maximum((self._residuals**2).sum(axis=1), 1e-9) / max(self._df, 1)
        sizes = np.where(self._sizes > self._least_sizes, self._sizes, np.inf)
        gains = sum(self._by_side(self._scores**2 / plain / sizes[:, None]))
        best = np.argsort(-gains, kind="stable")[:_SHORT_LIST]
        products = self._left_of(self._columns[best])[:, None] * self._residuals
        sandwich = (self._design.unit_sums(products) ** 2).sum(axis=2)
        evidence = self._scores[best] ** 2 / np.maximum(sandwich, plain * sizes[best, None])
        return [Offer(*each) for each in zip(best.tolist(), *self._by_side(evidence), strict=True)]

    def is_new(self, term: int) -> bool:
        return bool(self._sizes[term] > self._least_sizes[term])

    def admit(self, term: int) -> None:
        direction = self._left_of(self._columns[term])
        direction /= np.linalg.norm(direction)
        along = self._columns @ direction
        explained = self._residuals @ direction
        self._basis = np.vstack([self._basis, direction])
        self._residuals -= np.outer(explained, direction)
        self._scores -= np.outer(along, explained)
        self._sizes -= along**2
        self._df -= 1

    def _left_of(self, columns: Array) -> Array:
        return columns - columns @ self._basis.T @ self._basis

    def _by_side(self, evidence: Array) -> tuple[Array, Array]:
        """From (terms, residuals), the most for the response and the most for the tested variables."""
        return evidence[:, self._is_response].max(axis=1, initial=0), evidence[:, ~self._is_response].max(
            axis=1, initial=0
        )


def _plain_metric(output: Output, columns: Array) -> Output:
    """No row is weighed by its information. That of a survival time follows the outcome, and would bias the cuts."""
    plain = replace(output, roots=np.ones(len(output.roots)))
    return replace(plain, basis=orthonormal(plain.whitened(with_intercept(columns))))


def _leading(residuals: Array) -> Array:
    """The residuals, or if they are many their first principal components, each of unit length."""
    if len(residuals) > _MOST_RESIDUALS:
        residuals = np.linalg.eigh(residuals @ residuals.T)[1][:, -_MOST_RESIDUALS:].T @ residuals
    lengths = np.linalg.norm(residuals, axis=1)
    return residuals[lengths > 1e-6] / lengths[lengths > 1e-6, None]
