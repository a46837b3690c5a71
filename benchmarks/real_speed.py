"""A fit, a prediction and a whole summary of real frames, beside the peers: `python benchmarks/real_speed.py FOLDER`.

The folder holds Parquet files whose response is `y`. sklearnex gets the default forest's trees, mtry and leaf size, and
a ready matrix with level numbers for categories. ranger has its defaults. Both get zeros for missing values.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import sklearnex.ensemble
from peers import measure, run_r
from tables import print_header, print_row

import forestry

THREADS = 2
_RANGER = f"""
library(ranger)
cat(min(replicate(2, timed(ranger(x=d[names(d) != "y"], y=d$y, importance="permutation", num.threads={THREADS})))))
"""


def ratios(frame: pl.DataFrame) -> list[float]:
    """The peer's time over forestry's."""
    forest = forestry.fit("y ~ .", frame)
    forest.summary()
    size = {"trees": forest.trees, "mtry": forest.mtry, "min_leaf": forest.min_leaf, "threads": THREADS}
    labels = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    complete = frame.with_columns(labels.cast(pl.String).fill_null("none")).fill_null(0).fill_nan(0)
    matrix = complete.drop("y").with_columns(pl.col(pl.String).rank("dense")).cast(pl.Float64).to_numpy(order="c")
    kind = sklearnex.ensemble.RandomForestClassifier if forest.classes else sklearnex.ensemble.RandomForestRegressor
    peer = kind(forest.trees, max_features=forest.mtry, min_samples_leaf=forest.min_leaf, n_jobs=THREADS)
    if forest.classes:
        complete = complete.cast({"y": pl.String})
    response = complete["y"].rank("dense") if forest.classes else complete["y"]

    fits = lambda: peer.fit(matrix, response.to_numpy()), lambda: forestry.fit("y ~ .", frame, **size)
    predictions = lambda: peer.predict(matrix), lambda: forest.predict(frame)
    found = [measure(theirs).seconds / measure(ours).seconds for theirs, ours in (fits, predictions)]
    summary = measure(lambda: forestry.fit("y ~ .", frame, threads=THREADS).summary()).seconds
    return [*found, run_r(_RANGER, complete)[0] / summary]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header(["Set", "Rows x variables", "Fit, by sklearnex", "Prediction, by sklearnex", "Summary, by ranger"])
    table = []
    for path in sorted(Path(sys.argv[1]).glob("*.parquet")):
        frame = pl.read_parquet(path).drop_nulls("y")
        table.append(ratios(frame))
        print_row([path.stem, f"{frame.height:,} x {frame.width - 1:,}", *(f"{ratio:.2g}" for ratio in table[-1])])
    for summarise in (np.min, np.median, np.max):
        print_row([summarise.__name__, "", *(f"{ratio:.2g}" for ratio in summarise(table, axis=0))])
