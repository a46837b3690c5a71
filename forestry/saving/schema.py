"""What a file holds of each kind of model. Every key and value here is part of the saved format.

Whatever can be worked out from the rest is left out, and whatever a kernel indexes with is checked on reading.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from forestry import options
from forestry.engine.records import UNLIMITED, Trees
from forestry.forests.blend import Blend, regression_recipe
from forestry.forests.ensemble import Ensemble
from forestry.forests.scaling import Scaling
from forestry.models.forest import FittedForest
from forestry.models.forest_options import ForestOptions
from forestry.models.predictors import Predictor, RulePredictor, TreePredictor
from forestry.models.rules import FittedRuleFit, RuleOptions
from forestry.models.selection import FittedSelection, SelectionOptions
from forestry.models.tree import FittedTree
from forestry.saving import checks, data_schema, format_3, rule_schema
from forestry.saving.archive import Document
from forestry.saving.regression_schema import read_regression, write_regression
from forestry.saving.stripping import bare_predictor
from forestry.statistics.rules.tree import TreeSettings
from forestry.statistics.selection.choice import Choice, Criteria
from forestry.study.covariate_model import CovariateFits
from forestry.study.training import Training
from forestry.terms.linear_predictor import RuleModel

# An option is saved under its public name, which is also the name of its field.
_FOREST_OPTIONS = (
    *("trees", "mtry", "min_leaf", "max_depth", "split", "sample_share", "replace", "votes", "balance"),
    *("class_weights", "screen", "stretch", "regression_weight"),
)


def write_forest(forest: FittedForest) -> Document:
    return {"kind": "forest", "training": data_schema.write_training(forest.training), **_write_grown(forest)}


def read_forest(saved: Document, threads: int) -> FittedForest:
    return _read_grown(saved, data_schema.read_training(saved["training"], threads), threads)


def write_rulefit(model: FittedRuleFit) -> Document:
    given = model.options
    return {
        "kind": "rules",
        "training": data_schema.write_training(model.training),
        "seed": model.seed,
        "family": given.family,
        "settings": rule_schema.write_settings(given.settings),
        "forced": [rule_schema.write_term(term) for term in given.forced],
        "source": None if given.source is None else _write_grown(given.source),
        "fitted": rule_schema.write_fitted(model.fitted),
        "efron": model.efron,
    }


def read_rulefit(saved: Document, threads: int) -> FittedRuleFit:
    training = data_schema.read_training(saved["training"], threads)
    given = RuleOptions(
        family=training.response.checked_family(saved["family"]),
        settings=rule_schema.read_settings(saved["settings"]),
        forced=tuple(map(rule_schema.read_term, saved["forced"])),
        source=None if saved["source"] is None else _read_grown(saved["source"], training, threads),
    )
    fitted = rule_schema.read_fitted(saved["fitted"])
    checks.check_rules(fitted.model, training.values.width, training.response.outputs)
    return FittedRuleFit(training, saved["seed"], threads, given, fitted, bool(saved["efron"]))


def write_tree(model: FittedTree) -> Document:
    tree = model.tree
    return write_rulefit(model) | {
        "kind": "tree",
        "alpha": tree.alpha,
        "max_depth": tree.max_depth,
        "min_leaf": tree.min_leaf,
    }


def read_tree(saved: Document, threads: int) -> FittedTree:
    rules = read_rulefit(saved, threads)
    settings = TreeSettings(saved["alpha"], saved["max_depth"], saved["min_leaf"])
    tree = FittedTree(rules.training, rules.seed, threads, rules.options, rules.fitted, tree=settings)
    parents = rules.fitted.path["parent"]
    checks.require(len(parents) == len(tree.nodes) and (parents < np.arange(len(parents))).all(), "nodes")
    return tree


def write_selection(selection: FittedSelection) -> Document:
    criteria = selection.options.criteria
    choice = selection.choice
    return {
        "kind": "selection",
        "training": data_schema.write_training(selection.training),
        "method": selection.options.method,
        "criteria": {"seed": criteria.seed, "alpha": criteria.alpha, "adjust": criteria.adjust, "size": criteria.size},
        "options": _write_options(selection.options.forest),
        "choice": {
            "selected": choice.selected,
            "evidence": choice.evidence,
            "undecided": choice.undecided,
            "path": choice.path,
            "history": choice.history,
        },
        "forest": None if selection.forest is None else write_forest(selection.forest),
    }


def read_selection(saved: Document, threads: int) -> FittedSelection:
    training = data_schema.read_training(saved["training"], threads)
    criteria = Criteria(*(saved["criteria"][key] for key in ("seed", "alpha", "adjust", "size")))
    given = SelectionOptions(saved["method"], criteria, _read_options(saved["options"], training))
    choice = Choice(*(saved["choice"][key] for key in ("selected", "evidence", "undecided", "path", "history")))
    forest = None if saved["forest"] is None else read_forest(saved["forest"], threads)
    return FittedSelection(training, threads, given, choice, forest)


def write_predictor(predictor: Predictor, table: pl.DataFrame | None = None) -> Document:
    """It holds no training row. `table` is a rule model's."""
    predictor = bare_predictor(predictor)
    saved = {
        "kind": "predictor",
        "formula": predictor.formula,
        "response": data_schema.write_response(predictor.response),
        "encoding": data_schema.write_encoding(predictor.encoding),
        "table": table,
    }
    if isinstance(predictor, RulePredictor):
        return saved | {"rules": rule_schema.write_model(predictor.model), "family": predictor.family}
    assert isinstance(predictor, TreePredictor)
    return saved | {
        "trees": _write_trees(predictor.trees),
        "scaling": _write_scaling(predictor.scaling),
        "covariates": _write_covariates(predictor.covariates),
        "regression": write_regression(predictor.regression, predictor.regression_weight),
    }


def read_predictor(saved: Document) -> Predictor:
    response = data_schema.read_response(saved["response"])
    encoding = data_schema.read_encoding(saved["encoding"])
    if "rules" in saved:
        model = rule_schema.read_model(saved["rules"])
        checks.check_rules(model, len(encoding.levels), response.outputs)
        return RulePredictor(saved["formula"], response, encoding, model, saved["family"])
    trees = _read_trees(saved["trees"])
    checks.check_trees(trees, encoding.levels, response.outputs)
    return TreePredictor(
        saved["formula"],
        response,
        encoding,
        trees,
        _read_scaling(saved["scaling"]),
        _read_covariates(saved["covariates"], len(encoding.levels), response.outputs),
        *read_regression(saved.get("regression"), len(encoding.levels), response.outputs),
    )


def _write_grown(forest: FittedForest) -> Document:
    recipe = forest.ensemble.recipe
    growth = recipe.growth
    fit = recipe.study.covariate_model
    return {
        "seed": forest.seed,
        "options": _write_options(forest.options),
        # The defaults that it was grown with, which a later release may change.
        "settled": {
            "mtry": growth.mtry,
            "min_leaf": growth.min_leaf,
            "min_split": growth.min_split,
            "share": recipe.share,
        },
        "trees": _write_trees(forest.ensemble.trees),
        "scaling": _write_scaling(forest.scaling),
        "covariates": _write_covariates(forest.covariates),
        "covariate_folds": fit and _write_folds(fit.fits),
        "regression": write_regression(forest.blend.regression if forest.blend else None, forest.regression_weight),
        "is_selected": forest.is_selected,
    }


def _read_grown(saved: Document, training: Training, threads: int) -> FittedForest:
    given = _read_options(saved["options"], training)
    trees = _read_trees(saved["trees"])
    checks.check_trees(trees, training.encoding.levels, training.response.outputs)
    settled = saved["settled"]
    mtry = options.whole_number("mtry", settled["mtry"], 1, len(training.varying))
    min_leaf = options.whole_number("min_leaf", settled["min_leaf"], 1, UNLIMITED)
    min_split = options.whole_number("min_split", settled["min_split"], 2 * min_leaf, UNLIMITED)
    share = options.share("sample_share", settled["share"], whole_allowed=True)
    covariates = _read_covariates(saved["covariates"], training.values.width, training.response.outputs)
    if covariates is not None:
        training = replace(training, covariate_fits=_read_folds(saved["covariate_folds"], covariates, training))
    recipe = given.recipe(training.study, training.varying, threads)
    growth = recipe.growth._replace(mtry=mtry, min_leaf=min_leaf, min_split=min_split)
    recipe = replace(recipe, growth=growth, share=share, trees=len(trees.seeds), chooses_size=False)
    ensemble = Ensemble(recipe, trees, saved["seed"], _read_scaling(saved["scaling"]))
    regression, weight = read_regression(saved.get("regression"), len(training.names), training.response.outputs)
    is_chosen = given.regression_weight is None
    blend = Blend(ensemble, regression, weight, regression_recipe(ensemble), is_chosen) if regression else None
    return FittedForest(training, saved["seed"], threads, given, ensemble, covariates, saved["is_selected"], blend)


def _write_options(given: ForestOptions) -> Document:
    return {name: getattr(given, name) for name in _FOREST_OPTIONS}


def _read_options(saved: Document, training: Training) -> ForestOptions:
    saved = {"regression_weight": 0.0} | saved  # a file without it is of the trees alone
    given = ForestOptions(**{name: saved[name] for name in _FOREST_OPTIONS})
    checks.check_options(given, training)
    return replace(given, class_weights=given.class_weights and tuple(given.class_weights))


def _write_covariates(model: RuleModel | None) -> Document | None:
    return None if model is None else rule_schema.write_model(model)


def _read_covariates(saved: Document | None, variables: int, outputs: int) -> RuleModel | None:
    if saved is None:
        return None
    model = rule_schema.read_model(saved)
    checks.check_rules(model, variables, outputs)
    return model


def _write_folds(fits: CovariateFits) -> Document:
    return {"models": [rule_schema.write_model(model) for model in fits.fold_models], "folds": fits.folds}


def _read_folds(saved: Document | None, model: RuleModel, training: Training) -> CovariateFits:
    if saved is None:
        return format_3.covariate_fits(model, training.study)
    return CovariateFits(model, [rule_schema.read_model(each) for each in saved["models"]], saved["folds"])


def _write_scaling(scaling: Scaling) -> Document:
    return {"centre": scaling.centre, "stretch": scaling.stretch, "limits": scaling.limits, "gains": scaling.gains}


def _read_scaling(saved: Document) -> Scaling:
    return Scaling(saved["centre"], saved["stretch"], tuple(saved["limits"]), saved["gains"])


def _write_trees(trees: Trees) -> Document:
    return {
        "seeds": trees.seeds,
        "split_starts": trees.split_starts,
        "list_starts": trees.list_starts,
        "splits": trees.splits,
        "leaves": trees.leaves,
        "level_lists": trees.level_lists,
    }


def _read_trees(saved: Document) -> Trees:
    return Trees(*(saved[key] for key in ("seeds", "split_starts", "list_starts", "splits", "leaves", "level_lists")))
