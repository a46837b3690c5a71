"""One simulated frame: its forest, its peers, and how a result is judged.

Peers get the same trees, mtry, leaf size and threads wherever they take them, and zeros for missing values. The
Python peers start from a matrix, with level numbers for categories; forestry starts from the polars frame.
"""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import polars as pl
import sklearn.ensemble
import sklearnex.ensemble

import forestry
from benchmarks.shared.shapes import SIGNALS, Shape, simulate
from benchmarks.speed.jobs import THREADS, Call, RCall

LEAF, NEW_ROWS = 5, 1_000


class Case:
    def __init__(self, shape: Shape) -> None:
        self.shape, self.whole = shape, simulate(shape._replace(rows=shape.rows + NEW_ROWS))
        self.frame, self.new = self.whole[: shape.rows].rechunk(), self.whole[shape.rows :]
        self.formula = "Surv(time, y) ~ ." if shape.response == "survival" else "y ~ ."
        self.mtry, self.is_small = math.isqrt(shape.columns), shape.rows * shape.columns < 100_000
        self.is_huge = shape.rows * shape.columns > 4_000_000
        self.suits_slow_peers = shape.rows <= 2_000 and not self.is_huge
        self.settings = {"trees": shape.trees, "mtry": self.mtry, "min_leaf": LEAF, "threads": THREADS}
        self.fit = partial(forestry.fit, self.formula, self.frame, **self.settings)
        self.forest = self.fit()
        self.task, self.y = self.forest.task, self.frame["y"].to_numpy()
        self.complete = self.whole.fill_null(0) if shape.predictors == "missing" else self.whole
        numbers = self.complete.drop("y", "time", strict=False).with_columns(pl.col(pl.String).rank("dense"))
        self.matrix, self.new_matrix = np.split(numbers.to_numpy(order="c").astype(float), [shape.rows])

    def fresh(self) -> forestry.Forest:
        """The forest again, with nothing worked out yet."""
        return forestry.Forest(replace(self.forest._model, ensemble=replace(self.forest._model.ensemble)))

    def own_fit(self, name: str, **options: object) -> Call:
        return Call(name, partial(self.fit, **options), lambda forest: forest.predict(self.new).to_numpy())

    @cached_property
    def peer_fit(self) -> Call | RCall:
        if self.task != "survival":
            return self.python_fit("sklearnex")
        split = f"new <- tail(d, {NEW_ROWS}); d <- head(d, -{NEW_ROWS})"
        return RCall("ranger", self.complete, self.ranger(), "rowSums(predict(result, new)$chf)", split)

    @cached_property
    def peer_model(self) -> object:
        return self.peer_fit.run()

    def python_forest(self, package: str, **options: str) -> object:
        module = sklearnex.ensemble if package == "sklearnex" else sklearn.ensemble
        kind = module.RandomForestRegressor if self.task == "regression" else module.RandomForestClassifier
        return kind(self.shape.trees, max_features=self.mtry, min_samples_leaf=LEAF, n_jobs=THREADS, **options)

    def python_fit(self, package: str, **options: str) -> Call:
        return Call(
            package, lambda: self.python_forest(package, **options).fit(self.matrix, self.y), self.python_predictions
        )

    def python_predictions(self, model: object) -> np.ndarray:
        return model.predict(self.new_matrix)

    @property
    def r_formula(self) -> str:
        return self.formula.replace("Surv", "survival::Surv")

    def r(self, package: str, run: str, read: str = "NULL", setup: str = "") -> RCall:
        return RCall(package, self.complete[: self.shape.rows], run, read, setup)

    def ranger(self, *options: str, function: str = "ranger") -> str:
        by_formula = self.task == "survival" or function != "ranger"  # which overflows on wide data
        data = f"{self.r_formula}, d" if by_formula else "x=x, y=y"
        sizes = f"num.trees={self.shape.trees}, mtry={self.mtry}, min.bucket={LEAF}"
        return f"{function}({', '.join([data, sizes, 'verbose=FALSE', *options])})"

    def rfsrc(self, *options: str) -> str:
        sizes = f"ntree={self.shape.trees}, mtry={self.mtry}, nodesize={LEAF}"
        return f"rfsrc({', '.join([self.formula, 'd', sizes, *options])})"

    def by_term(self, table: pl.DataFrame, column: str) -> np.ndarray:
        return table.sort(pl.col("term").str.slice(1).cast(int))[column].to_numpy()

    def scores(self, table: pl.DataFrame) -> np.ndarray:
        return self.by_term(table, "importance")

    def rejected(self, table: pl.DataFrame) -> np.ndarray:
        return self.by_term(table, "p_value") <= 0.05

    def loss(self, predicted: np.ndarray) -> str:
        """On new rows: the error rate, 1 - R² or 1 - C."""
        y = self.new["y"].to_numpy()
        if self.task == "survival":
            truth = self.forest._response.read(self.new)
            return f"loss {truth.error(predicted[:, None], np.ones(len(y))).value:.3f}"
        return f"loss {np.mean((predicted - y) ** 2 / y.var() if self.task == 'regression' else predicted != y):.3f}"

    def ranking(self, scores: np.ndarray) -> str:
        return f"{(np.argsort(-scores)[:SIGNALS] < SIGNALS).sum()} of {SIGNALS} on top"

    def found(self, chosen: np.ndarray) -> str:
        return f"{chosen[:SIGNALS].sum():.0f} true, {chosen[SIGNALS:].sum():.0f} false"
