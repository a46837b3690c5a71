"""Unbiased random forests with importance, p-values, effect sizes and rules.

    fit               a forest; its summary() says how well it predicts, and which variables matter
    treatment_effect  the effect of a treatment or exposure, and who benefits
    select            a panel of variables
    rulefit, tree     a model that can be read
    compare           two models, or a model and a published score
    write_report      an HTML page for co-authors
    plots             figures: `from forestry import plots`

Example:
    >>> heart = forestry.datasets.load("heart")
    >>> summary = forestry.fit("disease ~ .", heart).summary()
"""

from importlib.metadata import version as _version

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

__version__ = _version("forestry")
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
