"""A fit, a prediction and a whole summary of real frames, beside the peers.

`python -m benchmarks.speed real_frames FOLDER`.

The folder holds Parquet files whose response is `y`. sklearnex gets the default forest's trees, mtry and leaf size, and
a ready matrix with level numbers for categories. ranger has its defaults. Both get zeros for missing values.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import sklearnex.ensemble

import forestry
from benchmarks.shared.tables import print_header, print_row
from benchmarks.shared.timing import measure, run_r

THREADS = 2
_RANGER = f"""
library(ranger)
cat(min(replicate(2, timed(ranger(x=d[names(d) != "y"], y=d$y, importance="permutation", num.threads={THREADS})))))
"""


def completed(frame: pl.DataFrame, forest: forestry.Forest) -> pl.DataFrame:
    labels = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    complete = frame.with_columns(labels.cast(pl.String).fill_null("none")).fill_null(0).fill_nan(0)
    return complete.cast({"y": pl.String}) if forest.classes else complete


def by_sklearnex(frame: pl.DataFrame, forest: forestry.Forest) -> dict[str, float]:
    """Our fit's milliseconds, and the peer's times over ours."""
    complete = completed(frame, forest)
    matrix = complete.drop("y").with_columns(pl.col(pl.String).rank("dense")).cast(pl.Float64).to_numpy(order="c")
    response = (complete["y"].rank("dense") if forest.classes else complete["y"]).to_numpy()
    kind = sklearnex.ensemble.RandomForestClassifier if forest.classes else sklearnex.ensemble.RandomForestRegressor
    peer = kind(forest.trees, max_features=forest.mtry, min_samples_leaf=forest.min_leaf, n_jobs=THREADS)
    size = {"trees": forest.trees, "mtry": forest.mtry, "min_leaf": forest.min_leaf, "threads": THREADS}

    theirs = measure(lambda: peer.fit(matrix, response)).seconds
    ours = measure(lambda: forestry.fit("y ~ .", frame, **size)).seconds
    return {
        "Fit, ms": 1000 * ours,
        "Fit": theirs / ours,
        "Its trees alone": theirs / measure(lambda: forest._model.ensemble.recipe.grow(0)).seconds,
        "Prediction": measure(lambda: peer.predict(matrix)).seconds / measure(lambda: forest.predict(frame)).seconds,
    }


def by_ranger(frame: pl.DataFrame, forest: forestry.Forest) -> dict[str, float]:
    def fitted() -> forestry.Forest:
        return forestry.fit("y ~ .", frame, threads=THREADS)

    def forest_part() -> None:
        model = fitted()
        model.performance()
        model.significance()

    theirs = run_r(_RANGER, completed(frame, forest))[0]
    forest.summary()
    return {
        "Fit and importance": theirs / measure(lambda: fitted().importance()).seconds,
        "With performance and test": theirs / measure(forest_part).seconds,
        "Whole summary": theirs / measure(lambda: fitted().summary()).seconds,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The peers' times over forestry's, as a Markdown table.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-r", action="store_true", help="leave out ranger")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    table = []
    for path in sorted(arguments.folder.glob("*.parquet")):
        frame = pl.read_parquet(path).drop_nulls("y")
        forest = forestry.fit("y ~ .", frame, threads=THREADS)
        figures = by_sklearnex(frame, forest) | ({} if arguments.no_r else by_ranger(frame, forest))
        if not table:
            print_header(["Set", "Rows x variables", *figures])
        table.append(list(figures.values()))
        print_row([path.stem, f"{frame.height:,} x {frame.width - 1:,}", *(f"{each:.3g}" for each in table[-1])])
    for summarise in (np.min, np.median, np.max):
        print_row([summarise.__name__, "", *(f"{each:.3g}" for each in summarise(table, axis=0))])
