"""Which terms are on offer, and with what penalty. What depends on the predictors alone is kept for all folds."""

from functools import cache, lru_cache, reduce
from itertools import filterfalse
from operator import and_
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.candidates import Candidates, Slopes, scaled_slopes
from forestry.statistics.rules.disjoint import lone_levels
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.price import price
from forestry.statistics.rules.problem import Problem
from forestry.terms.rules import Condition, Levels, Rule
from forestry.terms.slopes import Linear, linear_terms

MANY_VARIABLES = 100  # with more, only those in some proposed rule get terms of their own
_MOST_SLOPE_CELLS = 2**22  # variables x rows, if that allows more than MANY_VARIABLES
MIN_SUPPORT = 5  # rows on either side of a rule


class _Entry(NamedTuple):
    """What is known of a rule or a condition."""

    members: int  # a bit for each row
    awkwardness: int  # of two rules with the same or opposite rows, the less awkward is kept


class Catalogue:
    def __init__(self, problem: Problem, rows: Array) -> None:
        self.problem = problem
        self.rows = rows
        self.columns = problem.columns_of(rows)
        self.grid = Grid(problem.study.predictors, problem.columns)
        self.design = problem.study.design.take(rows)
        self._price = cache(lambda term: price(term, problem, self.grid))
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
        return self._with_rules(offered, self._slopes(variables if kind in ("both", "linear") else ()), training, [])

    def of_rules(self, rules: list[Rule], beside: Candidates, kept: list[Rule]) -> Candidates:
        """Other rules beside the same slopes. None of those `kept` gives way to a plainer one."""
        return self._with_rules(rules, beside.slopes, beside.training, kept)

    def _with_rules(self, offered: list[Rule], slopes: Slopes, training: Array, kept: list[Rule]) -> Candidates:
        rules, supports = self._distinct(list(filterfalse(self._restates_forced, offered)), training, kept)
        width = (len(training) + 15) // 16 * 2
        packed = b"".join([self._rule_entry(rule).members.to_bytes(width, "little") for rule in rules])
        bits = np.frombuffer(packed, np.uint8).reshape(len(rules), width).T.copy()
        means = np.append(supports, [term.fill for term in slopes.terms])
        return Candidates(rules, bits, slopes, training, means, np.array(list(map(self._price, rules + slopes.terms))))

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

    def _distinct(self, offered: list[Rule], training: Array, kept: list[Rule]) -> tuple[list[Rule], Array]:
        """The rules that split the training rows as no plainer or forced one does, and the share that each holds."""
        everyone = _as_bits(training)
        rows = everyone.bit_count()
        fewest = _fewest(rows)
        plainest_first = sorted(offered, key=lambda rule: (self._price(rule), self._rule_entry(rule).awkwardness))
        forced = [term for term in self.problem.forced if isinstance(term, Rule)]
        seen = set()
        supports = {}
        for place, rule in enumerate(forced + kept + plainest_first):
            inside = self._rule_entry(rule).members & everyone
            split = min(inside, everyone ^ inside)
            if place >= len(forced) and split not in seen and fewest <= inside.bit_count() <= rows - fewest:
                supports[rule] = inside.bit_count() / rows
            seen.add(split)
        return list(supports), np.array(list(supports.values()))

    def _describe_rule(self, rule: Rule) -> _Entry:
        entries = list(map(self._condition_entry, rule.conditions))
        members = reduce(and_, (entry.members for entry in entries))
        for place in range(len(entries) if len(entries) > 1 else 0):
            wider = reduce(and_, (entry.members for entry in entries[:place] + entries[place + 1 :]))
            if (wider ^ members).bit_count() < _fewest(len(self.rows)):  # that condition picks out a row or two
                members = 0
                break
        return _Entry(members, sum(entry.awkwardness for entry in entries))

    def _describe_condition(self, condition: Condition) -> _Entry:
        members = _as_bits(condition.holds(self.columns(condition.variable)))
        if isinstance(condition, Levels):
            return _Entry(members, 2 * (condition.or_missing and bool(condition.codes)) + condition.by_exclusion)
        return _Entry(members, 2 * (condition.or_missing and condition.cuts > 0) + (condition.above == -np.inf))


def _fewest(rows: int) -> int:
    return min(MIN_SUPPORT, max(1, rows // 8))


def _as_bits(flags: Array) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little"), "little")
