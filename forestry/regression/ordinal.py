"""The cumulative logit, or proportional odds, model (McCullagh 1980): logit P(y <= k) = threshold[k] - link."""

import numpy as np

from forestry.regression.families import Binomial, Family, Outcome
from forestry.regression.newton import Step, minimise
from forestry.runtime.kernels import Array

_NEVER = 1e3  # in log odds


class CumulativeLogit(Family):
    """The thresholds are profiled out, as Cox's baseline hazard is, so a row has one link.

    A `mean` is (2, rows): the chance of a class below the row's own, and of one up to its own.
    """

    task = "classification"
    ratio = "odds ratio"
    glum_name = None
    has_baseline = True

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self._classes = np.unique(outcome.y.argmax(axis=0), return_inverse=True)[1]
        shares = np.cumsum(np.bincount(self._classes, self.weights))[:-1] / self.weights.sum()
        self._last = np.zeros(len(self.weights)), np.log(shares / (1 - shares))  # a link, and its thresholds

    @property
    def outputs(self) -> int:
        return 1

    def intercepts(self) -> Array:
        return np.zeros(1)

    def thresholds(self, link: Array) -> Array:
        """Those that fit best beside this link, between the classes that some row has."""

        def evaluate(thresholds: Array) -> tuple[float, Array]:
            mean = self._mean_at(thresholds, link)
            return float(_losses(mean) @ self.weights) if (np.diff(thresholds) > 0).all() else np.inf, mean

        def step(thresholds: Array, mean: Array, _: float) -> Step:
            gradient = self._by_threshold(*_threshold_scores(mean) * self.weights)
            change = np.linalg.solve(self._threshold_information(mean), gradient)
            return Step(change, float(change @ gradient) / 2)

        last_link, last = self._last
        if not np.array_equal(last_link, link[0]):
            start = last + np.average(link[0] - last_link, weights=self.weights)
            self._last = link[0].copy(), minimise(evaluate, step, start)[0]
        return self._last[1]

    def every_threshold(self, link: Array) -> Array:
        """One after each class but the last. A class that no row has gets no chance."""
        classes_so_far = np.cumsum(self.y.any(axis=1))[:-1]
        return np.concatenate([[-_NEVER], self.thresholds(link), [_NEVER]])[classes_so_far]

    def losses(self, link: Array) -> Array:
        return _losses(self.mean(link))

    def mean(self, link: Array) -> Array:
        return self._mean_at(self.thresholds(link), link)

    def residuals(self, mean: Array) -> Array:
        return mean.sum(axis=0, keepdims=True) - 1

    def working_weights(self, mean: Array) -> Array:
        return (mean * (1 - mean)).sum(axis=0, keepdims=True)

    def expected_information(self, link: Array) -> Array:
        below = Binomial.prediction(self.thresholds(link)[:, None] - link)
        chances = np.diff(below, axis=0, prepend=0, append=1)
        return (1 - (chances**3).sum(axis=0, keepdims=True)) / 3

    def scores(self, columns: Array, link: Array, outputs: Array) -> Array:
        """Efficient scores: minus what the thresholds' scores explain of them."""
        mean = self.mean(link)
        slopes = np.linalg.solve(self._threshold_information(mean), self._with_thresholds(columns, mean)).T
        slopes = np.pad(slopes, ((0, 0), (1, 1)))
        below, above = _threshold_scores(mean)
        return columns * self.residuals(mean) + slopes[:, self._classes] * below + slopes[:, self._classes + 1] * above

    def baseline_loadings(self, columns: Array, link: Array, output: int) -> Array:
        mean = self.mean(link)
        weights = self.weights * self.working_weights(mean)[0]
        centred = columns - (columns @ weights / weights.sum())[:, None]
        root = np.linalg.cholesky(self._threshold_information(mean))
        return np.linalg.solve(root, self._with_thresholds(centred, mean)).T

    def _mean_at(self, thresholds: Array, link: Array) -> Array:
        edges = np.concatenate([[-np.inf], thresholds, [np.inf]])
        return Binomial.prediction(edges[self._classes + np.array([[0], [1]])] - link[0])

    def _by_threshold(self, below: Array, above: Array) -> Array:
        """For each threshold: the sum of `below` over the rows just above it, and of `above` over those just below."""
        return np.bincount(self._classes, below)[1:] + np.bincount(self._classes, above)[:-1]

    def _with_thresholds(self, columns: Array, mean: Array) -> Array:
        """(thresholds, columns): minus the information between the two."""
        densities = mean * (1 - mean) * self.weights
        return np.column_stack([self._by_threshold(*densities * column) for column in columns])

    def _threshold_information(self, mean: Array) -> Array:
        between = -_threshold_scores(mean).prod(axis=0) * self.weights
        diagonal = self._by_threshold(*mean * (1 - mean) * self.weights + between)
        beside = -np.bincount(self._classes, between)[1:-1]
        return np.diag(diagonal + 1e-12) + np.diag(beside, 1) + np.diag(beside, -1)


def _chances(mean: Array) -> Array:
    return np.maximum(mean[1] - mean[0], 1e-300)


def _losses(mean: Array) -> Array:
    return -np.log(_chances(mean))


def _threshold_scores(mean: Array) -> Array:
    """(2, rows): the derivative of a row's log likelihood by the threshold below its class, and by that above."""
    return np.array([[-1], [1]]) * mean * (1 - mean) / np.maximum(_chances(mean), 1e-100)
