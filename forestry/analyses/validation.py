"""Validation by refitting: in folds, or leaving one site out. And the comparison of two models."""

from typing import Any

import numpy as np
import polars as pl

from forestry.analyses.horizons import checked_times
from forestry.analyses.performance import assess_alike_at, read_samples
from forestry.analyses.tables import score_table
from forestry.errors import ForestryError, listing
from forestry.models.fitted import FittedModel
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import run_refits
from forestry.statistics.performance import Assessment, Difference, differences, score
from forestry.statistics.resampling import fold_splits, pooled
from forestry.study.design import Design
from forestry.study.roles import read_groups
from forestry.study.training import Training

FOLDS = 10
MAX_SITES = 1_000
_FEWEST_ROWS = 4  # to fit on
_SHARED_CHECKED = 20  # predictors that two models share, by which their rows are told apart


def validate(model: FittedModel, folds: Array, level: float, threshold: float) -> pl.DataFrame:
    study = model.training.study
    splits = fold_splits(folds)
    predictions = list(run_refits(lambda split: model.refit_predictions(*split), splits, model.threads, "Validating"))
    assessment = pooled(study, [tested for _, tested in splits], predictions)
    return score_table(score(assessment, study, level, threshold))


def site_folds(training: Training, by: Any) -> Array:
    """Each used row's site."""
    if isinstance(by, str):
        holders = [frame for frame in (training.values, training.other_columns) if by in frame.columns]
        if not holders:
            raise ForestryError(
                f"by={by!r} names no column of sites that the model holds: a file or pickle keeps only "
                "predictors. Pass the column itself, as in by=data['site']."
            )
        sites = read_groups("by", by, holders[0], np.ones(holders[0].height, bool))
    else:
        by = by if training.frequencies is None else training.frequencies.repeated("by", by)
        sites = read_groups("by", by, pl.DataFrame({"used": training.used}), training.used)
    sizes = np.bincount(sites)
    if not 2 <= len(sizes) <= min(MAX_SITES, len(sites) / 2) or len(sites) - sizes.max() < _FEWEST_ROWS:
        raise ForestryError(
            f"by has {len(sizes):,} sites in {len(sites):,} rows. It needs 2 to {MAX_SITES:,}, of several rows."
        )
    if not training.design.unit_strata(sites).any():
        raise ForestryError("Some cluster lies in several of the sites in by=, so leaving one out would leak it.")
    return sites


def check_comparable(first: Training, second: Training, same_rows: bool) -> None:
    """Two models must have one response and, unless new data is given, the same training rows."""
    one, other = first.response, second.response
    if (type(one), one.name, one.labels) != (type(other), other.name, other.labels):
        described = [f"{response.name} ({', '.join(response.labels) or response.task})" for response in (one, other)]
        raise ForestryError(f"The models are of different responses: {listing(described)}. Fit both to one.")
    if not same_rows:
        return
    shared = [name for name in first.names if name in second.indexes][:_SHARED_CHECKED]
    if not (
        len(one) == len(other)
        and np.array_equal(one.as_outputs(first.design.weights), other.as_outputs(first.design.weights))
        and first.values[:, shared].equals(second.values[:, shared])
    ):
        raise ForestryError(
            f"The models were fitted to different rows ({len(one):,} and {len(other):,}), or to rows in another order. "
            "Fit both to one frame, or pass new data."
        )
    _check_same_design(first.design, second.design)


def _check_same_design(first: Design, second: Design) -> None:
    if len(first.weights) != len(second.weights) or not np.allclose(first.weights, second.weights):
        raise ForestryError("The models have different weights. Fit both with the same.")
    if not np.array_equal(first.units, second.units):
        raise ForestryError("The models have different clusters. Fit both with the same clusters=.")


def comparison(first: Assessment, second: Assessment, level: float) -> pl.DataFrame:
    _check_same_design(first.design, second.design)
    response = first.truth
    metrics = {name: response.metrics[name] for name in response.compared_metrics}
    return pl.DataFrame(differences(first, second, metrics, level), Difference._fields, orient="row").fill_nan(None)


def comparison_at(first: FittedModel, second: FittedModel, data: Any, time: Any, level: float) -> pl.DataFrame:
    (time,) = checked_times(first.training.response, "time", [time])
    samples = read_samples([first, second], data)
    of_first, of_second = assess_alike_at([first, second], samples, time)
    pairs = zip(of_first, of_second, strict=True)
    tables = [comparison(*pair, level).with_columns(time=time) for pair in pairs]
    for output, cause in enumerate(first.training.response.by_cause()):
        tables[output] = tables[output].with_columns(cause=pl.lit(cause))
    return pl.concat(tables)
