"""A model that was saved without its training rows."""

import polars as pl

from forestry.engine.ensemble import mean_leaves
from forestry.engine.records import Trees
from forestry.errors import ForestryError
from forestry.models.forests.model import Forest
from forestry.models.predictor import Predictor
from forestry.models.rules.model import RuleFit
from forestry.models.rules.terms import TermColumns
from forestry.models.saving.records import SavedPredictor
from forestry.runtime.kernels import Array
from forestry.statistics.rules.losses import FAMILIES
from forestry.statistics.rules.terms import term_reader


class NeedsRowsError(ForestryError, AttributeError):
    """Both, so that `hasattr` tells the truth."""

    def __init__(self, subject: str) -> None:
        super().__init__(f"{subject} needs the training rows, and this model was saved with training_rows=False.")


class RowlessModel(Predictor):
    """Has `predict`, `predict_proba` and, for a rule model, `rules`."""

    holds_training_rows = False

    def __init__(self, saved: SavedPredictor, threads: int) -> None:
        super().__init__(saved.formula, saved.response, saved.encoding, threads)
        self._record = saved
        if saved.rules is not None:
            self.rules = saved.rules

    def __repr__(self) -> str:
        return f"<Predictor of {self._response.name}: {self.task}, without training rows>"

    def __getattr__(self, name: str) -> None:
        is_lost = not name.startswith("_") and (hasattr(Forest, name) or hasattr(RuleFit, name))
        raise NeedsRowsError(name) if is_lost else AttributeError(name)

    @property
    def _saved(self) -> SavedPredictor:
        return self._record

    _saved_predictor = _saved

    def _predict(self, values: pl.DataFrame) -> Array:
        model = self._record.model
        if isinstance(model, Trees):
            return mean_leaves(model, self._encoding.encode(values, self._threads), self._threads)
        link = model.link(term_reader(TermColumns(self._encoding, values)), values.height)
        return FAMILIES[str(self._record.family)].prediction(link).T

    def _predict_training_rows(self) -> Array:
        raise NeedsRowsError("Prediction without data")
