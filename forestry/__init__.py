"""Unbiased random forests with importance, p-values and rules: `fit("disease ~ .", frame).summary()`."""

from forestry import datasets
from forestry.errors import ForestryError, ForestryWarning
from forestry.html_report import write_report
from forestry.models.forests.fitting import fit
from forestry.models.forests.model import Forest
from forestry.models.rules.fitting import rulefit
from forestry.models.rules.model import RuleFit
from forestry.models.saving.loading import load
from forestry.models.selection import Selection, select
from forestry.report.summary import Summary, to_latex, to_markdown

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
