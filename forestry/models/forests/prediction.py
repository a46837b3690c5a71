"""Prediction by trees, from a frame."""

import numpy as np
import polars as pl

from forestry.data.encoding.predictors import Encoding
from forestry.data.frames import check_columns
from forestry.engine.ensemble import mean_leaves
from forestry.engine.records import VARIABLE, Trees
from forestry.runtime.kernels import Array

_FEW_VARIABLES = 1_000


class TreePredictor:
    """Of a wide frame, reads only the variables that some tree splits on."""

    def __init__(self, encoding: Encoding, trees: Trees) -> None:
        self._encoding, self._trees, self._unread = encoding, trees, list[str]()
        is_used = np.bincount(trees.splits[:, VARIABLE], minlength=len(encoding.levels)) > 0
        if len(is_used) > _FEW_VARIABLES and 0 < is_used.mean() < 0.75:
            splits = trees.splits.copy()
            splits[:, VARIABLE] = np.cumsum(is_used)[splits[:, VARIABLE]] - 1
            self._encoding, self._trees = encoding.of(np.flatnonzero(is_used)), trees._replace(splits=splits)
            self._unread = encoding.variables.of(np.flatnonzero(~is_used).tolist()).columns

    def predict(self, frame: pl.DataFrame, threads: int) -> Array:
        if self._unread:  # they cannot change the result, but a frame without them is not the one meant
            check_columns(frame, self._unread)
        return mean_leaves(self._trees, self._encoding.encode(self._encoding.read(frame), threads), threads)
