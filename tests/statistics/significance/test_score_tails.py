"""The score test's tails, against permutation and exact laws."""

from itertools import product

import numpy as np
import pytest
from helpers import response_of
from scipy import stats

from forestry.regression.null_model import fit_null_model
from forestry.regression.rank_scores import normal_scores
from forestry.regression.saddlepoints import quadratic_tails, two_sided_tails
from forestry.regression.score_test import score_test
from forestry.study.design import Design


def p_value(response, columns, gap=0.0, clusters=None):
    rows = len(response)
    null = fit_null_model(response.family(np.ones(rows)), Design(np.ones(rows), clusters), np.empty((0, rows)))
    return score_test(null, np.atleast_2d(columns)[None].astype(float), np.array([gap])).p_values[0]


@pytest.mark.parametrize("classes", [0, 2])
def test_permutation_gives_the_same_tail(rng, classes):
    y = rng.exponential(size=50) if classes == 0 else 1.0 * (np.arange(50) < 15)
    scores = normal_scores(y) - normal_scores(y).mean()
    shuffled = rng.permuted(np.tile(scores, (100_000, 1)), axis=1)
    noise = rng.normal(size=50)
    noise -= scores * (noise @ scores) / (scores @ scores)
    for correlation in (0.25, 0.35, 0.45):
        x = normal_scores(correlation * scores / scores.std() + np.sqrt(1 - correlation**2) * noise / noise.std())
        by_permutation = (np.abs(shuffled @ x) >= abs(scores @ x)).mean()
        assert 0.8 < p_value(response_of(y, classes), x) / by_permutation < 1.6


@pytest.mark.parametrize("carrying_cases", [6, 9, 14, 20])
def test_a_rare_allele_and_a_rare_outcome_follow_the_hypergeometric_law(carrying_cases):
    rows = np.arange(2000)
    is_carrier = (rows >= 100 - carrying_cases) & (rows < 140 - carrying_cases)
    exact = stats.hypergeom.sf(carrying_cases - 1, 2000, 100, 40)
    found = p_value(response_of(rows < 100, classes=2), is_carrier, gap=1.0)
    assert 0.9 * exact < found < exact**0.9


def test_pairs_follow_every_pattern_of_signs(rng):
    signs = np.array(list(product([-1, 1], repeat=15)))
    noise = rng.normal(size=15)
    for shift in (0.6, 0.9, 1.2, 9):
        differences = noise - noise.mean() + shift
        exact = (np.abs(signs @ differences) >= differences.sum() - 1e-9).mean()
        x = np.column_stack([-differences, differences]).ravel()
        found = p_value(response_of(np.arange(30) % 2, classes=2), x, clusters=np.arange(30) // 2)
        assert 0.75 < found / exact < 1.5


def test_levels_follow_permutation(rng):
    levels = np.arange(60) % 4 == np.arange(4)[:, None]
    y = rng.normal(size=60)
    y += levels[0] * 1.1 - (levels @ y / 15) @ levels
    shuffled = rng.permuted(np.tile(normal_scores(y), (50_000, 1)), axis=1)
    by_permutation = (((shuffled @ levels.T) ** 2).sum(axis=1) >= ((levels @ normal_scores(y)) ** 2).sum()).mean()
    assert 0.7 < p_value(response_of(y), levels) / by_permutation < 1.6


@pytest.mark.parametrize("distance", [40, 100, 200])
def test_saddlepoints_stay_right_far_into_the_tail(distance):
    (binomial,) = two_sided_tails(np.ones((1, 1000)), np.full(1000, 0.5), np.array([distance - 0.5]), is_poisson=False)
    assert binomial == pytest.approx(2 * stats.binom.sf(499 + distance, 1000, 0.5), rel=0.05, abs=0)
    (chi_square,) = quadratic_tails(np.ones((1, 5)), np.ones(5), np.array([float(distance)]))
    assert chi_square == pytest.approx(stats.chi2.sf(distance, 5), rel=0.1, abs=0)
