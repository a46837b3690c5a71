"""The losses of linear models, each bound to some rows. Links and responses are (outputs, rows)."""

from typing import ClassVar

import numpy as np

from forestry.responses.response import Response
from forestry.responses.risk_sets import EventSteps, RiskSets, cause_indicators
from forestry.runtime.kernels import Array

_LARGEST_LINK = 300  # so that exp() of it, squared, is a float


class Loss:
    """Squared error. The other losses change what differs."""

    task: ClassVar[str] = "regression"
    ratio: ClassVar[str | None] = None  # what exp(coefficient) is called
    outputs_compete: ClassVar[bool] = False  # as shares of one whole do, so that only their differences matter
    compares_risk_sets: ClassVar[bool] = False  # then a row's information depends on its outcome
    law: ClassVar[str] = "normal"  # of a row's response, for the score test

    def __init__(self, response: Response, weights: Array) -> None:
        self.y = response.as_outputs(weights).T
        self.weights = weights / weights.mean()

    @staticmethod
    def prediction(link: Array) -> Array:
        return link

    @staticmethod
    def ranking(link: Array) -> Array:
        """What rises with each output's prediction, and moves as its link does."""
        return link

    @classmethod
    def for_scores(cls) -> type["Loss"]:
        """The form whose residuals forests grow on and score tests sum."""
        return cls

    def shared_information(self, columns: Array, link: Array, output: int) -> Array | float:
        """For each column, what estimating a baseline takes from its information, beyond an intercept's share."""
        return 0.0

    def tie_factor(self, output: int) -> float:
        """By which tied outcomes make a score's variance less than its information."""
        return 1.0

    def start(self) -> Array:
        """The best constant link."""
        return np.average(self.y, axis=1, weights=self.weights)

    def mean(self, link: Array) -> Array:
        return self.prediction(link)

    def residuals(self, mean: Array) -> Array:
        """Minus the derivative of the loss by the link."""
        return self.y - mean

    def curvature(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def exact_curvature(self, mean: Array) -> Array:
        """The second derivative itself, where `curvature` is a bound that makes steps safe."""
        return self.curvature(mean)

    def of_rows(self, link: Array) -> Array:
        return (self.y - link)[0] ** 2 / 2

    def scores(self, columns: Array, link: Array, outputs: Array) -> Array:
        """(columns, rows): how each row pulls on the coefficient of each column, which is for one of the outputs."""
        return columns * self.residuals(self.mean(link))[outputs]

    def baseline_information(self, columns: Array, link: Array, outputs: Array) -> Array | float:
        """(columns, columns): what estimating a baseline takes from the information, beyond an intercept's share."""
        return 0.0

    def squared_weights(self, mean: Array) -> Array:
        """By which each row's curvature gives the variance of its pull."""
        return self.weights**2

    def on(self, response: Response, weights: Array) -> "Loss":
        """The same loss for other rows."""
        return type(self)(response, weights)

    def adapt(self, link: Array) -> None:
        """Learn any constant of the loss from the fit so far."""


class Huber(Loss):
    def __init__(self, response: Response, weights: Array, threshold: float = np.inf) -> None:
        super().__init__(response, weights)
        self.threshold = threshold

    def on(self, response: Response, weights: Array) -> Loss:
        return Huber(response, weights, self.threshold)

    def adapt(self, link: Array) -> None:
        errors = np.abs(self.y - link)
        self.threshold = float(np.quantile(errors, 0.9) or errors.max() or 1)

    def start(self) -> Array:
        return np.median(self.y, axis=1)

    def residuals(self, mean: Array) -> Array:
        return np.clip(self.y - mean, -self.threshold, self.threshold)

    def curvature(self, mean: Array) -> Array:
        return np.minimum(1, self.threshold / np.maximum(np.abs(self.y - mean), 1e-300))

    def exact_curvature(self, mean: Array) -> Array:
        return 1.0 * (np.abs(self.y - mean) <= self.threshold)

    def of_rows(self, link: Array) -> Array:
        clipped = self.residuals(link)[0]
        return clipped * ((self.y - link)[0] - clipped / 2)


class Binomial(Loss):
    task = "classification"
    ratio = "odds ratio"
    law = "bernoulli"

    @staticmethod
    def prediction(link: Array) -> Array:
        return 1 / (1 + np.exp(-np.maximum(link, -_LARGEST_LINK)))

    def start(self) -> Array:
        shares = np.clip(super().start(), 1e-6, 1 - 1e-6)  # a fold may lack a rare class
        return np.log(shares / (1 - shares) if len(shares) == 1 else shares)

    def curvature(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def of_rows(self, link: Array) -> Array:
        return (np.maximum(link, 0) + np.log1p(np.exp(-np.abs(link))) - self.y * link)[0]


class Multinomial(Binomial):
    outputs_compete = True

    @staticmethod
    def ranking(link: Array) -> Array:
        return np.log(np.maximum(Multinomial.prediction(link), 1e-300))

    @staticmethod
    def prediction(link: Array) -> Array:
        powers = np.exp(link - link.max(axis=0))
        return powers / powers.sum(axis=0)

    def of_rows(self, link: Array) -> Array:
        shifted = link - link.max(axis=0)
        return np.log(np.exp(shifted).sum(axis=0)) - (self.y * shifted).sum(axis=0)


class Poisson(Loss):
    ratio = "rate ratio"
    law = "poisson"

    @staticmethod
    def prediction(link: Array) -> Array:
        return np.exp(np.clip(link, -_LARGEST_LINK, _LARGEST_LINK))

    def start(self) -> Array:
        return np.log(np.maximum(super().start(), 1e-9))

    def curvature(self, mean: Array) -> Array:
        return mean

    def of_rows(self, link: Array) -> Array:
        """Half the deviance."""
        return (self.prediction(link) - self.y + self.y * (np.log(self.y + (self.y == 0)) - link))[0]


class Cox(Loss):
    """The partial likelihood of each cause, with Efron's ties. The prediction is the log hazard ratio."""

    task = "survival"
    ratio = "hazard ratio"
    compares_risk_sets = True
    law = "poisson"
    efron: ClassVar[bool] = True

    def __init__(self, response: Response, weights: Array) -> None:
        super().__init__(response, weights)
        target = response.target(weights)
        self.y = cause_indicators(target)
        self.risk_sets = RiskSets(target)
        self._steps = [EventSteps(self.risk_sets, events, self.weights, self.efron) for events in self.y]

    @classmethod
    def for_scores(cls) -> type[Loss]:
        return BreslowCox

    def start(self) -> Array:
        return np.zeros(len(self.y))

    def mean(self, link: Array) -> Array:
        """Each row's expected events."""
        expected = Poisson.prediction(link)
        for steps, ratios in zip(self._steps, expected, strict=True):
            ratios *= steps.over_follow_up(steps.weights / steps.exposure(self.weights * ratios))
        return expected

    def curvature(self, mean: Array) -> Array:
        return mean

    def scores(self, columns: Array, link: Array, outputs: Array) -> Array:
        """Score residuals (Lin and Wei 1989): a row is compared with each risk set that it is in."""
        scores = super().scores(columns, link, outputs)
        ratios = Poisson.prediction(link)
        for row, (column, output) in enumerate(zip(columns, outputs, strict=True)):
            steps = self._steps[output]
            exposure, means = self._risk_set_means(column, ratios[output], steps)
            scores[row] -= steps.at_event(means)
            scores[row] += ratios[output] * steps.over_follow_up(means * steps.weights / exposure)
        return scores

    def baseline_information(self, columns: Array, link: Array, outputs: Array) -> Array:
        """How the risk sets' means vary from event to event."""
        ratios = Poisson.prediction(link)
        information = np.zeros((len(columns), len(columns)))
        for output in np.unique(outputs):
            steps = self._steps[output]
            members = np.flatnonzero(outputs == output)
            means = np.array([self._risk_set_means(column, ratios[output], steps)[1] for column in columns[members]])
            deviations = means - (means @ steps.weights / (steps.weights.sum() or 1))[:, None]
            information[members[:, None], members] = deviations * steps.weights @ deviations.T
        return information

    def squared_weights(self, mean: Array) -> Array:
        """A case-cohort study weighs rows by their outcome, so its heavy rows pull far less than a model expects."""
        pulls = self.weights * (self.residuals(mean) ** 2).sum(axis=0)
        return self.weights * (pulls @ self.weights) / (pulls.sum() or 1)

    def _risk_set_means(self, column: Array, ratios: Array, steps: EventSteps) -> tuple[Array, Array]:
        """At each step: the exposure at risk, and the column's mean by that exposure."""
        exposure = steps.exposure(self.weights * ratios)
        return exposure, steps.at_risk(self.weights * ratios * column) / exposure

    def of_rows(self, link: Array) -> Array:
        causes = zip(self._steps, Poisson.prediction(link), strict=True)
        log_exposures = np.array([steps.at_event(np.log(steps.exposure(self.weights * r))) for steps, r in causes])
        # The last two terms cancel over the rows; they give each row its own part of the loss.
        return (log_exposures - self.y * link + self.mean(link) - self.y).sum(axis=0)


class BreslowCox(Cox):
    """With Breslow's ties. Its score is the log-rank statistic, whose variance is known however many events are tied.

    Its coefficients are too near 0 under heavy ties, so none is printed.
    """

    efron = False

    def shared_information(self, columns: Array, link: Array, output: int) -> Array | float:
        """Each event is compared with its own risk set, so a column's mean there tells nothing."""
        return self.risk_sets.squared_means(columns, self.y[output], Poisson.prediction(link[output]))

    def tie_factor(self, output: int) -> float:
        """The log-rank test's hypergeometric correction, averaged over the events."""
        events = self.risk_sets.leaving(self.y[output])
        at_risk = self.risk_sets.at_risk(np.ones(len(self.weights)))
        return float(1 - events @ ((events - 1) / np.maximum(at_risk - 1, 1)) / (events.sum() or 1))


FAMILIES: dict[str, type[Loss]] = {
    "gaussian": Loss,
    "huber": Huber,
    "binomial": Binomial,
    "multinomial": Multinomial,
    "poisson": Poisson,
    "cox": Cox,
}


def family_of(response: Response) -> type[Loss]:
    """For forests and score tests. A rule model takes its own from `FAMILIES`."""
    return FAMILIES[response.families[0]].for_scores()
