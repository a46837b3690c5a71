"""Summaries. A forest's has a rule model beside it, and a rule model's a forest."""

import textwrap
from collections.abc import Sequence

import numpy as np
import polars as pl

from forestry.analyses import rule_tables, treatment_tables
from forestry.analyses.horizons import summary_times
from forestry.analyses.performance import performance
from forestry.analyses.selection_tables import SelectionTables
from forestry.analyses.tree_tables import leaves_table
from forestry.analyses.validation import Scoring
from forestry.errors import ForestryError, listing
from forestry.models.fitted import FittedModel
from forestry.models.forest import FittedForest, fit_forest
from forestry.models.forest_options import ForestOptions
from forestry.models.rules import FittedRuleFit, RuleOptions, covariates_alone, fit_rulefit
from forestry.models.selection import DEFAULT_SCHEME
from forestry.models.treatment import FittedTreatment
from forestry.models.tree import FittedTree
from forestry.report import digits, rule_sections, sections, treatment_sections
from forestry.report.render import Section
from forestry.report.summary import Summary
from forestry.report.tree_sections import tree_section
from forestry.runtime.kernels import Array
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.performance import Assessment, differences
from forestry.statistics.rules.problem import Settings
from forestry.study.training import Training

_LONGEST_FORMULA = 400  # characters printed
_SHORT_TABLE = 10  # terms


def forest_summary(
    forest: FittedForest,
    importance: pl.DataFrame,
    test: sections.TestFacts,
    by_cause: dict[str, tuple[pl.DataFrame, pl.DataFrame]],
    effects: pl.DataFrame,
    time: float | None,
) -> Summary:
    response = forest.training.response
    times = summary_times(forest.held_out, time)
    scores = performance(forest, times=times)
    beside = {name: performance(part, times=times) for name, part in forest.parts.items()}
    title, name = ("Held-out performance", "model") if beside else ("Out-of-bag performance", "forest")
    blend = sections.blend(forest.regression_weight) if beside else []
    parts = [
        _model_heading("Random forest", forest, blend),
        _performance(title, forest.training, forest.held_out, {name: scores, **beside}),
        sections.tested_importance(importance, test, effects),
        *(
            sections.cause_importance(table, test, cause, its_effects)
            for cause, (table, its_effects) in by_cause.items()
        ),
    ]
    settings = Settings(max_terms=max(_SHORT_TABLE, 2 * len(response.labels)))
    rule_model = fit_rulefit(forest.training, RuleOptions(response.families[0], settings), forest.seed, forest.threads)
    rules = rule_tables.rules_table(rule_model)
    return Summary(
        scores, importance, rules, [*parts, _rules(rule_model, rules, _comparison(rule_model, scores))], effects=effects
    )


def headline(model: FittedModel) -> list[str]:
    """The chief held-out figure, in words. A forest on selected variables has none."""
    metric = model.training.response.headline_metric
    try:
        value, lower, upper = performance(model).filter(metric=metric)["value", "lower", "upper"].row(0)
    except ForestryError:
        return []
    interval = "" if lower is None else f" ({sections.span(metric, lower, upper)})"
    return [f"held-out {sections.METRIC_TITLES[metric]} {digits.metric(metric, value)}{interval}"]


def overview(kind: str, model: FittedModel) -> Section:
    """What a notebook shows of a model."""
    return _heading(kind, model.training, model.settings, headline(model))


def _performance(
    title: str, training: Training, held_out: Assessment, tables: dict[str, pl.DataFrame], family: str | None = None
) -> Section:
    study = training.study
    if not study.design.is_adjusted:
        return sections.performance(title, study.response, tables)
    alone = covariates_alone(training, family or study.response.families[0])
    metric = study.response.headline_metric
    (gain,) = differences(alone.held_out, held_out, {metric: study.response.metrics[metric]}, 0.95)
    own = next(iter(tables.values()))
    scores = performance(alone, times=own["time"].max() if "time" in own.columns else None)
    if not alone.fitted.model.terms:  # its predictions differ only between folds
        scores = scores.with_columns(pl.when(pl.col("metric") != "calibration_slope").then("value"))
    notes = [] if np.isnan(gain.difference) else [sections.gain(metric, gain.difference, gain.lower, gain.upper)]
    is_offset = set(training.covariate_names) == set(training.variables.offsets)
    name = "offset alone" if is_offset else "covariates alone"
    return sections.performance(title, study.response, {**tables, name: scores}, notes)


def rule_summary(model: FittedRuleFit, time: float | None) -> Summary:
    forest = model.options.source or fit_forest(model.training, ForestOptions(), model.seed, model.threads)
    times = summary_times(model.held_out, time)
    scores = performance(model, times=times)
    importance = rule_tables.importance(model)
    rules = rule_tables.rules_table(model)
    title = "Performance: the rules cross-validated, a forest out of bag"
    parts = [
        _model_heading("RuleFit", model),
        _performance(
            title,
            model.training,
            model.held_out,
            {"rules": scores, "forest": performance(forest, times=times)},
            model.options.family,
        ),
        sections.rule_importance(importance),
        _rules(model, rules),
    ]
    return Summary(scores, importance, rules, parts)


def tree_sections(tree: FittedTree, nodes: pl.DataFrame) -> list[Section]:
    heading = _heading("Conditional inference tree", tree.training, tree.settings, [])
    return [heading, tree_section(nodes, tree.training.response, tree.tree.alpha)]


def tree_summary(tree: FittedTree, nodes: pl.DataFrame, time: float | None) -> Summary:
    forest = fit_forest(tree.training, ForestOptions(), tree.seed, tree.threads)
    times = summary_times(tree.held_out, time)
    scores = {"tree": performance(tree, times=times), "forest": performance(forest, times=times)}
    heading, printed = tree_sections(tree, nodes)
    parts = [heading, _performance("Held-out performance", tree.training, tree.held_out, scores), printed]
    return Summary(scores["tree"], pl.DataFrame(), leaves_table(nodes), parts)


def _rules(model: FittedRuleFit, rules: pl.DataFrame, comparison: rule_sections.BesideForest | None = None) -> Section:
    response = model.training.response
    about = response.effect_words(model.ratio)
    by = response.output_word if response.outputs > 1 else None
    return rule_sections.summary_section(rules, about, response.outcome_words, by, comparison)


def _comparison(model: FittedRuleFit, forest_scores: pl.DataFrame) -> rule_sections.BesideForest:
    metric = model.training.response.headline_metric

    def score(predictions: Array) -> float:
        scored = model.held_out._replace(predictions=predictions).predicted().scored()
        return scored.truth.metrics[metric](scored).value

    short = score(model.fitted.held_out)
    longer = None
    if model.fitted.longer is not None and (reached := score(model.fitted.longer.held_out)) > short:
        longer = model.fitted.longer.terms, digits.metric(metric, reached)
    forest = digits.metric(metric, forest_scores.filter(metric=metric)["value"][0])
    shown = digits.metric(metric, None if np.isnan(short) else short)
    return rule_sections.BesideForest(sections.METRIC_TITLES[metric], shown, forest, longer)


def selection_summary(tables: SelectionTables, time: float | None) -> Summary:
    options = tables.selection.options
    criteria = options.criteria
    times = None if time is None else summary_times(tables.selection.held_out, time)
    scores = tables.performance(DEFAULT_SCHEME, Scoring(times=tuple(times or ())))
    decisions = tables.decisions().join(
        tables.frequency(tables.selection.usual_scheme), on="term", maintain_order="left"
    )
    settings = f"By {options.method}"
    if criteria.size:
        settings += f", the best {criteria.size:,}"
    elif "p_adjusted" in decisions.columns:
        settings += f", adjusted p at most {criteria.alpha} ({ADJUSTMENTS[criteria.adjust].title})"
    parts = [
        _heading("Variable selection", tables.selection.training, f"{settings}, seed {criteria.seed}", []),
        _performance(
            "Cross-validated performance, selecting anew in each fold",
            tables.selection.training,
            tables.selection.held_out,
            {"procedure": scores},
        ),
        sections.selection(decisions, tables.selection.validation().likeness),
    ]
    return Summary(scores, decisions, pl.DataFrame(), parts)


def treatment_summary(fitted: FittedTreatment, level: float, modifiers: pl.DataFrame, rules: pl.DataFrame) -> Summary:
    training = fitted.training
    average = treatment_tables.average(fitted, level)
    arms = treatment_tables.arms(fitted)
    balance = treatment_tables.balance(fitted)
    confounders = [training.names[j] for j in training.varying]
    incomplete = [training.names[j] for j in training.varying if not training.predictors.codes[j].all()]
    method = f"Doubly robust (AIPW), seed {fitted.seed}. Adjusted for {listing(confounders, 12)}."
    parts = [
        Section(
            _title("Treatment effect", training),
            notes=[f"{_rows(training)}.", *[method] * bool(confounders), *training.notes],
        ),
        treatment_sections.average(average, fitted.outcome, fitted.labels, level),
        treatment_sections.overlap(arms, fitted.outcome, bool(confounders), fitted.scant_share),
    ]
    if confounders:
        parts += [
            treatment_sections.balance(balance),
            treatment_sections.modifiers(modifiers),
            treatment_sections.subgroups(rules, level),
        ]
    lost = int((~training.used).sum())
    is_censored = training.response.task == "survival"
    parts.append(treatment_sections.assumptions(training.names[0], confounders, incomplete, is_censored, lost))
    return Summary(pl.DataFrame(), modifiers, rules, parts, arms=arms, balance=balance, effects=average)


def _title(kind: str, training: Training) -> str:
    return f"{kind}: {textwrap.shorten(training.formula, _LONGEST_FORMULA, placeholder=' ...')}"


def _rows(training: Training) -> str:
    design = training.design
    rows = digits.count(len(training.response), "weighted row" if design.is_weighted else "row")
    return rows + f" in {design.unit_count:,} clusters" * design.is_clustered


def _model_heading(kind: str, model: FittedModel, about: Sequence[str] = ()) -> Section:
    unscored = int(np.isnan(model.held_out.predictions[:, 0]).sum())
    notes = [f"Rows never out of bag, so left out of the performance: {unscored:,}."] if unscored else []
    return _heading(kind, model.training, model.settings, [*about, *notes])


def _heading(kind: str, training: Training, settings: str, notes: list[str]) -> Section:
    design = training.design
    facts = f"{training.response.description()}; {_rows(training)}, {digits.count(len(training.names), 'predictor')}"
    about = [facts, f"{settings}; no covariates"]
    if design.is_adjusted:
        about = [facts, settings, f"Adjusted for {listing(training.covariate_names, 12)}."]
    return Section(_title(kind, training), notes=[*about, *training.notes, *notes])
