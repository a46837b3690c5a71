"""How well a model predicts: new rows as it predicts them, and training rows as held out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from forestry import options
from forestry.analyses import horizons
from forestry.analyses.recognition import NEW, training_rows
from forestry.analyses.tables import as_table, free_name, labelled, score_table
from forestry.data.frames import as_frame
from forestry.errors import ForestryError, warn
from forestry.models.fitted import FittedModel
from forestry.models.forest import FittedForest
from forestry.models.selection import FittedSelection
from forestry.regression.censoring import censoring_weights
from forestry.responses.at_time import at_time, censoring_before
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics import curves
from forestry.statistics import performance as scoring
from forestry.statistics.null_models import affordable
from forestry.statistics.performance import Assessment
from forestry.study.adjusting import with_sets_of
from forestry.study.design import Design
from forestry.study.frequencies import Frequencies, read_frequencies
from forestry.study.roles import read_groups, read_weights, relative_weights
from forestry.study.study import MAX_TERMS, Study
from forestry.study.training import Training
from forestry.study.values import TermColumns
from forestry.terms.linear_predictor import term_values

DEFAULT_THRESHOLD = 0.5
_TREE_COUNTS = 20
DECISION_THRESHOLDS = np.arange(1, 100) / 100

Assessable = FittedModel | FittedSelection
Curve = Callable[[curves.Risks], dict[str, Array]]


class Sample(NamedTuple):
    """The rows of a frame that a model is scored on."""

    frame: pl.DataFrame
    places: Array  # in the frame; all below is for those rows
    truth: Response
    design: Design
    seen: Array  # the training row that each is, or NEW


def read_samples(models: Sequence[Assessable], data: Any) -> Sequence[Sample | None]:
    """One for each model, all in one order; or without data, None."""
    if data is None:
        return [None] * len(models)
    frame = as_frame(data)
    samples = [_read_sample(model.training, frame) for model in models]
    counts = [np.count_nonzero(sample.seen != NEW) for sample in samples]
    for model in compress(models, counts):
        if isinstance(model, FittedForest):
            model.refuse_if_selected("A figure for training rows")
    if any(counts):
        warn(
            f"{max(counts):,} of these {len(samples[0].seen):,} rows were used in training, so they are scored as held "
            "out. Leave data out to score the training rows, or pass only new ones."
        )
    if any(count < len(samples[0].seen) for count in counts):
        return samples
    order = np.argsort(samples[0].seen, kind="stable")
    return [_as_trained(sample, model.training, order) for sample, model in zip(samples, models, strict=True)]


def read_sample(model: Assessable, data: Any) -> Sample | None:
    return read_samples([model], data)[0]


def _read_sample(training: Training, frame: pl.DataFrame) -> Sample:
    """It is repeated, weighted and clustered by the columns that training was, if the frame has them."""
    table = _frequencies(training, frame)
    given = frame
    frame = given if table is None else given[table.origins]
    truth = training.response.read(frame)
    known = ~np.isnan(truth.values)
    if not known.any():
        raise ForestryError(f"No row has a value of {truth.name!r} to score against.")
    weights = read_weights(training.weights_column if training.weights_column in frame.columns else None, frame, known)
    known &= weights > 0
    is_clustered = training.clusters_column in frame.columns
    clusters = read_groups("clusters", training.clusters_column, frame, known) if is_clustered else None
    truth = truth.take(known)
    seen = training_rows(training, frame, known, truth, weights[known])
    places = np.flatnonzero(known) if table is None else table.origins[known]
    design = with_sets_of(frame.filter(known), Design(weights[known], clusters), training)
    return Sample(given, places, truth, design, seen)


def _frequencies(training: Training, frame: pl.DataFrame) -> Frequencies | None:
    if training.frequencies is None:
        return None
    column = training.frequencies.column
    if column is None:
        warn("Each of these rows counts once. To score a table, fit with frequencies= as the name of its column.")
    return read_frequencies(column if column in frame.columns else None, frame)


def _as_trained(sample: Sample, training: Training, order: Array) -> Sample:
    """Training rows alone keep their design, but for what the frame's own columns say."""
    seen = sample.seen[order]
    design = training.design.take(seen)
    own = sample.design.take(order)
    if training.weights_column in sample.frame.columns and not np.allclose(
        relative_weights(own.weights), design.weights
    ):
        design = replace(design, weights=own.weights)
    if own.is_clustered and len(seen) != len(training.response):  # a twin may have come from another cluster
        design = replace(design, clusters=own.clusters)
    return Sample(sample.frame, sample.places[order], sample.truth.take(order), design, seen)


def assess(model: Assessable, sample: Sample | None, time: float | None = None) -> Assessment:
    """With a time, the predictions are each cause's incidence by then."""
    if sample is None:
        if np.isnan(model.held_out.predictions).all():
            raise ForestryError("No row was ever out of bag. Grow more trees, or pass new data.")
        return model.held_out if time is None else model.held_out_at(time)
    if time is None:
        predictions = model.predictor.predict(sample.frame, model.threads)
    else:
        predictions = model.incidence(model.predictor.read(sample.frame), np.array([time]))[:, :, 0]
    return with_held_out(sample, predictions, lambda: assess(model, None, time))


def incidence_of(model: Assessable, sample: Sample | None, times: Array) -> Array:
    """(rows, causes, times), with any training rows held out."""
    if sample is None:
        return model.incidence(None, times)
    incidence = model.incidence(model.predictor.read(sample.frame), times)[sample.places]
    if (is_seen := sample.seen != NEW).any():
        incidence[is_seen] = model.incidence(None, times)[sample.seen[is_seen]]
    return incidence


def with_held_out(sample: Sample, predictions: Array, held_out: Callable[[], Assessment]) -> Assessment:
    """`predictions` are for the whole frame. Those of training rows give way to their held-out ones."""
    predictions = predictions[sample.places]
    is_seen = sample.seen != NEW
    if not is_seen.any():
        return Assessment(sample.truth, sample.design, predictions)
    if is_seen.all() and np.bincount(sample.seen).max() == 1:
        return held_out().take(sample.seen)._replace(design=sample.design)
    predictions[is_seen] = held_out().predictions[sample.seen[is_seen]]
    return Assessment(sample.truth, sample.design, predictions, folds=np.zeros(len(predictions), int))


def checked_threshold(response: Response, threshold: Any) -> float:
    if threshold is None:
        return DEFAULT_THRESHOLD
    if "sensitivity" not in response.metrics:
        raise ForestryError(f"threshold= is for two classes, which {response.name!r} does not have.")
    return float(options.numbers("threshold", [threshold], 0, 1)[0])


def assess_at(model: Assessable, sample: Sample | None, time: float) -> list[Assessment]:
    """For each cause: who had had such an event by the time, beside the predicted chance of that."""
    return outcomes_by([assess(model, sample, time)], main_terms(model, sample), time)[0]


def outcomes_by(assessments: Sequence[Assessment], terms: Array, time: float) -> list[list[Assessment]]:
    """`assess_at` for several predictions of the same rows. They share one model of censoring, on them and `terms`."""
    for assessment in assessments:
        horizons.check_scorable(assessment.predicted(), time)
    risks = np.hstack([assessment.predictions for assessment in assessments])
    risks = np.where(np.isnan(risks), np.nanmean(risks, axis=0), risks)
    truth = assessments[0].truth
    with one_blas_thread():
        censoring = censoring_weights(censoring_before(truth, assessments[0].design.weights, time), [terms, risks.T])
    truths = [at_time(truth, time, output, censoring) for output in range(truth.outputs)]
    return [[each.of_output(truth, output) for output, truth in enumerate(truths)] for each in assessments]


def main_terms(model: Assessable, sample: Sample | None) -> Array:
    """(terms, rows): of the variables that the model uses or, if those are too many, of its covariates."""
    if isinstance(model, FittedSelection):
        rows = len(model.training.response if sample is None else sample.truth)
        return np.empty((0, rows)) if model.forest is None else main_terms(model.forest, sample)
    study = model.training.study
    basis = study.basis
    used = np.intersect1d(model.predictor.used, basis.variables)
    variables = affordable(used, np.intersect1d(used, study.covariates), basis.main_counts, MAX_TERMS)
    terms = [term for variable in variables.tolist() for term in basis.main_terms(variable)]
    if sample is None:
        return term_values(terms, study.values, len(study))
    columns = TermColumns(model.predictor.encoding, model.predictor.used_encoding.read(sample.frame))
    return term_values(terms, columns, sample.frame.height)[:, sample.places]


def performance(
    model: Assessable, data: Any = None, level: float = 0.95, threshold: Any = None, times: Any = None
) -> pl.DataFrame:
    study = model.training.study
    threshold = checked_threshold(study.response, threshold)
    times = [] if times is None else horizons.checked_times(study.response, "times", times)
    sample = read_sample(model, data)
    assessment = assess(model, sample)
    tables = [score_table(scoring.score(assessment, study, level, threshold))]
    causes = study.response.by_cause()
    for (cause, training), part in zip(causes.items(), each_cause(assessment), strict=True):
        table = score_table(scoring.score(part, replace(study, response=training), level))
        tables.append(labelled(table, cause=cause))
    tables += [scores_at(assess_at(model, sample, time), study, time, level) for time in times]
    return pl.concat(tables, how="diagonal_relaxed")


def each_cause(assessment: Assessment) -> list[Assessment]:
    """With competing risks, that of each cause's hazard."""
    return [assessment.of_output(truth, output) for output, truth in enumerate(assessment.truth.by_cause().values())]


def scores_at(parts: Sequence[Assessment], study: Study, time: float, level: float) -> pl.DataFrame:
    """The scores of what `assess_at` gives, for a model that was fitted to `study`."""
    tables = []
    for output, (part, cause) in enumerate(zip(parts, cause_labels(study.response), strict=True)):
        table = score_table(scoring.score(part, replace(study, response=at_time(study.response, time, output)), level))
        tables.append(labelled(table, time=time, cause=cause))
    return pl.concat(tables)


def cause_labels(response: Response) -> Sequence[str | None]:
    """Without competing risks, there is one cause, which has no name."""
    return list(response.by_cause()) or [None]


def confusion(model: Assessable, data: Any, threshold: Any) -> pl.DataFrame:
    response = model.training.response
    response.require("confusion()", "classification")
    assessment = assess(model, read_sample(model, data))
    counts = as_table(response.labels, scoring.confusion(assessment, checked_threshold(response, threshold)))
    return counts.insert_column(0, response.class_series.alias(free_name("observed", response.labels)))


def roc(model: Assessable, data: Any, time: Any) -> pl.DataFrame:
    return _curves(model, data, time, "roc()", curves.roc)


def calibration(model: Assessable, data: Any, time: Any, level: float) -> pl.DataFrame:
    return _curves(model, data, time, "calibration()", lambda risks: curves.calibration(risks, level))


def decision_curve(model: Assessable, data: Any, time: Any, thresholds: Any) -> pl.DataFrame:
    thresholds = DECISION_THRESHOLDS if thresholds is None else options.numbers("thresholds", thresholds, 0, 0.9999)
    table = _curves(model, data, time, "decision_curve()", lambda risks: curves.net_benefit(risks, thresholds))
    return table.select(pl.exclude("class"), "class")


def _curves(model: Assessable, data: Any, time: Any, call: str, curve: Curve) -> pl.DataFrame:
    response = model.training.response
    response.require(call, "classification", "survival")
    time = horizons.chosen_time(response, time)
    sample = read_sample(model, data)
    assessments = [assess(model, sample)] if time is None else assess_at(model, sample, time)
    return labelled(pl.concat(curve_table(assessment, curve) for assessment in assessments), time=time)


def curve_table(assessment: Assessment, curve: Curve) -> pl.DataFrame:
    """The curve of each `class` that is predicted."""
    return pl.concat(
        pl.DataFrame({"class": label, **curve(risks)}, nan_to_null=True)
        for label, risks in zip(assessment.truth.output_labels, curves.risks_by_output(assessment), strict=True)
    )


def performance_by_trees(forest: FittedForest) -> pl.DataFrame:
    trees = forest.ensemble.trees
    counts = np.geomspace(min(5, len(trees.seeds)), len(trees.seeds), _TREE_COUNTS).round().astype(int)
    tables = []
    for count in np.unique(counts).tolist():
        fewer = forest.with_trees(trees.part(slice(0, count)))
        table = score_table(scoring.score(fewer.held_out, forest.training.study))
        tables.append(table.select(pl.lit(count).alias("trees"), pl.all()))
    return pl.concat(tables)
