"""Unbiased random forests with importance, p-values and rules: `fit("disease ~ .", frame).summary()`."""

from forestry import datasets
from forestry.errors import ForestryError, ForestryWarning
from forestry.models.forest import Forest, fit
from forestry.models.rule_model import RuleFit, rulefit
from forestry.report.summary import Summary

__all__ = ["Forest", "ForestryError", "ForestryWarning", "RuleFit", "Summary", "datasets", "fit", "rulefit"]
