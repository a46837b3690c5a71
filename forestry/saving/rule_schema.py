"""What a file holds of rules. Every key and value here is part of the saved format."""

from forestry.saving.archive import Document
from forestry.statistics.rules.fit import FittedRules
from forestry.statistics.rules.problem import Settings
from forestry.statistics.rules.tree import GrownTree
from forestry.terms.linear_predictor import RuleModel, Term
from forestry.terms.rules import Condition, Levels, Range, Rule
from forestry.terms.slopes import Linear


def write_settings(settings: Settings) -> Document:
    return {
        "max_terms": settings.max_terms,
        "terms": settings.terms,
        "candidates": settings.candidates,
        "mean_leaves": settings.mean_leaves,
        "max_conditions": settings.max_conditions,
        "sample_share": settings.sample_share,
        "learning_rate": settings.learning_rate,
    }


def read_settings(saved: Document) -> Settings:
    return Settings(
        max_terms=saved["max_terms"],
        terms=saved["terms"],
        candidates=saved["candidates"],
        mean_leaves=saved["mean_leaves"],
        max_conditions=saved["max_conditions"],
        sample_share=saved["sample_share"],
        learning_rate=saved["learning_rate"],
    )


def write_fitted(fitted: FittedRules | GrownTree) -> Document:
    return {
        "model": write_model(fitted.model),
        "held_out": fitted.held_out,
        "folds": fitted.folds,
        "fold_models": [write_model(model) for model in fitted.fold_models],
        "path": fitted.path,
    }


def read_fitted(saved: Document) -> FittedRules:
    return FittedRules(
        model=read_model(saved["model"]),
        held_out=saved["held_out"],
        folds=saved["folds"],
        fold_models=[read_model(model) for model in saved["fold_models"]],
        path=saved["path"],
    )


def write_model(model: RuleModel) -> Document:
    return {
        "intercepts": model.intercepts,
        "terms": [write_term(term) for term in model.terms],
        "outputs": model.outputs,
        "coefficients": model.coefficients,
    }


def read_model(saved: Document) -> RuleModel:
    terms = [read_term(term) for term in saved["terms"]]
    return RuleModel(saved["intercepts"], terms, saved["outputs"], saved["coefficients"])


def write_term(term: Term) -> Document:
    if isinstance(term, Rule):
        return {"conditions": [_write_condition(condition) for condition in term.conditions]}
    limits = {"lower": term.lower, "upper": term.upper}
    return {"variable": term.variable, **limits, "fill": term.fill, "is_hinge": term.is_hinge}


def read_term(saved: Document) -> Term:
    if "conditions" in saved:
        return Rule(tuple(map(_read_condition, saved["conditions"])))
    return Linear(saved["variable"], saved["lower"], saved["upper"], saved["fill"], saved["is_hinge"])


def _write_condition(condition: Condition) -> Document:
    saved: Document = {"variable": condition.variable, "or_missing": condition.or_missing}
    if isinstance(condition, Levels):
        return saved | {"codes": sorted(condition.codes), "levels": condition.levels}
    return saved | {"above": condition.above, "up_to": condition.up_to}


def _read_condition(saved: Document) -> Condition:
    if "codes" in saved:
        return Levels(saved["variable"], frozenset(saved["codes"]), saved["levels"], saved["or_missing"])
    return Range(saved["variable"], saved["above"], saved["up_to"], saved["or_missing"])
