"""The lasso path, on a small working set that takes in the candidates which pull hardest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forestry.regression.families import Family
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import stop_if_abandoned
from forestry.statistics.rules.candidates import Candidates
from forestry.statistics.rules.working_set import ROUGH, WorkingSet
from forestry.terms.linear_predictor import RuleModel

_NEWCOMERS = 20  # at least so many per check of all candidates


class Step(NamedTuple):
    strength: float
    fit: WorkingSet


@dataclass(frozen=True)
class Lasso:
    candidates: Candidates
    loss: Family  # bound to the candidates' training rows
    tolerance: float = ROUGH
    checks: int = 2  # of all candidates at each strength; a term that they miss enters at the next

    def columns(self, terms: Array) -> Array:
        return self.candidates.columns(terms, self.candidates.training)

    def joined(self, fit: WorkingSet, terms: Array, outputs: Array) -> WorkingSet:
        return fit.joined(terms, outputs, self.candidates.penalties[terms])

    @cached_property
    def first_fit(self) -> WorkingSet:
        """The intercepts, and the terms that have no penalty."""
        outputs = len(self.loss.y)
        free = np.flatnonzero(self.candidates.penalties == 0)
        owners = np.arange(self.loss.outputs_compete, outputs)  # of many classes, the first is the reference
        fit = self.joined(WorkingSet.of_intercepts(self.loss), np.repeat(free, len(owners)), np.tile(owners, len(free)))
        return fit.fitted(self.loss, self.columns(fit.terms), 0)

    def mean(self, fit: WorkingSet) -> Array:
        return self.loss.mean(fit.link(self.columns(fit.terms)))

    def pulls(self, fit: WorkingSet, columns: Array) -> Array:
        """(outputs, terms): the strength below which each term outside `fit` would enter it."""
        residuals = self.loss.weights * self.loss.residuals(self.loss.mean(fit.link(columns)))
        pulls = np.abs(self.candidates.products(residuals)) * self._discounts
        intercepts = len(pulls)
        pulls[fit.outputs[intercepts:], fit.terms[intercepts:]] = 0
        return pulls

    @cached_property
    def _discounts(self) -> Array:
        return 1 / np.where(self.candidates.penalties > 0, self.candidates.penalties, np.inf)

    def path(self, shares: Array) -> Iterator[Step]:
        """A step for each share of the strength that lets no term in."""
        fit = self.first_fit
        pulls = self.pulls(fit, self.columns(fit.terms))
        for strength in shares * pulls.max(initial=0):
            fit, pulls = self._advance(fit, pulls, strength)
            yield Step(strength, fit)

    def _advance(self, fit: WorkingSet, pulls: Array, strength: float) -> tuple[WorkingSet, Array]:
        for check in range(self.checks):
            stop_if_abandoned()
            wanting = np.flatnonzero(pulls > strength * (1 + np.sqrt(self.tolerance)))
            if check and len(wanting) == 0:
                break
            room = max(_NEWCOMERS, fit.size // 2) + 2 * len(pulls)
            newcomers = wanting[np.argsort(-pulls.flat[wanting], kind="stable")[:room]]
            outputs, terms = np.unravel_index(newcomers, pulls.shape)
            fit = self.joined(fit, terms, outputs)
            columns = self.columns(fit.terms)
            fit = fit.fitted(self.loss, columns, strength, self.tolerance)
            pulls = self.pulls(fit, columns)
            fit = fit.keeping(fit.is_active)
        return fit, pulls

    def as_model(self, fit: WorkingSet) -> RuleModel:
        """The same fit, on the terms' own scales."""
        candidates = self.candidates
        chosen = fit.keeping((fit.terms >= 0) & fit.is_active)
        slopes = chosen.coefficients * candidates.scales[chosen.terms]
        intercepts = fit.coefficients[fit.terms < 0]
        intercepts = intercepts - np.bincount(chosen.outputs, slopes * candidates.means[chosen.terms], len(intercepts))
        return RuleModel(intercepts, [candidates.terms[term] for term in chosen.terms], chosen.outputs, slopes)
