"""How well a model predicts: new data or, without any, its held-out training rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from forestry import options
from forestry.analyses import horizons
from forestry.analyses.tables import as_table, free_name, score_table
from forestry.data.frames import as_frame
from forestry.errors import ForestryError
from forestry.models.fitted import FittedModel
from forestry.models.forest import FittedForest
from forestry.responses.at_time import at_time
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.statistics import curves
from forestry.statistics import performance as scoring
from forestry.statistics.performance import Assessment
from forestry.study.design import Design
from forestry.study.roles import read_groups, read_weights

DEFAULT_THRESHOLD = 0.5
_TREE_COUNTS = 20
_DECISION_THRESHOLDS = np.arange(1, 100) / 100


def assess(model: FittedModel, data: Any, time: float | None = None) -> Assessment:
    """New data is weighted and clustered by the columns that training was, if it has them.

    With a time, the predictions are each cause's incidence by then.
    """
    if data is None:
        if np.isnan(model.held_out.predictions).all():
            raise ForestryError("No row was ever out of bag. Grow more trees, or pass new data.")
        return model.held_out if time is None else model.held_out_at(time)
    frame = as_frame(data)
    truth = model.predictor.response.read(frame)
    known = ~np.isnan(truth.values)
    if not known.any():
        raise ForestryError(f"No row has a value of {truth.name!r} to score against.")
    training = model.training
    weights = read_weights(training.weights_column if training.weights_column in frame.columns else None, frame, known)
    known &= weights > 0
    is_clustered = training.clusters_column in frame.columns
    clusters = read_groups("clusters", training.clusters_column, frame, known) if is_clustered else None
    if time is None:
        predictions = model.predictor.predict(frame, model.threads)
    else:
        predictions = model.incidence(model.predictor.read(frame), np.array([time]))[:, :, 0]
    return Assessment(truth.take(known), Design(weights[known], clusters), predictions[known])


def checked_threshold(response: Response, threshold: Any) -> float:
    if threshold is None:
        return DEFAULT_THRESHOLD
    if "sensitivity" not in response.metrics:
        raise ForestryError(f"threshold= is for two classes, which {response.name!r} does not have.")
    return float(options.numbers("threshold", [threshold], 0, 1)[0])


def assess_at(model: FittedModel, data: Any, time: float) -> list[Assessment]:
    """For each cause: who had had such an event by the time, beside the predicted chance of that."""
    assessment = assess(model, data, time)
    horizons.check_scorable(assessment.predicted(), time)
    outputs = range(assessment.truth.outputs)
    return [assessment.of_output(at_time(assessment.truth, time, output), output) for output in outputs]


def performance(
    model: FittedModel, data: Any = None, level: float = 0.95, threshold: Any = None, times: Any = None
) -> pl.DataFrame:
    study = model.training.study
    threshold = checked_threshold(study.response, threshold)
    times = [] if times is None else horizons.checked_times(study.response, "times", times)
    assessment = assess(model, data)
    tables = [score_table(scoring.score(assessment, study, level, threshold))]

    def add_scores(part: Assessment, training: Response, **labels: Any) -> None:
        table = score_table(scoring.score(part, replace(study, response=training), level))
        tables.append(table.with_columns(pl.lit(label).alias(name) for name, label in labels.items()))

    causes = study.response.by_cause()
    for output, (cause, truth) in enumerate(assessment.truth.by_cause().items()):
        add_scores(assessment.of_output(truth, output), causes[cause], cause=cause)
    for time in times:
        for output, part in enumerate(assess_at(model, data, time)):
            labels = {"cause": list(causes)[output]} if causes else {}
            add_scores(part, at_time(study.response, time, output), time=time, **labels)
    return pl.concat(tables, how="diagonal_relaxed")


def confusion(model: FittedModel, data: Any, threshold: Any) -> pl.DataFrame:
    response = model.training.response
    response.require("confusion()", "classification")
    counts = as_table(response.labels, scoring.confusion(assess(model, data), checked_threshold(response, threshold)))
    return counts.insert_column(0, response.class_series.alias(free_name("observed", response.labels)))


def roc(model: FittedModel, data: Any, time: Any) -> pl.DataFrame:
    return _curves(model, data, time, "roc()", curves.roc)


def calibration(model: FittedModel, data: Any, time: Any, level: float) -> pl.DataFrame:
    return _curves(model, data, time, "calibration()", lambda risks: curves.calibration(risks, level))


def decision_curve(model: FittedModel, data: Any, time: Any, thresholds: Any) -> pl.DataFrame:
    thresholds = _DECISION_THRESHOLDS if thresholds is None else options.numbers("thresholds", thresholds, 0, 0.9999)
    table = _curves(model, data, time, "decision_curve()", lambda risks: curves.net_benefit(risks, thresholds))
    return table.select(pl.exclude("class"), "class")


def _curves(
    model: FittedModel, data: Any, time: Any, call: str, curve: Callable[[curves.Risks], dict[str, Array]]
) -> pl.DataFrame:
    response = model.training.response
    response.require(call, "classification", "survival")
    time = horizons.chosen_time(response, time)
    table = pl.concat(
        pl.DataFrame({"class": label, **curve(risks)}, nan_to_null=True)
        for assessment in ([assess(model, data)] if time is None else assess_at(model, data, time))
        for label, risks in zip(assessment.truth.output_labels, curves.risks_by_output(assessment), strict=True)
    )
    return table if time is None else table.with_columns(time=time)


def performance_by_trees(forest: FittedForest) -> pl.DataFrame:
    trees = forest.ensemble.trees
    counts = np.geomspace(min(5, len(trees.seeds)), len(trees.seeds), _TREE_COUNTS).round().astype(int)
    tables = []
    for count in np.unique(counts).tolist():
        fewer = replace(forest, ensemble=replace(forest.ensemble, trees=trees.part(slice(0, count))))
        table = score_table(scoring.score(fewer.held_out, forest.training.study))
        tables.append(table.select(pl.lit(count).alias("trees"), pl.all()))
    return pl.concat(tables)
