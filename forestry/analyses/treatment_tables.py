"""A treatment's effect as tables: on average, by a variable, and in subgroups; and the arms' overlap and balance."""

import numpy as np
import polars as pl

from forestry.analyses.directions import with_level_names
from forestry.analyses.importance import ImportanceTables
from forestry.analyses.rule_labels import term_labels, written
from forestry.analyses.rule_tables import terms_table
from forestry.analyses.tables import free_name, ranked_table
from forestry.data.dtypes import as_labels
from forestry.data.references import compared_levels
from forestry.errors import ForestryError, suggestion
from forestry.models.forest import fit_forest
from forestry.models.rules import RuleOptions, fit_rulefit
from forestry.models.treatment import FORESTS, FittedTreatment
from forestry.regression.sampling_design import members_by_group
from forestry.report import digits
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.effects.doubly_robust import SCALES, Effect, heterogeneity_p_value, modifier_tests
from forestry.statistics.rules.problem import Settings
from forestry.statistics.significance.auto import variable_verdict

_FEW_VALUES = 5  # of a number, each of which is then a group; more are cut into thirds
_MOST_GROUPS = 100
_MOST_RULES = 4
_FEWEST_UNITS = 40  # for subgroups to be sought in one half
_EFFECT = dict.fromkeys(Effect._fields, pl.Float64)
_RULES = {
    **dict.fromkeys(["label", "term"], pl.String),
    "rows": pl.Int64,
    **dict.fromkeys(["estimate", "lower", "upper", "outside", "outside_lower", "outside_upper"], pl.Float64),
    "p_value": pl.Float64,
}


def average(fitted: FittedTreatment, level: float) -> pl.DataFrame:
    rows = [(scale, *fitted.scores.effect(scale, level)) for scale in SCALES]
    table = pl.DataFrame(rows, {"scale": pl.String, **_EFFECT}, orient="row").fill_nan(None)
    return table.with_columns(contrast=pl.lit(f"{fitted.labels[1]} vs {fitted.labels[0]}"))


def by_variable(fitted: FittedTreatment, name: str, level: float) -> pl.DataFrame:
    training = fitted.training
    if not isinstance(name, str) or name not in training.names[1:]:
        hint = suggestion(name, training.names[1:]) if isinstance(name, str) else ""
        raise ForestryError(f"by() takes one of the variables after the |, which {name!r} is not.{hint}")
    labels, groups = _groups(fitted, training.indexes[name])
    rows = []
    for scale in SCALES:
        shared = heterogeneity_p_value(fitted.scores, groups, scale)
        for label, members in zip(labels, groups, strict=True):
            rows.append((label, scale, *fitted.scores.take(members).effect(scale, level), len(members), shared))
    own = {"scale": pl.String, **_EFFECT, "rows": pl.Int64, "p_interaction": pl.Float64}
    schema = {name: pl.String} | {free_name(column, [name]): dtype for column, dtype in own.items()}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def _groups(fitted: FittedTreatment, variable: int) -> tuple[list[str | None], list[Array]]:
    """Each level, or each third of a number; then the rows in which it is missing."""
    training = fitted.training
    column = training.values.to_series(variable)
    values = training.study.basis.term_values(variable).astype(float)
    is_missing = training.predictors.codes[variable] == 0
    ends = np.unique(values[~is_missing])
    is_cut = variable not in training.encoding.labelled and len(ends) > _FEW_VALUES
    if is_cut:
        ends = np.unique(np.quantile(values[~is_missing], [1 / 3, 2 / 3, 1], method="inverted_cdf"))
        ends = ends if len(ends) > 1 else np.unique(values[~is_missing])[-2:]
    if len(ends) > _MOST_GROUPS:
        raise ForestryError(f"{column.name!r} has {len(ends):,} levels; the limit is {_MOST_GROUPS}. Merge some.")
    groups = members_by_group(np.where(is_missing, len(ends), np.searchsorted(ends, values)))

    def label(rows: Array) -> str | None:
        if is_missing[rows[0]]:
            return None
        least, most = (int(rows[place]) for place in (values[rows].argmin(), values[rows].argmax()))
        if values[least] == values[most]:
            return written(column[least : least + 1])
        if column.dtype.is_float():
            return " to ".join(digits.limits(values[least], values[most]))
        return f"{written(column[least : least + 1])} to {written(column[most : most + 1])}"

    return list(map(label, groups)), groups


def modifiers(fitted: FittedTreatment) -> pl.DataFrame:
    training = fitted.of_scores
    variables = training.varying
    importance = np.zeros(len(training.names))
    if len(variables):
        forest = fit_forest(training, FORESTS, fitted.seed, fitted.threads)
        importance = ImportanceTables(forest).columns("permutation")["importance"]
    with one_blas_thread():
        verdict = variable_verdict(modifier_tests(fitted.scores, training.predictors, variables, fitted.threads), 0)
    adjusted = np.ones(len(importance))
    adjusted[variables] = ADJUSTMENTS["bh"](verdict.p_values[variables])
    columns = {"importance": importance, "p_value": verdict.p_values, "p_adjusted": adjusted}
    table = ranked_table(training.names, columns | with_level_names(training, verdict.columns))
    return table.filter(pl.col("term") != training.names[0]).sort("p_value", maintain_order=True)


def subgroups(fitted: FittedTreatment, level: float) -> pl.DataFrame:
    """RuleFit chooses them on one half of the units, and the other half gives their effects."""
    training = fitted.of_scores
    rows = []
    if len(training.varying) and training.design.unit_count >= _FEWEST_UNITS:
        choosing, judging = members_by_group(training.design.folds(fitted.scores.arms, 2, fitted.seed))
        options = RuleOptions("gaussian", Settings(max_terms=_MOST_RULES, terms="rules", max_conditions=2))
        model = fit_rulefit(training.take(choosing), options, fitted.seed, fitted.threads)
        scores = fitted.scores.take(judging)
        names = terms_table(model).with_columns(term_labels(model, references=False))
        for (label, term), rule in zip(names["label", "term"].rows(), model.shown.terms, strict=True):
            is_inside = rule.values(training.study.values)[judging]
            sides = [np.flatnonzero(is_inside), np.flatnonzero(~is_inside)]
            inside, outside = (scores.take(side).effect("difference", level)[:3] for side in sides)
            rows.append(
                (label, term, len(sides[0]), *inside, *outside, heterogeneity_p_value(scores, sides, "difference"))
            )
    table = pl.DataFrame(rows, _RULES, orient="row").fill_nan(None)
    adjusted = ADJUSTMENTS["holm"](table["p_value"].fill_null(1).to_numpy())
    return table.with_columns(p_adjusted=pl.Series(adjusted, dtype=pl.Float64)).sort("p_value", nulls_last=True)


def arms(fitted: FittedTreatment) -> pl.DataFrame:
    scores = fitted.scores
    rows = []
    for arm, (label, mean, weights) in enumerate(zip(fitted.labels, scores.means(), scores.weights, strict=True)):
        members = scores.arms == arm
        weights = weights * scores.design.weights
        observed = np.average(scores.outcomes[members], weights=scores.design.weights[members])
        chances = np.quantile(scores.propensities[members], [0, 0.5, 1]).clip(0, 1)
        rows.append(
            (label, int(members.sum()), weights.sum() ** 2 / (weights @ weights), observed, mean.value, *chances)
        )
    names = ["arm", "rows", "effective_rows", "observed", "adjusted", "least_chance", "median_chance", "most_chance"]
    return pl.DataFrame(rows, names, orient="row")


def balance(fitted: FittedTreatment) -> pl.DataFrame:
    """Standardised mean differences, over the root of the arms' mean variance before weighting (Austin 2009)."""
    scores = fitted.scores
    before = (scores.arms == np.arange(2)[:, None]) * scores.design.weights
    after = scores.weights * scores.design.weights
    rows = []
    for variable in fitted.training.varying.tolist():
        for name, values in _balanced_columns(fitted, variable).items():
            is_known = np.isfinite(values)
            values = np.where(is_known, values - values[is_known][:1].sum(), 0)
            means = [each @ values / np.maximum(each @ is_known, 1e-300) for each in (before, after)]
            variances = (before * is_known * (values - means[0][:, None]) ** 2).sum(axis=1) / np.maximum(
                before @ is_known, 1e-300
            )
            rows.append((name, *(np.diff(means)[:, 0] / (np.sqrt(variances.mean()) or np.nan))))
    table = pl.DataFrame(rows, {"term": pl.String, "before": pl.Float64, "after": pl.Float64}, orient="row")
    return table.fill_nan(None).sort(pl.col("after").abs(), descending=True, nulls_last=True, maintain_order=True)


def _balanced_columns(fitted: FittedTreatment, variable: int) -> dict[str, Array]:
    training = fitted.training
    name = training.names[variable]
    is_missing = training.predictors.codes[variable] == 0
    columns = {f"{name} is missing": is_missing.astype(float)} if is_missing.any() else {}
    if variable not in training.encoding.labelled:
        return {name: training.study.values.of(np.array([variable]))[0], **columns}
    labels = as_labels(training.values.to_series(variable))
    levels = compared_levels(training.values.to_series(variable))[:_MOST_GROUPS]
    shown = levels[1:] if len(levels) == 2 else levels
    return {f"{name} = {level}": (labels == level).cast(pl.Float64).to_numpy() for level in shown} | columns
