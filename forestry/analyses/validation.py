"""Validation by refitting: in folds, or leaving one site out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from forestry import options
from forestry.analyses import horizons, performance
from forestry.analyses.tables import labelled, score_table
from forestry.errors import ForestryError
from forestry.models.fitted import FittedModel
from forestry.responses.at_time import AtTime
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import run_refits
from forestry.statistics.performance import Assessment, score
from forestry.statistics.resampling import fold_splits, pooled, pooled_incidence
from forestry.study.roles import read_groups, row_option
from forestry.study.study import Study
from forestry.study.training import Training

FOLDS = 10
MAX_SITES = 1_000
_FEWEST_ROWS = 4  # to fit on


class Sites(NamedTuple):
    folds: Array  # each used row's site, numbered from 0
    names: pl.Series  # of each number, in the column's own type


class Scoring(NamedTuple):
    """What a validation is to report."""

    level: float = 0.95
    threshold: float = performance.DEFAULT_THRESHOLD
    times: tuple[float, ...] = ()
    site_names: pl.Series | None = None  # if each site has rows of its own


def checked_scoring(
    training: Training, sites: Sites | None, each: Any, level: Any, threshold: Any, times: Any
) -> Scoring:
    if options.flag("each", each) and sites is None:
        raise ForestryError("each=True gives the figures of each site, so it needs by=, the column of sites.")
    return Scoring(
        options.share("level", level),
        performance.checked_threshold(training.response, threshold),
        () if times is None else tuple(horizons.checked_times(training.response, "times", times)),
        sites.names if each and sites is not None else None,
    )


def validate(model: FittedModel, sites: Sites | None, scoring: Scoring) -> pl.DataFrame:
    study = model.training.study
    splits = fold_splits(study.folds(FOLDS, model.seed) if sites is None else sites.folds)

    def in_fold(split: tuple[Array, Array]) -> FittedModel:
        return replace(model, training=model.training.for_fold(split[0]))

    predictions = list(run_refits(lambda s: in_fold(s).refit_predictions(*s), splits, model.threads, "Validating"))

    def incidence(times: Array) -> Array:
        curves = run_refits(lambda s: in_fold(s).refit_incidence(*s, times), splits, model.threads, "Validating")
        return pooled_incidence(splits, curves)

    return validation_table(model, pooled(study, [tested for _, tested in splits], predictions), incidence, scoring)


class _Refitted(NamedTuple):
    """Some rows, as predicted by fits to other rows."""

    assessment: Assessment
    risks: Array  # (rows, causes, times)
    terms: Array  # (terms, rows), for the model of censoring

    def of_site(self, rows: Array) -> "_Refitted":
        """No row of a site helped to predict another, so they are scored as new data are."""
        return _Refitted(self.assessment.take(rows)._replace(folds=None), self.risks[rows], self.terms[:, rows])


def validation_table(
    model: performance.Assessable, assessment: Assessment, incidence: Callable[[Array], Array], scoring: Scoring
) -> pl.DataFrame:
    """`assessment` is of the training rows in their folds, and `incidence` gives their curves by the same fits."""
    study = model.training.study
    assert assessment.folds is not None
    splits = fold_splits(assessment.folds)
    refitted = _Refitted(assessment, np.empty((len(study), 0, 0)), np.empty((0, len(study))))
    if scoring.times:
        _check_times(assessment, splits, scoring.times)
        refitted = _Refitted(assessment, incidence(np.array(scoring.times)), performance.main_terms(model, None))
    table = _scores(refitted, study, scoring)
    if scoring.site_names is None:
        return table
    names = scoring.site_names
    tables = [table.with_columns(site=pl.lit(None, names.dtype), rows=len(study))]
    for site in names.arg_sort():
        others, rows = splits[site]
        table = _scores(refitted.of_site(rows), study.take(others), scoring)
        tables.append(table.with_columns(site=names.gather([site] * len(table)), rows=len(rows)))
    return pl.concat(tables, how="diagonal_relaxed")


def _check_times(assessment: Assessment, splits: list[tuple[Array, Array]], times: tuple[float, ...]) -> None:
    for time in times:
        horizons.check_scorable(assessment, time)
    reach = min(assessment.truth.values[fitted].max() for fitted, _ in splits)
    if max(times) > reach:
        raise ForestryError(
            f"Without one of the sites or folds, follow-up ends at {reach:,g}, so its risk by time {max(times):,g} "
            "cannot be predicted. Choose an earlier time."
        )


def _scores(refitted: _Refitted, fitted_to: Study, scoring: Scoring) -> pl.DataFrame:
    assessment = refitted.assessment
    tables = [score_table(score(assessment, fitted_to, scoring.level, scoring.threshold))]
    for place, time in enumerate(scoring.times):
        if horizons.summary_times(assessment, time):
            at_time = assessment._replace(predictions=refitted.risks[:, :, place])
            (parts,) = performance.outcomes_by([at_time], refitted.terms, time)
            tables.append(performance.scores_at(parts, fitted_to, time, scoring.level))
        else:  # a site with no event by then, or with nobody followed so long
            unknown = pl.DataFrame({"metric": list(AtTime.metrics)})
            tables += [
                labelled(unknown, time=time, cause=cause) for cause in performance.cause_labels(assessment.truth)
            ]
    return pl.concat(tables, how="diagonal_relaxed")


def read_sites(training: Training, by: Any) -> Sites | None:
    if by is None:
        return None
    if isinstance(by, str):
        holders = [frame for frame in (training.values, training.other_columns) if by in frame.columns]
        if not holders:
            raise ForestryError(
                f"by={by!r} names no column of sites that the model holds: a file or pickle keeps only "
                "predictors. Pass the column itself, as in by=data['site']."
            )
        column = row_option("by", by, holders[0])
    else:
        by = by if training.frequencies is None else training.frequencies.repeated("by", by)
        column = row_option("by", by, pl.DataFrame({"used": training.used})).filter(training.used)
    sites = read_groups("by", "by", column.to_frame(), np.ones(len(column), bool))
    sizes = np.bincount(sites)
    if not 2 <= len(sizes) <= min(MAX_SITES, len(sites) / 2) or len(sites) - sizes.max() < _FEWEST_ROWS:
        raise ForestryError(
            f"by has {len(sizes):,} sites in {len(sites):,} rows. It needs 2 to {MAX_SITES:,}, of several rows."
        )
    if not training.design.unit_strata(sites).any():
        raise ForestryError("Some cluster lies in several of the sites in by=, so leaving one out would leak it.")
    return Sites(sites, column.gather(np.unique(sites, return_index=True)[1]))
