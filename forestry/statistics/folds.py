"""Dividing rows for cross-validation."""

import numpy as np

from forestry.engine.records import Target
from forestry.engine.sampling import unit_strata
from forestry.engine.streams import Purpose, generator
from forestry.runtime.kernels import Array


def deal_folds(target: Target, clusters: Array | None, count: int, seed: int) -> Array:
    """Each row's fold. Classes and events are spread evenly, and a cluster stays whole."""
    strata = unit_strata(target._replace(values=target.events, classes=2) if target.is_survival else target, clusters)
    order = generator(seed, Purpose.FOLDS).permutation(len(strata))
    folds = np.argsort(order[np.argsort(strata[order], kind="stable")]) % count
    return folds if clusters is None else folds[clusters]
