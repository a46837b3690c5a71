"""A training set's covariates, made part of its design."""

from dataclasses import replace

import numpy as np

from forestry.data.encoding.predictors import Encoding
from forestry.errors import ForestryError, listing
from forestry.responses.linear import fit_linear
from forestry.responses.losses import family_of
from forestry.runtime.kernels import Array
from forestry.study.copies import joined_units
from forestry.study.covariates import covariates_of, learn_terms, makes_sets, with_intercept
from forestry.study.design import Design
from forestry.study.observations import Observations
from forestry.study.roles import FEWEST_CLUSTERS
from forestry.study.terms import Term

_SPARE_ROWS = 3  # beyond the covariates' terms, so that a test has degrees of freedom
_UNEXPLAINED = 1e-4  # a share of the response's loss below which nothing is left but rounding


def adjusted_design(observed: Observations, encoding: Encoding, codes: Array) -> tuple[Design, list[str]]:
    """The design with the covariates' terms and any sets, and notes for the summary."""
    design = observed.design
    names = observed.variables.names
    variables = range(len(observed.names), len(names))
    with_sets = [j for j in variables if makes_sets(encoding, j, len(observed.response))]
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
    columns = {j: encoding.as_grown.column(observed.values, j) for j in variables if j not in with_sets}
    terms = learn_terms(encoding, columns, observed.response.informative_rows)
    design = with_terms(design, terms, observed, encoding, codes)
    _refuse_if_determined(observed, design)
    return design, notes


def with_terms(
    design: Design, terms: tuple[Term, ...], observed: Observations, encoding: Encoding, codes: Array
) -> Design:
    variables = sorted({variable for term in terms for variable in term.variables})
    columns = {j: encoding.as_grown.column(observed.values, j) for j in variables}
    places = codes[variables] if design.sets is None else design.sets[None]
    return replace(design, covariates=covariates_of(terms, columns.__getitem__, places))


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
    columns = with_intercept(design.covariates.values[~design.covariates.is_bend])
    if len(columns) + design.set_count + _SPARE_ROWS > len(response):
        raise ForestryError(f"{len(response):,} rows are too few to adjust for {names}. Adjust for fewer.")
    loss = family_of(response)(response, design.weights)
    left = (
        loss.of_rows(fit_linear(loss, columns) @ columns).sum()
        / loss.of_rows(fit_linear(loss, columns[:1]) @ columns[:1]).sum()
    )
    varies_within_sets = np.abs(design.within_sets(response.as_outputs(design.weights).T)).max() > 1e-9 * np.ptp(
        response.values
    )
    if left < _UNEXPLAINED or not varies_within_sets:
        raise ForestryError(
            f"The covariates {names} determine {response.name}, so nothing is left for a variable to add, and no "
            "analysis can tell their effect from a variable's. Take the one that does so out from after the |."
        )
