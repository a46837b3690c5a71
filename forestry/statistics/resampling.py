"""Repeating a whole procedure on some rows, and scoring it on the others."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.performance import Assessment
from forestry.study.study import Study


def fold_splits(folds: Array) -> list[tuple[Array, Array]]:
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def pooled_incidence(splits: Sequence[tuple[Array, Array]], curves: Iterable[Array]) -> Array:
    """(rows, causes, times) in the order of the study's rows, from folds that each predict their own."""
    return np.vstack(list(curves))[np.argsort(np.concatenate([tested for _, tested in splits]))]


def pooled(study: Study, tested: Sequence[Array], predictions: Sequence[Array]) -> Assessment:
    """In the order of the study's rows. A row that several resamples predict is still one unit."""
    rows = np.concatenate(tested)
    resamples = np.repeat(np.arange(len(tested)), list(map(len, tested)))
    design = study.design
    if len(np.unique(rows)) < len(rows):
        design = replace(design, clusters=design.units)
    assessment = Assessment(study.response.take(rows), design.take(rows), np.vstack(predictions), resamples)
    return assessment.take(np.argsort(rows, kind="stable"))
