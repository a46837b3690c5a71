"""All that prediction from a frame needs. None of it is a training row."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from forestry.data.encoding.encoder import Encoding
from forestry.engine.records import TEST, VARIABLE, Trees
from forestry.engine.splits import last_left_codes, named_by_any
from forestry.errors import ForestryWarning
from forestry.forests.blend import blended
from forestry.forests.ensemble import mean_leaves
from forestry.forests.regression import Regression
from forestry.forests.scaling import Scaling
from forestry.regression.names import FAMILIES
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.study.values import TermColumns
from forestry.terms.linear_predictor import RuleModel, term_reader
from forestry.terms.rules import Condition, Levels, Range, Rule

_DENSE_SPLITS = 100  # for each variable; with so many, there is little to make compact


@dataclass(frozen=True)
class Predictor(ABC):
    formula: str
    response: Response  # on no rows
    encoding: Encoding

    @abstractmethod
    def predict(self, frame: pl.DataFrame, threads: int) -> Array:
        """(rows, outputs)."""

    @property
    @abstractmethod
    def used(self) -> Array:
        """The variables that some split or term names, ascending."""

    @abstractmethod
    def named_levels(self, variable: int) -> set[int]:
        """The codes of a category that are treated otherwise than a new level."""

    @abstractmethod
    def cuts(self, variable: int) -> Array:
        """The values at which an ordered variable is cut."""

    @property
    @abstractmethod
    def compact(self) -> "Predictor":
        """One that predicts the same, and knows only of the variables and the cuts that it uses."""

    @cached_property
    def used_encoding(self) -> Encoding:
        return self.encoding.only(self.used)

    def read(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The variables in use, checked against training."""
        values = self.used_encoding.read(frame)
        self.used_encoding.check_ranges(values)
        return values


@dataclass(frozen=True)
class TreePredictor(Predictor):
    trees: Trees
    scaling: Scaling
    covariates: RuleModel | None  # their part of the link
    regression: Regression | None = None
    regression_weight: float = 0.0

    @cached_property
    def used(self) -> Array:
        used = np.flatnonzero(np.bincount(self.trees.splits[:, VARIABLE]))
        if self.regression is not None:
            used = np.union1d(used, self.regression.model.variables)
        return used if self._covariate_part is None else np.union1d(used, self._covariate_part.used)

    @cached_property
    def _covariate_part(self) -> "RulePredictor | None":
        if self.covariates is None:
            return None
        return RulePredictor(self.formula, self.response, self.encoding, self.covariates, self.response.families[0])

    def offsets(self, values: pl.DataFrame) -> Array | None:
        """(rows, outputs): the covariates' part of the link, for variables that have been read and checked."""
        if self.covariates is None:
            return None
        with warnings.catch_warnings(action="ignore", category=ForestryWarning):  # the check gave them
            return self.covariates.link(term_reader(TermColumns(self.encoding, values)), values.height).T

    @cached_property
    def compact(self) -> "TreePredictor":
        """A wide frame's variables are each cut in a place or two, if any. Their bins would be most of the work."""
        splits = self.trees.splits.copy()
        if self.covariates is None and self.regression is None:
            encoding = self.encoding.of(self.used)
            splits[:, VARIABLE] = np.searchsorted(self.used, np.arange(len(self.encoding.levels)))[splits[:, VARIABLE]]
        else:  # their terms name variables by number
            encoding = self.used_encoding
        codes = last_left_codes(splits[:, TEST])
        encoding, coarse_codes = encoding.coarsened(splits[:, VARIABLE], codes)
        splits[:, TEST] += (coarse_codes - codes) << 2
        return replace(self, encoding=encoding, trees=self.trees._replace(splits=splits))

    def predict(self, frame: pl.DataFrame, threads: int) -> Array:
        uses_all = len(self.used) == len(self.encoding.levels)
        is_dense = uses_all and len(self.trees.splits) > _DENSE_SPLITS * len(self.used)
        model = self if is_dense else self.compact
        values = model.encoding.read(frame)
        codes = model.encoding.encode(values, threads)
        offsets = self.offsets(values)
        trees = self.scaling.predictions(self.response, mean_leaves(model.trees, codes, threads), offsets)
        if self.regression is None:
            return trees
        table = TermColumns(model.encoding, values, codes)
        own = self.regression.predict(self.response, table, values.height, offsets)
        return blended(trees, own, self.regression_weight)

    def named_levels(self, variable: int) -> set[int]:
        in_terms = set() if self._covariate_part is None else self._covariate_part.named_levels(variable)
        if self.regression is not None:
            indicators = self.regression.model.indicators
            in_terms |= set(indicators.codes[indicators.variables == variable].tolist()) - {0}
        trees = self.trees
        levels = int(self.encoding.levels[variable])
        splits = np.flatnonzero(trees.splits[:, VARIABLE] == variable)
        list_starts = trees.list_starts[np.searchsorted(trees.split_starts, splits, "right") - 1]
        return in_terms | named_by_any(trees.splits[splits, TEST], list_starts, levels, trees.level_lists)

    def cuts(self, variable: int) -> Array:
        tests = self.trees.splits[self.trees.splits[:, VARIABLE] == variable, TEST]
        last_left = np.unique(last_left_codes(tests))
        every_cut = self.encoding.numbers.cuts(variable)
        return every_cut[last_left[(last_left > 0) & (last_left <= len(every_cut))] - 1]


@dataclass(frozen=True)
class RulePredictor(Predictor):
    model: RuleModel
    family: str

    def predict(self, frame: pl.DataFrame, threads: int) -> Array:
        columns = TermColumns(self.encoding, self.read(frame))
        return FAMILIES[self.family].prediction(self.model.link(term_reader(columns), frame.height)).T

    @property
    def compact(self) -> "RulePredictor":
        """Rules compare the values themselves."""
        none = np.empty(0, int)
        return replace(self, encoding=self.used_encoding.coarsened(none, none)[0])

    @property
    def used(self) -> Array:
        return np.unique(np.array([variable for term in self.model.terms for variable in term.variables], int))

    def named_levels(self, variable: int) -> set[int]:
        named: set[int] = set()
        for condition in self._conditions(variable):
            if isinstance(condition, Levels):
                every_code = set(range(1, condition.levels + 1))
                named |= every_code - condition.codes if condition.by_exclusion else condition.codes
        return named

    def cuts(self, variable: int) -> Array:
        ranges = [condition for condition in self._conditions(variable) if isinstance(condition, Range)]
        return np.array([bound for condition in ranges for bound in (condition.above, condition.up_to)], float)

    def _conditions(self, variable: int) -> list[Condition]:
        rules = [term for term in self.model.terms if isinstance(term, Rule)]
        return [condition for rule in rules for condition in rule.conditions if condition.variable == variable]
