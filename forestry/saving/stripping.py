"""Keeping people's names, dates and record numbers out of files that have no need of them."""

import re
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl

from forestry.data.dtypes import plain_spelling
from forestry.data.encoding.categories import WITHHELD, Categories, digest
from forestry.data.encoding.ordered import BinnedNumbers
from forestry.data.formulas.formula import Variables
from forestry.models.predictors import Predictor, TreePredictor
from forestry.responses.response import Response
from forestry.study.training import Training

# So few levels, each of several rows, are groups and not people. A digest of each lets a misspelt one be noticed.
_FEW_LEVELS = 20
_ORDER_OF_TEXT = re.compile(r"[<>]=? '|' [<>]")


def without_other_rows(training: Training) -> Training:
    """An Enum lists its labels even when their rows have been filtered out. Only an ordered one needs them."""
    encoding = training.encoding
    values = training.values.clone()
    dtypes = list(encoding.dtypes)
    for variable in encoding.labelled[encoding.nominal[encoding.labelled]].tolist():
        if isinstance(dtype := dtypes[variable], pl.Enum):
            labels = values.to_series(variable).cast(pl.String)
            dtypes[variable] = pl.Enum(dtype.categories.filter(dtype.categories.is_in(labels.unique().implode())))
            values.replace_column(variable, labels.cast(dtypes[variable]))
    variables = _without_enums(encoding.variables)
    encoding = replace(encoding, variables=variables, dtypes=dtypes)
    response = _bare_response(training.response)
    return replace(training, variables=variables, values=values, encoding=encoding, response=response)


def bare_predictor(predictor: Predictor) -> Predictor:
    """An equivalent predictor with only the variables, labels and thresholds that its splits or rules name."""
    predictor = predictor.compact
    if isinstance(predictor, TreePredictor) and predictor.scaling.stretch <= 1 and predictor.covariates is None:
        predictor = replace(predictor, scaling=replace(predictor.scaling, limits=(-np.inf, np.inf)))  # never reached
    encoding = predictor.encoding
    encoding = replace(
        encoding,
        variables=_without_enums(encoding.variables),
        dtypes=[_without_labels(dtype) for dtype in encoding.dtypes],
        numbers=_bare_numbers(predictor),
        categories=_bare_categories(predictor),
    )
    return replace(predictor, encoding=encoding, response=_bare_response(predictor.response))


def _without_labels(dtype: pl.DataType) -> pl.DataType:
    return pl.String() if isinstance(dtype, pl.Enum) else dtype


def _without_enums(variables: Variables) -> Variables:
    transforms = {}
    for name, transform in variables.transforms.items():
        columns = {column: _without_labels(dtype) for column, dtype in transform.columns.items()}
        # One from a file of format 1 may compare levels, which takes the Enum's order.
        transforms[name] = transform if _ORDER_OF_TEXT.search(transform.sql) else replace(transform, columns=columns)
    return Variables(variables.names, transforms, counts=variables.counts)


def _bare_response(response: Response) -> Response:
    response = replace(response, variable=_without_enums(response.variable))
    classes = response.class_series
    if isinstance(classes.dtype, pl.Enum) and len(classes) < len(classes.dtype.categories):
        # As text, since predictions in a narrower Enum could not be compared with the user's column.
        return replace(response, classes=classes.cast(pl.String))  # type: ignore[call-arg]
    return response


def _bare_categories(predictor: Predictor) -> Categories:
    encoding = predictor.encoding
    levels = encoding.categories.levels
    spelt = levels.with_columns(plain=plain_spelling(levels["label"]))
    rows = []
    for variable, of_variable in groupby(spelt.iter_rows(), key=itemgetter(0)):
        if encoding.nominal[variable]:
            rows += _bare_levels(list(of_variable), predictor.named_levels(variable))
        else:
            rows += [row[:3] for row in of_variable]
    return Categories(pl.DataFrame(rows, levels.schema, orient="row"))


def _bare_levels(levels: list[tuple], named: set[int]) -> list[tuple]:
    """One variable's rows of the table of levels, with the labels that the model does not name withheld."""
    are_groups = sum(code > 0 for _, _, code, _ in levels) <= _FEW_LEVELS
    rows = []
    for variable, label, code, plain in levels:
        if code > 0 and code in named:
            rows.append((variable, label, code))
        elif code > 0:
            rows.append((variable, digest(plain) if are_groups else WITHHELD, 0))
        else:
            is_stripped = label is not None and label.startswith(WITHHELD)  # the model came from such a file
            rows.append((variable, label if is_stripped else None, 0))
    return rows


def _bare_numbers(predictor: Predictor) -> BinnedNumbers:
    """Each threshold that nothing is cut at becomes the next that something is, which moves no value across a cut."""
    encoding = predictor.encoding
    rankings = {}
    for name, ranking in encoding.numbers.rankings.items():
        cuts = predictor.cuts(encoding.variables.names.index(name))
        places = np.unique(cuts[(cuts >= 0) & (cuts < len(ranking))].astype(int))
        rankings[name] = ranking.gather(places.repeat(np.diff(places, prepend=-1)))
    return BinnedNumbers(encoding.numbers.blocks, rankings)
