"""The terms one step from a given one, among which a search may find a better."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from forestry.statistics.rules.grid import Grid
from forestry.terms.rules import Condition, Levels, Range, Rule

_STEPS = 2  # along the grid, to either side
_MOST_LEVELS = 12  # of a factor whose levels are tried in and out one by one


def neighbours(rules: list[Rule], grid: Grid) -> Iterator[Rule]:
    """With a condition dropped, reversed or moved; and what is left of one rule without a narrower one."""
    for rule in rules:
        for place, condition in enumerate(rule.conditions):
            yield from (rule.replacing(place, moved) for moved in _moved(condition, grid))
            if len(rule.conditions) > 1:
                yield Rule((condition,))
                yield Rule(rule.conditions[:place] + rule.conditions[place + 1 :])
                yield from (rule.replacing(place, other) for other in opposites(condition, grid))
    for wide, narrow in permutations(rules, 2):
        if wide.contains(narrow):
            yield from without(wide, narrow, grid)


def without(wide: Rule, narrow: Rule, grid: Grid) -> list[Rule]:
    """Rules that share no row, and together hold the rows of `wide` that are not in `narrow`."""
    parts = []
    for condition in narrow.conditions:
        if condition not in wide.conditions:
            parts += [wide.narrowed(other) for other in opposites(condition, grid)]
            wide = wide.narrowed(condition)
    return [part for part in parts if not any(condition.is_empty for condition in part.conditions)]


def opposites(condition: Condition, grid: Grid) -> list[Condition]:
    """One, or two for a range with two ends."""
    or_missing = bool(grid.predictors.incomplete[condition.variable]) and not condition.or_missing
    if isinstance(condition, Levels):
        codes = frozenset(range(1, condition.levels + 1)) - condition.codes
        return [condition._replace(codes=codes, or_missing=or_missing)]
    if condition.above == np.inf:
        return [Range(condition.variable, -np.inf, np.inf, or_missing)]
    ends = [(-np.inf, condition.above), (condition.up_to, np.inf)]
    first, *second = [each for each in ends if each[0] < each[1]] or [(np.inf, np.inf)]
    return [Range(condition.variable, *first, or_missing), *(Range(condition.variable, *e, False) for e in second)]


def _moved(condition: Condition, grid: Grid) -> list[Condition]:
    if isinstance(condition, Levels):
        codes = range(1, condition.levels + 1) if 2 < condition.levels <= _MOST_LEVELS else ()
        return [condition._replace(codes=condition.codes ^ {code}) for code in codes]
    cuts = grid.cuts(condition.variable)
    moved: list[Condition] = []
    for cut, is_lower in ((condition.above, True), (condition.up_to, False)):
        if np.isfinite(cut):
            place = int(np.searchsorted(cuts, cut))
            for other in cuts[max(0, place - _STEPS) : place + _STEPS + 1]:
                moved.append(condition._replace(above=other) if is_lower else condition._replace(up_to=other))
    return [each for each in moved if isinstance(each, Range) and each.above < each.up_to]
