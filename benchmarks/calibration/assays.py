"""False discoveries in mock comparisons of real samples of counts: `python -m benchmarks.calibration assays FILE ...`.

Each Parquet file has a class `y` and counts. Samples of its commonest class are dealt into two groups at random, and
one group is thinned.
"""

import itertools
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import forestry
from benchmarks.shared.tables import print_header, print_row

SIDES = 3, 5, 10, 20, 50
DEPTHS = 1, 0.7, 0.2
SETS = 30


def mock(counts: np.ndarray, side: int, depth: float, rng: np.random.Generator) -> list[float]:
    counts = counts[rng.permutation(len(counts))[: 2 * side]]
    counts[side:] = rng.binomial(counts[side:], depth)
    frame = pl.DataFrame(counts, orient="row").with_columns(y=np.arange(2 * side) >= side)
    forest = forestry.fit("y ~ .", frame, trees=200, regression_weight=0, threads=1)
    found = [table["p_adjusted"].min() <= 0.05 for table in (forest.differences(), forest.significance())]
    return [*found, forest.performance().filter(metric="auc")["value"].fill_null(0.5).item()]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header(["Table", "A side", "Depth", "Any discovery: differences", "default test", "AUC"])
    for path in map(Path, sys.argv[1:]):
        frame = pl.read_parquet(path)
        counts = frame.filter(pl.col("y") == pl.col("y").mode().sort().first()).drop("y").to_numpy()
        for side, depth in itertools.product([side for side in SIDES if 2 * side <= len(counts)], DEPTHS):
            found = np.mean([mock(counts, side, depth, np.random.default_rng(seed)) for seed in range(SETS)], axis=0)
            print_row([path.stem, str(side), str(depth), *(f"{each:.3f}" for each in found)])
