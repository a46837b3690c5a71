"""The test that picks a node's variable."""

import itertools
import json
from pathlib import Path

import numba
import numpy as np
import polars as pl
import pytest
from helpers import KINDS, noise, response_of
from scipy import stats

import forestry
from forestry.engine.chi_square import evidence as chi_square_evidence
from forestry.engine.growing import independence
from forestry.engine.growing.node import new_scores, score_node
from forestry.engine.growing.screening import root_tests
from forestry.engine.growing.tally import new_tally
from forestry.engine.growing.variable_choice import QUADRATIC_ROWS, new_tests
from forestry.engine.records import UNBIASED
from forestry.engine.splits import padded_rows
from forestry.runtime.vectors import largest, spread_half

COIN = json.loads((Path(__file__).parents[1] / "r" / "coin.json").read_text())


@numba.njit(_nrt=False, error_model="numpy")
def _statistic(codes, nominal, target, sample, size, scores, tally, tests):
    node = score_node(target, sample, 0, size, scores, 1, np.inf)
    rows = node.rows
    if not nominal:
        candidates = independence.OrderedCandidates((0, 0, 0, 0), spread_half(size) >= QUADRATIC_ROWS)
        statistics, dfs = independence.ordered_statistics(codes, candidates, True, node, tests.sums)
        return largest(statistics), largest(dfs), 1.0
    statistic, df, kurtosis = independence.nominal_statistic(codes[0], 255, node, tally)
    kurtoses = kurtosis * independence.score_kurtosis(node)
    return statistic, df, independence.dispersion(df, kurtoses, node.groups, len(rows))


def statistic(codes, nominal, y, outputs, weights=None, events=None):
    n = len(y)
    response = response_of(y, outputs * (outputs > 1), events)
    target = response.target(np.array(weights or [1] * n, float))
    scratch = new_scores(n, target, UNBIASED), new_tally(n, 255, outputs), new_tests(1, outputs)
    return _statistic(np.array([codes], np.uint8), nominal, target, padded_rows(response.growing_order), n, *scratch)


@pytest.mark.parametrize("case", COIN["cases"], ids=lambda case: f"{case['variable']}-{case['response']}")
def test_statistic_equals_coin(case):
    variable, response = case["variable"], case["response"]
    weights, outputs = COIN["weights"] if case["weighted"] else None, 4 if response == "many" else 1
    events = COIN["events"] if response == "survival" else None
    found = statistic(COIN["x"][variable], variable == "nominal", COIN["y"][response], outputs, weights, events)
    assert found[:2] == pytest.approx((case["statistic"], case["df"]), rel=1e-8)


@pytest.mark.parametrize("rows", [8, 60])
def test_three_levels_are_tested_as_a_category_at_any_size(rng, rows):
    frame = pl.DataFrame({"y": rng.normal(size=rows), "x": [f"v{i % 3}" for i in range(rows)]})
    recipe = forestry.fit("y ~ x", frame, trees=1)._model.ensemble.recipe
    expected = statistic(recipe.predictors.codes[0], True, frame["y"], 1)[:2]
    assert root_tests(recipe.predictors, recipe.target, recipe.growth, np.arange(rows))[0] == pytest.approx(expected)


def test_small_nodes_use_the_linear_score_alone():
    y = [2, 1, 4, 3, 7, 5, 6, 10, 8, 9]
    assert statistic(range(1, 11), False, y, 1)[:2] == pytest.approx((9 * np.corrcoef(range(10), y)[0, 1] ** 2, 1))


@pytest.mark.parametrize(("y", "outputs"), [([0, 0, 1, 1, 1, 9, 2], 1), ([0, 0, 0, 1, 1, 2, 2], 3)])
def test_dispersion_is_the_exact_permutation_variance(y, outputs):
    codes = [1, 1, 1, 2, 2, 3, 4]
    values = [statistic(order, True, y, outputs)[0] for order in set(itertools.permutations(codes))]
    _, df, dispersion = statistic(codes, True, y, outputs)
    assert (np.mean(values), np.var(values)) == pytest.approx((df, 2 * df * dispersion))


def test_evidence_follows_the_chi_square_tail_and_never_saturates():
    evidence = numba.njit(lambda statistic, df: chi_square_evidence(statistic, df))
    for df, p in itertools.product([1.0, 2.0, 3.0, 19.0, 500.0], [0.8, 0.5, 0.3, 0.05, 1e-8, 1e-200]):
        assert evidence(stats.chi2.isf(p, df), df) == pytest.approx(stats.norm.isf(p), abs=0.05)
    assert evidence(1e6, 2.0) > evidence(1e6, 19.0) > evidence(9e5, 1.0)


@pytest.mark.parametrize(("response", "rows"), [("two", 120), ("many", 120), ("number", 120), ("two", 40)])
def test_on_noise_each_kind_gets_its_share_of_root_splits(rng, response, rows):
    shares = dict.fromkeys(KINDS, 0.0)
    for seed in range(400):
        forest = forestry.fit("y ~ .", noise(rng, rows, response), trees=20, mtry=4, max_depth=1, seed=seed)
        for term, share in forest.importance("splits").iter_rows():
            shares[term] += share / 400
    assert shares == pytest.approx(dict.fromkeys(KINDS, 0.25), rel=0.2)
