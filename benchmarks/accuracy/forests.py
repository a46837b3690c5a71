"""The default forest on held-out rows of real data: `python -m benchmarks.accuracy forests FOLDER`.

If the folder has a `ranger.csv` of `set, ranger`, as `unseen_sets` writes, it is about those sets.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import forestry
from benchmarks.shared.real_data import RESPONSES, cross_validate, real_sets
from benchmarks.shared.tables import print_header, print_row
from forestry.metrics import calibration
from forestry.metrics.estimate import Scored

# ranger 0.18 with its defaults on the same folds: a probability forest, with levels ordered where none is missing.
RANGER = {
    "heart": 0.2542,
    "breast_cancer": 0.06644,
    "leukemia_bcrabl": 0.3701,
    "ames": 6.886e8,
    "airquality": 289.0,
    "golub_leukemia": 0.1572,
    "alon_colon": 0.3288,
    "khan_srbct": 0.2142,
    "gastric_metabolomics": 0.5855,
    "arabidopsis": 0.3767,
    "caravan": 0.1116,
    "california_housing": 2.319e9,
    "adult": 0.1872,
}


def held_out(frame: pl.DataFrame, fold: int) -> pl.DataFrame:
    return frame.gather_every(5, fold)


def calibration_slope(forests: list[forestry.Forest], frame: pl.DataFrame) -> float:
    """Of the folds together."""
    parts = [held_out(frame, fold) for fold in range(5)]
    predictions = np.vstack([forest._predictions(part) for forest, part in zip(forests, parts, strict=True)])
    truth = forests[0]._response.read(pl.concat(parts))
    return calibration.slope(Scored(truth, predictions, np.ones(frame.height))).value


def quantile_coverage(forests: list[forestry.Forest], frame: pl.DataFrame) -> float:
    """The share of rows within the 10 to 90% quantiles, or on them."""
    total = 0.0
    for fold, forest in enumerate(forests):
        test = held_out(frame, fold)
        lower, upper = forest.predict_quantiles(test, quantiles=[0.1, 0.9])
        total += test["y"].is_between(lower, upper).sum()
    return total / frame.height


def measure(frame: pl.DataFrame, ranger_loss: float) -> list[float]:
    loss, forests = cross_validate(lambda training: forestry.fit("y ~ .", training), frame)
    estimates = [loss / ranger_loss, calibration_slope(forests, frame)]
    if forests[0].task != "regression":
        return [*estimates, np.nan, np.nan]
    strongest = frame.select("y", forests[0].importance()["term"][0])
    _, simple_forests = cross_validate(lambda training: forestry.fit("y ~ .", training), strongest)
    return [*estimates, quantile_coverage(forests, frame), quantile_coverage(simple_forests, strongest)]


def cells(estimates: list[float]) -> list[str]:
    return ["" if np.isnan(estimate) else f"{estimate:.3f}" for estimate in estimates]


if __name__ == "__main__":
    warnings.simplefilter("ignore", forestry.ForestryWarning)
    listed = Path(sys.argv[1], "ranger.csv")
    ranger = dict(pl.read_csv(listed).iter_rows()) if listed.exists() else RANGER
    print_header(["Set", "Rows x variables", "Share of ranger's loss", "Slope", "Coverage", "With one predictor"])
    table = []
    for name, frame in real_sets(sys.argv[1], dict.fromkeys(ranger, "y") if listed.exists() else RESPONSES):
        table.append(measure(frame, ranger[name]))
        print_row([name, f"{frame.height:,} x {frame.width - 1:,}", *cells(table[-1])])
    shares, *others = np.array(table).T
    print_row(["geometric mean; medians", "", *cells([np.exp(np.log(shares).mean()), *np.nanmedian(others, axis=1)])])
