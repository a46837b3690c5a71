"""Simulated data in the shapes that users bring. The first five columns carry the signal."""

from typing import NamedTuple

import numpy as np
import polars as pl

SIGNALS = 5


class Shape(NamedTuple):
    rows: int
    columns: int
    trees: int
    predictors: str = "normal"  # or "genotypes", "skewed", "categories" or "missing"
    response: str = "two classes"  # or "20 classes", "regression" or "survival"


CLASSIC = {
    "wide": Shape(200, 20_000, 500),
    "snp": Shape(2_000, 10_000, 500, "genotypes"),
    "clinical": Shape(2_000, 30, 500),
    "tall": Shape(100_000, 50, 100),
}
_KINDS = {
    "categories": ("categories", "two classes"),
    "missing": ("missing", "two classes"),
    "20 classes": ("skewed", "20 classes"),
    "regression": ("skewed", "regression"),
    "survival": ("skewed", "survival"),
}
SHAPES = CLASSIC | {
    f"{size} {name}": Shape(*dimensions, *kinds)
    for size, dimensions in {"small": (600, 20, 200), "large": (15_000, 40, 100)}.items()
    for name, kinds in _KINDS.items()
}


def simulate(shape: Shape) -> pl.DataFrame:
    """The signal is a trend, an interaction, a U and a step. Survival has `time` beside the status `y`."""
    rng = np.random.default_rng(1)
    if shape.predictors == "genotypes":
        x = rng.binomial(2, rng.uniform(0.05, 0.5, (shape.columns, 1)), (shape.columns, shape.rows)).astype(float)
    else:
        x = rng.normal(size=(shape.columns, shape.rows))
    a, b, c, d, e = ((column - column.mean()) / column.std() for column in x[:SIGNALS])
    score = a + b * c + (d**2 - 1) / 2 + np.sign(e) / 2 + rng.logistic(size=shape.rows)
    columns = {f"x{j}": _observed(column, j, shape.predictors, rng) for j, column in enumerate(x)}
    return pl.DataFrame(_response(score, shape.response, rng) | columns)


def _observed(values: np.ndarray, j: int, kind: str, rng: np.random.Generator) -> pl.Series:
    if kind == "categories" and j % 5 < 4:
        levels = (6, 3, 12, 40, 2, 4, 9)[j % 7]
        return "v" + pl.Series(rng.permutation(levels)[values.argsort().argsort() * levels // len(values)]).cast(str)
    if kind == "missing":
        return pl.Series(np.where(rng.random(len(values)) < rng.uniform(0.1, 0.6), np.nan, values), nan_to_null=True)
    return pl.Series(np.exp(values).round(j % 3) if kind == "skewed" else values)


def _response(score: np.ndarray, kind: str, rng: np.random.Generator) -> dict[str, np.ndarray]:
    if kind == "survival":
        times, ends = np.exp(-score / 2), rng.exponential(2, len(score))
        return {"y": (times <= ends).astype(int), "time": np.minimum(times, ends).round(2) + 0.01}
    if kind == "20 classes":
        return {"y": np.char.add("c", (score.argsort().argsort() * 20 // len(score)).astype(str))}
    return {"y": score if kind == "regression" else (score > 0).astype(int)}
