"""Time and peak memory beyond the frame, each in a process of its own.

`python -m benchmarks.speed scale [name ...]`.
"""

import math
import multiprocessing
import sys
import threading
import time

import numpy as np
import polars as pl
import psutil

import forestry
from benchmarks.shared.shapes import CLASSIC, Shape, simulate
from benchmarks.shared.tables import print_header

LARGE = {
    "methylation": Shape(100, 500_000, 0),
    "genotypes": Shape(10_000, 100_000, 0, "genotypes"),
    "registry": Shape(5_000_000, 30, 20),
    "rules": Shape(100_000, 50, 0),
}


def large_frame(shape: Shape) -> pl.DataFrame:
    rng, size = np.random.default_rng(1), (shape.columns, shape.rows)
    x = rng.integers(0, 3, size, np.int8) if shape.predictors == "genotypes" else rng.standard_normal(size)
    score = x[:3].sum(axis=0) + rng.logistic(size=shape.rows)
    return pl.DataFrame(x.T).with_columns(y=score > np.median(score))


def measure(name: str) -> None:
    heart = forestry.datasets.load("heart")
    forestry.fit("disease ~ .", heart, trees=10).summary()  # loads the kernels
    shape, process = (CLASSIC | LARGE)[name], psutil.Process()
    frame = simulate(shape) if name in CLASSIC else large_frame(shape)
    options = {"mtry": math.isqrt(shape.columns), "min_leaf": 5} if name in CLASSIC else {}
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while True:
            sizes.append(process.memory_info().rss)
            time.sleep(0.002)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    if name == "rules":
        model, trees, size = forestry.rulefit("y ~ .", frame), "", 0
    else:
        model = forestry.fit("y ~ .", frame, trees=shape.trees or None, **options)
        arrays = [
            *model._model.ensemble.trees,
            *(block.cuts.values for block in model._training.encoding.numbers.blocks),
        ]
        trees, size = f"{model.trees:,}", sum(array.nbytes for array in arrays)
    fitted, peak = time.perf_counter(), max(*sizes, process.memory_info().rss)
    model.importance()
    megabytes = (f"{value / 1e6:,.0f}" for value in (8 * shape.rows * shape.columns, size, peak - sizes[0], max(sizes)))
    seconds = f"{fitted - start:.3g} | {time.perf_counter() - fitted:.3g}"
    print(
        f"| {name} | {shape.rows:,} x {shape.columns:,} | {trees} | {seconds} | {' | '.join(megabytes)} |", flush=True
    )


if __name__ == "__main__":
    memory = ["Data as float64, MB", "Model, MB", "Peak of the fit, MB", "Whole process, MB"]
    print_header(["Job", "Shape", "Trees", "Fit, s", "Importance, s", *memory])
    for name in sys.argv[1:] or CLASSIC | LARGE:
        worker = multiprocessing.get_context("spawn").Process(target=measure, args=(name,))
        worker.start()
        worker.join()
