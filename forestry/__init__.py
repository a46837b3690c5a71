"""Unbiased random forests with importance, p-values and rules: `fit("disease ~ .", frame).summary()`."""

from forestry import datasets
from forestry.api.comparing import compare
from forestry.api.fitting import fit, rulefit, select
from forestry.api.forest import Forest
from forestry.api.loading import load
from forestry.api.rulefit import RuleFit
from forestry.api.selection import Selection
from forestry.api.treatment import TreatmentEffect, treatment_effect
from forestry.api.tree import Tree, tree
from forestry.errors import ForestryError, ForestryWarning
from forestry.html_report import write_report
from forestry.report.summary import Summary, to_latex, to_markdown

__all__ = [
    "Forest",
    "ForestryError",
    "ForestryWarning",
    "RuleFit",
    "Selection",
    "Summary",
    "TreatmentEffect",
    "Tree",
    "compare",
    "datasets",
    "fit",
    "load",
    "rulefit",
    "select",
    "to_latex",
    "to_markdown",
    "treatment_effect",
    "tree",
    "write_report",
]
