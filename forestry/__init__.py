"""Unbiased random forests with importance, p-values and rules: `fit("disease ~ .", frame).summary()`."""

from forestry import datasets
from forestry.errors import ForestryError, ForestryWarning
from forestry.models.fitting import fit
from forestry.models.forest import Forest
from forestry.models.rule_fitting import rulefit
from forestry.models.rule_model import RuleFit
from forestry.models.selection import Selection, select
from forestry.report.summary import Summary

__all__ = [
    "Forest",
    "ForestryError",
    "ForestryWarning",
    "RuleFit",
    "Selection",
    "Summary",
    "datasets",
    "fit",
    "rulefit",
    "select",
]
