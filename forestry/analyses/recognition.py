"""Finding the training rows in a frame that is to be scored, and telling them from new rows that only tie with them."""

from contextlib import suppress

import numpy as np
import polars as pl

from forestry.data.counts.depth import CountTable
from forestry.data.dtypes import as_labels, conformed
from forestry.errors import ForestryError
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.study.training import Training

NEW = -1

_MOST_VARIABLES = 100  # the finest; rows that agree in so many are twins
_FALSE_ALARMS = 1e-3
_RARE_TIES = 0.01  # odds below which a second tie with one row is taken for a copy of it


def training_rows(training: Training, frame: pl.DataFrame, known: Array, truth: Response, weights: Array) -> Array:
    """For each `known` row of the frame, the training row that it is, or NEW. `truth` and `weights` are of those."""
    old_columns, new_columns = _shared_variables(training, frame)
    old = _as_table([*old_columns, *_outcomes(training.response)])
    new = _as_table([*(column.filter(known) for column in new_columns), *_outcomes(truth)])
    old_keys, new_keys = _keys(old), _keys(new)
    order = np.lexsort((training.design.weights, old_keys))
    firsts = np.searchsorted(old_keys[order], new_keys)
    twins = np.searchsorted(old_keys[order], new_keys, "right") - firsts
    if not twins.any():
        return np.full(len(new_keys), NEW)

    turns = _turns(new_keys, weights)
    is_seen = turns < twins  # each training row at most once
    if not (is_seen.all() and len(new_keys) == len(old_keys)):
        keys, holders = _holders(old_keys, training.design.units)
        is_lone = np.isin(new_keys, keys[holders == 1])
        # Rows that the fit joined as copies may have tied by chance.
        sizes = holders if training.clusters_column else np.unique(old_keys, return_counts=True)[1]
        odds = np.sum(sizes == 2) + _caution(old, training.design.units), np.sum(holders == 1) / 2
        if _chance_of_ties(new_keys[is_lone], new_keys[twins == 0], odds) > _FALSE_ALARMS:
            return np.full(len(new_keys), NEW)
        # A resample repeats rows.
        is_seen |= twins.all() | (is_lone & (odds[0] < _RARE_TIES * odds[1]))
    rows = np.full(len(new_keys), NEW)
    rows[is_seen] = order[firsts[is_seen] + turns[is_seen] % twins[is_seen]]
    return rows


def _shared_variables(training: Training, frame: pl.DataFrame) -> tuple[list[pl.Series], list[pl.Series]]:
    """The variables in training and in the frame, as one type. Row counters are left out: new rows count anew."""
    variables = training.variables
    if variables.counts is not None:
        return _shared_counts(training, variables.counts, frame)
    offered = np.append(training.varying, np.arange(len(training.names), len(variables.names)))
    present = {*frame.columns, *variables.transforms}
    finest_first = offered[np.argsort(-training.encoding.levels[offered], kind="stable")].tolist()
    old_columns, new_columns = [], []
    for variable in [j for j in finest_first if variables.names[j] in present][:_MOST_VARIABLES]:
        old = training.values.to_series(variable)
        with suppress(ForestryError):  # a variable that the model does not use need not be readable
            new = (
                variables.of([variable]).read(frame).to_series()
                if old.name in variables.transforms
                else frame[old.name]
            )
            is_single = pl.Float32 in (old.dtype, new.dtype)
            new_columns.append(_comparable(conformed(new, old.dtype), is_single))
            old_columns.append(_comparable(old, is_single))
    return old_columns, new_columns


def _shared_counts(
    training: Training, table: CountTable, frame: pl.DataFrame
) -> tuple[list[pl.Series], list[pl.Series]]:
    """Normalised counts tell samples apart without any other column."""
    old = training.unthinned
    if old is None:
        counted = np.flatnonzero([name in table.members for name in training.variables.names])
        finest = counted[np.argsort(-training.encoding.levels[counted], kind="stable")[:_MOST_VARIABLES]]
        old = training.values[:, finest.tolist()]
    names = [name for name in old.columns if name in frame.columns]
    if not set(table.reference) <= set(frame.columns):  # as for a rule model that uses no count
        names = []
    new = table.normalised(frame, names) if names else pl.DataFrame()
    return [_comparable(old[name], True) for name in names], [_comparable(column, True) for column in new]


def _comparable(column: pl.Series, is_single: bool) -> pl.Series:
    if column.dtype.is_numeric():
        return column.cast(pl.Float32 if is_single else pl.Float64).fill_null(np.nan)
    return column if column.dtype.is_temporal() else as_labels(column)


def _outcomes(response: Response) -> list[pl.Series]:
    """The values and, for survival, the status and the time at risk."""
    return [pl.Series(response.values), pl.Series(response.fold_strata), pl.Series(response.follow_up)]


def _as_table(columns: list[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(place): column for place, column in enumerate(columns)})


def _keys(table: pl.DataFrame) -> Array:
    return table.hash_rows().to_numpy()


def _turns(keys: Array, weights: Array) -> Array:
    """Each row's place among those with its key, by weight and then in order."""
    order = np.lexsort((weights, keys))
    turns = np.empty(len(keys), int)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return turns


def _holders(keys: Array, units: Array) -> tuple[Array, Array]:
    """The distinct keys, and how many units have each."""
    return np.unique(pl.DataFrame({"key": keys, "unit": units}).unique()["key"].to_numpy(), return_counts=True)


def _caution(old: pl.DataFrame, units: Array) -> float:
    """Pairs to add to those seen: one, or far less if each third of the columns is enough to tell the rows apart."""
    columns = old[:, :-2]  # the response's value stands for all of it
    if columns.width < 3:
        return 1.0
    thirds = [_holders(_keys(columns[:, start::3]), units)[1] for start in range(3)]
    return max(1 - np.sum(third == 1) / (third.sum() + 2) for third in thirds) ** 3


def _chance_of_ties(lone: Array, unmatched: Array, odds: tuple[float, float]) -> float:
    """The probability that new rows would tie with `lone` training rows so often, beside those that match none.

    The `odds` of that are as the training pairs to half the lone rows (Good and Turing). Ties with a pattern that
    several units share say nothing, since new rows may all be of a common kind.
    """
    if len(lone) == 0:
        return 1.0
    from scipy.stats import betabinom

    misses = len(np.unique(unmatched))
    # Rows may come in clumps, so repeated ties count only as far as the unmatched rows are distinct.
    ties = max(len(np.unique(lone)), len(lone) * misses // max(1, len(unmatched)))
    return float(betabinom.sf(ties - 1, ties + misses, *odds))
