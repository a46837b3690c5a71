"""Simulated two-class data in the shapes that users bring."""

from typing import NamedTuple

import numpy as np
import polars as pl


class Shape(NamedTuple):
    rows: int
    columns: int
    trees: int
    genotypes: bool = False


SHAPES = {
    "wide": Shape(200, 20_000, 500),
    "snp": Shape(2_000, 10_000, 500, genotypes=True),
    "clinical": Shape(2_000, 30, 500),
    "tall": Shape(100_000, 50, 100),
}


def simulate(shape: Shape) -> pl.DataFrame:
    """Five columns carry a trend, an interaction, a U and a step."""
    rng = np.random.default_rng(1)

    def column() -> np.ndarray:
        if shape.genotypes:
            return rng.binomial(2, rng.uniform(0.05, 0.5), shape.rows).astype(float)
        return rng.normal(size=shape.rows)

    columns = {f"x{j}": column() for j in range(shape.columns)}
    a, b, c, d, e = ((x - x.mean()) / x.std() for x in list(columns.values())[:5])
    y = a + b * c + (d**2 - 1) / 2 + np.sign(e) / 2 + rng.logistic(size=shape.rows) > 0
    return pl.DataFrame({"y": y.astype(int), **columns})
