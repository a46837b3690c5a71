"""Fit and permutation importance beside sklearnex and ranger: `python benchmarks/speed.py [--no-r] [shape ...]`.

All get the same trees, mtry, leaf size and threads. forestry starts from a polars frame; the peers from a matrix.
"""

import math
import sys

from peers import run_r, seconds
from shapes import SHAPES, simulate
from sklearnex.ensemble import RandomForestClassifier
from tabulate import tabulate

import forestry

THREADS, LEAF = 2, 5


def compare(name: str, with_r: bool) -> dict[str, object]:
    shape = SHAPES[name]
    frame, mtry = simulate(shape), math.isqrt(shape.columns)
    matrix, y = frame.drop("y").to_numpy(order="c"), frame["y"].to_numpy()
    peer = RandomForestClassifier(shape.trees, max_features=mtry, min_samples_leaf=LEAF, n_jobs=THREADS)

    def fit() -> forestry.Forest:
        return forestry.fit("y ~ .", frame, trees=shape.trees, mtry=mtry, min_leaf=LEAF, threads=THREADS)

    error = fit().performance().filter(metric="error_rate")["value"].item()
    fit().importance()  # compiled before timing
    own, other, with_importance = (
        seconds(fit),
        seconds(lambda: peer.fit(matrix, y)),
        seconds(lambda: fit().importance()),
    )
    row = {
        "shape": name,
        "fit": own,
        "sklearnex": other,
        "ratio": other / own,
        "with importance": with_importance,
    }
    if with_r:
        script = f"""
            x <- as.matrix(d[-1])
            time <- timed(f <- ranger::ranger(x=x, y=factor(d$y), num.trees={shape.trees}, mtry={mtry},
                min.bucket={LEAF}, num.threads={THREADS}, importance="permutation", verbose=FALSE))
            cat(time, f$prediction.error)"""
        ranger, ranger_error = run_r(script, frame)
        row |= {"ranger": ranger, "ratio ": ranger / with_importance, "ranger's error": ranger_error}
    return row | {"error": error}


if __name__ == "__main__":
    names = [word for word in sys.argv[1:] if word in SHAPES] or SHAPES
    print(tabulate([compare(name, "--no-r" not in sys.argv) for name in names], "keys", "github", floatfmt=".3g"))
