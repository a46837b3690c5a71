"""The terms by which other variables are taken out: slopes and levels, then bends, products and RuleFit's rules.

An amount enters by its normal scores, so that no outlier has leverage and a logarithm would change nothing.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from forestry.data.encoding.bins import MAX_BINS
from forestry.engine.growing.grower import grow_trees
from forestry.engine.records import VARIANCE, Growth, Job, Predictors, number_target
from forestry.engine.sampling import plan_sampling
from forestry.runtime.kernels import Array
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.problem import Settings
from forestry.statistics.rules.proposals import node_rules
from forestry.statistics.scores.columns import has_levels, level_columns, ordered_scores
from forestry.study.covariates import curve_terms
from forestry.study.study import Study
from forestry.study.terms import Linear, Rule, term_values

_MOST_KNOTS = 20
_TAIL_KNOTS = (-3.2, -2.9, -2.6, 2.6, 2.9, 3.2)  # normal scores; with many rows, a misfit even out there confounds
_FEWEST_IN_TAIL = 3  # rows
_TREES = 4  # for each residual
_TREE_ROWS = 2_000  # in a tree's sample, at most
_TREE_SHARE = 0.7
_LEAVES = 5
_MIN_LEAF = 5
_PRODUCTS = 8  # offered for each residual
_STRONG_PRODUCT = 20.0  # a chi-square
_SEVERAL = -1
_KEPT_CELLS = 2**25  # of the conditions that were met, which recur from test to test


class Terms(NamedTuple):
    values: Array  # (terms, rows)
    owners: Array  # (terms,): the one variable that each is made of, or _SEVERAL

    def of(self, variables: Array) -> "Terms":
        kept = np.isin(self.owners, variables)
        return Terms(self.values[kept], self.owners[kept])


def joined(parts: list[Terms]) -> Terms:
    return Terms(np.vstack([part.values for part in parts]), np.concatenate([part.owners for part in parts]))


def main_term_count(study: Study, variables: Array) -> int:
    """How many terms are always in the model."""
    predictors = study.predictors
    counts = np.where(predictors.nominal, predictors.levels - 1, predictors.levels > 1) + predictors.incomplete
    covariates = study.design.covariates
    return int(counts[variables].sum()) + (0 if covariates is None else len(covariates.terms))


class Dictionary:
    """The covariates' main terms count as further variables, after the study's own."""

    def __init__(self, study: Study, variables: Array) -> None:
        self._rows = len(study)
        self._predictors = _with_covariates(study)
        covariates = np.arange(len(study.predictors.codes), len(self._predictors.codes))
        self.variables = np.append(variables, covariates).astype(np.uint32)
        self._values = {variable: self._read(variable) for variable in self.variables.tolist()}
        # Every cut is on offer: a step that is a few rows off lets confounding through.
        self._grid = Grid(self._predictors, self._values.__getitem__, steps=MAX_BINS)
        self._holds = lru_cache(_KEPT_CELLS // self._rows)(lambda each: each.holds(self._values[each.variable]))
        rows = np.arange(self._rows)
        self._sampling = plan_sampling(
            rows, rows, np.zeros(len(rows), np.uint16), min(_TREE_SHARE, _TREE_ROWS / len(rows))
        )
        knots = min(_MOST_KNOTS, round(1.5 * study.response.informative_rows ** (1 / 3)))
        self.mains = joined([self._main_terms(variable) for variable in self._values])
        self.bends = joined([self._bends(variable, knots) for variable in self._values])

    def tested_columns(self, variable: int) -> Array:
        """Those that the score test looks at."""
        if has_levels(self._predictors)[variable]:
            return self._main_terms(variable).values
        codes = self._predictors.codes[[variable]]
        shapes = [scores for scores in ordered_scores(codes).values() if np.isfinite(scores.gaps[0])]
        return np.array([scores.columns(codes)[0] for scores in shapes]).reshape(-1, self._rows)

    def offers(self, variables: Array, factors: Terms, residuals: Array, rng: np.random.Generator) -> Terms:
        """Products of the factors and rules on the variables, for each of the (residuals, rows) of unit length."""
        centred = factors.values - factors.values.mean(axis=1, keepdims=True)
        firsts, seconds = np.triu_indices(len(centred))
        squares = centred**2
        sizes = (squares @ squares.T - (centred @ centred.T) ** 2 / self._rows)[firsts, seconds]
        offered = [self._rules(variables, residuals, rng)]
        for residual in residuals:
            shares = ((centred * residual) @ centred.T)[firsts, seconds] ** 2 / np.maximum(sizes, 1e-9)
            best = np.argsort(-shares, kind="stable")[:_PRODUCTS]
            first, second = firsts[best], seconds[best]
            owners = np.where(factors.owners[first] == factors.owners[second], factors.owners[first], _SEVERAL)
            offered.append(Terms(centred[first] * centred[second], owners))
            if owners[0] == _SEVERAL and shares[best[0]] * self._rows > _STRONG_PRODUCT:
                offered += [self._slopes_in_rules(variables, centred[j], residual, rng) for j in (first[0], second[0])]
        return joined(offered)

    def _slopes_in_rules(self, variables: Array, factor: Array, residual: Array, rng: np.random.Generator) -> Terms:
        """What looks like a product may be a slope that holds only in a subgroup."""
        rules = self._rules(variables, (residual * factor)[None], rng)
        return Terms(rules.values * factor, np.full(len(rules.values), _SEVERAL))

    def _rules(self, variables: Array, residuals: Array, rng: np.random.Generator) -> Terms:
        """The nodes of a few small trees on each of the (residuals, rows)."""
        settings = Settings()
        # By the largest gain, since the residuals have no trend left by which a test could choose a variable.
        growth = Growth(variables, len(variables), _MIN_LEAF, 2 * _MIN_LEAF, settings.max_conditions, _LEAVES, VARIANCE)
        proposed: list[Rule] = []
        for residual in residuals:
            job = Job(self._predictors, number_target(residual, np.ones(self._rows)), growth)
            trees = grow_trees(job, self._sampling, rng.integers(2**64, size=_TREES, dtype=np.uint64))
            proposed += node_rules(trees, self._grid, settings)
        rules = list(dict.fromkeys(proposed))
        owners = [rule.variables[0] if len(rule.conditions) == 1 else _SEVERAL for rule in rules]
        values = np.ones((len(rules), self._rows), bool)
        for holds, rule in zip(values, rules, strict=True):
            for condition in rule.conditions:
                holds &= self._holds(condition)
        return Terms(values.astype(float), np.array(owners, int))

    def _read(self, variable: int) -> Array:
        """In the form that terms take."""
        codes = self._predictors.codes[[variable]]
        if self._predictors.nominal[variable]:
            return codes[0]
        return np.where(codes[0] == 0, np.nan, ordered_scores(codes)["trend"].columns(codes)[0])

    def _main_terms(self, variable: int) -> Terms:
        codes = self._predictors.codes[[variable]]
        if self._predictors.nominal[variable]:
            levels = level_columns(codes, self._predictors.levels[variable] + 1)[0]
            columns = np.delete(levels, levels.sum(axis=1).argmax(), axis=0)
        else:
            columns = np.vstack([np.nan_to_num(self._values[variable]), codes == 0])
        columns = columns[np.ptp(columns, axis=1) > 0]
        return Terms(columns, np.full(len(columns), variable))

    def _bends(self, variable: int, knots: int) -> Terms:
        values = self._values[variable]
        bends = []
        if not self._predictors.nominal[variable] and not np.isnan(values).all():
            bends = curve_terms(variable, values, knots)[1:]
            tails = [knot for knot in _TAIL_KNOTS if np.count_nonzero(values / knot > 1) >= _FEWEST_IN_TAIL]
            bends += [Linear(variable, knot, np.inf, max(knot, 0), is_hinge=True) for knot in tails]
        return Terms(term_values([*bends], self._values.__getitem__, self._rows), np.full(len(bends), variable))


def _with_covariates(study: Study) -> Predictors:
    predictors = study.predictors
    covariates = study.design.covariates
    if covariates is None or len(covariates.terms) == 0:
        return predictors
    codes = np.array([_binned(values) for values in covariates.mains], predictors.codes.dtype)
    codes = codes.reshape(-1, len(study))
    never = np.zeros(len(codes), bool)
    return Predictors(
        np.vstack([predictors.codes, codes]),
        np.append(predictors.levels, codes.max(axis=1)).astype(predictors.levels.dtype),
        np.append(predictors.nominal, never),
        np.append(predictors.incomplete, never),
    )


def _binned(values: Array) -> Array:
    """Codes from 1, in the order of the values."""
    ranks = np.searchsorted(np.sort(values), values)
    distinct = np.unique(ranks)
    bins = ranks if len(distinct) < MAX_BINS else ranks * (MAX_BINS - 1) // len(values)
    return np.unique(bins, return_inverse=True)[1] + 1
