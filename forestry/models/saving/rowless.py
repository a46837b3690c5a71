"""A model that was saved without its training rows."""

import polars as pl

from forestry.engine.records import Trees
from forestry.errors import ForestryError
from forestry.models.forests.model import Forest
from forestry.models.forests.prediction import TreePredictor
from forestry.models.predictor import Predictor
from forestry.models.rules.model import RuleFit
from forestry.models.rules.prediction import RulePredictor
from forestry.models.saving.records import SavedPredictor
from forestry.runtime.kernels import Array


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
        self._predictor = (
            TreePredictor(saved.encoding, saved.model)
            if isinstance(saved.model, Trees)
            else RulePredictor(saved.encoding, saved.model, str(saved.family))
        )
        if saved.rules is not None:
            self.rules = saved.rules

    def __repr__(self) -> str:
        return f"<Predictor of {self.response}: {self.task}, without training rows>"

    def __getattr__(self, name: str) -> None:
        is_lost = not name.startswith("_") and (hasattr(Forest, name) or hasattr(RuleFit, name))
        raise NeedsRowsError(name) if is_lost else AttributeError(name)

    @property
    def _saved(self) -> SavedPredictor:
        return self._record

    _saved_predictor = _saved

    def _predict(self, frame: pl.DataFrame) -> Array:
        return self._predictor.predict(frame, self._threads)

    def _predict_training_rows(self) -> Array:
        raise NeedsRowsError("Prediction without data")
