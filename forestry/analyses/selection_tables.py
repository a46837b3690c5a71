"""A selection's decisions and its validation, as tables."""

import numpy as np
import polars as pl

from forestry.analyses.tables import ranked_table, score_table
from forestry.models.selection import FittedSelection
from forestry.statistics.selection.validation import VALIDATIONS, Validation


class SelectionTables:
    def __init__(self, selection: FittedSelection) -> None:
        self.selection = selection
        self._validations: dict[tuple[str, int], Validation] = {}

    def decisions(self) -> pl.DataFrame:
        choice = self.selection.choice
        decisions = np.where(choice.selected, "selected", "rejected").astype(object)
        if choice.undecided is not None:
            decisions[choice.undecided] = "undecided"
        columns = {**choice.evidence, "selected": choice.selected, "decision": decisions.tolist()}
        table = ranked_table(self.selection.training.names, columns)
        table = table.select("term", "selected", "decision", *choice.evidence)
        return table.sort("selected", descending=True, maintain_order=True)

    def history(self) -> pl.DataFrame:
        history = self.selection.choice.history
        if not history:
            return pl.DataFrame()
        terms = pl.Series("term", self.selection.training.names).gather(history["variable"])
        table = pl.DataFrame(history).select(terms, "run", "importance")
        return table.sort(pl.col("importance").mean().over("term"), descending=True, maintain_order=True)

    def performance(self, method: str = "cv", resamples: int | None = None) -> pl.DataFrame:
        validation = self._validation(method, resamples)
        table = score_table(validation.scores)
        return table.with_columns(left_out=score_table(validation.left_out)["value"]) if validation.left_out else table

    def frequency(self, method: str = "cv", resamples: int | None = None) -> pl.DataFrame:
        frequencies = self._validation(method, resamples).frequencies
        return ranked_table(self.selection.training.names, {"frequency": frequencies})

    def _validation(self, method: str, resamples: int | None) -> Validation:
        validate, default_resamples = VALIDATIONS[method]
        resamples = resamples or default_resamples
        if (method, resamples) not in self._validations:
            selection = self.selection
            procedure = selection.options.procedure(selection.training, selection.threads)
            self._validations[method, resamples] = validate(procedure, selection.choice.selected, resamples)
        return self._validations[method, resamples]
