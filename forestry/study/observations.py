"""A formula applied to a frame, before any predictor is encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forestry.data.encoding.categories import learn_categories
from forestry.data.formulas.formula import ROW_NUMBER_NAMES, Variables, declared_columns, resolve
from forestry.data.formulas.level_slopes import with_forced_slopes, with_slopes
from forestry.data.frames import training_frame
from forestry.data.text import check_labels
from forestry.errors import ForestryError, listing, warn
from forestry.responses.kinds import learn_response
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.study.assays import read_assay
from forestry.study.design import Design
from forestry.study.frequencies import Frequencies, read_frequencies, refuse_counts_as_weights, row_names
from forestry.study.roles import read_clusters, read_weights, relative_weights

_FEWEST_ROWS = 4
_MOST_OTHER_COLUMNS = 200
_LARGEST_COPY = 2**26  # bytes, of a polars frame


@dataclass(frozen=True)
class Observations:
    formula: str
    variables: Variables  # the predictors, then any covariates
    covariate_count: int
    used: Array  # for each row, once repeated by its frequency: has it a response, and weight? All below is for those.
    values: pl.DataFrame  # of the variables
    response: Response
    design: Design
    weights_column: str | None
    clusters_column: str | None
    other_columns: pl.DataFrame  # those that may name sites, for `validate`; never saved or pickled
    notes: tuple[str, ...]
    frequencies: Frequencies | None = field(default=None, kw_only=True)
    unthinned: pl.DataFrame | None = field(default=None, kw_only=True)  # some counts, if those in `values` are thinned
    force: Sequence[str] = field(default=(), kw_only=True)  # a rule model's, with `arm:age` spelt out; never saved

    @cached_property
    def names(self) -> list[str]:
        """Of the predictors."""
        return self.variables.names[: len(self.variables.names) - self.covariate_count]

    @property
    def covariate_names(self) -> list[str]:
        return self.variables.names[len(self.names) :]

    @cached_property
    def indexes(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @property
    def frame_rows(self) -> Array:
        """For each row used, its row of the user's frame."""
        return np.flatnonzero(self.used) if self.frequencies is None else self.frequencies.origins[self.used]

    @property
    def frame_height(self) -> int:
        return len(self.used if self.frequencies is None else self.frequencies.counts)

    def on_all_rows(self, results: Array) -> Array:
        """Results for the rows used, placed among all rows of the user's frame. A repeated row has its first's."""
        rows, firsts = np.unique(self.frame_rows, return_index=True)
        placed = np.full((self.frame_height, results.shape[1]), np.nan)
        placed[rows] = results[firsts]
        return placed


def observe(
    text: str,
    data: Any,
    *,
    task: str | None = None,
    positive: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    clusters: Any = None,
    assay: str | None = None,
    force: Sequence[str] = (),
    dot_after_bar: bool = False,
) -> Observations:
    frame = training_frame(data, [*declared_columns(text), *[clusters] * isinstance(clusters, str)])
    reserved = [option for option in (weights, clusters) if isinstance(option, str)]
    labels = []
    if table := read_frequencies(frequencies, frame):
        reserved += [table.column] if table.column else []
        labels = [name for name in row_names(frame) if name not in reserved]
        weights = table.repeated("weights", weights)
        clusters = table.repeated("clusters", clusters)
        frame = frame[table.origins]
    formula = resolve(text, frame, reserved + labels, dot_after_bar)
    if formula.cluster is not None:
        if clusters is not None:
            raise ForestryError("The clusters are given twice. Keep cluster() in the formula, or clusters=.")
        clusters = formula.cluster
    response = learn_response(formula, frame, task, positive)
    notes = list(formula.notes)
    is_plain = weights is None and table is None
    modelled = [] if is_plain else formula.response.joined(formula.predictors).joined(formula.covariates).columns
    if table:
        notes.append(f"The {len(table.counts):,} rows of the table are repeated by their frequencies.")
    if labels := [name for name in labels if name not in modelled]:
        notes.append(f"Taken for names of the table's rows, and left out of '.': {listing(labels)}.")
    if empty := _empty_levels(response):
        warn(f"No row of {response.name} has the level {listing(empty)}, so it is never predicted.")
        # Notes are saved, so they must not name what was filtered out.
        notes.append(f"Levels of {response.name} that have no rows, and are never predicted: {len(empty):,}.")

    used = ~np.isnan(response.values)
    if not used.all():
        notes.append(f"Rows left out for having no {response.name}: {(~used).sum():,}.")
    row_weights = read_weights(weights, frame, used)
    if weights is not None and table is None:
        refuse_counts_as_weights(frame, modelled, weights, row_weights, used)
    if (weightless := used & (row_weights == 0)).any():
        notes.append(f"Rows left out for a weight of 0: {weightless.sum():,}.")
        used &= ~weightless
        if len(np.unique(response.values[used])) < max(2, len(response.labels)):
            raise ForestryError(f"Weights of 0 leave a value of {response.name!r} without rows. Filter those rows out.")
    if used.sum() < _FEWEST_ROWS:
        raise ForestryError(f"Only {used.sum()} rows have a value of {response.name!r}; at least {_FEWEST_ROWS} must.")

    predictors, force = with_forced_slopes(formula.predictors, force, frame, used)
    covariates = with_slopes(formula.covariates, frame, used)
    response = response.take(used)
    roles = {*formula.response.columns, *reserved, *ROW_NUMBER_NAMES, formula.cluster or ""}
    assayed = read_assay(frame, predictors, covariates, roles, response, used, assay)
    variables, values = assayed.variables, assayed.values
    if not used.all():
        _check_dropped_text(values, variables)
        values = values.filter(used)
    elif _may_be_edited(data, values):
        values = values[np.arange(values.height)]
    design = Design(relative_weights(row_weights[used]), read_clusters(clusters, frame, used))
    return Observations(
        formula=text,
        variables=variables,
        covariate_count=len(covariates.names),
        used=used,
        values=values,
        response=response,
        design=design,
        weights_column=weights if isinstance(weights, str) else None,
        clusters_column=clusters if isinstance(clusters, str) else None,
        other_columns=_site_columns(frame, variables, used),
        notes=(*notes, *assayed.notes),
        frequencies=table,
        unthinned=assayed.unthinned,
        force=force,
    )


def _site_columns(frame: pl.DataFrame, predictors: Variables, used: Array) -> pl.DataFrame:
    """Labels and numbers that are no predictors, and repeat too often to be anybody's name."""
    if frame.width - len(predictors.names) <= 1 and not predictors.transforms:
        return pl.DataFrame()
    taken = set(predictors.names)
    others = frame[:, [name for name in frame.columns if name not in taken]]
    kinds = (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Date)
    names = [name for name, dtype in others.schema.items() if dtype.is_integer() or dtype in kinds]
    names += [name for name, dtype in others.schema.items() if dtype.is_float()]
    columns = (others[name].gather(np.flatnonzero(used)) for name in names[:_MOST_OTHER_COLUMNS])
    return pl.DataFrame([column for column in columns if 2 * column.n_unique() <= len(column)])


def _may_be_edited(data: Any, values: pl.DataFrame) -> bool:
    """Columns from NumPy and pandas share memory that the user can write to, so the model takes a copy.

    polars never writes to shared memory, but does not tell if a frame was made from such columns. A small frame is
    copied in case it was, and a large one is trusted.
    """
    return not isinstance(data, pl.DataFrame | pl.LazyFrame) or values.estimated_size() <= _LARGEST_COPY


def _empty_levels(response: Response) -> list[str]:
    dtype = response.class_series.dtype
    if not isinstance(dtype, pl.Enum):
        return []
    return dtype.categories.filter(~dtype.categories.is_in(response.labels)).to_list()


def _check_dropped_text(values: pl.DataFrame, variables: Variables) -> None:
    """An "NA" in a row that is left out has still made text of its whole column."""
    text = np.array([j for j, dtype in enumerate(values.dtypes) if dtype == pl.String], int)
    declared = [variables.declared(name) is not None for name in variables.names]
    check_labels(learn_categories(values, text, []).levels, variables.names, declared)
