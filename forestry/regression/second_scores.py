"""Null models for the effects that a proportional model cannot see: hazards that cross, and a spread to both ends."""

from dataclasses import replace

import numpy as np

from forestry.regression.cox import BreslowCox
from forestry.regression.families import Family, Outcome
from forestry.regression.matrices import with_intercept
from forestry.regression.null_model import NullModel, fit_null_model, least_squares
from forestry.regression.ordinal import CumulativeLogit
from forestry.regression.periods import events_by_period


def second_null(null: NullModel) -> NullModel | None:
    """On the same columns. None if the family has no second score."""
    if isinstance(null.family, BreslowCox):
        return _of_early_and_late(null)
    if isinstance(null.family, CumulativeLogit):
        return _of_spread(null)
    return None


def _of_early_and_late(null: NullModel) -> NullModel | None:
    """The earlier and the later half of the events are outputs of their own, as two causes would be."""
    outcome = null.family.outcome
    events = events_by_period(outcome, 2)
    if len(events) < 2:
        return None
    family = BreslowCox(outcome._replace(y=np.vstack(list(events))))
    return fit_null_model(family, null.design, null.columns, np.tile(null.link, (2, 1)))


def _of_spread(null: NullModel) -> NullModel:
    """The first score is the mean of a uniform variable from -1 to 1, given the row's class. This is its square's."""
    low, high = 2 * null.family.mean(null.link) - 1
    squares = (low**2 + low * high + high**2 - 1) / 3
    family = Family(Outcome(squares[None], null.design.weights))
    fit = least_squares(squares, null.design, with_intercept(null.columns))
    return replace(null, family=family, link=family.constant_link(), outputs=[fit])
