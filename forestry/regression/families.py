"""The likelihoods of generalised linear models, each bound to some rows. Links and means are (outputs, rows)."""

from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from forestry.runtime.kernels import Array

LARGEST_LINK = 300  # so that exp() of it, squared, is a float


class Outcome(NamedTuple):
    """A response as a family reads it."""

    y: Array  # (outputs, rows): numbers, or 1.0 for the row's class or for the cause of its event
    weights: Array
    offset: Array | None = None  # a known part of the link, for all outputs or for each
    times: Array | None = None  # of leaving, for survival
    entries: Array | None = None
    strata: Array | None = None  # each with a baseline hazard of its own

    def take(self, rows: Array) -> "Outcome":
        return Outcome(*(None if field is None else field[..., rows] for field in self))  # type: ignore[arg-type]


class Family:
    """The normal family, with the identity link. The others change what differs.

    A row's loss is minus its log likelihood, but for a constant and the dispersion.
    """

    task: ClassVar[str] = "regression"
    ratio: ClassVar[str | None] = None  # what exp(coefficient) is called
    distribution: ClassVar[Literal["normal", "bernoulli", "poisson"]] = "normal"  # of a score
    glum_name: ClassVar[str | None] = "normal"  # if glum has it
    outputs_compete: ClassVar[bool] = False  # as shares of one whole do, so that only their differences matter
    is_multiplicative: ClassVar[bool] = False  # is the link the logarithm of the mean?
    compares_risk_sets: ClassVar[bool] = False  # then a row's information depends on its outcome
    has_baseline: ClassVar[bool] = False  # nuisance parameters, profiled out, that take the intercept's place

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.y = outcome.y
        self.weights = outcome.weights / outcome.weights.mean()
        self.offset = 0.0 if outcome.offset is None else outcome.offset

    def take(self, rows: Array) -> Self:
        return type(self)(self.outcome.take(rows))

    @property
    def is_linear(self) -> bool:
        """Does one Newton step reach the fit?"""
        return type(self) is Family

    @property
    def outputs(self) -> int:
        """How many links a row has."""
        return len(self.y)

    @staticmethod
    def prediction(link: Array) -> Array:
        """The inverse link."""
        return link

    @staticmethod
    def ranking(link: Array) -> Array:
        """What rises with each output's prediction, and moves as its link does."""
        return link

    @classmethod
    def for_scores(cls) -> type["Family"]:
        """The form whose residuals forests grow on and score tests sum."""
        return cls

    def intercepts(self) -> Array:
        """The best constant link, or with an offset nearly so."""
        return np.average(self.y - self.offset, axis=1, weights=self.weights)

    def constant_link(self) -> Array:
        return self.offset + np.repeat(self.intercepts()[:, None], len(self.weights), axis=1)

    def adapt(self, link: Array) -> None:
        """Learn any constant of the loss from the fit so far."""

    def losses(self, link: Array) -> Array:
        return (self.y - link)[0] ** 2 / 2

    def mean(self, link: Array) -> Array:
        return self.prediction(link)

    def residuals(self, mean: Array) -> Array:
        """Minus the derivative of a row's loss by its link."""
        return self.y - mean

    def working_weights(self, mean: Array) -> Array:
        """The second derivative of a row's loss by its link, or a bound on it that makes a Newton step safe."""
        return np.ones_like(mean)

    def newton_weights(self, mean: Array) -> Array:
        """For a step of each output on its own. For classes, it is exact where they are equally likely."""
        weights = self.weights * self.working_weights(mean)
        return weights * len(weights) / (len(weights) - self.outputs_compete)

    def second_derivatives(self, mean: Array) -> Array:
        return self.working_weights(mean)

    def expected_information(self, link: Array) -> Array:
        """The variance of a row's residual, but for the dispersion."""
        return self.working_weights(self.mean(link))

    def dispersion(self, mean: Array, fitted: float = 0) -> float:
        """The residuals' variance as a multiple of the working weights, after so many `fitted` coefficients."""
        rows = len(self.weights)
        squares = (self.residuals(mean) ** 2 @ self.weights).sum()
        return squares / max((self.working_weights(mean) @ self.weights).sum(), 1e-300) * rows / max(rows - fitted, 1)

    def assumed_dispersion(self, mean: Array, fitted: float = 0) -> float:
        """At least 1 where the likelihood fixes it, since the observed one falls to 0 as classes separate."""
        return max(self.dispersion(mean, fitted), 1.0) if self.ratio else self.dispersion(mean, fitted)

    def scores(self, columns: Array, link: Array, outputs: Array) -> Array:
        """(columns, rows): each row's part in the score of each column, which is for one of the outputs."""
        return columns * self.residuals(self.mean(link))[outputs]

    def score_weights(self, mean: Array) -> Array:
        """By which each row's information gives the variance of its weighted score."""
        return self.weights**2

    def baseline_loadings(self, columns: Array, link: Array, output: int) -> Array:
        """(columns, any): its product with itself is the information that is lost by estimating the baseline.

        What an intercept would take is not counted, since every model has one.
        """
        return np.empty((len(columns), 0))

    def tie_factor(self, output: int) -> float:
        """By which tied outcomes make a score's variance less than its information."""
        return 1.0


class Huber(Family):
    """Squared error, but absolute error for the largest tenth of the residuals (Friedman and Popescu 2008)."""

    glum_name = None
    threshold = np.inf

    def take(self, rows: Array) -> Self:
        taken = super().take(rows)
        taken.threshold = self.threshold
        return taken

    def adapt(self, link: Array) -> None:
        errors = np.abs(self.y - link)
        self.threshold = float(np.quantile(errors, 0.9) or errors.max() or 1)

    def intercepts(self) -> Array:
        return np.median(self.y - self.offset, axis=1)

    def losses(self, link: Array) -> Array:
        clipped = self.residuals(link)[0]
        return clipped * ((self.y - link)[0] - clipped / 2)

    def residuals(self, mean: Array) -> Array:
        return np.clip(self.y - mean, -self.threshold, self.threshold)

    def working_weights(self, mean: Array) -> Array:
        return np.minimum(1, self.threshold / np.maximum(np.abs(self.y - mean), 1e-300))

    def second_derivatives(self, mean: Array) -> Array:
        return 1.0 * (np.abs(self.y - mean) <= self.threshold)


class Binomial(Family):
    """Logistic regression."""

    task = "classification"
    ratio = "odds ratio"
    distribution = "bernoulli"
    glum_name: ClassVar[str | None] = "binomial"

    @staticmethod
    def prediction(link: Array) -> Array:
        return 1 / (1 + np.exp(-np.maximum(link, -LARGEST_LINK)))

    def intercepts(self) -> Array:
        shares = np.clip(np.average(self.y, axis=1, weights=self.weights), 1e-6, 1 - 1e-6)  # a fold may lack a class
        return np.log(shares / (1 - shares) if len(shares) == 1 else shares) - (self.offset + 0 * self.y).mean(axis=1)

    def losses(self, link: Array) -> Array:
        return (np.maximum(link, 0) + np.log1p(np.exp(-np.abs(link))) - self.y * link)[0]

    def working_weights(self, mean: Array) -> Array:
        return mean * (1 - mean)


class Multinomial(Binomial):
    """Multinomial logistic regression, with a link for every class."""

    glum_name = None
    outputs_compete = True

    @staticmethod
    def prediction(link: Array) -> Array:
        powers = np.exp(link - link.max(axis=0))
        return powers / powers.sum(axis=0)

    @staticmethod
    def ranking(link: Array) -> Array:
        return np.log(np.maximum(Multinomial.prediction(link), 1e-300))

    def losses(self, link: Array) -> Array:
        shifted = link - link.max(axis=0)
        return np.log(np.exp(shifted).sum(axis=0)) - (self.y * shifted).sum(axis=0)


class Poisson(Family):
    """Counts, with the log link. Tests and penalties allow for overdispersion."""

    ratio = "rate ratio"
    is_multiplicative = True
    glum_name = "poisson"

    @staticmethod
    def prediction(link: Array) -> Array:
        return np.exp(np.clip(link, -LARGEST_LINK, LARGEST_LINK))

    def intercepts(self) -> Array:
        exposure = (self.prediction(np.asarray(self.offset)) * self.weights).sum()
        return np.log(np.maximum(self.y @ self.weights, 1e-9) / exposure)

    def losses(self, link: Array) -> Array:
        """Half the deviance."""
        return (self.prediction(link) - self.y + self.y * (np.log(self.y + (self.y == 0)) - link))[0]

    def working_weights(self, mean: Array) -> Array:
        return mean
