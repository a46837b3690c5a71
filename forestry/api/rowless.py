"""A model that was saved without its training rows."""

import polars as pl

from forestry.api.forest import Forest
from forestry.api.predictor import Predicting
from forestry.api.rulefit import RuleFit
from forestry.errors import ForestryError
from forestry.models.predictors import Predictor
from forestry.runtime.kernels import Array
from forestry.saving import schema
from forestry.saving.archive import Document


class NeedsRowsError(ForestryError, AttributeError):
    """Both, so that `hasattr` tells the truth."""

    def __init__(self, subject: str) -> None:
        super().__init__(f"{subject} needs the training rows, and this model was saved with training_rows=False.")


class RowlessModel(Predicting):
    """Has `predict`, `predict_proba` and, for a rule model, `rules`."""

    holds_training_rows = False

    def __init__(self, predictor: Predictor, rules: pl.DataFrame | None, threads: int) -> None:
        super().__init__(predictor, threads)
        if rules is not None:
            self.rules = rules

    def __repr__(self) -> str:
        return f"<Predictor of {self.response}: {self.task}, without training rows>"

    def __getattr__(self, name: str) -> None:
        is_lost = not name.startswith("_") and (hasattr(Forest, name) or hasattr(RuleFit, name))
        raise NeedsRowsError(name) if is_lost else AttributeError(name)

    def _document(self, training_rows: bool, smallest_leaf: int = 1) -> Document:
        return schema.write_predictor(self._predictor, getattr(self, "rules", None))

    def _predict_training_rows(self) -> Array:
        raise NeedsRowsError("Prediction without data")
