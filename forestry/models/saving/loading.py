"""`load`."""

import os
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import polars as pl

from forestry.data.design import Design, replay
from forestry.engine.ensemble import Ensemble
from forestry.engine.records import UNLIMITED, Trees, outputs_for
from forestry.errors import ForestryError
from forestry.models import options
from forestry.models.arrays import target_of
from forestry.models.forests.model import Forest
from forestry.models.forests.settings import check_options
from forestry.models.predictor import Predictor
from forestry.models.rules.model import RuleFit, rule_problem
from forestry.models.saving import checks
from forestry.models.saving.archive import read_archive
from forestry.models.saving.records import RECORDS, SavedForest, SavedPredictor, SavedRules, SavedSelection
from forestry.models.saving.rowless import RowlessModel
from forestry.models.selection import Selection

_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile)


@options.known_options
def load(path: str | os.PathLike, *, threads: int | None = None) -> Forest | RuleFit | Selection | Predictor:
    """A model that `save` wrote. No code from the file is run."""
    threads = options.threads_option(threads)
    try:
        return _restore(read_archive(Path(path), RECORDS), threads)
    except ForestryError:
        raise
    except OSError as error:
        raise ForestryError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (*_DAMAGE, pl.exceptions.PolarsError) as error:
        raise ForestryError(f"{path} is not a forestry model, or is damaged: {error}. Save the model again.") from None


def _restore(
    saved: SavedForest | SavedRules | SavedSelection | SavedPredictor, threads: int
) -> Forest | RuleFit | Selection | Predictor:
    checks.check_encoding(saved.encoding)
    variables = len(saved.encoding.levels)
    if isinstance(saved, SavedPredictor):
        if isinstance(saved.model, Trees):
            checks.check_trees(saved.model, saved.encoding.levels, outputs_for(len(saved.response.labels)))
        else:
            checks.check_rules(saved.model, variables, outputs_for(len(saved.response.labels)))
        return RowlessModel(saved, threads)
    checks.check_observations(saved.observed, saved.encoding)
    design = replay(saved.observed, saved.encoding, threads)
    if isinstance(saved, SavedRules):
        checks.check_rules(saved.fitted.model, variables, target_of(design).outputs)
        source = None if saved.forest is None else _restore(saved.forest, threads)
        problem = rule_problem(design, saved.settings, saved.family, saved.forced, getattr(source, "_ensemble", None))
        return RuleFit(design, problem, saved.seed, threads, saved.fitted, getattr(source, "_saved", None))
    check_options(design, **vars(saved.options))
    if isinstance(saved, SavedSelection):
        selection = Selection(design, saved.options, saved.method, saved.criteria, threads, saved.choice)
        vars(selection)["forest"] = None if saved.forest is None else _restore(saved.forest, threads)
        return selection
    return _restore_forest(saved, design, threads)


def _restore_forest(saved: SavedForest, design: Design, threads: int) -> Forest:
    checks.check_trees(saved.trees, design.encoding.levels, target_of(design).outputs)
    recipe, settled = saved.options.recipe(design, threads), saved.settled
    sizes = {
        name: options.whole_number(name, settled[name], 1, UNLIMITED) for name in ("mtry", "min_leaf", "min_split")
    }
    checks.require(sizes["mtry"] <= len(design.varying) and sizes["min_split"] >= 2 * sizes["min_leaf"], "settings")
    share = options.share("sample_share", settled["share"], whole_allowed=True)
    recipe = replace(recipe, growth=recipe.growth._replace(**sizes), share=share, trees=len(saved.trees.seeds))  # type: ignore[arg-type]
    return Forest(design, saved.options, Ensemble(recipe, saved.trees, saved.seed), saved.selected)
