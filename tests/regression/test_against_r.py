"""Each family against stored results from R (tests/r/regression.R)."""

import json
from pathlib import Path

import numpy as np
import pytest

from forestry.regression.coefficients import estimate_coefficients
from forestry.regression.cox import Cox
from forestry.regression.families import Binomial, Family, Multinomial, Outcome, Poisson
from forestry.regression.matrices import ChosenColumns, Factor, FactorMatrix, ModelMatrix
from forestry.regression.ordinal import CumulativeLogit
from forestry.regression.penalised import choose_penalties, fit_penalised
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.sandwich import coefficient_variances, information
from forestry.regression.solver import fit_glm

R = json.loads((Path(__file__).parents[1] / "r" / "regression.json").read_text())
DATA = {name: np.array(values) for name, values in R["data"].items()}
ONES = np.ones(240)
SLOPES = np.array([DATA["x"], DATA["z"], DATA["flag"]])
MATRIX = ChosenColumns(np.vstack([ONES, SLOPES]), np.zeros(4, int), 1)
GRADES = DATA["grade"] == np.arange(4)[:, None]
FAMILIES = {
    "normal": (Family, DATA["number"]),
    "binomial": (Binomial, DATA["two"]),
    "poisson": (Poisson, DATA["count"]),
    "ordinal": (CumulativeLogit, GRADES),
    "multinomial": (Multinomial, GRADES),
    "cox": (Cox, DATA["status"]),
}


def family_of(name, weights=ONES, offset=DATA["exposure"]):
    kind, y = FAMILIES[name]
    survival = (DATA["time"], DATA["entry"], DATA["site"]) if kind is Cox else ()
    return kind(Outcome(np.atleast_2d(y).astype(float), 1.0 * weights, offset, *survival))


def estimates_of(name, weights):
    design = SamplingDesign(weights / weights.mean())
    if name == "multinomial":
        return estimate_coefficients(
            family_of(name, weights, None), design, np.tile(SLOPES, (3, 1)), np.repeat([1, 2, 3], 3)
        )
    return estimate_coefficients(family_of(name, weights), design, SLOPES, np.zeros(3, int))


@pytest.mark.parametrize("name", FAMILIES)
def test_coefficients_agree_to_six_figures(name):
    found = estimates_of(name, DATA["w"])
    assert found.values == pytest.approx(R["unpenalised"][name]["weighted"], rel=1e-6)
    assert not (found.is_infinite | found.is_aliased).any()


def test_thresholds_are_those_of_polr():
    family = family_of("ordinal", DATA["w"])
    coefficients, link = fit_glm(family, MATRIX)
    expected = R["unpenalised"]["ordinal"]["thresholds"]
    assert family.thresholds(link) - coefficients[0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", ["normal", "binomial", "poisson"])
def test_variances_are_those_of_glm_and_sandwich(name):
    expected = R["unpenalised"][name]
    family = family_of(name, DATA["w"])
    by_rows = coefficient_variances(family, MATRIX, fit_glm(family, MATRIX).link, SamplingDesign(family.weights))
    assert by_rows.jackknife[1:] == pytest.approx(expected["hc3"], rel=1e-6)

    family = family_of(name)
    link = fit_glm(family, MATRIX).link
    by_sites = coefficient_variances(family, MATRIX, link, SamplingDesign(ONES, DATA["site"]))
    assert by_sites.jackknife[1:] == pytest.approx(expected["cr3"], rel=1e-6)
    overdispersion = family.assumed_dispersion(family.mean(link), 4 * (name == "poisson")) if family.ratio else 1
    assert by_sites.model_based[1:] / overdispersion == pytest.approx(expected["model_based"], rel=1e-6)


@pytest.mark.parametrize("name", ["ordinal", "cox"])
def test_a_profiled_baseline_leaves_the_information_and_scores_of_r(name):
    family = family_of(name, offset=DATA["exposure"] * (name == "cox"))
    link = fit_glm(family, MATRIX).link
    inverse = np.linalg.inv(information(family, MATRIX, link))[1:]
    influences = inverse @ family.scores(MATRIX.columns, link, MATRIX.outputs)
    assert np.diag(inverse[:, 1:]) == pytest.approx(R["unpenalised"][name]["model_based"], rel=1e-4)
    assert (influences**2).sum(axis=1) == pytest.approx(R["unpenalised"][name]["hc0"], rel=1e-4)


def test_the_information_of_many_classes_is_that_of_multinom():
    family = family_of("multinomial", offset=None)
    matrix = ChosenColumns(np.tile(MATRIX.columns, (3, 1)), np.repeat([1, 2, 3], 4), 4)
    link = fit_glm(family, matrix, np.zeros(12)).link
    variances = np.diag(np.linalg.inv(information(family, matrix, link))).reshape(3, 4)[:, 1:]
    assert variances.ravel() == pytest.approx(R["unpenalised"]["multinomial"]["model_based"], rel=1e-5)
    jackknife = coefficient_variances(family, matrix, link, SamplingDesign(ONES)).jackknife.reshape(3, 4)[:, 1:]
    assert jackknife == pytest.approx(variances, rel=0.4)


def test_a_row_that_is_fitted_exactly_leaves_the_other_variances_alone():
    family = family_of("binomial")
    lone = ChosenColumns(np.vstack([MATRIX.columns, np.arange(240) == 0]), np.zeros(5, int), 1)
    plain, beside = (
        coefficient_variances(family, matrix, fit_glm(family, matrix).link, SamplingDesign(ONES)).jackknife
        for matrix in (MATRIX, lone)
    )
    assert beside[1:4] == pytest.approx(plain[1:], rel=0.1) and beside[4] < 100


def penalised_problem(name):
    family = family_of(name, offset=None)
    if name == "cox":
        family = Cox(Outcome(family.y, ONES, times=DATA["exact"]))
    ramps = np.clip((DATA["z"] - np.arange(-2, 2, 0.5)[:, None]) / 0.5, 0, 1)
    matrix = FactorMatrix(np.vstack([ONES, SLOPES, ramps]), [Factor(DATA["site"], 12)])
    return family, matrix, np.repeat([-1, 0, 1, 2], [1, 3, 8, 12])


@pytest.mark.parametrize("name", FAMILIES)
def test_penalised_fits_are_near_mgcvs(name):
    """Beyond the normal family, mgcv also allows for how the working weights change with the penalties."""
    family, matrix, groups = penalised_problem(name)
    link = matrix.link(fit_penalised(family, matrix, groups, choose_penalties(family, matrix, groups), by_glum=True))
    found = family.prediction(link).ravel() if name == "multinomial" else link[0] - link.mean()
    expected = np.array(R["reml"][name])
    gap = np.sqrt(np.mean((found - expected) ** 2)) / expected.std()
    assert gap < {"normal": 1e-4, "multinomial": 0.07}.get(name, 0.04)


@pytest.mark.parametrize("name", ["normal", "binomial", "poisson"])
def test_glum_on_sparse_factors_agrees_with_newton_on_dense_ones(name):
    _, matrix, groups = penalised_problem(name)
    family = family_of(name, DATA["w"])
    chosen = choose_penalties(family, matrix, groups)
    dense = ModelMatrix(np.vstack([matrix.columns, DATA["site"] == np.arange(12)[:, None]]))
    by_glum = fit_penalised(family, matrix, groups, chosen, by_glum=True)
    assert by_glum == pytest.approx(fit_penalised(family, dense, groups, chosen), abs=1e-6)
