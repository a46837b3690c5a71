"""What a file holds of each kind of model. Whatever can be worked out from these is left out."""

from typing import NamedTuple

import polars as pl

from forestry.data.categories import Categories
from forestry.data.encoding import Encoding
from forestry.data.formula import Variables
from forestry.data.numbers import BinnedBlock, Numbers
from forestry.data.observations import Observations
from forestry.data.response import Response
from forestry.data.survival import SurvivalResponse
from forestry.data.transforms import Transform
from forestry.engine.records import Trees
from forestry.models.forests.recipes import ForestOptions
from forestry.statistics.rules.fitting import FittedRules
from forestry.statistics.rules.problem import Settings
from forestry.statistics.rules.terms import Levels, Linear, Range, Rule, RuleModel, Term
from forestry.statistics.selection.choice import Choice, Terms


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
    terms: Terms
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
_DATA = Observations, Response, SurvivalResponse, Variables, Transform, Encoding, Numbers, BinnedBlock, Categories
_FITTED = ForestOptions, Trees, Settings, FittedRules, RuleModel, Rule, Range, Levels, Linear, Terms, Choice
RECORDS: dict[str, type] = {record.__name__: record for record in (*_SAVED, *_DATA, *_FITTED)}
