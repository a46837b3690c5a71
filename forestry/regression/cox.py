"""Cox's partial likelihood, of each cause, with strata and late entry. The link is the log hazard ratio."""

from typing import ClassVar

import numpy as np

from forestry.regression.families import LARGEST_LINK, Family, Outcome, Poisson
from forestry.regression.risk_sets import EventSteps, RiskSets
from forestry.runtime.kernels import Array


class Cox(Family):
    """With Efron's ties, as in R's `coxph`."""

    task = "survival"
    ratio = "hazard ratio"
    distribution = "poisson"
    glum_name = None
    compares_risk_sets = True
    has_baseline = True
    efron: ClassVar[bool] = True

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        assert outcome.times is not None
        self.risk_sets = RiskSets(outcome.times, outcome.entries, outcome.strata)
        self._steps = [EventSteps(self.risk_sets, events, self.weights, self.efron) for events in self.y]

    @classmethod
    def for_scores(cls) -> type[Family]:
        return BreslowCox

    def intercepts(self) -> Array:
        return np.zeros(len(self.y))

    def losses(self, link: Array) -> Array:
        link = np.clip(link, -LARGEST_LINK, LARGEST_LINK)  # as the ratios are, or a wild step would seem a gain
        causes = zip(self._steps, Poisson.prediction(link), strict=True)
        log_exposures = np.array([steps.at_event(np.log(steps.exposure(self.weights * r))) for steps, r in causes])
        # The last two terms cancel over the rows; they give each row its own part of the loss.
        return (log_exposures - self.y * link + self.mean(link) - self.y).sum(axis=0)

    def mean(self, link: Array) -> Array:
        """Each row's expected events."""
        expected = Poisson.prediction(link)
        for steps, ratios in zip(self._steps, expected, strict=True):
            ratios *= steps.over_follow_up(steps.weights / steps.exposure(self.weights * ratios))
        return np.maximum(expected, 0)

    def working_weights(self, mean: Array) -> Array:
        return mean

    def scores(self, columns: Array, link: Array, outputs: Array) -> Array:
        """Score residuals (Lin and Wei 1989): a row is compared with each risk set that it is in."""
        scores = super().scores(columns, link, outputs)
        for output in np.unique(outputs).tolist():
            members = np.flatnonzero(outputs == output)
            steps = self._steps[output]
            ratios = Poisson.prediction(link[output])
            hazards = steps.weights / steps.exposure(self.weights * ratios)
            for member, means in zip(members, self.risk_set_means(columns[members], link, output), strict=True):
                scores[member] += ratios * steps.over_follow_up(means * hazards) - steps.at_event(means)
        return scores

    def score_weights(self, mean: Array) -> Array:
        """A case-cohort study weighs rows by their outcome, so its heavy rows score far less than a model expects."""
        squares = self.weights * (self.residuals(mean) ** 2).sum(axis=0)
        return self.weights * (squares @ self.weights) / (squares.sum() or 1)

    def baseline_loadings(self, columns: Array, link: Array, output: int) -> Array:
        """How the risk sets' means vary from event to event."""
        weights = self._steps[output].weights
        means = self.risk_set_means(columns, link, output)
        return (means - (means @ weights / (weights.sum() or 1))[:, None]) * np.sqrt(weights)

    def risk_set_means(self, columns: Array, link: Array, output: int) -> Array:
        """(columns, events): the mean among those at risk, by their hazards."""
        steps = self._steps[output]
        hazards = self.weights * Poisson.prediction(link[output])
        sums = np.array([steps.at_risk(hazards * column) for column in columns])
        return sums.reshape(len(columns), len(steps.weights)) / steps.exposure(hazards)


class BreslowCox(Cox):
    """With Breslow's ties. Its score is the log-rank statistic, whose variance is known however many events are tied.

    Its coefficients are too near 0 under heavy ties, so none is printed.
    """

    efron = False

    def tie_factor(self, output: int) -> float:
        """The log-rank test's hypergeometric correction, averaged over the events."""
        events = self.risk_sets.leaving(self.y[output])
        at_risk = self.risk_sets.at_risk(np.ones(len(self.weights)))
        return float(1 - events @ ((events - 1) / np.maximum(at_risk - 1, 1)) / (events.sum() or 1))
