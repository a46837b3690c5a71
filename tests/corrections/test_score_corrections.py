"""Each correction in the score test, against an exact or named reference, or in a design whose level needs it."""

import math

import numpy as np
import pytest
from scipy import stats

from forestry.regression.cox import BreslowCox
from forestry.regression.families import Binomial, Family, Outcome
from forestry.regression.null_model import fit_null_model
from forestry.regression.rank_scores import normal_scores
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.score_test import robust_p_values, score_test


def p_values(family, y, x, *, given=None, clusters=None, weights=None, gap=0.0, **follow_up):
    """Of each row of `x`, or with three axes of each set of columns."""
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    given = np.empty((0, len(y))) if given is None else 1.0 * np.atleast_2d(given)
    outcome = Outcome(1.0 * y[None], weights, **follow_up)
    null = fit_null_model(family(outcome), SamplingDesign(weights, clusters), given)
    columns = 1.0 * (x if x.ndim == 3 else np.atleast_2d(x)[:, None])
    return score_test(null, columns, np.full(len(columns), gap)).p_values


def rejected(found, level=0.05):
    return np.mean(np.array(found) <= level)


def indicators(labels):
    return labels == np.unique(labels)[1:, None]


def log_rank(times, events, group):
    samples = [stats.CensoredData.right_censored(times[side], ~events[side]) for side in (group, ~group)]
    return stats.logrank(*samples).pvalue


# Independent rows


def test_leverage_gives_mantel_and_haenszels_variance(rng):
    y = np.arange(240) % 4 < 2
    x = rng.normal(size=240) + 0.3 * y
    centred = x.reshape(60, 4) - x.reshape(60, 4).mean(axis=1, keepdims=True)
    variance = (centred**2).sum() * 2 * 2 / (4 * 3)
    expected = stats.chi2.sf((centred.ravel() @ y) ** 2 / variance, 1)
    assert p_values(Binomial, y, x, given=indicators(np.arange(240) // 4)) == pytest.approx(expected, rel=0.15)


def test_the_tie_factor_gives_the_log_rank_test(rng):
    group = np.arange(400) % 2 == 0
    times = 1.0 * rng.geometric(np.where(group, 0.6, 0.5))
    events = times <= 3
    times = np.minimum(times, 3)
    assert p_values(BreslowCox, events, group, times=times) == pytest.approx(log_rank(times, events, group), rel=0.15)


def test_the_baseline_hazard_is_paid_for_as_in_the_log_rank_test(rng):
    group = np.arange(600) % 2 == 0
    deaths = rng.exponential(np.where(group, 0.7, 1))
    ends = np.where(group, 0.3, 5)
    times = np.minimum(deaths, ends)
    events = deaths < ends
    assert p_values(BreslowCox, events, group, times=times) == pytest.approx(log_rank(times, events, group), rel=0.15)


def test_the_continuity_correction_gives_fishers_exact_test():
    y = np.arange(40) < 20
    x = np.isin(np.arange(40), range(6, 26))
    assert p_values(Binomial, y, x, gap=1) == pytest.approx(stats.fisher_exact([[14, 6], [6, 14]]).pvalue, rel=0.15)


def test_a_quarter_step_keeps_the_level_of_rare_events_and_alleles_with_covariates(rng):
    times = np.arange(1.0, 201)
    found = []
    for _ in range(20):
        carriers = rng.random((1000, 200)) < 0.02
        found.append(p_values(BreslowCox, times <= 10, carriers, given=rng.normal(size=200), gap=1, times=times))
    assert rejected(found) < 0.05


def test_relative_variances_keep_the_level_where_batches_differ_in_spread(rng):
    batches = np.arange(400) % 4
    spreads = np.array([0.5, 1, 1, 3])[batches]
    draws = spreads * rng.normal(size=(10, 301, 400))
    assert rejected([p_values(Family, each[0], each[1:], given=indicators(batches)) for each in draws]) < 0.08


@pytest.mark.parametrize("rows", [4, 5])
def test_ranks_that_agree_perfectly_are_about_as_rare_as_under_permutation(rows):
    y = normal_scores(np.arange(rows))
    assert p_values(Family, y, y)[0] > 0.3 * 2 / math.factorial(rows)


def test_a_mostly_tied_number_and_a_rare_allele_follow_the_hypergeometric_tail():
    y = np.arange(1000) < 50
    carriers = np.isin(np.arange(1000), range(45, 65))
    assert p_values(Family, y, carriers)[0] > 0.3 * stats.hypergeom.sf(4, 1000, 50, 20)


def test_normal_scores_keep_outliers_from_hiding_an_effect(rng):
    x = rng.normal(size=300)
    y = 0.6 * x + rng.standard_cauchy(300)
    assert p_values(Family, y, x)[0] < stats.spearmanr(x, y).pvalue ** 0.5 < 0.01


def test_tied_numbers_are_ranked_before_the_fit(rng):
    """Afterwards, the ranks of the tied rows would be a curve of the covariate."""
    found = []
    for _ in range(10):
        z = rng.normal(size=400)
        y = (rng.random(400) < 0.2) * rng.lognormal(size=400)
        found.append(p_values(Family, y, z**3 + rng.normal(size=(20, 400)), given=z))
    assert rejected(found) < 0.12


# Several columns together


def test_one_sparse_level_does_not_decide_a_joint_test(rng):
    y = np.arange(400) < 12
    labels = rng.permuted(np.tile(np.digitize(np.arange(400), [2, 4, 6, 200]), (2000, 1)), axis=1)
    assert rejected(p_values(Binomial, y, labels[:, None] == np.arange(5)[:, None]), 0.01) < 0.015


def test_a_joint_test_of_a_number_is_the_analysis_of_variance(rng):
    labels = np.arange(24) % 4
    y = normal_scores(rng.normal(size=24) + 2.0 * (labels % 2))
    expected = stats.f_oneway(*(y[labels == each] for each in range(4))).pvalue
    assert 0.7 < p_values(Family, y, (labels == np.arange(4)[:, None])[None])[0] / expected < 2.5


# Clusters and weights


def test_leverage_keeps_the_level_where_clusters_have_covariates(rng):
    clusters = np.arange(120) // 4
    found = []
    for _ in range(20):
        given = rng.lognormal(size=(10, 30))[:, clusters]
        y = rng.normal(size=30)[clusters] + rng.normal(size=120)
        found.append(p_values(Family, y, rng.normal(size=(300, 30))[:, clusters], given=given, clusters=clusters))
    assert rejected(found) < 0.065


def test_leverage_keeps_the_level_where_covariates_vary_within_pairs(rng):
    clusters = np.arange(60) // 2
    found = []
    for _ in range(20):
        draws = (rng.normal(size=(311, 30, 1)) * [-1, 1]).reshape(311, 60)
        found.append(p_values(Family, draws[0], draws[11:], given=draws[1:11], clusters=clusters))
    assert rejected(found) < 0.065


def test_hc3_keeps_the_level_of_the_robust_test_where_a_few_rows_decide(rng):
    design = SamplingDesign(np.ones(40))
    found = []
    for _ in range(600):
        x = rng.lognormal(size=(2, 40))
        product = x.prod(axis=0)
        family = Family(Outcome(product * rng.normal(size=(1, 40)), design.weights))
        null = fit_null_model(family, design, np.vstack([x, x**2, x**3]))
        found.append(robust_p_values(null, product[None, None]))
    assert rejected(found) < 0.05


@pytest.mark.parametrize("family", [Binomial, BreslowCox])
@pytest.mark.parametrize("varies_within", [False, True])
def test_a_rare_variable_and_a_rare_outcome_keep_the_level_in_clusters(rng, family, varies_within):
    clusters = np.arange(300) // 3
    found = []
    for _ in range(10):
        times = rng.exponential(np.exp(rng.normal(size=100))[clusters])
        end = np.quantile(times, 0.06)
        x = rng.random((200, 300)) < 0.05
        x = x if varies_within else x[:, clusters]
        found.append(p_values(family, times < end, x, times=np.minimum(times, end), clusters=clusters))
    assert rejected(found) < 0.06


@pytest.mark.parametrize("is_weighted", [False, True])
def test_cutting_follow_up_into_rows_changes_nothing(rng, is_weighted):
    age = rng.normal(size=300)
    x = rng.random((3, 300)) < np.array([[0.03], [0.12], [0.5]])
    deaths = rng.exponential(np.exp(-0.5 * age - 0.7 * x[1]))
    times = np.minimum(deaths, 0.6)
    events = deaths < 0.6
    weights = rng.lognormal(size=300) ** (0.5 * is_weighted)
    whole = p_values(BreslowCox, events, x, given=age, times=times, weights=weights, clusters=np.arange(300))

    subjects = np.repeat(np.arange(300), rng.integers(1, 12, 300))
    is_last = np.append(np.diff(subjects) > 0, True)
    shares = np.sort(subjects + rng.random(len(subjects))) - subjects
    exits = times[subjects] * np.where(is_last, 1, shares)
    entries = np.roll(np.where(is_last, 0, exits), 1)
    design = {"given": age[subjects], "weights": weights[subjects], "clusters": subjects}
    cut = p_values(BreslowCox, events[subjects] & is_last, x[:, subjects], times=exits, entries=entries, **design)
    assert cut == pytest.approx(whole, rel=1e-3)
    assert cut[1] < 0.03


def test_skewness_brings_the_level_down_where_weights_follow_both_sides(rng):
    found = []
    for _ in range(1200):
        y, shared = rng.normal(size=(2, 1200))
        chances = np.where((y > 0) == (shared > 0), 0.28, 0.05)
        rows = np.flatnonzero(rng.random(1200) < chances)
        x = shared[rows] + 0.5 * rng.normal(size=(5, len(rows)))
        found.append(p_values(Family, y[rows], x, weights=1 / chances[rows]))
    assert rejected(found) < 0.077


def test_no_p_value_is_below_that_of_the_rarest_pattern_of_signs(rng):
    y = np.arange(12) % 2
    x = y * (1 + rng.normal(size=(2000, 12)))
    assert p_values(Binomial, y, x, clusters=np.arange(12) // 2).min() >= 2 / 2**6


def test_pooling_within_clusters_has_the_power_of_a_paired_comparison(rng):
    clusters = np.arange(120) // 2
    x = 3 * rng.normal(size=60)[clusters] + rng.normal(size=120)
    y = 0.7 * x + 10 * rng.normal(size=60)[clusters] + rng.normal(size=120)
    paired = stats.pearsonr(x[::2] - x[1::2], y[::2] - y[1::2]).pvalue
    assert p_values(Family, y, x, clusters=clusters)[0] < paired**0.75 < 0.001
