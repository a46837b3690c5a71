"""Unbiased random forests with importance, p-values and rules: `fit("disease ~ .", frame).summary()`."""

from forestry import datasets
from forestry.errors import ForestryError, ForestryWarning
from forestry.models.fitting import fit
from forestry.models.forest import Forest
from forestry.models.loading import load
from forestry.models.rule_fitting import rulefit
from forestry.models.rule_model import RuleFit
from forestry.models.selection import Selection, select
from forestry.report.summary import Summary, to_latex, to_markdown
from forestry.reports import write_report

__all__ = [
    "Forest",
    "ForestryError",
    "ForestryWarning",
    "RuleFit",
    "Selection",
    "Summary",
    "datasets",
    "fit",
    "load",
    "rulefit",
    "select",
    "to_latex",
    "to_markdown",
    "write_report",
]
