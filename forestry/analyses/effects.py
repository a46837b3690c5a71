"""Effect sizes as tables: which values of a variable are compared, and what they are called."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from forestry.analyses.rule_labels import written
from forestry.analyses.tables import free_name, labelled
from forestry.data.dtypes import as_labels
from forestry.data.references import compared_levels
from forestry.errors import ForestryError
from forestry.regression.coefficients import Coefficients
from forestry.regression.families import Family
from forestry.report import digits
from forestry.report.sections import TOP_ROWS
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.runtime.tasks import run_tasks
from forestry.statistics.effects.contrasts import Contrasts, EffectEstimator, Effects, own_values
from forestry.statistics.significance.conditional import refuse_too_many
from forestry.study.training import Training

GIVEN = ("others", "covariates")
_MOST_LEVELS = 100  # of a factor; rows of rarer ones are left out
_FEW_VALUES = 20
_CURVE_SHARES = np.linspace(0.02, 0.98, 49)
_SCHEMA = {"term": pl.String, "contrast": pl.String, "output": pl.String, "scale": pl.String}
_ESTIMATES = ("estimate", "lower", "upper", "p_value")


class _Compared(NamedTuple):
    contrasts: Contrasts
    points: pl.Series  # in the variable's own type
    reference: pl.Series


class EffectTables:
    def __init__(self, training: Training, family_type: type[Family], threads: int) -> None:
        self._training = training
        self._family_type = family_type
        self._threads = threads
        self._estimators: dict[str, EffectEstimator] = {}
        self.scale = family_type.ratio or "difference"

    def table(self, given: str, level: float, variables: Sequence[int] | None = None) -> pl.DataFrame:
        """In the order of the formula, or of `variables`."""
        training = self._training
        estimator = self._estimator(given)
        usable = training.varying.tolist() if variables is None else [j for j in variables if j in training.varying]

        def rows_of(variable: int) -> list[tuple]:
            if (compared := self._compared(variable)) is None:
                return []
            effects = estimator.effects(compared.contrasts, self._forms_of(variable))
            return [
                (training.names[variable], label, output, self.scale, *numbers, effects.rows)
                for output, found in zip(self._outputs, effects.by_output, strict=True)
                for label, numbers in zip(self._labels(compared), self._estimates(found, level).T, strict=True)
            ]

        with one_blas_thread():
            rows = [row for part in run_tasks(rows_of, usable, self._threads, "Estimating effects") for row in part]
        schema = _SCHEMA | dict.fromkeys(_ESTIMATES, pl.Float64) | {"rows": pl.Int64}
        table = pl.DataFrame(rows, schema, orient="row").fill_nan(None)
        if (table["rows"] == len(training.response)).all():
            table = table.drop("rows")
        return self._with_outputs_named(table, [])

    def beside_tests(self, tests: pl.DataFrame, method: str) -> pl.DataFrame:
        """For a summary: those of the leading variables, `given` what each of its tests is."""
        if len(self._outputs) > 1:
            return pl.DataFrame()
        variables = [self._training.indexes[term] for term in tests["term"].head(TOP_ROWS)]
        is_tested = {
            "covariates": method != "conditional",
            "others": method == "conditional" or "p_conditional" in tests,
        }
        tables = [labelled(self.table(given, 0.95, variables), given=given) for given in is_tested if is_tested[given]]
        return pl.concat(tables, how="diagonal")

    def curve(self, variable: int, given: str, level: float) -> pl.DataFrame:
        name = self._training.names[variable]
        compared = self._compared(variable, is_curve=True) if variable in self._training.varying else None
        if compared is None:
            raise ForestryError(f"{name!r} has no two values to compare, or is never used.")
        with one_blas_thread():
            effects = self._estimator(given).effects(compared.contrasts, self._forms_of(variable))
        return self._curve_table(name, compared, effects, level)

    def _curve_table(self, name: str, compared: _Compared, effects: Effects, level: float) -> pl.DataFrame:
        points = pl.concat([compared.reference, compared.points]).alias(name)
        no_effect = np.full((3, 1), 1.0 if self._family_type.ratio else 0.0)
        names = [free_name(column, [name]) for column in _ESTIMATES[:3]]
        order = np.argsort([compared.contrasts.reference, *compared.contrasts.points], kind="stable")
        order = np.arange(len(points)) if compared.contrasts.by_levels else order
        tables = []
        for output, found in zip(self._outputs, effects.by_output, strict=True):
            numbers = pl.DataFrame(np.hstack([no_effect, self._estimates(found, level)[:3]]), names, orient="col")
            labels = pl.Series(free_name("output", [name]), [output] * len(points), pl.String)
            tables.append(pl.DataFrame([points, labels, *numbers.fill_nan(None)])[order])
        return self._with_outputs_named(pl.concat(tables), [name])

    def _with_outputs_named(self, table: pl.DataFrame, taken: list[str]) -> pl.DataFrame:
        column = free_name("output", taken)
        if len(self._outputs) == 1:
            return table.drop(column)
        return table.rename({column: free_name(self._training.response.output_word, taken)})

    def _estimates(self, found: Coefficients, level: float) -> Array:
        """(4, contrasts), with NaN where there is none."""
        from scipy.special import stdtr, stdtrit

        values, errors, df = np.where(found.are_estimates, found[:3], np.nan)
        margins = stdtrit(df, (1 + level) / 2) * errors
        limits = np.array([values, values - margins, values + margins])
        p_values = np.maximum(2 * stdtr(df, -np.abs(values / errors)), np.finfo(float).tiny)
        with np.errstate(over="ignore"):
            return np.vstack([np.exp(limits) if self._family_type.ratio else limits, p_values])

    def _estimator(self, given: str) -> EffectEstimator:
        training = self._training
        if given not in self._estimators:
            others = training.varying[: len(training.varying) * (given == "others")].astype(int)
            if len(others):
                refuse_too_many(training.study, others, instead="ask for given='covariates'")
            self._estimators[given] = EffectEstimator(training.study, self._family_type, self._reference_class, others)
        return self._estimators[given]

    @cached_property
    def _reference_class(self) -> int:
        response = self._training.response
        if not self._family_type.outputs_compete:
            return 0
        return response.labels.index(compared_levels(response.class_series.gather(response.strata))[0])

    @cached_property
    def _outputs(self) -> list[str]:
        response = self._training.response
        if not self._family_type.outputs_compete:
            return list(response.by_cause()) or [""]
        reference = response.labels[self._reference_class]
        return [f"{label} vs {reference}" for label in response.labels if label != reference]

    def _forms_of(self, variable: int) -> Array:
        """The variables, such as `x` and `log(x)`, that are made of this one's column alone, and their products."""
        variables = self._training.variables
        own = variables.of([variable]).columns
        names = [*own, *(name for name, each in variables.transforms.items() if list(each.columns) == own)]
        places = [self._training.indexes[name] for name in names if name in self._training.indexes]
        products = [j for j, factors in self._training.study.products.items() if np.isin(factors, places).any()]
        return np.array([*places, *products] if len(own) == 1 else [], int)

    def _compared(self, variable: int, is_curve: bool = False) -> _Compared | None:
        training = self._training
        column = training.values.to_series(variable)
        values = own_values(training.study, variable)
        by_levels = variable in training.encoding.labelled
        if by_levels:
            rows = _rows_of_levels(column, values)
        elif variable in training.study.products and not is_curve:
            return _Compared(Contrasts(variable, np.ones(1), 0.0, False), column[:0], column[:0])
        else:
            rows = _rows_at_quantiles(values, training.design.weights, is_curve)
        if len(rows) < 2:
            return None
        contrasts = Contrasts(variable, values[rows[1:]], values[rows[0]], by_levels)
        is_round = not column.dtype.is_float() or (_are_round(values[rows]) and len(np.unique(values)) <= _FEW_VALUES)
        if by_levels or is_curve or is_round:
            return _Compared(contrasts, column.gather(rows[1:]), column.gather(rows[:1]))
        lower, upper = digits.rounded_limits(contrasts.reference, contrasts.points[0])
        contrasts = contrasts._replace(points=np.array([upper]), reference=lower)
        return _Compared(contrasts, pl.Series([upper]), pl.Series([lower]))

    def _labels(self, compared: _Compared) -> list[str]:
        if compared.points.is_empty():
            return ["per 1"]
        shown = pl.concat([compared.reference, compared.points])
        reference, *points = (written(shown.slice(place, 1)) for place in range(len(shown)))
        return [f"{point} vs {reference}" for point in points]


def _are_round(values: Array) -> bool:
    return bool(np.allclose([float(f"{value:.4g}") for value in values], values, rtol=1e-7, atol=0))


def _rows_of_levels(column: pl.Series, codes: Array) -> Array:
    """One row of each level that is compared, with the reference first."""
    labels = as_labels(column)
    firsts = {labels[row]: row for row in labels.arg_unique()}
    rows = np.array([firsts[label] for label in compared_levels(column)], int)
    rows = rows[codes[rows] > 0]
    sizes = np.bincount(np.nan_to_num(codes).astype(int))[codes[rows].astype(int)]
    sizes[:1] = len(codes)
    return rows[np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEVELS])]


def _rows_at_quantiles(values: Array, weights: Array, is_curve: bool) -> Array:
    """The reference first: the median for a curve, or else the lower quartile, then the upper.

    Where those are equal, the commonest value is compared with the median of those on its fuller side.
    """
    known = np.flatnonzero(np.isfinite(values))
    if len(np.unique(values[known])) < 2:
        return known[:0]

    def at(shares: Array | list[float], rows: Array) -> Array:
        rows = rows[np.argsort(values[rows], kind="stable")]
        return rows[np.searchsorted(np.cumsum(weights[rows]), np.multiply(shares, weights[rows].sum()) * (1 - 1e-12))]

    lower, median, upper = at([0.25, 0.5, 0.75], known)
    if values[lower] == values[upper]:
        below, above = known[values[known] < values[median]], known[values[known] > values[median]]
        lower, upper = (median, *at([0.5], above)) if len(above) >= len(below) else (*at([0.5], below), median)
    if not is_curve:
        return np.array([lower, upper])
    rows = np.array([median, lower, upper, *at(_CURVE_SHARES, known)])
    return rows[np.sort(np.unique(values[rows], return_index=True)[1])]
