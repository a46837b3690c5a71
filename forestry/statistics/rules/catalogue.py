"""Which terms are on offer, and with what penalty. What depends on the predictors alone is kept for all folds."""

from functools import cache, lru_cache
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.candidates import SLOPE_SPREAD, Candidates, Slopes, scaled_slopes
from forestry.statistics.rules.disjoint import lone_levels
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.problem import Problem
from forestry.terms.rules import Condition, Levels, Rule
from forestry.terms.slopes import Linear, linear_terms

MANY_VARIABLES = 100  # with more, only those in some proposed rule get terms of their own
_MOST_SLOPE_CELLS = 2**22  # variables x rows, if that allows more than MANY_VARIABLES
MIN_SUPPORT = 5  # rows on either side of a rule
_PENALTY_PER_CONDITION = 0.25
_PENALTY_FOR_HINGE = 0.1
_COMPLEXITY_PER_CONDITION = 2
_LEAST_SPREAD = 0.3  # of a level that a tenth of the rows have


class _Entry(NamedTuple):
    """What is known of a rule or a condition."""

    members: int  # a bit for each row
    length: float  # in conditions; a long list of levels counts as several
    complexity: float
    awkwardness: int  # of two rules with the same or opposite rows, the less awkward is kept


class Catalogue:
    def __init__(self, problem: Problem, rows: Array) -> None:
        self.problem = problem
        self.rows = rows
        self.columns = problem.columns_of(rows)
        self.grid = Grid(problem.study.predictors, problem.columns)
        self._forced_alone = {term.variables[0] for term in problem.forced if len(term.variables) == 1}
        self._condition_entry = cache(self._describe_condition)
        self._rule_entry = cache(self._describe_rule)
        self._plain_conditions = cache(self.grid.plain_conditions)
        self._linear_terms = cache(lambda variable: linear_terms(variable, self.columns(variable)))
        self._slopes = lru_cache(1)(self._scale_slopes)

    def candidates(self, proposed: list[Rule], training: Array) -> Candidates:
        """The proposed rules, their single conditions, and each variable's levels and slopes."""
        kind = self.problem.settings.terms
        variables = self._variables(proposed)
        conditions = [condition for variable in variables for condition in self._plain_conditions(variable)]
        conditions += [condition for rule in proposed for condition in rule.conditions]
        singles = [Rule((condition,)) for condition in dict.fromkeys(conditions)]
        offered = {"linear": [], "leaves": proposed}.get(kind, singles + proposed)
        rules, supports = self._distinct(list(filterfalse(self._restates_forced, offered)), training)
        slopes = self._slopes(variables if kind in ("both", "linear") else ())

        entries = [self._rule_entry(rule) for rule in rules]
        width = (len(training) + 15) // 16 * 2
        packed = np.frombuffer(b"".join([entry.members.to_bytes(width, "little") for entry in entries]), np.uint8)
        lengths = np.array([entry.length for entry in entries])
        is_hinge = np.array([term.is_hinge for term in slopes.terms])
        complexities = np.array([entry.complexity for entry in entries])
        # A plain level is no pick of many cuts, so it pays as little as a slope, unless it is rare.
        as_slopes = np.maximum(np.sqrt(supports * (1 - supports)), _LEAST_SPREAD) / SLOPE_SPREAD
        rule_penalties = np.where(complexities == 0, as_slopes, 1 + _PENALTY_PER_CONDITION * (lengths - 1))
        penalties = np.append(rule_penalties, 1 + _PENALTY_FOR_HINGE * is_hinge)
        return Candidates(
            rules,
            packed.reshape(len(rules), width).T.copy(),
            slopes,
            training,
            means=np.append(supports, [term.fill for term in slopes.terms]),
            penalties=penalties,
            complexities=np.append(complexities, is_hinge),
        )

    def _restates_forced(self, rule: Rule) -> bool:
        """Another list of a forced variable's levels would undo the adjustment of its estimates."""
        return lone_levels(rule) is not None and rule.variables[0] in self._forced_alone

    def _variables(self, proposed: list[Rule]) -> tuple[int, ...]:
        """The variables that get terms of their own."""
        if len(self.problem.variables) <= MANY_VARIABLES:
            return tuple(self.problem.variables.tolist())
        in_rules = dict.fromkeys(variable for rule in proposed for variable in rule.variables)
        return tuple(in_rules)[: max(MANY_VARIABLES, _MOST_SLOPE_CELLS // len(self.rows))]

    def _scale_slopes(self, variables: tuple[int, ...]) -> Slopes:
        terms = []
        taken = {term.variable for term in self.problem.forced if isinstance(term, Linear)}
        for variable in variables:
            if self.problem.measured[variable] and variable not in taken:
                terms += self._linear_terms(variable)
        return scaled_slopes(terms, self.columns, len(self.rows))

    def _distinct(self, offered: list[Rule], training: Array) -> tuple[list[Rule], Array]:
        """The rules that split the training rows as no plainer or forced one does, and the share that each holds."""
        everyone = _as_bits(training)
        rows = everyone.bit_count()
        fewest = min(MIN_SUPPORT, max(1, rows // 8))
        plainest_first = sorted(offered, key=lambda rule: self._rule_entry(rule)[1:])
        forced = [term for term in self.problem.forced if isinstance(term, Rule)]
        seen = set()
        supports = {}
        for place, rule in enumerate(forced + plainest_first):
            inside = self._rule_entry(rule).members & everyone
            split = min(inside, everyone ^ inside)
            if place >= len(forced) and split not in seen and fewest <= inside.bit_count() <= rows - fewest:
                supports[rule] = inside.bit_count() / rows
            seen.add(split)
        return list(supports), np.array(list(supports.values()))

    def _describe_rule(self, rule: Rule) -> _Entry:
        members, length, complexity, awkwardness = self._condition_entry(rule.conditions[0])
        for condition in rule.conditions[1:]:
            entry = self._condition_entry(condition)
            members &= entry.members
            length += entry.length
            complexity += _COMPLEXITY_PER_CONDITION + entry.complexity
            awkwardness += entry.awkwardness
        return _Entry(members, length, complexity, awkwardness)

    def _describe_condition(self, condition: Condition) -> _Entry:
        members = _as_bits(condition.holds(self.columns(condition.variable)))
        if isinstance(condition, Levels):
            named = condition.levels - len(condition.codes) if condition.by_exclusion else len(condition.codes)
            beyond_three = max(0, named - 3) / 3
            complexity = (named > 1) + beyond_three
            has_alternative = condition.or_missing and named > 0
            return _Entry(members, 1 + beyond_three, complexity, 2 * has_alternative + condition.by_exclusion)
        complexity = condition.cuts if self.grid.cut_count(condition.variable) > 1 else 0
        has_alternative = condition.or_missing and condition.cuts > 0
        return _Entry(members, 1, complexity, 2 * has_alternative + (condition.above == -np.inf))


def _as_bits(flags: Array) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little"), "little")
