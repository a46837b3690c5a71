"""One fitted tree. It is a rule model, and is predicted from, saved and written as SQL as those are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forestry.errors import ForestryError
from forestry.models.rules import FittedRuleFit, RuleOptions
from forestry.responses.incidence import observed_incidence
from forestry.runtime.kernels import Array
from forestry.statistics.rules.problem import Settings
from forestry.statistics.rules.tree import TreeSettings, grow_tree
from forestry.study.training import Training
from forestry.terms.linear_predictor import RuleModel
from forestry.terms.rules import Columns, Rule


@dataclass(frozen=True, kw_only=True)
class FittedTree(FittedRuleFit):
    tree: TreeSettings

    @cached_property
    def nodes(self) -> list[Rule]:
        """The root first, and each node after its parent."""
        return [Rule(()), *self._rules_of(self.fitted.model)]

    @cached_property
    def children(self) -> list[list[int]]:
        return [np.flatnonzero(self.fitted.path["parent"] == node).tolist() for node in range(len(self.nodes))]

    def rows_in(self, node: int) -> Array:
        rows = np.arange(len(self.training.response))
        return rows[self.nodes[node].values(self.problem.columns)] if node else rows

    @property
    def settings(self) -> str:
        return f"alpha {self.tree.alpha:g}, min_leaf {self.tree.min_leaf:,}"

    def refit(self, rows: Array) -> RuleModel:
        return grow_tree(self.problem, rows, self.tree, self.seed).model

    def incidence_by(self, model: RuleModel, fitted_rows: Array, columns: Columns, count: int, times: Array) -> Array:
        """That observed in each row's leaf, with no model of the hazards."""
        study = self.training.study.take(fitted_rows)
        rules = self._rules_of(model)

        def curves_of(rows: Array) -> Array:
            return observed_incidence(study.response.take(rows).target(study.design.weights[rows]), times)

        nodes = np.zeros(count, int)
        for node, rule in enumerate(rules, start=1):
            nodes[rule.values(columns)] = node
        reached, places = np.unique(nodes, return_inverse=True)
        members = [rules[node - 1].values(study.values) if node else np.ones(len(study), bool) for node in reached]
        curves = [curves_of(np.flatnonzero(each)) for each in members]
        return np.reshape(curves, (len(reached), study.response.outputs, len(times)))[places]

    def _rules_of(self, model: RuleModel) -> list[Rule]:
        pairs = zip(model.terms, model.outputs, strict=True)
        return [term for term, output in pairs if output == 0 and isinstance(term, Rule)]


def fit_tree(training: Training, settings: TreeSettings, seed: int, threads: int) -> FittedTree:
    if set(training.covariate_names) - set(training.variables.offsets):
        raise ForestryError("A tree cannot adjust for covariates or strata. Put them before the |, or use rulefit().")
    if training.variables.offsets and not training.response.family_type.is_multiplicative:
        raise ForestryError("In a tree, offset() is for counts. Subtract it from a number, as in I(y - x) ~ .")
    options = RuleOptions(training.response.families[0], Settings())
    grown = grow_tree(options.problem(training), np.arange(len(training.response)), settings, seed)
    return FittedTree(training, seed, threads, options, grown, tree=settings)
