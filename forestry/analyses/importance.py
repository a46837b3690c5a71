"""A forest's importance measures as tables, each computed once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from forestry import options
from forestry.analyses.tables import as_table, free_name, ranked_table
from forestry.errors import ForestryError, listing, warn
from forestry.models.forest import FittedForest
from forestry.runtime.kernels import Array
from forestry.statistics.importance import permutation, rowwise
from forestry.statistics.importance.measures import MEASURES

MAX_ROW_CELLS = 2**28


class Comparison(NamedTuple):
    table: pl.DataFrame  # term, and a column per measure
    agreement: pl.DataFrame  # measure, and a column per measure


class ImportanceTables:
    def __init__(self, forest: FittedForest) -> None:
        self._training = forest.training
        self._forest = forest.ensemble
        self._computed: dict[str, dict[str, Array]] = {}

    def checked(self, measure: str) -> str:
        measure, task = options.one_of("measure", measure, MEASURES), self._training.response.task
        if task not in MEASURES[measure].tasks:
            raise ForestryError(
                f"measure={measure!r} is for {MEASURES[measure].tasks[0]}. For {task}, use 'permutation'."
            )
        if not MEASURES[measure].adjusts:
            self._training.design.refuse_covariates(f"measure={measure!r}", "measure='permutation'")
        return measure

    def columns(self, measure: str) -> dict[str, Array]:
        if measure not in self._computed:
            self._computed[measure] = MEASURES[measure].compute(self._forest)
        return self._computed[measure]

    def table(self, measure: str) -> pl.DataFrame:
        names = self._training.names
        columns: dict = dict(self.columns(self.checked(measure)))
        if "given" in columns:
            paths = [None if path is None else [names[j] for j in path] for path in columns["given"]]
            columns["given"] = pl.Series(paths, dtype=pl.List(pl.String))
        if "permutable" in columns and len(stuck := np.flatnonzero(columns["permutable"] < 0.5)):
            warn(
                f"In most of their trees, related variables leave no room to permute "
                f"{listing([names[j] for j in stuck])}, so their conditional importance is near 0. "
                "A larger min_leaf gives coarser cells."
            )
        return ranked_table(names, columns)

    def of_groups(self, groups: dict[str, list[int]] | None, scaled: bool) -> pl.DataFrame:
        if groups is None:
            return ranked_table(self._training.names, permutation.scaled_importance(self._forest))
        rises = permutation.group_rises(self._forest, [np.array(members) for members in groups.values()])
        importance = permutation.standardised(rises) if scaled else rises.mean
        return ranked_table(list(groups), {"importance": importance, "variables": list(map(len, groups.values()))})

    def by_class(self) -> pl.DataFrame:
        self._training.response.require("by='class'", "classification", otherwise=" Competing risks have by='cause'.")
        self._training.design.refuse_covariates("by='class'", "importance() without it")
        columns, labels = dict(self.columns("permutation")), self._training.response.labels
        for index, label in enumerate(labels):
            name = free_name(label, ["term", *columns, *labels[index + 1 :]])
            columns[name] = permutation.class_importance(self._forest, index)
        return ranked_table(self._training.names, columns)

    def beside(self, causes: "dict[str, ImportanceTables]") -> pl.DataFrame:
        if not causes:
            raise ForestryError("by='cause' is for competing risks, written Surv(time, factor(status)).")
        columns = dict(self.columns("permutation"))
        for label, tables in causes.items():
            columns[free_name(label, ["term", *columns])] = tables.columns("permutation")["importance"]
        return ranked_table(self._training.names, columns)

    def by_row(self) -> pl.DataFrame:
        otherwise = " The C-index belongs to pairs of rows."
        self._training.response.require("by='row'", "classification", "regression", otherwise=otherwise)
        if self._forest.response.outputs > 1:
            self._training.design.refuse_covariates("With many classes, by='row'", "explain()")
        if self._forest.codes.size > MAX_ROW_CELLS:
            raise ForestryError(f"by='row' is limited to {MAX_ROW_CELLS:,} rows x variables. Refit on fewer variables.")
        return as_table(
            self._training.names,
            self._training.on_all_rows(rowwise.row_importance(self._forest)[: len(self._training.names)].T),
        )

    def compare(self, measures: Sequence[str]) -> Comparison:
        names = list(dict.fromkeys(self.checked(name) for name in options.several("measures", measures)))
        if len(names) < 2:
            raise ForestryError("measures must list two or more measures to compare.")
        table = ranked_table(self._training.names, {name: self.columns(name)["importance"] for name in names})
        agreement = {
            one: [table.select(pl.corr(pl.col(one), pl.col(other), method="spearman")).item() for other in names]
            for one in names
        }
        return Comparison(table, pl.DataFrame({"measure": names, **agreement}).fill_nan(None))
