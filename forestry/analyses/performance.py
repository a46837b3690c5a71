"""How well a model predicts: new data or, without any, its held-out training rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from forestry.analyses.tables import as_table, free_name, score_table
from forestry.data.frames import as_frame
from forestry.errors import ForestryError
from forestry.models.fitted import FittedModel
from forestry.models.forest import FittedForest
from forestry.statistics import curves
from forestry.statistics import performance as scoring
from forestry.statistics.performance import Assessment
from forestry.study.design import Design
from forestry.study.roles import read_weights

_TREE_COUNTS = 20


def assess(model: FittedModel, data: Any) -> Assessment:
    if data is None:
        if np.isnan(model.held_out.predictions).all():
            raise ForestryError("No row was ever out of bag. Grow more trees, or pass new data.")
        return model.held_out
    frame = as_frame(data)
    truth = model.predictor.response.read(frame)
    known = ~np.isnan(truth.values)
    if not known.any():
        raise ForestryError(f"No row has a value of {truth.name!r} to score against.")
    column = model.training.weights_column
    weights = read_weights(column if column in frame.columns else None, frame, known)
    return Assessment(truth, Design(weights), model.predictor.predict(frame, model.threads)).take(known)


def performance(model: FittedModel, data: Any = None) -> pl.DataFrame:
    return score_table(scoring.score(assess(model, data), model.training.study))


def confusion(model: FittedModel, data: Any) -> pl.DataFrame:
    response = model.training.response
    response.require("confusion()", "classification")
    counts = as_table(response.labels, scoring.confusion(assess(model, data)))
    return counts.insert_column(0, response.class_series.alias(free_name("observed", response.labels)))


def class_curves(model: FittedModel, curve: curves.Curve, data: Any) -> pl.DataFrame:
    response = model.training.response
    response.require(f"{curve.__name__}()", "classification")
    named = zip(response.output_labels, curves.by_class(curve, assess(model, data)), strict=True)
    return pl.concat(pl.DataFrame({"class": label, **columns}, nan_to_null=True) for label, columns in named)


def performance_by_trees(forest: FittedForest) -> pl.DataFrame:
    trees = forest.ensemble.trees
    counts = np.geomspace(min(5, len(trees.seeds)), len(trees.seeds), _TREE_COUNTS).round().astype(int)
    tables = []
    for count in np.unique(counts).tolist():
        fewer = replace(forest, ensemble=replace(forest.ensemble, trees=trees.part(slice(0, count))))
        table = score_table(scoring.score(fewer.held_out, forest.training.study))
        tables.append(table.select(pl.lit(count).alias("trees"), pl.all()))
    return pl.concat(tables)
