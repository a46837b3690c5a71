"""A selection's decisions and its validation, as tables."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forestry.analyses.tables import ranked_table, score_table
from forestry.models.selection import FittedSelection
from forestry.statistics.performance import score
from forestry.statistics.resampling import fold_splits
from forestry.statistics.selection.procedure import VALIDATIONS, Procedure, Validation, blend_632_plus


class Scheme(NamedTuple):
    """How the rows are resampled."""

    method: str
    resamples: int | None = None
    sites: tuple[int, ...] | None = None  # each row's, if one is left out at a time


DEFAULT_SCHEME = Scheme("cv")


class SelectionTables:
    def __init__(self, selection: FittedSelection) -> None:
        self.selection = selection
        self._validations: dict[Scheme, Validation] = {}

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

    def performance(self, scheme: Scheme = DEFAULT_SCHEME, level: float = 0.95, threshold: float = 0.5) -> pl.DataFrame:
        selection = self.selection
        left_out = score(self.validation(scheme).assessment, selection.training.study, level, threshold)
        if scheme.method != "632+":
            return score_table(left_out)
        blended = score_table(blend_632_plus(self._procedure, selection.choice.selected, left_out, threshold))
        return blended.insert_column(3, score_table(left_out)["value"].alias("left_out"))

    def frequency(self, scheme: Scheme = DEFAULT_SCHEME) -> pl.DataFrame:
        return ranked_table(self.selection.training.names, {"frequency": self.validation(scheme).frequencies})

    def validation(self, scheme: Scheme = DEFAULT_SCHEME) -> Validation:
        make_splits, default_resamples = VALIDATIONS[scheme.method]
        scheme = scheme._replace(resamples=scheme.resamples or default_resamples)
        if scheme not in self._validations:
            procedure = self._procedure
            if scheme.sites is None:
                splits = make_splits(procedure.study, scheme.resamples or 0, procedure.criteria.seed)
            else:
                splits = fold_splits(np.array(scheme.sites))
            self._validations[scheme] = procedure.validate(splits, self.selection.choice.selected)
        return self._validations[scheme]

    @property
    def _procedure(self) -> Procedure:
        return self.selection.options.procedure(self.selection.training, self.selection.threads)
