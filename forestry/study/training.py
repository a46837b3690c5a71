"""Observations with their predictors encoded: everything that a model is fitted from."""

import warnings
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from forestry.data.encoding.bins import MAX_BINS
from forestry.data.encoding.encoder import Encoding, learn_encoding
from forestry.data.encoding.ordered import as_floats
from forestry.data.encoding.surprises import is_empty
from forestry.engine.records import Predictors
from forestry.errors import ForestryError, ForestryWarning, listing
from forestry.runtime.kernels import Array
from forestry.study import copies, row_labels
from forestry.study.adjusting import adjusted_design, with_covariates
from forestry.study.covariate_model import CovariateFits
from forestry.study.observations import Observations
from forestry.study.roles import FEWEST_CLUSTERS
from forestry.study.study import Study
from forestry.study.values import TermColumns

_FEWEST_VALUES = 30  # of a measurement; fewer may be doses or ages
_DISTINCT_SHARE = 0.8
_EXACT_COLUMNS = 16  # rows that are equal in so many measurements, and in the bins of all others, are equal


@dataclass(frozen=True)
class Training(Observations):
    encoding: Encoding
    predictors: Predictors
    varying: Array  # the variables on offer: neither constant nor mere labels of the rows
    covariate_fits: CovariateFits | None = None  # those of a loaded forest

    @cached_property
    def study(self) -> Study:
        values = TermColumns(self.encoding, self.values, self.predictors.codes)
        measured = self.encoding.measured[: len(self.names)]
        products = self.variables.of(list(range(len(self.names)))).products if self.variables.transforms else {}
        parts = self.predictors, self.response, self.design
        return Study(*parts, values, measured, products, self.varying, self.covariate_fits)

    def take(self, rows: Array) -> "Training":
        """These ascending rows, encoded as they were, to fit a model again."""
        used = np.zeros_like(self.used)
        used[np.flatnonzero(self.used)[rows]] = True
        return replace(
            self,
            used=used,
            values=self.values[rows],
            response=self.response.take(rows),
            design=self.design.take(rows),
            other_columns=self.other_columns.clear(),
            predictors=self.predictors.take(rows),
            covariate_fits=None,
        )

    def for_fold(self, rows: Array) -> "Training":
        """All rows, with any counts normalised by what only these rows teach."""
        table = self.variables.counts
        values = self.values if table is None else table.renormalised(self.values, rows)
        if values is self.values:
            return self
        with warnings.catch_warnings(action="ignore", category=ForestryWarning):  # all were given for the whole
            return replace(replay(replace(self, values=values), self.encoding, 1), varying=self.varying)


def encode(observed: Observations, threads: int) -> Training:
    training = _learn(observed, threads)
    if len(training.varying) == 0:
        names = listing(observed.names)
        raise ForestryError(f"No predictor can be used: {names} are each constant, missing or an identifier.")
    labels = row_labels.find_row_labels(training.values, training.encoding, training.predictors.incomplete)
    originals = _originals(training, np.setdiff1d(training.varying, labels, assume_unique=True))
    has_copies = bool((originals != np.arange(len(originals))).any())
    if has_copies:
        training = _with_copies_joined(training, originals)
    # A column in which even copies differ is no measurement.
    suspects = labels if has_copies else row_labels.counters(training.values, labels)
    unused, notes = row_labels.set_aside(training, suspects, training.varying)
    varying = np.setdiff1d(training.varying, unused, assume_unique=True).astype(np.uint32)
    return replace(training, varying=varying, notes=(*training.notes, *notes, *_notes_on_empty(training)))


def _notes_on_empty(training: Training) -> list[str]:
    suspects = np.setdiff1d(np.flatnonzero(training.predictors.incomplete), training.varying).tolist()
    empty = [training.names[j] for j in suspects if is_empty(training.values.to_series(j))]
    return [f"Never used, being missing in every fitted row: {listing(empty)}."] if empty else []


def replay(observed: Observations, encoding: Encoding, threads: int) -> Training:
    codes = encoding.as_grown.encode(observed.values, threads)
    if observed.covariate_count:
        observed = replace(observed, design=with_covariates(observed.design, observed, encoding, codes))
    return _with_codes(observed, encoding, codes)


def with_variables(training: Training, variables: Array, threads: int) -> Training:
    """The same observations of only these variables and the covariates, so that new data needs no others."""
    kept = training.variables.of([*variables.tolist(), *range(len(training.names), len(training.variables.names))])
    with warnings.catch_warnings(action="ignore", category=ForestryWarning):  # all were given for the whole
        return _learn(replace(training, variables=kept, values=training.values[:, kept.names]), threads)


def _learn(observed: Observations, threads: int) -> Training:
    encoding, codes, notes = learn_encoding(observed.variables, observed.values, threads)
    if observed.covariate_count:
        design, design_notes = adjusted_design(observed, encoding, codes)
        observed = replace(observed, design=design)
        notes += design_notes
    return replace(_with_codes(observed, encoding, codes), notes=tuple(dict.fromkeys([*observed.notes, *notes])))


def _with_codes(observed: Observations, encoding: Encoding, codes: Array) -> Training:
    count = len(observed.names)
    codes = codes[:count]
    lowest = codes.min(axis=1)
    varying = np.flatnonzero(lowest < codes.max(axis=1)).astype(np.uint32)
    predictors = Predictors(codes, encoding.levels[:count], encoding.nominal[:count], incomplete=lowest == 0)
    inherited = {field.name: getattr(observed, field.name) for field in fields(Observations)}
    return Training(**inherited, encoding=encoding, predictors=predictors, varying=varying)


def _originals(training: Training, variables: Array) -> Array:
    """For each row, the first that it is a copy of in these variables and the response, or else itself."""
    codes = training.predictors.codes
    if _are_counted(training) or len(variables) == 0 or not copies.may_have_copies(codes, variables):
        return np.arange(codes.shape[1])
    amounts = np.setdiff1d(variables, training.encoding.labelled)
    finest = amounts[np.argsort(-training.encoding.levels[amounts], kind="stable")[:_EXACT_COLUMNS]]
    floats = as_floats(
        training.values[:, [training.names[j] for j in finest.tolist()]], training.encoding.numbers.rankings
    )
    exact = copies.exact_columns(floats, codes[finest])
    (response,) = copies.exact_columns(training.response.values[None])
    return copies.find_copies(codes[np.setdiff1d(variables, finest)], exact, response, training.design.units)


def _are_counted(training: Training) -> bool:
    """Are like rows different people? Not if two measurements each differ in nearly every row of their table."""
    table = training.frequencies
    if table is None or table.counts.max() == 1:
        return False
    enough = max(_FEWEST_VALUES, _DISTINCT_SHARE * min(int(np.count_nonzero(table.counts)), MAX_BINS))
    return int(np.count_nonzero(training.predictors.levels[~training.predictors.nominal] >= enough)) < 2


def _with_copies_joined(training: Training, originals: Array) -> Training:
    copied = originals[originals != np.arange(len(originals))]
    note = f"Rows that are copies of another: {len(copied):,}, of {len(np.unique(copied)):,} originals."
    design = replace(training.design, clusters=copies.joined_units(training.design.units, originals))
    if design.unit_count < FEWEST_CLUSTERS:
        raise ForestryError(f"{note} They join the clusters into {design.unit_count}. Remove them with unique().")
    return replace(training, design=design, notes=(*training.notes, f"{note} A row and its copies are one cluster."))
