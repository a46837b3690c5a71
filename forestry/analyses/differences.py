"""The table of an omics paper: each variable's difference between two classes, with a moderated test."""

from typing import Any

import numpy as np
import polars as pl

from forestry.data.counts.depth import PSEUDOCOUNT, CountTable
from forestry.data.dtypes import as_labels
from forestry.data.references import compared_levels
from forestry.errors import ForestryError, listing
from forestry.regression.moderated import fit_contrast, moderated
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.detection import chances_below_limit, with_undetected_filled
from forestry.study.training import Training

_UNDETECTED = np.log2(PSEUDOCOUNT)
_ENOUGH_READS = 10
_ENOUGH_SAMPLES = 4


def checked_contrast(training: Training, contrast: Any) -> tuple[str, str]:
    """The labels of a class and of its reference."""
    training.response.require("differences()", "classification")
    labels = training.response.labels
    if contrast is None and len(labels) == 2:
        return usual_contrast(training)
    is_pair = isinstance(contrast, tuple | list) and len(contrast) == 2
    given = [as_labels(pl.Series([each])).item() for each in contrast] if is_pair else []
    if len(set(given).intersection(labels)) != 2:
        raise ForestryError(
            f"contrast must name two of the classes {listing(labels, 8)}, the reference last, as in "
            f"contrast={usual_contrast(training)}."
        )
    return given[0], given[1]


def usual_contrast(training: Training) -> tuple[str, str]:
    """The positive class of two, or else the last one, against the reference."""
    response = training.response
    if len(response.labels) == 2:
        return response.labels[1], response.labels[0]
    reference = [*compared_levels(response.class_series.gather(response.strata)), response.labels[0]][0]
    return next(label for label in reversed(response.labels) if label != reference), reference


def differences(training: Training, contrast: tuple[str, str], level: float) -> pl.DataFrame:
    from scipy.special import stdtr, stdtrit

    study = training.study.with_known_covariates
    variables = training.varying[study.measured[training.varying]].astype(int)
    if len(variables) == 0:
        raise ForestryError("differences() compares numbers, and no predictor is one. See effects().")
    names = [training.names[j] for j in variables.tolist()]
    table = training.variables.counts
    is_count = np.array([table is not None and name in table.members for name in names])
    values = study.values.of(variables)
    is_detected = np.isfinite(values) & ~(is_count[:, None] & (values == _UNDETECTED))
    is_censored = (chances_below_limit(study, variables)[variables] >= 0.5) & ~is_count
    values[is_censored] = with_undetected_filled(values[is_censored])
    members = {label: study.response.values == k for k, label in enumerate(study.response.labels)}
    other_classes = [rows for label, rows in members.items() if label not in contrast]
    others = np.vstack([study.covariate_columns, *other_classes])

    with one_blas_thread():
        fit = fit_contrast(values, members[contrast[0]].astype(float), others, study.design.for_tests)
    if np.isnan(fit.variances).all():
        raise ForestryError(
            f"The rows cannot give a difference between {contrast[0]!r} and {contrast[1]!r} with a variance. Each "
            "needs two rows or clusters, and the covariates must not tell the two apart."
        )
    variances, df = fit.variances.copy(), fit.df.copy()
    if table is not None:
        smallest_class = min(int(members[label].sum()) for label in contrast)
        variances[is_count] = np.where(
            _have_reads(table, values[is_count], smallest_class), variances[is_count], np.nan
        )
    for is_alike in (is_count, ~is_count):
        alike = is_alike & (df > 0) & ~np.isnan(variances)
        variances[alike], df[alike] = moderated(variances[alike], df[alike], _means(values[alike], 1))
    errors = np.sqrt(np.where(variances > 0, variances, np.nan) * fit.unscaled)
    margins = stdtrit(df, (1 + level) / 2) * errors
    p_values = np.maximum(2 * stdtr(df, -np.abs(fit.estimates / errors)), np.finfo(float).tiny)
    adjusted = p_values.copy()
    adjusted[p_values > 0] = ADJUSTMENTS["bh"](p_values[p_values > 0])

    columns = {"term": names, "difference": fit.estimates}
    columns |= {"lower": fit.estimates - margins, "upper": fit.estimates + margins}
    columns |= {"p_value": p_values, "p_adjusted": adjusted}
    for name, figures in (("mean", values), ("detected", is_detected)):
        columns |= {f"{name}_{label}": _means(figures, study.design.weights * members[label]) for label in contrast}
    return pl.DataFrame(columns, nan_to_null=True).sort("p_value", nulls_last=True, maintain_order=True)


def _have_reads(table: CountTable, values: Array, smallest_class: int) -> Array:
    """Nearly ten in each of four samples. A smaller class will do, unless the table is sparse."""
    samples = _ENOUGH_SAMPLES if table.log_means is None else min(_ENOUGH_SAMPLES, smallest_class)
    return np.nansum(np.minimum(np.exp2(values) - PSEUDOCOUNT, _ENOUGH_READS), axis=1) >= 0.75 * _ENOUGH_READS * samples


def _means(values: Array, weights: Array | int) -> Array:
    """Of the finite values in each line."""
    is_known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return (np.where(is_known, values, 0) * weights).sum(axis=1) / (is_known * weights).sum(axis=1)
