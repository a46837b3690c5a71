"""Real data sets as Parquet files under a folder, and the cross-validation that scores models on them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

RESPONSES = {
    "heart": "disease",
    "breast_cancer": "diagnosis",
    "leukemia_bcrabl": "mol_biol",
    "ames": "Sale_Price",
    "airquality": "Ozone",
    "golub_leukemia": "leukemia",
    "alon_colon": "tissue",
    "khan_srbct": "tumor",
    "gastric_metabolomics": "diagnosis",
    "arabidopsis": "edit",
    "caravan": "Purchase",
    "california_housing": "median_house_value",
    "adult": "income",
}


def real_sets(folder: str, responses: dict[str, str] = RESPONSES) -> Iterator[tuple[str, pl.DataFrame]]:
    """Those sets that the folder holds, with the response first and named y."""
    for name, response in responses.items():
        for path in Path(folder).rglob(f"{name}.parquet"):
            frame = pl.read_parquet(path).drop_nulls(response)
            yield name, frame.drop(response).insert_column(0, frame[response].alias("y"))


def cross_validate(fit: Callable[[pl.DataFrame], Any], frame: pl.DataFrame) -> tuple[float, list[Any]]:
    """Squared error, summed over classes, in five folds by row number; and the five models."""
    folds, total, models = np.arange(frame.height) % 5, 0.0, []
    for fold in range(5):
        model, test = fit(frame.filter(folds != fold)), frame.filter(folds == fold)
        if model.task == "regression":
            total += ((model.predict(test) - test["y"]) ** 2).sum()
        else:
            observed = test["y"].to_numpy()[:, None] == np.array(model.classes)
            total += ((model.predict_proba(test).to_numpy() - observed) ** 2).sum()
        models.append(model)
    return total / frame.height, models
