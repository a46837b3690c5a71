"""Every public call on unlike frames, in seconds: `python benchmarks/calls.py [rows ...]`.

Fit and prediction are set beside sklearnex, which gets level numbers for categories and medians for missing values.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from peers import seconds
from shapes import Shape, simulate
from sklearnex.ensemble import RandomForestClassifier, RandomForestRegressor

import forestry
from forestry.statistics.importance import MEASURES
from forestry.statistics.selection import METHODS

TREES, MTRY, LEAF, THREADS = 100, 5, 5, 2


def frames(rows: int) -> dict[str, pl.DataFrame]:
    base, rng, x = simulate(Shape(rows, 30, 0)), np.random.default_rng(2), pl.exclude("y")
    score = pl.col("x0") + pl.col("x1") * pl.col("x2") + rng.normal(size=rows)
    return {
        "categories": base.with_columns(x.mul(3).round().cast(int).mod(12).cast(str).add("v")),
        "missing": base.with_columns(
            pl.when(pl.Series(rng.random(rows) > 0.4)).then(name) for name in base.columns[1:]
        ),
        "20 classes": base.with_columns(y=pl.format("c{}", (score.rank("ordinal") - 1) * 20 // rows)),
        "regression": base.with_columns(y=score),
    }


def time_calls(frame: pl.DataFrame, folder: Path) -> dict[str, str]:
    settings = {"trees": TREES, "mtry": MTRY, "min_leaf": LEAF, "threads": THREADS}
    fit, half = partial(forestry.fit, "y ~ .", frame, **settings), frame.height // 2
    forest, y = fit(), frame["y"].to_numpy()
    numbers = frame.drop("y").with_columns(pl.col(pl.String).rank("dense"))
    matrix = numbers.select(pl.all().fill_null(pl.all().median())).to_numpy(order="c").astype(float)
    kind = RandomForestRegressor if forest.task == "regression" else RandomForestClassifier
    peer = kind(TREES, max_features=MTRY, min_samples_leaf=LEAF, n_jobs=THREADS, random_state=0)

    def loss(predicted: np.ndarray) -> float:
        return np.mean((predicted - y[half:]) ** 2 if forest.task == "regression" else predicted != y[half:])

    def beside(own: Callable, other: Callable) -> str:
        return f"{(time := seconds(own)):.2g} ({seconds(other) / time:.1f}x)"

    own_loss = loss(forestry.fit("y ~ .", frame[:half], **settings).predict(frame[half:]).to_numpy())
    peer_loss = loss(peer.fit(matrix[:half], y[:half]).predict(matrix[half:]))
    results = {"loss, as a share of sklearnex's": f"{own_loss / peer_loss:.2f}"}
    results["fit"] = beside(fit, partial(peer.fit, matrix, y))
    results["CART fit"] = beside(
        partial(fit, split="gini" if forest.classes else "variance"), partial(peer.fit, matrix, y)
    )
    results["predict"] = beside(partial(forest.predict, frame), partial(peer.predict, matrix))
    calls: dict[str, Callable] = {
        **{name: partial(own.compute, forest._ensemble) for name, own in MEASURES.items() if forest.task in own.tasks},
        "fit and default test": lambda: fit().significance(),
        **{
            f"fit and {name}, 10 refits": lambda name=name: fit().significance(name, refits=10)
            for name in ("shadow", "altmann", "subsample")
        },
        **{
            f"select by {name}": partial(forestry.select, "y ~ .", frame, method=name, **settings | {"trees": 20})
            for name in METHODS
        },
        "rulefit": partial(forestry.rulefit, "y ~ .", frame, threads=THREADS),
        "partial dependence": partial(forest.partial_dependence, "x0"),
        "fit and summary": lambda: fit().summary(),
        "save": partial(forest.save, folder / "model"),
        "load": partial(forestry.load, folder / "model"),
    }
    return results | {name: f"{seconds(call, runs=1):.2g}" for name, call in calls.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        time_calls(frames(200)["20 classes"], Path(folder))  # loads the kernels
        for rows in map(int, sys.argv[1:] or [1_000, 10_000]):
            columns = {name: time_calls(frame, Path(folder)) for name, frame in frames(rows).items()}
            print(f"\n| {rows:,} x 30 | {' | '.join(columns)} |\n" + "|---" * 5 + "|")
            for call in columns["categories"]:
                print(f"| {call} | {' | '.join(own.get(call, '') for own in columns.values())} |", flush=True)
