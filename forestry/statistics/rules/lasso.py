"""The lasso path: Newton steps on a small working set, which grows until no candidate is left wanting in.

A coefficient belongs to one term and one output, so with many classes a term may enter for several.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from forestry.responses.losses import Loss
from forestry.runtime.kernels import Array, kernel
from forestry.runtime.tasks import stop_if_abandoned
from forestry.statistics.rules.candidates import Candidates
from forestry.statistics.rules.terms import RuleModel

_NEWCOMERS = 10  # per check of all candidates
_MOST_STEPS = 50
_WEAKEST = 2.0  # standard errors from 0, on the very rows that chose the term


@dataclass(frozen=True)
class Fit:
    """A working set. Its first members are the intercepts, one per output, with term -1."""

    terms: Array
    outputs: Array
    columns: Array  # (members, rows)
    penalties: Array
    coefficients: Array

    @property
    def size(self) -> int:
        return int((self.terms >= 0).sum())

    def link(self, coefficients: Array) -> Array:
        owned = self.outputs == np.arange(len(self.terms) - self.size)[:, None]
        return (owned * coefficients) @ self.columns

    def pruned(self) -> "Fit":
        return self.keeping((self.coefficients != 0) | (self.penalties == 0))

    def keeping(self, kept: Array) -> "Fit":
        return self if kept.all() else Fit(*(array[kept] for array in vars(self).values()))

    def joined(self, candidates: Candidates, terms: Array, outputs: Array) -> "Fit":
        added = terms, outputs, candidates.columns(terms), candidates.penalties[terms], np.zeros(len(terms))
        return Fit(*(np.concatenate(pair) for pair in zip(vars(self).values(), added, strict=True)))

    def as_model(self, candidates: Candidates) -> RuleModel:
        """The same fit, on the terms' own scales."""
        chosen = self.terms >= 0
        terms, outputs = self.terms[chosen], self.outputs[chosen]
        slopes, intercepts = self.coefficients[chosen] * candidates.scales[terms], self.coefficients[~chosen]
        intercepts = intercepts - np.bincount(outputs, slopes * candidates.means[terms], len(intercepts))
        return RuleModel(intercepts, [candidates.terms[term] for term in terms], outputs, slopes)


@dataclass(frozen=True)
class Lasso:
    """Minimises the mean loss + strength x the sum of penalty x |coefficient|."""

    candidates: Candidates
    loss: Loss
    near_copy: float = np.inf  # a term that correlates this much with one in the model stays out
    tolerance: float = 1e-6  # on the objective

    def first_fit(self) -> Fit:
        """The intercepts, and the terms that have no penalty."""
        count, free = len(self.loss.y), np.flatnonzero(self.candidates.penalties == 0)
        empty = Fit(
            np.full(count, -1), np.arange(count), np.ones(self.loss.y.shape), np.zeros(count), self.loss.start()
        )
        owners = np.arange(count > 1, count)  # of many classes, the first is the reference
        return self.solve(empty.joined(self.candidates, np.repeat(free, len(owners)), np.tile(owners, len(free))), 0)

    def pulls(self, fit: Fit) -> Array:
        """(outputs, terms): the strength below which each term outside `fit` would enter it."""
        residuals = self.loss.weights * self.loss.residuals(self.loss.mean(fit.link(fit.coefficients)))
        penalties = np.where(self.candidates.penalties > 0, self.candidates.penalties, np.inf)
        pulls = np.abs(self.candidates.products(residuals)) / penalties
        pulls[fit.outputs[fit.terms >= 0], fit.terms[fit.terms >= 0]] = 0
        return pulls

    def path(self, strengths: Array) -> Iterator[Fit]:
        fit = self.first_fit()
        pulls = self.pulls(fit)
        for strength in strengths:
            barred = np.zeros(pulls.shape, bool)
            for attempt in range(_MOST_STEPS):
                stop_if_abandoned()
                grown = self._admit(fit, pulls, strength, barred)
                if attempt and grown is fit:
                    break
                fit = self.solve(grown, strength)
                pulls = self.pulls(fit)
                fit = fit.pruned()
            yield fit

    def _admit(self, fit: Fit, pulls: Array, strength: float, barred: Array) -> Fit:
        """`fit` with the terms that pull hardest added; near-copies are marked in `barred`."""
        while len(wanting := np.flatnonzero((pulls > strength * (1 + 1e-6)) & ~barred)):
            outputs, terms = np.unravel_index(wanting[np.argsort(-pulls.flat[wanting])[:_NEWCOMERS]], pulls.shape)
            grown = fit.joined(self.candidates, terms, outputs)
            products = grown.columns[len(fit.terms) :] @ grown.columns.T
            norms = np.sqrt(np.einsum("ij,ij->i", grown.columns, grown.columns))
            alike = np.abs(products) >= self.near_copy * norms * norms[len(fit.terms) :, None]
            alike &= outputs[:, None] == grown.outputs
            kept = np.arange(len(grown.terms)) < len(fit.terms)
            for place in range(len(terms)):
                barred[outputs[place], terms[place]] = is_copy = (alike[place] & kept).any()
                kept[len(fit.terms) + place] = not is_copy
            if kept.sum() > len(fit.terms):
                return grown.keeping(kept)
        return fit

    def solve(self, fit: Fit, strength: float) -> Fit:
        """The best coefficients for this working set."""
        thresholds, coefficients, rows = strength * fit.penalties, fit.coefficients, len(self.loss.weights)

        def evaluate(trial: Array) -> tuple[Array, float]:
            link = fit.link(trial)
            return link, self.loss.of_rows(link) @ self.loss.weights / rows + thresholds @ np.abs(trial)

        link, objective = evaluate(coefficients)
        for _ in range(_MOST_STEPS):
            mean = self.loss.mean(link)
            descent = (self.loss.weights * self.loss.residuals(mean) @ fit.columns.T)[
                fit.outputs, np.arange(len(coefficients))
            ] / rows
            proposal = coefficients.copy()
            _descend_coordinates(self._hessian(fit, mean), descent, thresholds, proposal, self.tolerance * 1e-4)
            new_link, new_objective = evaluate(proposal)
            for _ in range(_MOST_STEPS):
                if new_objective <= objective + self.tolerance:
                    break
                proposal = (proposal + coefficients) / 2
                new_link, new_objective = evaluate(proposal)
            gain, coefficients, link, objective = objective - new_objective, proposal, new_link, new_objective
            if gain**2 < self.tolerance:  # Newton's next gain is about the square of this one
                break
        return replace(fit, coefficients=coefficients)

    def relax(self, fit: Fit, strength: float) -> Fit:
        """Refit under a weaker penalty, without the terms that only stood in for what the stronger one held back."""
        fit = self.solve(fit, strength).pruned()
        link = fit.link(fit.coefficients)
        hessian = self._hessian(fit, self.loss.mean(link))
        noise = 1 if self.loss.ratio else 2 * self.loss.of_rows(link) @ self.loss.weights / link.shape[1]
        # The covariance of the coefficients, which is updated along with them as each term goes.
        covariance = np.linalg.inv(hessian + 1e-9 * np.eye(len(hessian))) * (noise + 1e-12) / link.shape[1]
        coefficients, optional = fit.coefficients.copy(), fit.penalties > 0
        while optional.any():
            weakest = np.flatnonzero(optional)[(coefficients[optional] ** 2 / np.diag(covariance)[optional]).argmin()]
            if coefficients[weakest] ** 2 > _WEAKEST**2 * covariance[weakest, weakest]:
                break
            slopes = covariance[weakest] / covariance[weakest, weakest]
            coefficients -= slopes * coefficients[weakest]
            covariance -= np.outer(slopes, covariance[weakest])
            optional[weakest] = False
        kept = optional | (fit.penalties == 0)
        return (
            fit if kept.all() else self.solve(replace(fit, coefficients=coefficients).keeping(kept), strength).pruned()
        )

    def _hessian(self, fit: Fit, mean: Array) -> Array:
        if len(mean) == 1:
            weighted = fit.columns * np.sqrt(self.loss.weights * self.loss.curvature(mean))
            return weighted @ weighted.T / mean.shape[1]
        rooted = fit.columns * np.sqrt(self.loss.weights)
        weighted = rooted * mean[fit.outputs]
        same_class = fit.outputs[:, None] == fit.outputs
        return (same_class * (weighted @ rooted.T) - weighted @ weighted.T) / mean.shape[1]


@kernel
def _descend_coordinates(
    hessian: Array, descent: Array, thresholds: Array, coefficients: Array, tolerance: float
) -> None:
    """Minimise the penalised quadratic in place. `descent` is minus its gradient, and is kept current."""
    for _ in range(10_000):
        largest_gain = 0.0
        for k in range(len(coefficients)):
            curvature = hessian[k, k] + 1e-12
            pull = descent[k] + curvature * coefficients[k]
            updated = np.sign(pull) * max(abs(pull) - thresholds[k], 0.0) / curvature
            change, coefficients[k] = updated - coefficients[k], updated
            if change != 0:
                for other in range(len(coefficients)):
                    descent[other] -= change * hessian[k, other]
                largest_gain = max(largest_gain, curvature * change * change)
        if largest_gain < tolerance:
            break
