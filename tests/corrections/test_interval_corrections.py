"""Each correction in the intervals of performance metrics, against a named reference or by coverage."""

import numpy as np
import pytest
from helpers import response_of
from scipy import stats

from forestry.metrics.estimate import Scale, mean_estimate
from forestry.metrics.intervals import interval, p_value, uncertainty
from forestry.regression.sampling_design import SamplingDesign
from forestry.statistics.performance import Assessment, differences, score
from forestry.study.design import Design


def test_the_standard_error_is_the_jackknifes(rng):
    clusters = np.repeat(np.arange(6), [2, 3, 4, 5, 6, 30])
    values = rng.normal(size=6)[clusters] + rng.normal(size=50)
    steps = [values[clusters != each].mean() - values.mean() for each in range(6)]
    found = uncertainty(mean_estimate(values, np.ones(50), Scale.ANY), SamplingDesign(np.ones(50), clusters), 1.0)
    assert found.std_error == pytest.approx(np.linalg.norm(steps))


def misses(samples, scale, truth):
    """The shares of intervals for a mean that lie below the truth, and above it."""
    weights = np.ones(samples.shape[1])
    limits = np.array(
        [interval(mean_estimate(each, weights, scale), SamplingDesign(weights), 0.95) for each in samples]
    )
    return np.mean(limits[:, 1] < truth), np.mean(limits[:, 0] > truth)


def test_satterthwaite_keeps_the_coverage_when_few_rows_differ(rng):
    """As when two models call nearly all rows alike."""
    samples = rng.choice([-1.0, 0, 1], size=(2000, 200), p=[0.005, 0.965, 0.03])
    assert sum(misses(samples, Scale.ANY, 0.025)) < 0.05


def test_halls_term_keeps_the_upper_limit_of_a_skewed_loss(rng):
    assert misses(rng.lognormal(0, 1.2, (3000, 100)), Scale.POSITIVE, np.exp(1.2**2 / 2))[0] < 0.052


def test_a_share_in_clusters_of_copies_has_wilsons_interval_for_the_clusters():
    values = np.repeat(np.arange(200) < 20, 5)
    design = SamplingDesign(np.ones(1000), np.arange(1000) // 5)
    found = interval(mean_estimate(values, design.weights, Scale.SHARE), design, 0.95)
    assert found == pytest.approx(stats.binomtest(20, 200).proportion_ci(method="wilson"), rel=0.01)


def test_clusters_that_all_agree_are_no_rarer_than_by_the_sign_test():
    estimate = mean_estimate(np.array([1, 1.01, 0.99, 1]), np.ones(4), Scale.ANY)
    assert p_value(estimate, SamplingDesign(np.ones(4)), 1.0) == 2 / 2**4


def cross_validated(y, x):
    """A linear model of two classes, whose held-out predictions help one another as a forest's do."""
    folds = np.arange(len(y)) % 10
    is_training = folds[:, None] != folds
    shares = 0.5 + (is_training * (x @ x.T)) @ (y - 0.5) / len(y) / 4
    truth = response_of(y, classes=2)
    return Assessment(truth, Design(np.ones(len(y))), shares[:, None], folds)


def test_inflation_keeps_the_coverage_of_a_held_out_auc_on_noise(rng):
    class Training:
        response = response_of(np.arange(100) % 2, classes=2)
        design = Design(np.ones(100))

    missed = []
    for _ in range(200):
        assessment = cross_validated(1.0 * (rng.random(100) < 0.5), rng.normal(size=(100, 20)))
        auc = next(each for each in score(assessment, Training) if each.metric == "auc")
        missed.append(not auc.lower < 0.5 < auc.upper)
    assert np.mean(missed) < 0.07


def test_inflation_keeps_the_level_of_a_comparison_of_two_models_of_noise(rng):
    found = []
    for _ in range(300):
        y = 1.0 * (rng.random(100) < 0.5)
        first, second = (cross_validated(y, x) for x in rng.normal(size=(2, 100, 20)))
        found += differences(first, second, {"brier": first.truth.metrics["brier"]}, 0.95)
    assert np.mean([each.p_value <= 0.05 for each in found]) < 0.07
