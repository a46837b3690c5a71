"""A training set's covariates, made part of its design."""

from dataclasses import replace

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels
from forestry.data.encoding.encoder import Encoding
from forestry.engine.records import Predictors
from forestry.errors import ForestryError, listing
from forestry.regression.basis import Basis
from forestry.regression.matrices import ModelMatrix, with_intercept
from forestry.regression.sampling_design import group_sums
from forestry.regression.solver import fit_glm
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.study.copies import joined_units
from forestry.study.covariates import Covariates
from forestry.study.design import Design
from forestry.study.observations import Observations
from forestry.study.roles import FEWEST_CLUSTERS
from forestry.study.values import TermColumns

MAX_COVARIATE_TERMS = 1_000  # beside the factor with the most levels
_BALANCE_LEVEL = 0.01
_SPARE_ROWS = 3  # beyond the covariates' terms, so that a test has degrees of freedom
_UNEXPLAINED = 1e-4  # a share of the response's loss below which nothing is left but rounding


def adjusted_design(observed: Observations, encoding: Encoding, codes: Array) -> tuple[Design, list[str]]:
    """The design with the covariates and any matched sets, and notes for the summary."""
    design = observed.design
    names = observed.variables.names
    _refuse_unusable(observed, encoding, codes)
    factors = [j for j in range(len(observed.names), len(names)) if encoding.nominal[j]]
    is_declared = observed.response.usual_time is None  # for survival, strata() means baselines of their own
    declared = observed.variables.strata if is_declared else []
    matched = [j for j in factors if names[j] in declared or is_balanced(observed.response, codes[j])]
    notes = []
    if matched:
        finest = max(matched, key=lambda j: encoding.levels[j])
        design = _with_sets(design, codes[finest])
        note = f"Rows are matched within the {design.set_count:,} levels of {names[finest]}, and compared within them."
        notes.append(note + " Predictions are for a new level." * design.keeps_sets_whole)
    design = with_covariates(design, observed, encoding, codes)
    _refuse_if_determined(observed, design)
    assert design.covariates is not None
    if lacking := np.count_nonzero(~design.covariates.are_known):
        notes.append(
            f"Rows that lack a covariate: {lacking:,}. significance() leaves them out. Predictions, importance and "
            "rules use them, and so are only partly adjusted."
        )
    return design, notes


def is_balanced(response: Response, codes: Array) -> bool:
    """Does the response differ between the levels less than chance would make it, as when a study is matched?"""
    from scipy.special import chdtr

    outputs = response.as_outputs(np.ones(len(response))).T
    centred = outputs - outputs.mean(axis=1, keepdims=True)
    levels = np.unique(codes, return_inverse=True)[1]
    between = (group_sums(levels, centred) ** 2 / np.bincount(levels)).sum()
    dimensions = np.linalg.matrix_rank(centred @ centred.T)
    statistic = (len(response) - 1) * dimensions * between / ((centred**2).sum() or 1)
    return bool(chdtr(levels.max() * dimensions, statistic) < _BALANCE_LEVEL)


def _with_sets(design: Design, codes: Array) -> Design:
    """A tree that knew a set's other rows would know what is left for this one, so sets stay whole if enough do."""
    _, firsts, sets = np.unique(codes, return_index=True, return_inverse=True)
    units = joined_units(design.units, np.where(codes > 0, firsts[sets], np.arange(len(codes))))
    return replace(design, sets=sets, clusters=units if units.max() + 1 >= FEWEST_CLUSTERS else design.clusters)


def with_sets_of(frame: pl.DataFrame, design: Design, trained: Observations) -> Design:
    """The design of new rows, which are matched as the training rows were if the frame has the column."""
    if trained.design.sets is None:
        return design
    for variable in range(len(trained.names), len(trained.variables.names)):
        factor = trained.variables.of([variable])
        is_matched = _are_same_partition(_label_codes(trained.values.to_series(variable)), trained.design.sets)
        if is_matched and set(factor.columns) <= set(frame.columns):
            return _with_sets(design, _label_codes(factor.read(frame).to_series()))
    return design


def _label_codes(column: pl.Series) -> Array:
    return as_labels(column).rank("dense").fill_null(0).to_numpy()


def _are_same_partition(first: Array, second: Array) -> bool:
    return np.unique([first, second], axis=1).shape[1] == len(np.unique(first)) == len(np.unique(second))


def with_covariates(design: Design, observed: Observations, encoding: Encoding, codes: Array) -> Design:
    """Tests condition on the factor with the most levels, or on one that is called strata."""
    names = observed.variables.names
    variables = np.arange(len(observed.names), len(names))
    own = codes[variables]
    binned = Predictors(own, encoding.levels[variables], encoding.nominal[variables], (own == 0).any(axis=1))
    basis = Basis(variables, binned, encoding.measured[variables], TermColumns(encoding, observed.values))

    offsets = variables[[names[j] in observed.variables.offsets for j in variables]]
    free = np.setdiff1d(variables, offsets)
    factors = [j for j in free.tolist() if encoding.nominal[j]]
    whole = [j for j in factors if design.keeps_sets_whole and _are_same_groups(codes[j], design.sets)]
    predicting = np.setdiff1d(free, whole).astype(int)
    declared = [j for j in factors if names[j] in observed.variables.strata]
    stratifying = sorted(declared or [j for j in factors if encoding.levels[j] > 2], key=encoding.levels.__getitem__)
    stratifying = stratifying if declared else stratifying[-1:]
    strata = np.unique(codes[stratifying], axis=1, return_inverse=True)[1].ravel() if stratifying else None
    tested = np.setdiff1d(free, stratifying).astype(int)
    covariates = Covariates(basis, offsets, predicting, tested, similar_in=np.array(whole[:1] or free, int))
    return replace(design, strata=strata, covariates=covariates)


def _are_same_groups(codes: Array, sets: Array | None) -> bool:
    return np.array_equal(np.unique(codes, return_inverse=True)[1], sets)  # type: ignore[arg-type]


def _refuse_unusable(observed: Observations, encoding: Encoding, codes: Array) -> None:
    for variable, name in enumerate(observed.covariate_names, start=len(observed.names)):
        if name in encoding.numbers.rankings:
            raise ForestryError(f"The covariate {name!r} holds dates or huge integers. Write as.numeric({name}).")
        if name in observed.variables.offsets and (bad := (~np.isfinite(observed.values[name].to_numpy())).sum()):
            raise ForestryError(f"{name} is missing or infinite in {bad:,} rows. Filter out those without exposure.")
        if encoding.nominal[variable] and encoding.levels[variable] == 0 and observed.values[name].count():
            raise ForestryError(f"The covariate {name!r} has another label in nearly every row, so it explains all.")
        if not codes[variable].any():
            raise ForestryError(f"The covariate {name!r} is missing in every row. Take it from after the |.")


def _refuse_if_determined(observed: Observations, design: Design) -> None:
    covariates = design.covariates
    assert covariates is not None
    names = listing(observed.covariate_names)
    if (terms := covariates.basis.main_counts[covariates.tested].sum()) > MAX_COVARIATE_TERMS:
        raise ForestryError(
            f"Beside the factor with the most levels, the covariates make {terms:,} terms; the limit is "
            f"{MAX_COVARIATE_TERMS:,}. Leave out a factor whose levels each hold whole levels of another."
        )
    rows = np.flatnonzero(covariates.are_known)
    basis = covariates.basis.take(rows)
    design = design.take(rows)
    response = observed.response.take(rows)
    if terms + max(1, design.stratum_count) + _SPARE_ROWS > len(rows):
        having = "" if len(rows) == len(observed.response) else " that have every covariate"
        raise ForestryError(f"{len(rows):,} rows{having} are too few to adjust for {names}. Adjust for fewer.")
    columns = basis.columns([term for j in covariates.tested.tolist() for term in basis.main_terms(j)])
    family = response.family(design.weights)
    link = fit_glm(family, ModelMatrix(with_intercept(columns)), tolerance=_UNEXPLAINED**2).link
    is_explained = family.losses(link).sum() <= _UNEXPLAINED * family.losses(family.constant_link()).sum()
    outputs = response.as_outputs(design.weights).T
    if is_explained or np.abs(design.within_strata(outputs)).max() <= 1e-9 * np.ptp(outputs):
        raise ForestryError(
            f"The covariates {names} determine {response.name}, so nothing is left for a variable to add, and no "
            "analysis can tell their effect from a variable's. Take the one that does so out from after the |."
        )
