"""One conditional inference tree (Hothorn, Hornik and Zeileis 2006), stated as a rule model.

Each node is a rule, whose coefficient is its link less its parent's. So a row that no split can place, such as one with
a new level, gets the prediction of the last node that it reached.
"""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forestry.engine.growing.grower import grow_trees
from forestry.engine.growing.screening import root_tests
from forestry.engine.records import Growth, Job, Target, number_target
from forestry.engine.sampling import plan_sampling
from forestry.engine.splits import MISSING_RIGHT, last_left_codes, named_codes
from forestry.errors import warn
from forestry.regression.families import Family
from forestry.regression.saddlepoints import SMALLEST_P
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.association import association_test, tested_columns
from forestry.statistics.null_models import given_covariates
from forestry.statistics.rules.fixed_terms import fixed_model
from forestry.statistics.rules.folds import FOLDS, held_out_predictions
from forestry.statistics.rules.problem import Problem
from forestry.study.study import Study
from forestry.terms.linear_predictor import RuleModel, term_reader
from forestry.terms.rounding import roundest
from forestry.terms.rules import Condition, Levels, Range, Rule

MOST_LEAVES = 500
_FEWEST_UNITS = 4
_CONFIRMED = 4  # of the variables that pass; with clusters or weights, the grower's test ranks them wrongly
_PRIOR_EVENTS = 0.5  # added to those observed and expected, so that a log hazard ratio is finite


class TreeSettings(NamedTuple):
    alpha: float
    max_depth: int
    min_leaf: int


class _Node(NamedTuple):
    rule: Rule
    rows: Array  # of those that the tree is grown on
    parent: int
    depth: int


class _Split(NamedTuple):
    sides: list[Condition]
    p_value: float  # adjusted for the number of variables


@dataclass(frozen=True)
class GrownTree:
    """As `FittedRules`, but its folds are grown when they are first needed."""

    problem: Problem
    settings: TreeSettings
    seed: int
    model: RuleModel
    path: dict[str, Array]  # for each node, the root first: its parent, and its split's variable and p_value
    longer: None = None

    @cached_property
    def folds(self) -> Array:
        return self.problem.study.folds(FOLDS, self.seed)

    @cached_property
    def fold_models(self) -> list[RuleModel]:
        trainings = (np.flatnonzero(self.folds != fold) for fold in range(self.folds.max() + 1))
        return [grow_tree(self.problem, rows, self.settings, self.seed).model for rows in trainings]

    @cached_property
    def held_out(self) -> Array:
        return held_out_predictions(self.problem, np.arange(len(self.folds)), self.folds, self.fold_models)


def grow_tree(problem: Problem, rows: Array, settings: TreeSettings, seed: int) -> GrownTree:
    study = problem.study.take(rows)
    offsets = fixed_model(problem, rows)
    offset = offsets.link(term_reader(study.values), len(study))
    family = problem.family_type(study.outcome._replace(offset=offset))
    variables = problem.split_variables
    nodes = [_Node(Rule(()), np.arange(len(rows)), -1, 0)]
    splits: dict[int, _Split] = {}
    waiting = deque([0])
    with one_blas_thread():
        while waiting and len(splits) + 1 < MOST_LEAVES:
            node = nodes[place := waiting.popleft()]
            may_split = node.depth < settings.max_depth and len(node.rows) >= 2 * settings.min_leaf
            if may_split and (split := _split(study.take(node.rows), variables, settings)):
                splits[place] = split
                for side in split.sides:
                    members = node.rows[side.holds(study.values(side.variable)[node.rows])]
                    waiting.append(len(nodes))
                    nodes.append(_Node(node.rule.narrowed(side), members, place, node.depth + 1))
    if waiting and len(rows) == len(problem.study):
        warn(f"The tree was stopped at {MOST_LEAVES} leaves. Lower alpha, or set max_depth or min_leaf.")

    links = _links(study, family, nodes)
    parents = np.array([node.parent for node in nodes])
    terms = [node.rule for node in nodes[1:] for _ in range(family.outputs)]
    outputs = np.tile(np.arange(family.outputs), len(nodes) - 1)
    model = RuleModel(links[0], list(terms), outputs, (links - links[parents])[1:].ravel())
    path = {"parent": parents, "variable": np.full(len(nodes), -1), "p_value": np.full(len(nodes), np.nan)}
    for place, split in splits.items():
        path["variable"][place], path["p_value"][place] = split.sides[0].variable, split.p_value
    return GrownTree(problem, settings, seed, offsets.plus(model), path)


def _split(node: Study, variables: Array, settings: TreeSettings) -> _Split | None:
    """The grower's split on one of the variables that are significant after Bonferroni's correction."""
    if node.design.unit_count < _FEWEST_UNITS:
        return None
    order, target = _target(node)
    growth = Growth(variables, len(variables), settings.min_leaf, 2 * settings.min_leaf, max_depth=1)
    p_values = _adjusted_p_values(node, growth, target, order, settings.alpha)
    offered = variables[p_values <= settings.alpha]
    if len(offered) == 0:
        return None
    if target.outputs > 1 and len(target.events):  # the grower would draw a cause at random
        order, target = _by_cause(node, variables[p_values.argmin()])
    sampling = plan_sampling(order, np.arange(len(order)), np.zeros(len(order), np.uint16), 1.0)
    job = Job(node.predictors, target, growth._replace(variables=offered, mtry=len(offered)))
    stump = grow_trees(job, sampling, np.zeros(1, np.uint64))
    if len(stump.splits) == 0:
        return None
    variable, test = stump.splits[0, :2].tolist()
    codes = node.predictors.codes[variable]
    if node.predictors.nominal[variable]:
        goes_right = np.isin(codes, named_codes(test, node.predictors.levels[variable], stump.level_lists))
    else:
        goes_right = np.where(codes == 0, test & 3 == MISSING_RIGHT, codes > last_left_codes(np.array([test])))
    sides = _sides(node, variable, goes_right)
    has_rows = all(side.holds(node.values(variable)).any() for side in sides)
    return _Split(sides, p_values[variables == variable][0]) if has_rows else None


def _adjusted_p_values(node: Study, growth: Growth, target: Target, order: Array, alpha: float) -> Array:
    """By the grower's test, which is ctree's. An outlier can break its chi-square, so the default test must agree."""
    from scipy.special import chdtrc

    statistics, df = root_tests(node.predictors, target, growth, order).T
    count = max(1, np.count_nonzero(df))
    p_values = np.where(df > 0, np.maximum(chdtrc(df, statistics), SMALLEST_P) * count, np.inf)
    ranked = np.lexsort((-statistics / np.maximum(df, 1), p_values))
    passed = ranked[p_values[ranked] <= alpha][: _CONFIRMED if node.design.is_simple else None]
    adjusted = np.full(len(p_values), np.inf)
    if len(passed):
        variables = growth.variables[passed]
        confirmed = association_test(given_covariates(node), node.predictors, variables, 1).p_values[variables]
        adjusted[passed] = np.maximum(p_values[passed], confirmed * count)
    return adjusted


def _target(node: Study) -> tuple[Array, Target]:
    """With the order of its rows. Times to one kind of event become log-rank scores, and counts become rates."""
    response = node.response
    weights = node.design.weights
    in_order = np.arange(len(node))
    if response.family_type.compares_risk_sets and response.outputs == 1:
        return in_order, number_target(np.ascontiguousarray(response.as_outputs(weights)[:, 0]), weights)
    if not node.design.is_adjusted or (offset := node.outcome.offset) is None:
        return response.growing_order, response.target(weights)
    return in_order, number_target(response.values / np.exp(offset), weights * np.exp(offset - offset.mean()))


def _by_cause(node: Study, leading: int) -> tuple[Array, Target]:
    """The log-rank scores of the cause that the leading variable bears on most."""
    weights = node.design.weights
    scores = node.response.as_outputs(weights)
    columns = tested_columns(node.predictors, np.array([leading]))
    shares = (((columns * weights) @ scores) ** 2).sum(axis=0) / np.maximum(weights @ scores**2, 1e-300)
    return np.arange(len(node)), number_target(np.ascontiguousarray(scores[:, shares.argmax()]), weights)


def _sides(node: Study, variable: int, goes: Array) -> list[Condition]:
    """They name only what the node's rows have. `goes` is true of the rows that go right."""
    codes = node.predictors.codes[variable]
    values = node.values(variable)
    has_missing = [bool(np.any((codes == 0) & (goes == side))) for side in (False, True)]
    known = [values[(codes > 0) & (goes == side)] for side in (False, True)]
    if node.predictors.nominal[variable]:
        levels = int(node.predictors.levels[variable])
        named = [frozenset(np.unique(part[part <= levels]).tolist()) - {0} for part in known]
        return [Levels(variable, each, levels, missing) for each, missing in zip(named, has_missing, strict=True)]
    if min(map(len, known)) == 0:
        return [Range(variable, -np.inf, np.inf, False), Range(variable, np.inf, np.inf, True)]
    cut = roundest(known[0].max(), known[1].min())
    return [Range(variable, -np.inf, cut, has_missing[0]), Range(variable, cut, np.inf, has_missing[1])]


def _links(study: Study, family: Family, nodes: list[_Node]) -> Array:
    """(nodes, outputs): of each node's mean, shares or rate; or its observed over its expected events."""
    if not family.compares_risk_sets:
        return np.array([family.take(node.rows).intercepts() for node in nodes])
    events = family.y.T * family.weights[:, None]
    expected = events - study.response.as_outputs(study.design.weights) * family.weights[:, None]
    sums = np.array([[part[node.rows].sum(axis=0) for part in (events, expected)] for node in nodes])
    return np.log((sums[:, 0] + _PRIOR_EVENTS) / (sums[:, 1] + _PRIOR_EVENTS))
