"""What a file holds of each kind of model. Whatever can be worked out from these is left out."""

from typing import NamedTuple

import polars as pl

from forestry.data.encoding.bins import Cuts
from forestry.data.encoding.categories import Categories
from forestry.data.encoding.numbers import BinnedBlock, Numbers
from forestry.data.encoding.predictors import Encoding
from forestry.data.formulas.formula import Variables
from forestry.data.formulas.transforms import Transform
from forestry.data.observations import Observations
from forestry.data.response import Response
from forestry.data.survival import SurvivalResponse
from forestry.engine.records import Trees
from forestry.models.forests.settings import ForestOptions
from forestry.statistics.rules.fitting import FittedRules
from forestry.statistics.rules.problem import Settings
from forestry.statistics.rules.terms import Levels, Linear, Range, Rule, RuleModel, Term
from forestry.statistics.selection.choice import Choice, Criteria


class SavedForest(NamedTuple):
    observed: Observations
    encoding: Encoding
    options: ForestOptions
    settled: dict[str, float]  # the defaults that it was grown with, which a later release may change
    trees: Trees
    seed: int
    selected: bool


class SavedRules(NamedTuple):
    observed: Observations
    encoding: Encoding
    settings: Settings
    family: str
    forced: tuple[Term, ...]
    fitted: FittedRules
    forest: SavedForest | None
    seed: int


class SavedSelection(NamedTuple):
    observed: Observations
    encoding: Encoding
    options: ForestOptions
    method: str
    criteria: Criteria
    choice: Choice
    forest: SavedForest | None


class SavedPredictor(NamedTuple):
    """Holds no training row."""

    formula: str
    response: Response
    encoding: Encoding
    model: Trees | RuleModel
    family: str | None
    rules: pl.DataFrame | None


_SAVED = SavedForest, SavedRules, SavedSelection, SavedPredictor
_DATA = Observations, Response, SurvivalResponse, Variables, Transform, Encoding, Numbers, BinnedBlock, Cuts, Categories
_FITTED = ForestOptions, Trees, Settings, FittedRules, RuleModel, Rule, Range, Levels, Linear, Criteria, Choice
RECORDS: dict[str, type] = {record.__name__: record for record in (*_SAVED, *_DATA, *_FITTED)}
