"""What a metric is given, and what it gives back."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from forestry.metrics.concordance import Ordering, count_pairs
from forestry.runtime.kernels import Array

PairCounter = Callable[[Ordering, int], Array]  # for an output, as `count_pairs`


class Scored(NamedTuple):
    """Predictions beside what they predict."""

    truth: Any  # a Response
    predictions: Array  # (rows, outputs)
    weights: Array
    threshold: float = 0.5  # above which the positive one of two classes is called
    pair_counter: PairCounter | None = None  # if rows are not simply ranked by their predictions
    units_in_pair: int = 2  # 1 if rows are only compared within independent units
    folds: Array | None = None  # if a calibration slope is to ignore what differs between them

    def count_pairs(self, ordering: Ordering, output: int) -> Array:
        if self.pair_counter is None:
            return count_pairs(ordering, self.predictions[:, output])
        return self.pair_counter(ordering, output)


class Scale(Enum):
    """What an estimate can be, which shapes its interval."""

    SHARE = auto()
    POSITIVE = auto()
    AT_MOST_ONE = auto()
    ANY = auto()


class Estimate(NamedTuple):
    value: float
    influences: Array  # (rows,): the value's error is about their sum
    scale: Scale = Scale.ANY
    weights: Array | None = None  # for a share: of the rows that it rests on, which bound it if it is 0 or 1
    largest: float = np.inf  # that its size can be

    def less(self, other: "Estimate") -> "Estimate":
        largest = 1.0 if self.scale is Scale.SHARE else self.largest
        return Estimate(self.value - other.value, self.influences - other.influences, largest=largest)


Metric = Callable[[Scored], Estimate]


def mean_estimate(values: Array, weights: Array, scale: Scale, largest: float = np.inf) -> Estimate:
    total = weights.sum()
    if total == 0:
        return undefined(len(weights))
    mean = float((values * weights).sum() / total)
    return Estimate(mean, weights * (values - mean) / total, scale, weights, largest)


def undefined(rows: int) -> Estimate:
    return Estimate(np.nan, np.zeros(rows))
