"""The lasso, the search for subsets and the restating of terms, against slow or outside versions."""

import itertools

import numpy as np
import polars as pl
import pytest
from glum import GeneralizedLinearRegressor
from helpers import lasso_path, response_of

import forestry
from forestry.regression.names import FAMILIES
from forestry.statistics.rules.catalogue import Catalogue
from forestry.statistics.rules.disjoint import disjoint
from forestry.statistics.rules.lasso import Lasso
from forestry.statistics.rules.subsets import best_subsets
from forestry.terms.linear_predictor import RuleModel, term_reader, term_values
from forestry.terms.rules import Levels, Range, Rule
from forestry.terms.slopes import linear_terms

SHARES = np.geomspace(0.9, 0.05, 5)


def lasso_problem(rng, family):
    """A lasso on 160 of 203 rows, and its candidates' columns there."""
    x = rng.normal(size=(3, 203))
    problem = forestry.rulefit("y ~ .", pl.DataFrame(x.T).with_columns(y=x[0]), candidates=1)._model.problem
    rules = [Rule((Range(j, -np.inf, cut, False),)) for j in range(3) for cut in (-0.5, 0.0, 0.7)]
    training = rng.permutation(203) < 160
    candidates = Catalogue(problem, np.arange(203)).candidates(
        [*rules, rules[1].narrowed(*rules[4].conditions)], training
    )
    score = (x[0] + 2 * (x[2] > 0) + rng.normal(size=203))[training]
    y = {"binomial": 1.0 * (score > 1), "poisson": 1.0 * rng.poisson(np.exp(score / 2))}.get(family, score)
    loss = FAMILIES[family](response_of(y).outcome(rng.uniform(0.5, 2, 160)))
    loss.adapt(loss.intercepts()[:, None])
    values = term_values(candidates.terms, problem.columns, 203)[:, training].T
    return Lasso(candidates, loss, 1e-16, checks=20), (values - candidates.means) * candidates.scales


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_the_lasso_path_equals_glum(rng, family):
    lasso, matrix = lasso_problem(rng, family)
    for penalty, fit in lasso_path(lasso, SHARES):
        options = {"alpha": penalty, "l1_ratio": 1, "P1": lasso.candidates.penalties, "gradient_tol": 1e-9}
        oracle = GeneralizedLinearRegressor(family=family, **options).fit(
            matrix, lasso.family.y[0], lasso.family.weights
        )
        assert fit.link(lasso.columns(fit.terms))[0] == pytest.approx(oracle.linear_predictor(matrix), abs=1e-4)


def test_the_huber_path_meets_the_conditions_for_a_minimum(rng):
    lasso, matrix = lasso_problem(rng, "huber")
    for penalty, fit in lasso_path(lasso, SHARES):
        errors = np.clip(lasso.family.y - lasso.mean(fit), -lasso.family.threshold, lasso.family.threshold)[0]
        scores = errors * lasso.family.weights @ matrix / 160 / lasso.candidates.penalties
        assert np.abs(scores).max() < penalty * 1.001
        assert scores[fit.terms[1:]] == pytest.approx(penalty * np.sign(fit.coefficients[1:]), rel=1e-3)


def test_a_subset_is_least_squares_and_no_swap_improves_it(rng):
    x = rng.normal(size=(40, 9)) + rng.normal(size=(40, 1))
    longer = rng.normal(size=9)
    costs = rng.uniform(0, 3, 9)

    def projection(columns):
        coefficients, (squares,), *_ = np.linalg.lstsq(x[:, columns], x @ longer)
        return coefficients, squares + costs[columns].sum()

    sizes = [1, 2, 4, 6]
    subsets = list(best_subsets(x.T @ x, x.T @ x @ longer, np.arange(9) == 0, costs, np.zeros((9, 9), bool)))
    subsets = [subsets[size] for size in sizes]
    for size, (kept, coefficients) in zip(sizes, subsets, strict=True):
        inside = np.flatnonzero(kept).tolist()
        expected, objective = projection(inside)
        assert inside[0] == 0 and len(inside) == size + 1
        assert coefficients[kept] == pytest.approx(expected, abs=1e-5)
        for leaving, entering in itertools.product(inside[1:], np.flatnonzero(~kept)):
            assert projection([entering, *(set(inside) - {leaving})])[1] > objective - 1e-5


@pytest.mark.parametrize("seed", range(10))
def test_restated_terms_are_disjoint_and_predict_alike(seed):
    rng = np.random.default_rng(seed)
    columns = [np.where(rng.random(200) < 0.1, np.nan, rng.normal(size=200)), rng.integers(0, 7, 200)].__getitem__
    slopes = linear_terms(0, columns(0))
    terms = [slopes[place] for place in rng.choice(len(slopes), 3, replace=False)]
    for size in (1, 2, 4):
        terms.append(Rule((Levels(1, frozenset((rng.permutation(6)[:size] + 1).tolist()), 6, size == 2),)))
    model = RuleModel(np.ones(1), terms, np.zeros(6, int), rng.normal(size=6))
    restated = disjoint(model, columns)
    assert restated.link(term_reader(columns), 200) == pytest.approx(model.link(term_reader(columns), 200))
    limits = sorted((term.lower, term.upper) for term in restated.terms if not isinstance(term, Rule))
    assert all(first[1] <= second[0] for first, second in itertools.pairwise(limits))
    rules = [term for term in restated.terms if isinstance(term, Rule)]
    assert term_values(rules, columns, 200).sum(axis=0).max() == 1
