"""Simulated studies on which an interval, or a forest's choice of its size, could go wrong."""

import zlib
from typing import Any, NamedTuple

import numpy as np
import polars as pl


class StudyDesign(NamedTuple):
    response: str  # "two", "many", "number", "skewed" or "survival"
    rows: int
    effect: float = 1.0  # 0 for noise
    variables: int = 6
    shift: float = 0.0  # of the log odds; -3.5 makes the outcome rare
    binary: bool = False  # the predictors
    cluster_size: int = 1
    weighted: bool = False
    is_sorted: bool = False  # by the response

    @property
    def formula(self) -> str:
        return f"{'Surv(y, event)' if self.response == 'survival' else 'y'} ~ . - unit - weight"

    @property
    def options(self) -> dict[str, Any]:
        return {"clusters": "unit" if self.cluster_size > 1 else None, "weights": "weight" if self.weighted else None}

    @property
    def title(self) -> str:
        traits = {
            "noise": self.effect == 0,
            "weak": 0 < self.effect < 1,
            "strong": self.effect > 1,
            "rare": self.shift < 0,
            "binary predictors": self.binary,
            f"{self.rows // self.cluster_size} clusters": self.cluster_size > 1,
            "weighted": self.weighted,
            "sorted": self.is_sorted,
        }
        return ", ".join([self.response, f"{self.rows:,} x {self.variables}", *filter(traits.get, traits)])

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(zlib.crc32(self.title.encode()))

    def draw(self, rng: np.random.Generator, rows: int | None = None) -> pl.DataFrame:
        rows = rows or self.rows
        units = np.arange(rows) // self.cluster_size
        x = rng.normal(size=(rows, self.variables))
        frailty = np.zeros(rows)
        if self.cluster_size > 1:
            x = (x + rng.normal(size=x.shape)[units]) / 2**0.5
            frailty = 0.7 * rng.normal(size=rows)[units]
        if self.binary:
            x = np.sign(x)
        signal = x[:, 0] if self.variables < 3 else x[:, 0] + 0.5 * x[:, 1] + 0.5 * x[:, 1] * x[:, 2]
        link = self.effect * signal + frailty + self.shift
        weights = np.exp(0.8 * rng.normal(size=rows))
        frame = pl.DataFrame(x).with_columns(unit=units, weight=weights, **self._responses(rng, link))
        return frame.sort("y") if self.is_sorted else frame

    def _responses(self, rng: np.random.Generator, link: np.ndarray) -> dict[str, np.ndarray]:
        rows = len(link)
        match self.response:
            case "two":
                return {"y": link > rng.logistic(size=rows)}
            case "many":
                utilities = np.outer(link, [-1, 0, 0, 1]) + rng.gumbel(size=(rows, 4))
                return {"y": np.array(list("abcd"))[utilities.argmax(axis=1)]}
            case "number":
                return {"y": link + rng.normal(size=rows)}
            case "skewed":
                return {"y": np.exp((link + rng.normal(size=rows)) / 2)}
        times = rng.exponential(np.exp(-0.7 * link))
        censorings = rng.exponential(2, rows)
        return {"y": np.minimum(times, censorings), "event": times < censorings}
