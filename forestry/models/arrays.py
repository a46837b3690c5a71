"""Where the data layer meets the engine: a design as the engine's records."""

from forestry.data.design import Design
from forestry.data.observations import Observations
from forestry.engine.records import Predictors, Target, new_target


def target_of(observed: Observations) -> Target:
    return new_target(observed.y, observed.weights, observed.events, len(observed.response.labels))


def predictors_of(design: Design) -> Predictors:
    return Predictors(design.codes, design.encoding.levels, design.encoding.nominal, design.incomplete)
