"""What a file holds of the regression that a forest is blended with."""

import numpy as np

from forestry import options
from forestry.forests.regression import Regression
from forestry.saving.archive import Document
from forestry.terms.additive import AdditiveModel, Indicators, Ramps

_RAMPS = "variables", "lower", "upper", "fill"
_INDICATORS = "variables", "codes"


def write_regression(regression: Regression | None, weight: float) -> Document | None:
    if regression is None:
        return None
    model = regression.model
    return {
        "weight": weight,
        "intercepts": model.intercepts,
        "ramps": {key: getattr(model.ramps, key) for key in _RAMPS},
        "indicators": {key: getattr(model.indicators, key) for key in _INDICATORS},
        "means": model.means,
        "coefficients": model.coefficients,
        "limits": regression.limits,
        "thresholds": regression.thresholds,
    }


def read_regression(saved: Document | None, variables: int, outputs: int) -> tuple[Regression | None, float]:
    if saved is None:
        return None, 0.0
    ramps = Ramps(*(saved["ramps"][key] for key in _RAMPS))
    indicators = Indicators(*(saved["indicators"][key] for key in _INDICATORS))
    model = AdditiveModel(saved["intercepts"], ramps, indicators, saved["means"], saved["coefficients"])
    links = outputs if saved["thresholds"] is None else 1
    if model.coefficients.shape != (links, len(model.owners)) or not np.isin(model.owners, range(variables)).all():
        raise ValueError("its regression does not match its variables")
    regression = Regression(model, tuple(saved["limits"]), saved["thresholds"])
    return regression, float(options.numbers("regression_weight", [saved["weight"]], 0, 1)[0])
