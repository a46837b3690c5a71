"""Restating a model so that no row falls under two slopes or lists of levels of one variable, or two rules that cancel.

Each coefficient is then the whole effect of its stretch or its levels, and the predictions of known values stay as
they were.
"""

import itertools
from collections import defaultdict

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.neighbours import opposites, without
from forestry.terms.linear_predictor import RuleModel, Term
from forestry.terms.rules import Columns, Levels, Rule
from forestry.terms.slopes import Linear

_UNDOES = 0.25  # the share of a rule's effect that a narrower one takes back
_NEARLY_ALL = 0.9
_Effects = list[tuple[Term, float]]


def disjoint(model: RuleModel, columns: Columns) -> RuleModel:
    """The restated model. `columns` are those that the slopes' fills were learned from."""
    groups: dict[tuple[int, int | None], _Effects] = defaultdict(list)
    for term, output, coefficient in zip(model.terms, model.outputs.tolist(), model.coefficients, strict=True):
        is_restated = isinstance(term, Linear) or lone_levels(term) is not None
        groups[output, term.variables[0] if is_restated else None].append((term, coefficient))
    intercepts = model.intercepts.copy()
    terms, outputs, coefficients = [], [], []
    for (output, variable), effects in groups.items():
        if variable is not None and len(effects) > 1:
            restate = _stretches if isinstance(effects[0][0], Linear) else _level_groups
            constant, effects = restate(effects, columns(variable))
            intercepts[output] += constant
        terms += [term for term, _ in effects]
        outputs += [output] * len(effects)
        coefficients += [coefficient for _, coefficient in effects]
    return RuleModel(intercepts, terms, np.array(outputs, int), np.array(coefficients, float))


def without_undoing(model: RuleModel, grid: Grid, columns: Columns) -> RuleModel:
    """A rule and a narrower one of the other sign become that one, with their sum, and the rest of the first."""
    effects = dict(zip(zip(model.terms, model.outputs.tolist(), strict=True), model.coefficients, strict=True))
    for _ in model.terms:
        rules = [(term, output) for term, output in effects if isinstance(term, Rule)]
        undoing = (
            (wide, narrow, output)
            for (wide, output), (narrow, other) in itertools.permutations(rules, 2)
            if output == other and effects[narrow, output] / effects[wide, output] < -_UNDOES and wide.contains(narrow)
        )
        if (found := next(undoing, None)) is None:
            break
        wide, narrow, output = found
        effect = effects.pop((wide, output))
        for part in [narrow, *without(wide, narrow, grid)]:
            effects[part, output] = effects.get((part, output), 0) + effect
        effects = {
            (term, output): effect
            for (term, output), effect in effects.items()
            if effect and term.values(columns).any()
        }
    outputs = np.array([output for _, output in effects], int)
    return RuleModel(model.intercepts, [term for term, _ in effects], outputs, np.array(list(effects.values()), float))


def with_small_sides(model: RuleModel, grid: Grid, columns: Columns) -> RuleModel:
    """A cut that nearly every row passes becomes the rule for the few that do not, on which its effect rests."""
    intercepts, terms, coefficients = model.intercepts.copy(), list(model.terms), model.coefficients.copy()
    for place, term in enumerate(model.terms):
        is_cut = isinstance(term, Rule) and len(term.conditions) == 1 and lone_levels(term) is None
        if isinstance(term, Rule) and is_cut and term.values(columns).mean() > _NEARLY_ALL:
            other, *more = opposites(term.conditions[0], grid)
            if not more:
                intercepts[model.outputs[place]] += coefficients[place]
                terms[place] = Rule((other,))
                coefficients[place] *= -1
    return RuleModel(intercepts, terms, model.outputs, coefficients)


def lone_levels(term: Term) -> Levels | None:
    """The term's list of levels, if that is all there is to it."""
    if isinstance(term, Rule) and len(term.conditions) == 1 and isinstance(term.conditions[0], Levels):
        return term.conditions[0]
    return None


def _stretches(effects: _Effects, values: Array) -> tuple[float, _Effects]:
    slopes = [(term, slope) for term, slope in effects if isinstance(term, Linear)]
    finite = values[np.isfinite(values)].astype(float)
    limits = sorted({limit for term, _ in slopes for limit in (term.lower, term.upper)})
    constant = sum(slope * term.fill for term, slope in slopes)
    stretches: _Effects = []
    for lower, upper in itertools.pairwise(limits):
        if covering := [slope for term, slope in slopes if term.lower <= lower and upper <= term.upper]:
            stretch = Linear(slopes[0][0].variable, lower, upper, float(finite.clip(lower, upper).mean()), True)
            stretches.append((stretch, sum(covering)))
            constant -= sum(covering) * stretch.fill
    return constant, stretches


def _level_groups(effects: _Effects, codes: Array) -> tuple[float, _Effects]:
    """Levels in the same rules form a group. The largest is the reference."""
    lists = [levels for term, _ in effects if (levels := lone_levels(term)) is not None]
    variable, _, count, _ = lists[0]
    sizes = np.bincount(codes, minlength=count + 1)
    groups = defaultdict(list)
    for code in np.flatnonzero(sizes[: count + 1]).tolist():
        groups[tuple(code in levels.codes if code else levels.or_missing for levels in lists)].append(code)
    reference = max(groups, key=lambda pattern: sizes[groups[pattern]].sum())
    totals = {pattern: np.dot(pattern, [coefficient for _, coefficient in effects]) for pattern in groups}
    restated: _Effects = [
        (Rule((Levels(variable, frozenset(members) - {0}, count, 0 in members),)), totals[pattern] - totals[reference])
        for pattern, members in groups.items()
        if pattern != reference
    ]
    return totals[reference], restated
