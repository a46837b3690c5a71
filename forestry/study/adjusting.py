"""A training set's covariates, made part of its design."""

from dataclasses import replace

import numpy as np

from forestry.data.encoding.encoder import Encoding
from forestry.engine.records import Predictors
from forestry.errors import ForestryError, listing
from forestry.regression.basis import Basis
from forestry.regression.matrices import ModelMatrix, with_intercept
from forestry.regression.solver import fit_glm
from forestry.runtime.kernels import Array
from forestry.study.copies import joined_units
from forestry.study.covariates import Covariates
from forestry.study.design import Design
from forestry.study.observations import Observations
from forestry.study.roles import FEWEST_CLUSTERS
from forestry.study.study import MAX_TERMS
from forestry.study.values import TermColumns

_MOST_LEVELS = 50  # a category with more, or with very small ones, makes sets
_SMALL_SET = 2.5  # rows on average
_SPARE_ROWS = 3  # beyond the covariates' terms, so that a test has degrees of freedom
_UNEXPLAINED = 1e-4  # a share of the response's loss below which nothing is left but rounding


def adjusted_design(observed: Observations, encoding: Encoding, codes: Array) -> tuple[Design, list[str]]:
    """The design with the covariates and any sets, and notes for the summary."""
    design = observed.design
    names = observed.variables.names
    with_sets = _making_sets(observed, encoding)
    notes = []
    if len(with_sets) > 1:
        raise ForestryError(
            f"Only one covariate may have so many levels as {listing([names[j] for j in with_sets])} have. "
            "Keep the one whose levels lie within the others'."
        )
    if with_sets:
        design = _with_sets(design, codes[with_sets[0]], names[with_sets[0]])
        notes.append(
            f"Rows are compared within the {design.set_count:,} levels of {names[with_sets[0]]}, each kept whole as "
            "a cluster. Predictions are for a new level."
        )
    design = with_covariates(design, observed, encoding, codes)
    assert design.covariates is not None
    _refuse_unusable(design.covariates.basis, encoding)
    _refuse_if_determined(observed, design)
    return design, notes


def with_covariates(design: Design, observed: Observations, encoding: Encoding, codes: Array) -> Design:
    every = np.arange(len(observed.names), len(observed.variables.names))
    variables = np.setdiff1d(every, _making_sets(observed, encoding)).astype(int)
    own = codes[variables]
    binned = Predictors(own, encoding.levels[variables], encoding.nominal[variables], (own == 0).any(axis=1))
    basis = Basis(variables, binned, encoding.measured[variables], TermColumns(encoding, observed.values))
    places = own if design.sets is None else design.sets[None]
    return replace(design, covariates=Covariates(basis, places.astype(np.int64)))


def _making_sets(observed: Observations, encoding: Encoding) -> list[int]:
    """The covariates whose levels are too many, or too small, for each to have a coefficient."""
    most = max(FEWEST_CLUSTERS - 1, min(_MOST_LEVELS, len(observed.response) / _SMALL_SET))
    variables = range(len(observed.names), len(observed.variables.names))
    return [j for j in variables if encoding.nominal[j] and encoding.levels[j] > most]


def _refuse_unusable(basis: Basis, encoding: Encoding) -> None:
    for variable in basis.variables.tolist():
        name = encoding.variables.names[variable]
        if encoding.nominal[variable] and encoding.levels[variable] == 0:
            raise ForestryError(f"The covariate {name!r} has another label in nearly every row, so it explains all.")
        if name in encoding.numbers.rankings:
            raise ForestryError(f"The covariate {name!r} holds dates or huge integers. Write as.numeric({name}).")
    if (terms := basis.main_counts.sum()) > MAX_TERMS:
        raise ForestryError(f"The covariates make {terms:,} terms; the limit is {MAX_TERMS}. Adjust for fewer.")


def _with_sets(design: Design, codes: Array, name: str) -> Design:
    if missing := np.count_nonzero(codes == 0):
        raise ForestryError(f"The covariate {name} is missing in {missing:,} rows, which are then matched with none.")
    _, firsts, sets = np.unique(codes, return_index=True, return_inverse=True)
    design = replace(design, sets=sets, clusters=joined_units(design.units, firsts[sets]))
    if design.unit_count < FEWEST_CLUSTERS:
        raise ForestryError(
            f"The levels of {name} cross the clusters, joining them into {design.unit_count}. Drop one."
        )
    return design


def _refuse_if_determined(observed: Observations, design: Design) -> None:
    assert design.covariates is not None
    response = observed.response
    names = listing(observed.covariate_names)
    basis = design.covariates.basis
    columns = with_intercept(basis.columns([term for j in basis.variables.tolist() for term in basis.main_terms(j)]))
    if len(columns) + design.set_count + _SPARE_ROWS > len(response):
        raise ForestryError(f"{len(response):,} rows are too few to adjust for {names}. Adjust for fewer.")
    family = response.family(design.weights)
    link = fit_glm(family, ModelMatrix(columns), tolerance=_UNEXPLAINED**2).link
    left = family.losses(link).sum() / family.losses(family.constant_link()).sum()
    outputs = response.as_outputs(design.weights).T
    varies_within_sets = np.abs(design.within_sets(outputs)).max() > 1e-9 * np.ptp(outputs)
    if left < _UNEXPLAINED or not varies_within_sets:
        raise ForestryError(
            f"The covariates {names} determine {response.name}, so nothing is left for a variable to add, and no "
            "analysis can tell their effect from a variable's. Take the one that does so out from after the |."
        )
