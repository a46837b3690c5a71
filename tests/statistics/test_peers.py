"""Agreement with stored results from R (tests/r/peers.R)."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import concordance, lasso_path, response_of, value

import forestry
from forestry.regression.cox import BreslowCox
from forestry.regression.families import Multinomial
from forestry.statistics.importance.permutation import permutation_importance
from forestry.statistics.rules.candidates import Candidates, Slopes
from forestry.statistics.rules.lasso import Lasso

R = json.loads((Path(__file__).parents[1] / "r" / "peers.json").read_text())
DATA, NAMES = pl.DataFrame(R["data"], strict=False), ["a", "b", "flag", "noise", "proxy"]
SURVIVAL = response_of(DATA["time"], events=DATA["status"])
EVEN = np.ones(len(DATA))


def grow(response, **options):
    return forestry.fit(
        f"{response} ~ {' + '.join(NAMES)}", DATA, **{"trees": 4000, "mtry": 2, "min_leaf": 5} | options
    )


def like_ranger(response, **options):
    return grow(
        response,
        **({"split": "gini", "votes": True, "min_leaf": 1} if response == "class" else {"split": "variance"}),
        **options,
    )


def assert_close(tables, expected, tolerance):
    """As a share of the largest score."""
    found = np.mean([[value(table, name) for name in NAMES] for table in tables], axis=0)
    assert found == pytest.approx(expected, abs=tolerance * max(expected))


@pytest.mark.parametrize("response", ["number", "class"])
def test_ranger(response):
    forest, expected = like_ranger(response), R["ranger"][response]
    assert_close([forest.importance()], expected["permutation"], 0.07)
    assert_close([forest.importance("impurity")], expected["impurity"], 0.05)
    assert_close(
        [like_ranger(response, seed=seed).importance(scaled=True) for seed in range(4)], expected["scaled"], 0.06
    )
    by_row = forest.importance(by="row").to_numpy().mean(axis=1) * 0.368  # ranger divides by all trees
    assert np.corrcoef(by_row, expected["by_row"])[0, 1] > 0.98
    assert by_row.std() == pytest.approx(np.std(expected["by_row"]), rel=0.05)
    corrected = [like_ranger(response, trees=500, seed=seed).importance("corrected_impurity") for seed in range(20)]
    assert_close(corrected, expected["corrected_impurity"], 0.08)
    halves = [like_ranger(response, trees=500, seed=seed, replace=False, sample_share=0.632) for seed in range(20)]
    assert_close([forest.importance("holdout") for forest in halves], expected["holdout"], 0.1)


def with_rangers_leaves(ensemble):
    """Each leaf's Nelson-Aalen curve, summed over the training times."""
    times, visits = SURVIVAL.values, ensemble.visits(ensemble.trees, in_bag=True)
    keys = visits.leaves * 1e6 + times[visits.rows]
    ordered = np.sort(keys)
    at_risk = np.searchsorted(ordered, (visits.leaves + 1) * 1e6) - np.searchsorted(ordered, keys)
    later = (times >= times[:, None]).sum(axis=1)
    return ensemble.with_leaves(np.bincount(visits.leaves, (later * SURVIVAL.events)[visits.rows] / at_risk)[:, None])


def test_ranger_on_survival():
    forest, expected = grow("Surv(time, status)", split="logrank", min_leaf=1, trees=20_000), R["ranger"]["survival"]
    alike = with_rangers_leaves(forest._model.ensemble)
    importance = permutation_importance(alike)["importance"]
    assert importance == pytest.approx(expected["permutation"], abs=0.15 * max(expected["permutation"]))
    assert concordance(SURVIVAL, alike.out_of_bag, EVEN) == pytest.approx(expected["c_index"], abs=0.015)


@pytest.mark.parametrize("measure", ["permutation", "routing", "conditional"])
def test_party(measure):
    assert_close([grow("number", min_leaf=8, sample_share=0.632).importance(measure)], R["party"][measure], 0.12)


def test_the_c_index_equals_that_of_survival():
    risks = (DATA["a"] + 0.6 * DATA["b"] + DATA["flag"]).round().to_numpy()
    assert concordance(SURVIVAL, risks[:, None], EVEN) == pytest.approx(R["c_index"], abs=1e-6)


def glmnet_fits(loss):
    """Each fit at glmnet's strengths, with its link."""
    x = DATA[NAMES].to_numpy().T
    slopes = Slopes([], np.array(x - x.mean(axis=1, keepdims=True), np.float32, order="C"), np.ones(5))
    candidates = Candidates([], np.zeros((26, 0), np.uint8), slopes, EVEN > 0, x.mean(axis=1), np.ones(5))
    lasso = Lasso(candidates, loss, 1e-16, checks=20)
    strongest = lasso.scores(lasso.first_fit, lasso.columns(lasso.first_fit.terms)).max()
    return [
        (fit, fit.link(lasso.columns(fit.terms))) for _, fit in lasso_path(lasso, R["glmnet"]["lambda"] / strongest)
    ]


def test_the_cox_path_equals_glmnet():
    for (fit, _), expected in zip(glmnet_fits(BreslowCox(SURVIVAL.outcome(EVEN))), R["glmnet"]["cox"], strict=True):
        assert np.bincount(fit.terms[1:], fit.coefficients[1:], 5) == pytest.approx(expected, abs=1e-4)


def test_the_multinomial_path_equals_glmnet():
    loss = Multinomial(response_of(DATA["many"], classes=3).outcome(EVEN))
    for (_, link), expected in zip(glmnet_fits(loss), R["glmnet"]["multinomial"], strict=True):
        assert loss.mean(link) == pytest.approx(loss.mean(np.array(expected)), abs=1e-4)
