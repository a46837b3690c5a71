"""Seconds for each public call, with its defaults, on real frames: `python -m benchmarks.speed every_call FILE ...`.

A file is Parquet with the response `y`, and `time` beside it for survival. Each call is timed once, on a model just
loaded from a file, so that it finds nothing worked out. A call that refuses the frame leaves its cell empty.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

import forestry
from benchmarks.shared.tables import print_header, print_row
from forestry.estimators import ForestClassifier, ForestRegressor

NEW_ROWS = 200  # that are explained
Call = tuple[str, Callable[[], Any]]


def calls(frame: pl.DataFrame, folder: Path) -> Iterator[Call]:
    formula = "Surv(time, y) ~ ." if "time" in frame.columns else "y ~ ."
    forest = forestry.fit(formula, frame)
    rules = forestry.rulefit(formula, frame)
    strongest = forest.importance()["term"][0]

    def fresh(model: Any, **options: Any) -> Any:
        model.save(folder / "fresh", **options)
        return forestry.load(folder / "fresh")

    yield "fit", partial(forestry.fit, formula, frame)
    yield "fit, with a covariate", partial(forestry.fit, f"{formula} | `{strongest}`", frame)
    for name in ("summary", "performance", "importance", "significance", "validate", "calibration", "decision_curve"):
        yield name, getattr(fresh(forest), name)
    yield "significance, conditional", partial(fresh(forest).significance, "conditional")
    yield "interactions, of pairs", partial(fresh(forest).interactions, pairs=True)
    yield "partial_dependence", partial(fresh(forest).partial_dependence, strongest)
    yield f"explain, {NEW_ROWS} rows", partial(fresh(forest).explain, frame.head(NEW_ROWS))
    yield "compare", partial(forestry.compare, fresh(forest), fresh(rules))
    for name in ("predict", "predict_interval", "predict_survival"):
        yield name, partial(getattr(fresh(forest), name), frame)
    yield "save", partial(fresh(forest).save, folder / "whole")
    yield "load", partial(forestry.load, folder / "whole")
    yield "save without rows", partial(fresh(forest).save, folder / "bare", training_rows=False, smallest_leaf=1)
    yield "load without rows", partial(forestry.load, folder / "bare")
    yield "predict without rows", partial(fresh(forest, training_rows=False, smallest_leaf=1).predict, frame)
    yield "rulefit", partial(forestry.rulefit, formula, frame)
    yield "rules' significance", fresh(rules).significance
    yield "rules' predict", partial(fresh(rules).predict, frame)
    yield "select", partial(forestry.select, formula, frame)
    yield "write_report", partial(forestry.write_report, fresh(forest), folder / "report.html")
    if forest.task != "survival":
        estimator = ForestClassifier() if forest.classes else ForestRegressor()
        predictors = frame.drop("y").to_pandas()
        yield "estimator's fit, from pandas", partial(estimator.fit, predictors, frame["y"].to_numpy())
        yield "estimator's predict, from pandas", partial(estimator.predict, predictors)


def timings(frame: pl.DataFrame) -> dict[str, str]:
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, call in calls(frame, Path(folder)):
            start = time.perf_counter()
            try:
                call()
            except forestry.ForestryError:
                seconds[name] = ""
            else:
                seconds[name] = f"{time.perf_counter() - start:.2g}"
    return seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    frames = {Path(path).stem: pl.read_parquet(path).drop_nulls("y") for path in sys.argv[1:]}
    for frame in frames.values():  # loads the kernels and libraries
        timings(frame.sample(min(frame.height, 300), seed=0).select("y", pl.exclude("y"))[:, :12])
    columns = [timings(frame) for frame in frames.values()]
    print_header(["Call", *(f"{name}, {frame.height:,} x {frame.width - 1:,}" for name, frame in frames.items())])
    for name in max(columns, key=len):
        print_row([name, *(column.get(name, "") for column in columns)])
