"""Tail probabilities of sums, by saddlepoint approximation, whose relative error stays small far into the tail."""

import math

import numpy as np

from forestry.runtime.kernels import Array, kernel, step

SMALLEST_P = 1e-300

_NEAR_CENTRE = 1.0  # in standard deviations; nearer than that, the normal distribution serves
_NEGLIGIBLE = 0.02  # a relative change of p by skewness and kurtosis, below which the normal serves too
_MOST_STEPS = 60
_LARGEST_TILT = 500.0  # times a coefficient; its exponential is still a float


def two_sided_tails(coefficients: Array, means: Array, distances: Array, is_poisson: bool) -> Array:
    """For each row of `coefficients`: the chance that the sum of coefficient x (Y - mean) is that far from 0.

    The Y are independent, and Bernoulli or Poisson.
    """
    tails = np.empty(len(distances))
    _fill_two_sided(np.ascontiguousarray(coefficients, float), means.astype(float), distances, is_poisson, tails)
    return np.clip(tails, SMALLEST_P, 1)


@kernel
def _fill_two_sided(coefficients: Array, means: Array, distances: Array, is_poisson: bool, tails: Array) -> None:
    for j in range(len(distances)):
        variance = third = fourth = largest = 0.0
        for i in range(len(means)):
            coefficient = coefficients[j, i]
            spread = means[i] if is_poisson else means[i] * (1 - means[i])
            term = coefficient * coefficient * spread
            variance += term
            third += term * coefficient * (1.0 if is_poisson else 1 - 2 * means[i])
            fourth += term * coefficient * coefficient * (1.0 if is_poisson else 1 - 6 * spread)
            largest = max(largest, abs(coefficient))
        z = max(distances[j], 0.0) / math.sqrt(variance) if variance > 0 else 0.0
        tails[j] = math.erfc(z / math.sqrt(2))
        if z < _NEAR_CENTRE:
            continue
        # The next terms of Edgeworth's series; that of the skewness alone cancels between the two tails.
        if third**2 / variance**3 * z**6 / 72 + abs(fourth) / variance**2 * z**4 / 24 > _NEGLIGIBLE:
            start = distances[j] / variance
            limit = _LARGEST_TILT / largest
            upper = _upper_tail(coefficients[j], 1.0, means, distances[j], is_poisson, start, limit)
            tails[j] = upper + _upper_tail(coefficients[j], -1.0, means, distances[j], is_poisson, start, limit)


@step
def _upper_tail(
    coefficients: Array, sign: float, means: Array, distance: float, is_poisson: bool, tilt: float, limit: float
) -> float:
    """The chance that `sign` x the sum passes `distance`.

    Newton's method, kept within a bracket, finds the saddlepoint: the exponential tilt that makes `distance` the mean.
    """
    low = 0.0
    high = limit
    tilt = min(tilt, limit / 100)
    log_moment = curvature = 0.0
    for _ in range(_MOST_STEPS):
        log_moment, slope, curvature = _cumulants(coefficients, sign, means, tilt, is_poisson)
        if tilt * distance - log_moment > 700:  # p is below any float, as it is past the largest possible sum
            return 0.0
        if (slope - distance) ** 2 < 1e-6 * curvature:
            break
        if slope < distance:
            low = tilt
        else:
            high = tilt
        proposed = tilt + (distance - slope) / max(curvature, 1e-300)
        if not low < proposed < min(high, 4 * tilt):
            proposed = min((low + high) / 2, 4 * tilt)
        if high - low < 1e-3 * high:
            break
        tilt = proposed
    return _tail(max(tilt * distance - log_moment, 0.0), tilt * math.sqrt(curvature))


@step
def _cumulants(
    coefficients: Array, sign: float, means: Array, tilt: float, is_poisson: bool
) -> tuple[float, float, float]:
    """The cumulant generating function, and its first two derivatives."""
    log_moment = slope = curvature = 0.0
    for i in range(len(means)):
        coefficient = sign * coefficients[i]
        mean = means[i]
        growth = math.exp(tilt * coefficient)
        if is_poisson:
            tilted = variance = mean * growth
            log_moment += tilted - mean
        else:
            moment = 1 - mean + mean * growth
            tilted = mean * growth / moment
            variance = tilted * (1 - mean) / moment
            log_moment += math.log(moment)
        log_moment -= mean * tilt * coefficient
        slope += coefficient * (tilted - mean)
        curvature += coefficient * coefficient * variance
    return log_moment, slope, curvature


@step
def _tail(rate: float, standardised_tilt: float) -> float:
    """Barndorff-Nielsen's formula, capped by Chernoff's bound, which is exact at the largest possible sum."""
    root = math.sqrt(2 * rate)
    if root < 1e-4 or standardised_tilt < 1e-300:
        return min(0.5, math.exp(-rate))
    return min(math.erfc((root + math.log(standardised_tilt / root) / root) / math.sqrt(2)) / 2, math.exp(-rate))


def quadratic_tails(weights: Array, dfs: Array, thresholds: Array) -> Array:
    """For each row of `weights`: the chance that the sum of weight x chi-square(df) passes its threshold (Kuonen 1999).

    Weights may be negative, and the columns share their `dfs`.
    """
    tails = np.empty(len(thresholds))
    _fill_quadratic(np.ascontiguousarray(weights), dfs.astype(float), thresholds, tails)
    return np.clip(tails, SMALLEST_P, 1)


@kernel
def _fill_quadratic(weights: Array, dfs: Array, thresholds: Array, tails: Array) -> None:
    for j in range(len(thresholds)):
        largest = smallest = 0.0
        for k in range(len(dfs)):
            if dfs[k] > 0:
                largest = max(largest, weights[j, k])
                smallest = min(smallest, weights[j, k])
        if largest <= 0 or (smallest == 0 and thresholds[j] <= 0):
            tails[j] = 1.0
            continue
        high = 0.5 / largest
        low = -1e6 * high if smallest == 0 else max(-1e6 * high, 0.5 / smallest)
        tilt = log_moment = curvature = 0.0
        for _ in range(2 * _MOST_STEPS):
            log_moment = slope = curvature = 0.0
            for k in range(len(dfs)):
                if dfs[k] > 0:
                    rest = 1 - 2 * weights[j, k] * tilt
                    log_moment -= dfs[k] * math.log(rest) / 2
                    slope += dfs[k] * weights[j, k] / rest
                    curvature += 2 * dfs[k] * (weights[j, k] / rest) ** 2
            if (slope - thresholds[j]) ** 2 < 1e-12 * curvature:
                break
            if slope < thresholds[j]:
                low = tilt
            else:
                high = tilt
            tilt += (thresholds[j] - slope) / curvature
            if not low < tilt < high:
                tilt = (low + high) / 2
        far_side = _tail(max(tilt * thresholds[j] - log_moment, 0.0), abs(tilt) * math.sqrt(curvature))
        tails[j] = far_side if tilt > 0 else 1 - far_side
