"""How well a model predicts: new data or, without any, its held-out training rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from forestry import options
from forestry.analyses.tables import as_table, free_name, score_table
from forestry.data.frames import as_frame
from forestry.errors import ForestryError
from forestry.models.fitted import FittedModel
from forestry.models.forest import FittedForest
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


def assess(model: FittedModel, data: Any) -> Assessment:
    """New data is weighted and clustered by the columns that training was, if it has them."""
    if data is None:
        if np.isnan(model.held_out.predictions).all():
            raise ForestryError("No row was ever out of bag. Grow more trees, or pass new data.")
        return model.held_out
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
    predictions = model.predictor.predict(frame, model.threads)
    return Assessment(truth.take(known), Design(weights[known], clusters), predictions[known])


def checked_threshold(response: Response, threshold: Any) -> float:
    if threshold is None:
        return DEFAULT_THRESHOLD
    if "sensitivity" not in response.metrics:
        raise ForestryError(f"threshold= is for two classes, which {response.name!r} does not have.")
    return float(options.numbers("threshold", [threshold], 0, 1)[0])


def performance(model: FittedModel, data: Any = None, level: float = 0.95, threshold: Any = None) -> pl.DataFrame:
    threshold = checked_threshold(model.training.response, threshold)
    return score_table(scoring.score(assess(model, data), model.training.study, level, threshold))


def confusion(model: FittedModel, data: Any, threshold: Any) -> pl.DataFrame:
    response = model.training.response
    response.require("confusion()", "classification")
    counts = as_table(response.labels, scoring.confusion(assess(model, data), checked_threshold(response, threshold)))
    return counts.insert_column(0, response.class_series.alias(free_name("observed", response.labels)))


def roc(model: FittedModel, data: Any) -> pl.DataFrame:
    return _curves(model, data, "roc()", curves.roc)


def calibration(model: FittedModel, data: Any, level: float) -> pl.DataFrame:
    return _curves(model, data, "calibration()", lambda risks: curves.calibration(risks, level))


def decision_curve(model: FittedModel, data: Any, thresholds: Any) -> pl.DataFrame:
    thresholds = _DECISION_THRESHOLDS if thresholds is None else options.numbers("thresholds", thresholds, 0, 0.9999)
    table = _curves(model, data, "decision_curve()", lambda risks: curves.net_benefit(risks, thresholds))
    return table.select(pl.exclude("class"), "class")


def _curves(
    model: FittedModel, data: Any, call: str, curve: Callable[[curves.Risks], dict[str, Array]]
) -> pl.DataFrame:
    response = model.training.response
    response.require(call, "classification")
    named = zip(response.output_labels, curves.risks_by_output(assess(model, data)), strict=True)
    return pl.concat(pl.DataFrame({"class": label, **curve(risks)}, nan_to_null=True) for label, risks in named)


def performance_by_trees(forest: FittedForest) -> pl.DataFrame:
    trees = forest.ensemble.trees
    counts = np.geomspace(min(5, len(trees.seeds)), len(trees.seeds), _TREE_COUNTS).round().astype(int)
    tables = []
    for count in np.unique(counts).tolist():
        fewer = replace(forest, ensemble=replace(forest.ensemble, trees=trees.part(slice(0, count))))
        table = score_table(scoring.score(fewer.held_out, forest.training.study))
        tables.append(table.select(pl.lit(count).alias("trees"), pl.all()))
    return pl.concat(tables)
