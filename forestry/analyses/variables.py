"""A model's variables: how they were read, and finding those that a user names."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from forestry.errors import ForestryError, suggestion
from forestry.report import digits
from forestry.report.render import Section
from forestry.study.training import Training

_MOST_DESCRIBED = 40


def variables_table(training: Training) -> pl.DataFrame:
    predictors = training.predictors
    incomplete = np.flatnonzero(predictors.incomplete)
    missing = np.zeros(len(training.names), int)
    missing[incomplete] = [np.count_nonzero(predictors.codes[j] == 0) for j in incomplete]
    kinds = np.where(predictors.nominal, "category", "ordered")
    return pl.DataFrame({"term": training.names, "kind": kinds, "levels": predictors.levels, "missing": missing})


def variable_indexes(training: Training, option: str, variables: Any) -> list[int]:
    names = [variables] if isinstance(variables, str) else variables
    if not (isinstance(names, Collection) and len(names) and all(isinstance(name, str) for name in names)):
        raise ForestryError(f"{option} must name one or more of the model's variables, not {variables!r:.80}.")
    known = training.indexes
    for name in names:
        if name not in known:
            raise ForestryError(f"{option} names {name!r}, which is no variable of the model.{suggestion(name, known)}")
    return [known[name] for name in dict.fromkeys(names)]


def group_indexes(training: Training, groups: Any) -> dict[str, list[int]] | None:
    if groups is None:
        return None
    if not (isinstance(groups, Mapping) and groups):
        raise ForestryError("groups must map names to lists of variables, as in {'lipids': ['hdl', 'ldl']}.")
    return {str(name): variable_indexes(training, f"The group {name!r}", members) for name, members in groups.items()}


def described_variables(training: Training) -> Section:
    """For a report: how each predictor was read. Of many, those with the most missing values."""
    table = variables_table(training)
    notes = []
    if len(table) > _MOST_DESCRIBED:
        hidden = digits.count(len(table) - _MOST_DESCRIBED, "more variable")
        notes.append(f"{hidden}, with no more missing values than these.")
        table = table.sort("missing", descending=True, maintain_order=True).head(_MOST_DESCRIBED)
    rows = [
        [term, f"{levels:,} categories" if kind == "category" else "numeric or ordinal", f"{missing:,}"]
        for term, kind, levels, missing in table.rows()
    ]
    return Section("The variables", ["variable", "read as", "missing rows"], rows, notes)
