"""The lasso path, on a small working set that takes in the candidates with the largest scores."""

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

_STEP = 0.6  # from one penalty to the next
_MOST_STEPS = 20
_NOISE_SHARE = 0.12  # of a score's standard error; low, since the table's search drops what does not pay
_NEWCOMERS = 20  # at least so many per check of all candidates


class PathPoint(NamedTuple):
    penalty: float
    fit: WorkingSet


@dataclass(frozen=True)
class Lasso:
    """The lasso of a response on all candidates, in one fold or on all rows."""

    candidates: Candidates
    family: Family  # bound to the candidates' training rows
    tolerance: float = ROUGH
    checks: int = 2  # of all candidates at each penalty; a term that they miss enters at the next

    def columns(self, terms: Array) -> Array:
        return self.candidates.columns(terms, self.candidates.training)

    def joined(self, fit: WorkingSet, terms: Array, outputs: Array) -> WorkingSet:
        return fit.joined(terms, outputs, self.candidates.penalties[terms])

    @cached_property
    def first_fit(self) -> WorkingSet:
        """The intercepts alone."""
        fit = WorkingSet.of_intercepts(self.family)
        return fit.fitted(self.family, self.columns(fit.terms), 0)

    def link(self, fit: WorkingSet, columns: Array) -> Array:
        return self.family.offset + fit.link(columns)

    def mean(self, fit: WorkingSet) -> Array:
        return self.family.mean(self.link(fit, self.columns(fit.terms)))

    def scores(self, fit: WorkingSet, columns: Array) -> Array:
        """(outputs, terms): the penalty below which each term outside `fit` would enter it."""
        residuals = self.family.weights * self.family.residuals(self.family.mean(self.link(fit, columns)))
        scores = np.abs(self.candidates.products(residuals)) / self.candidates.penalties
        intercepts = len(scores)
        scores[fit.outputs[intercepts:], fit.terms[intercepts:]] = 0
        return scores

    def path_to_noise(self, most_terms: float) -> list[PathPoint]:
        """Down to the penalty that the residuals' size calls for, as in the scaled lasso (Sun and Zhang 2012)."""
        fit = self.first_fit
        scores = self.scores(fit, self.columns(fit.terms))
        penalty = scores.max(initial=0)
        points = [PathPoint(penalty, fit)]
        while fit.size <= most_terms and len(points) < _MOST_STEPS:
            residuals = self.family.weights * self.family.residuals(self.mean(fit))
            noise = _NOISE_SHARE * np.sqrt(np.mean(residuals**2) / residuals.shape[1])
            if penalty <= noise / _STEP**0.2 and len(points) > 1:
                break
            penalty = max(_STEP * penalty, noise) if len(points) > 1 else _STEP * penalty
            fit, scores = self.advance(fit, scores, penalty)
            points.append(PathPoint(penalty, fit))
        return points

    def advance(self, fit: WorkingSet, scores: Array, penalty: float) -> tuple[WorkingSet, Array]:
        """The fit at a lower penalty, and its scores."""
        for check in range(self.checks):
            stop_if_abandoned()
            violators = np.flatnonzero(scores > penalty * (1 + np.sqrt(self.tolerance)))
            if check and len(violators) == 0:
                break
            room = max(_NEWCOMERS, fit.size // 2) + 2 * len(scores)
            newcomers = violators[np.argsort(-scores.flat[violators], kind="stable")[:room]]
            outputs, terms = np.unravel_index(newcomers, scores.shape)
            fit = self.joined(fit, terms, outputs)
            columns = self.columns(fit.terms)
            fit = fit.fitted(self.family, columns, penalty, self.tolerance)
            scores = self.scores(fit, columns)
            fit = fit.keeping(fit.is_active)
        return fit, scores

    def as_model(self, fit: WorkingSet) -> RuleModel:
        """A fit as a rule model, on the terms' own scales."""
        candidates = self.candidates
        chosen = fit.keeping((fit.terms >= 0) & fit.is_active)
        slopes = chosen.coefficients * candidates.scales[chosen.terms]
        intercepts = fit.coefficients[fit.terms < 0]
        intercepts = intercepts - np.bincount(chosen.outputs, slopes * candidates.means[chosen.terms], len(intercepts))
        return RuleModel(intercepts, [candidates.terms[term] for term in chosen.terms], chosen.outputs, slopes)
