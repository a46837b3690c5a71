"""What was observed in each third of the predicted risk, beside what was predicted."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forestry.analyses import horizons
from forestry.analyses.performance import Assessable, Sample, assess, incidence_of
from forestry.models.fitted import FittedModel
from forestry.regression.risk_sets import count_at_risk
from forestry.responses.at_time import at_time
from forestry.responses.incidence import observed_incidence
from forestry.runtime.kernels import Array
from forestry.statistics import curves
from forestry.statistics.performance import Assessment

_GROUP_NAMES = {1: ["all"], 2: ["low", "high"], 3: ["low", "middle", "high"]}
_BAND_POINTS = np.linspace(0.04, 1, 25)  # quantiles of the times
_CURVE_POINTS = 100


def held_out_curves(model: FittedModel, output: int) -> pl.DataFrame:
    """The observed curves of each tertile of the held-out predictions."""
    response = model.training.response
    # With one cause the hazard ranks the rows. With more, a row at risk of another has little time for this one.
    held_out = (model.held_out if response.outputs == 1 else model.held_out_at(response.usual_time or 0)).predicted()
    return _observed_curves(held_out, curves.tertiles(curves.risks_by_output(held_out)[output]), output)


class RiskGroups(NamedTuple):
    """Some rows, cut into thirds by their predicted risk of one cause by a time."""

    assessment: Assessment  # of the rows that have a prediction
    rows: Array  # which of the sample's, or of the training rows, those are
    risks: curves.Risks
    groups: Array
    output: int

    @staticmethod
    def of(model: Assessable, sample: Sample | None, time: float, output: int) -> "RiskGroups":
        assessment = assess(model, sample, time)
        rows = np.flatnonzero(~np.isnan(assessment.predictions[:, 0]))
        assessment = assessment.take(rows)
        horizons.check_scorable(assessment, time)
        # Without a model of censoring, so that the figures are those of the groups' curves.
        (risks,) = curves.risks_by_output(assessment.of_output(at_time(assessment.truth, time, output), output))
        return RiskGroups(assessment, rows, risks, curves.tertiles(risks), output)

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """`group, rows, events, predicted, observed, lower, upper`, by the time."""
        events = np.bincount(self.groups, self.risks.outcomes).astype(int)
        table = pl.DataFrame(curves.calibration_of(self.groups, self.risks, level), nan_to_null=True)
        return table.select(
            pl.Series("group", _names(self.groups)), "rows", pl.Series("events", events), pl.exclude("rows")
        )

    def observed_curves(self) -> pl.DataFrame:
        return _observed_curves(self.assessment, self.groups, self.output)

    def predicted_curves(self, model: Assessable, sample: Sample | None) -> pl.DataFrame:
        """`group, time, incidence`: the mean curve, as far as both the training rows and these were followed."""
        end = min(model.training.response.values.max(), self.assessment.truth.values.max())
        times = np.linspace(0, end, _CURVE_POINTS + 1)
        incidence = incidence_of(model, sample, times)[self.rows, self.output]
        weights = self.assessment.design.weights
        tables = []
        for group, name in enumerate(_names(self.groups)):
            mean = np.average(incidence, axis=0, weights=weights * (self.groups == group))
            tables.append(pl.DataFrame({"group": name, "time": times, "incidence": mean}))
        return pl.concat(tables)


def _names(groups: Array) -> list[str]:
    return _GROUP_NAMES[groups.max() + 1]


def _observed_curves(assessment: Assessment, groups: Array, output: int) -> pl.DataFrame:
    """`group, time, incidence, at_risk`, which counts the rows at risk then, and at any time since the one before."""
    tables = []
    for group, name in enumerate(_names(groups)):
        members = assessment.take(np.flatnonzero(groups == group))
        target = members.truth.target(members.design.weights)
        times = np.union1d(target.values, target.entries if len(target.entries) else [0])
        columns = {
            "group": name,
            "time": times,
            "incidence": observed_incidence(target, times)[output],
            "at_risk": count_at_risk(target, times),
        }
        band = _band(members, times, output)
        tables.append(pl.DataFrame(columns).join(band, on="time", how="left", maintain_order="left"))
    return pl.concat(tables)


def _band(members: Assessment, times: Array, output: int) -> pl.DataFrame:
    """`time, lower, upper`: the 95% interval of the observed incidence, at some of the times before the last."""
    rows = []
    for time in np.unique(np.quantile(times[:-1] if len(times) > 1 else times, _BAND_POINTS, method="lower")):
        (risks,) = curves.risks_by_output(members.of_output(at_time(members.truth, time, output), output))
        observed = curves.calibration_of(np.zeros(len(members.truth), int), risks, 0.95)
        rows.append((time, observed["lower"][0], observed["upper"][0]))
    return pl.DataFrame(rows, dict.fromkeys(["time", "lower", "upper"], pl.Float64), orient="row").fill_nan(None)
