"""A selection's decisions and its validation, as tables."""

import numpy as np
import polars as pl

from forestry.analyses.tables import ranked_table, score_table
from forestry.analyses.validation import Scoring, validation_table
from forestry.errors import ForestryError
from forestry.models.selection import HALVES, FittedSelection, Scheme
from forestry.statistics.performance import score
from forestry.statistics.selection.procedure import blend_632_plus


class SelectionTables:
    def __init__(self, selection: FittedSelection) -> None:
        self.selection = selection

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

    def performance(self, scheme: Scheme, scoring: Scoring) -> pl.DataFrame:
        selection = self.selection
        if scheme.method == "632+" and scoring.times:
            raise ForestryError("times= is for method='cv', with or without by=, and not for '632+'.")
        assessment = selection.validation(scheme).assessment
        if scheme.method != "632+":
            return validation_table(
                selection, assessment, lambda times: selection.validated_incidence(times, scheme), scoring
            )
        left_out = score(assessment, selection.training.study, scoring.level, scoring.threshold)
        blended = blend_632_plus(selection.procedure, selection.choice.selected, left_out, scoring.threshold)
        return score_table(blended).insert_column(3, score_table(left_out)["value"].alias("left_out"))

    def frequency(self, scheme: Scheme) -> pl.DataFrame:
        panels = self.selection.panels(scheme)
        table = ranked_table(self.selection.training.names, {"frequency": panels.mean(axis=0)})
        if scheme.method != HALVES:
            return table
        # Of variables that noise selects, one at most is expected above this (Meinshausen and Buehlmann 2010).
        chance = 0.5 + panels.sum(axis=1).mean() ** 2 / (2 * len(self.selection.training.varying))
        return table.with_columns(chance=min(1.0, chance))
