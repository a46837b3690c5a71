"""Which variables interact."""

import itertools
from typing import NamedTuple

import polars as pl

from forestry.analyses.tables import ranked_table
from forestry.models.fitted import FittedModel
from forestry.models.forest import FittedForest
from forestry.models.rules import FittedRuleFit
from forestry.regression.families import Family
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.interactions.additive import learn_additive
from forestry.statistics.interactions.candidate_pairs import Pair, pairs_by_scan, pairs_in_trees
from forestry.statistics.interactions.h_statistics import Dependence, forest_dependence, h_statistics, rule_dependence
from forestry.statistics.interactions.pair_test import pair_tests


class Proposal(NamedTuple):
    """What a forest or a rule model gives to the analysis of interactions."""

    variables: set[int]
    pairs: set[Pair]
    dependence: Dependence
    family_type: type[Family]  # on whose link the variables are additive under the null


def forest_proposal(model: FittedForest) -> Proposal:
    pairs = set(pairs_in_trees(model.ensemble.trees, len(model.training.names)))
    family_type = model.training.response.tested_family_type
    return Proposal(set().union(*pairs), pairs, forest_dependence(model.ensemble, model.blend), family_type)


def rule_proposal(model: FittedRuleFit) -> Proposal:
    rules = model.fitted.model
    problem = model.problem
    dependence = rule_dependence(rules, problem.columns, problem.weights)
    variables = set(dependence.variables).intersection(range(len(model.training.names)))
    pairs = {pair for term in rules.terms for pair in itertools.combinations(term.variables, 2)}
    family_type = model.family_type.for_scores()
    return Proposal(variables, set(filter(variables.issuperset, pairs)), dependence, family_type)


def by_variable(model: FittedModel, proposal: Proposal) -> pl.DataFrame:
    variables = sorted(proposal.variables)
    h, strengths = h_statistics(proposal.dependence, [(variable,) for variable in variables])
    h = h.round(7)  # so that rounding errors do not order ties
    table = ranked_table([model.training.names[variable] for variable in variables], {"h": h, "strength": strengths})
    return table.cast({"term": pl.String})


def by_pair(model: FittedModel, proposal: Proposal) -> pl.DataFrame:
    with one_blas_thread():
        additive = learn_additive(model.training.study, model.training.varying, proposal.family_type, model.threads)
        tests = pair_tests(additive, sorted(proposal.pairs.union(pairs_by_scan(additive))), model.threads)
    h, strengths = h_statistics(proposal.dependence, [test.pair for test in tests])
    names = model.training.names
    columns = {
        "term": [names[test.pair[0]] for test in tests],
        "other": [names[test.pair[1]] for test in tests],
        "h": h,
        "strength": strengths,
        "p_value": [test.p_value for test in tests],
        "p_adjusted": [test.p_adjusted for test in tests],
        "masked_by": [test.masked_by and ":".join(names[j] for j in test.masked_by) for test in tests],
    }
    texts = ("term", "other", "masked_by")
    return pl.DataFrame(columns, {name: pl.String if name in texts else pl.Float64 for name in columns})
