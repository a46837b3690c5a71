"""What a file holds of the training data. Every key and value here is part of the saved format."""

from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from forestry.data.counts.depth import CountTable
from forestry.data.encoding.bins import Cuts
from forestry.data.encoding.categories import Categories
from forestry.data.encoding.encoder import Encoding
from forestry.data.encoding.ordered import BinnedBlock, BinnedNumbers
from forestry.data.formulas.formula import Variables
from forestry.data.formulas.transforms import Transform
from forestry.responses import numbers
from forestry.responses.classes import Classes, TwoClasses
from forestry.responses.competing_risks import CompetingRisks
from forestry.responses.counts import Counts
from forestry.responses.ordinal import Ordinal
from forestry.responses.response import Response
from forestry.responses.survival import Survival
from forestry.saving import checks
from forestry.saving.archive import Document
from forestry.saving.stripping import without_other_rows
from forestry.study.design import Design
from forestry.study.frequencies import Frequencies
from forestry.study.observations import Observations
from forestry.study.training import Training, replay

_TIME_TO_EVENT = {"events": "events", "entries": "entries", "text": "text"}
# For each kind of response: its class, and its further fields by their keys.
_RESPONSES: dict[str, tuple[type[Response], dict[str, str]]] = {
    "numbers": (numbers.Numbers, {}),
    "counts": (Counts, {}),
    "two classes": (TwoClasses, {"classes": "classes"}),
    "classes": (Classes, {"classes": "classes"}),
    "ordinal": (Ordinal, {"classes": "classes"}),
    "survival": (Survival, _TIME_TO_EVENT | {"event_status": "event_status"}),
    "competing risks": (CompetingRisks, _TIME_TO_EVENT | {"statuses": "statuses"}),
}


def write_training(training: Training) -> Document:
    training = without_other_rows(training)
    table = training.frequencies
    return {
        "formula": training.formula,
        "encoding": write_encoding(training.encoding),
        "used": training.used,
        "values": training.values,
        "response": write_response(training.response),
        "weights": training.design.weights,
        "weights_column": training.weights_column,
        "frequencies": table and {"counts": table.counts, "column": table.column},
        "clusters_column": training.clusters_column,
        "clusters": training.design.clusters,
        "covariate_count": training.covariate_count,
        "sets": training.design.sets,
        "notes": training.notes,
        "varying": training.varying,
        "unthinned": training.unthinned,
    }


def read_training(saved: Document, threads: int) -> Training:
    encoding = read_encoding(saved["encoding"])
    table = saved.get("frequencies")
    observed = Observations(
        formula=saved["formula"],
        variables=encoding.variables,
        covariate_count=saved["covariate_count"],
        used=saved["used"],
        values=saved["values"],
        response=read_response(saved["response"]),
        design=Design(saved["weights"], saved["clusters"], sets=saved["sets"]),
        weights_column=saved["weights_column"],
        clusters_column=saved["clusters_column"],
        other_columns=pl.DataFrame(),
        notes=tuple(saved["notes"]),
        frequencies=table and Frequencies(table["counts"], table["column"]),
        unthinned=saved.get("unthinned"),
    )
    checks.check_observations(observed)
    training = replay(observed, encoding, threads)
    if saved["varying"] is None:
        return training
    return replace(training, varying=training.varying[np.isin(training.varying, saved["varying"])])


def write_response(response: Response) -> Document:
    kind = next(name for name, (cls, _) in _RESPONSES.items() if cls is type(response))
    saved: Document = {"kind": kind, "variable": _write_variables(response.variable), "values": response.values}
    for key, field in _RESPONSES[kind][1].items():
        value = getattr(response, field)
        saved[key] = value.to_frame() if isinstance(value, pl.Series) else value
    return saved


def read_response(saved: Document) -> Response:
    cls, fields = _RESPONSES[saved["kind"]]
    further = {
        field: saved[key].to_series() if isinstance(saved[key], pl.DataFrame) else saved[key]
        for key, field in fields.items()
    }
    return cls(variable=_read_variables(saved["variable"]), values=saved["values"], **further)


def write_encoding(encoding: Encoding) -> Document:
    return {
        "variables": _write_variables(encoding.variables),
        "dtypes": _write_dtypes(encoding.dtypes),
        "bins": [
            {
                "variables": block.variables,
                "cuts": block.cuts.values,
                "starts": block.cuts.starts,
                "ranges": block.ranges,
            }
            for block in encoding.numbers.blocks
        ],
        "rankings": [{"name": name, "values": values.to_frame()} for name, values in encoding.numbers.rankings.items()],
        "labels": encoding.categories.levels,  # variable, label, code
        "labelled": encoding.labelled,
        "levels": encoding.levels,
        "nominal": encoding.nominal,
    }


def read_encoding(saved: Document) -> Encoding:
    variables = _read_variables(saved["variables"])
    rankings = {ranking["name"]: ranking["values"].to_series() for ranking in saved["rankings"]}
    blocks = [_read_block(block, variables.names) for block in saved["bins"]]
    encoding = Encoding(
        variables=variables,
        dtypes=_read_dtypes(saved["dtypes"]),
        numbers=BinnedNumbers(blocks, rankings),
        categories=Categories(saved["labels"]),
        labelled=saved["labelled"],
        levels=saved["levels"],
        nominal=saved["nominal"],
    )
    checks.check_encoding(encoding)
    return encoding


def _read_block(saved: Document, all_names: list[str]) -> BinnedBlock:
    names = [all_names[j] for j in saved["variables"].tolist()]
    return BinnedBlock(saved["variables"], names, Cuts(saved["cuts"], saved["starts"]), saved["ranges"])


def _write_variables(variables: Variables) -> Document:
    transforms = [
        {"name": each.name, "sql": each.sql, "columns": pl.DataFrame(schema=each.columns), "declared": each.declared}
        for each in variables.transforms.values()
    ]
    return {"names": variables.names, "transforms": transforms, "counts": _write_counts(variables)}


def _write_counts(variables: Variables) -> Document | None:
    if (table := variables.counts) is None:
        return None
    return {
        "is_member": np.array([name in table.members for name in variables.names]),
        "reference": table.reference,
        "log_means": table.log_means,
        "typical_depth": table.typical_depth,
        "least_depth": table.least_depth,
    }


def _read_counts(saved: Document, names: list[str]) -> CountTable:
    members = frozenset([*compress(names, saved["is_member"]), *saved["reference"]])
    return CountTable(members, saved["reference"], saved["log_means"], saved["typical_depth"], saved["least_depth"])


def _read_variables(saved: Document) -> Variables:
    transforms = {
        each["name"]: Transform(each["name"], each["sql"], dict(each["columns"].schema), each["declared"])
        for each in saved["transforms"]
    }
    table = saved.get("counts")
    return Variables(saved["names"], transforms, counts=table and _read_counts(table, saved["names"]))


def _write_dtypes(dtypes: list[pl.DataType]) -> Document:
    """The distinct ones as the columns of an empty table, since there may be very many variables."""
    distinct: dict[pl.DataType, int] = {}
    indexes = np.array([distinct.setdefault(dtype, len(distinct)) for dtype in dtypes], int)
    samples = pl.DataFrame(schema={str(index): dtype for dtype, index in distinct.items()})
    return {"samples": samples, "indexes": indexes}


def _read_dtypes(saved: Document) -> list[pl.DataType]:
    return list(map(saved["samples"].dtypes.__getitem__, saved["indexes"].tolist()))
