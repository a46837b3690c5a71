"""A file without rows must not tell of one person, or of a few, by a mean over them alone."""

import numpy as np
import polars as pl

from forestry.engine.records import Trees
from forestry.errors import ForestryError, listing
from forestry.forests.ensemble import Ensemble
from forestry.forests.scaling import limits_of
from forestry.models.forest import FittedForest
from forestry.models.rules import FittedRuleFit
from forestry.regression.additive_terms import FEWEST_ROWS
from forestry.runtime.tasks import BLOCK_CELLS, blocks
from forestry.study.design import Design
from forestry.study.training import Training
from forestry.study.values import TermColumns
from forestry.terms.additive import AdditiveModel, term_columns
from forestry.terms.linear_predictor import RuleModel, term_values
from forestry.terms.rules import Rule

_INSIST = "To save it as it is, pass smallest_leaf=1."


def check_forest(forest: FittedForest, smallest: int) -> None:
    if smallest == 1:
        return
    ensemble = forest.ensemble
    design = forest.training.design
    fewest = min(ensemble.map_trees(lambda trees: _fewest_units(ensemble, trees), "Counting leaves"))
    if fewest < smallest:
        enough = (smallest - 1) * np.bincount(design.units).max() + 1  # rows, to be sure of so many units
        mend = f"min_leaf={enough}" + (" and replace=False" if ensemble.recipe.replace else "")
        raise ForestryError(
            f"A leaf rests on {_counted(fewest, design)}, whose response could be read from the file; smallest_leaf is "
            f"{smallest}. Fit with {mend}. {_INSIST}"
        )
    if forest.regression is not None:
        _check_regression(forest.regression.model, forest.training, smallest)
    if forest.covariates is not None:
        check_rules(forest.covariates, forest.training, smallest)
    elif forest.scaling.stretch > 1 and forest.scaling.limits != limits_of(ensemble.response, design.units):
        raise ForestryError(
            f"This forest, from an earlier release, holds the least and the greatest response. Fit it again. {_INSIST}"
        )


def _check_regression(model: AdditiveModel, training: Training, smallest: int) -> None:
    design = training.design
    if smallest <= FEWEST_ROWS and not design.is_clustered:  # no term sets fewer apart
        return
    values = training.study.values.of(model.variables)
    for block in blocks(len(model.means), BLOCK_CELLS / values.shape[1]):
        part = model.only(np.isin(np.arange(len(model.means)), np.arange(block.start, block.stop)))
        columns = term_columns(part.ramps, part.indicators, model.variables, values)
        counts = np.minimum(*(np.count_nonzero(design.unit_sums(columns != end), axis=1) for end in (0, 1)))
        if counts.min() < smallest:
            raise ForestryError(
                f"A term of the regression in {training.names[part.owners[counts.argmin()]]!r} rests on "
                f"{_counted(int(counts.min()), design)}, whose response could be read from the file; smallest_leaf is "
                f"{smallest}. Merge rare values, or fit with regression_weight=0. {_INSIST}"
            )


def _fewest_units(ensemble: Ensemble, trees: Trees) -> int:
    """The fewest units in any leaf. A bootstrap's copies of a row count once, as do the rows of a cluster."""
    in_bag = ensemble.visits(trees, in_bag=True)
    units = ensemble.study.design.units
    pairs = np.unique(in_bag.leaves.astype(np.int64) * len(units) + units[in_bag.rows])
    return int(np.bincount(pairs // len(units), minlength=len(trees.leaves)).min())


def check_rules(model: RuleModel, training: Training, smallest: int) -> None:
    design = training.design
    columns = TermColumns(training.encoding, training.values)
    for rule in (term for term in model.terms if isinstance(term, Rule)):
        inside = rule.values(columns)
        for verb, side in (("holds", inside), ("leaves out", ~inside)):
            if 0 < (count := len(np.unique(design.units[side]))) < smallest:
                names = listing([training.variables.names[j] for j in rule.variables])
                raise ForestryError(
                    f"A term in {names} {verb} only {_counted(count, design)}, whose response could be read from the "
                    f"file; smallest_leaf is {smallest}. Merge rare values, or fit with fewer terms. {_INSIST}"
                )


def without_telling_means(table: pl.DataFrame, model: FittedRuleFit, smallest: int) -> pl.DataFrame:
    """The table of rules, with no `inside` or `outside` if their differences may give the mean of a few units.

    The leverages of any group that the rules single out add up to at least 1.
    """
    design = model.training.design
    rules = [term for term in model.shown.terms if isinstance(term, Rule)]
    members = np.vstack([np.ones(len(design.units)), term_values([*rules], model.problem.columns, len(design.units))])
    leverages = (members * (np.linalg.pinv(members @ members.T, rtol=1e-10) @ members)).sum(axis=0)
    if (smallest - 1) * design.unit_sums(leverages).max() < 1 - 1e-6:
        return table
    return table.with_columns(inside=pl.lit(None, pl.Float64), outside=pl.lit(None, pl.Float64))


def _counted(count: int, design: Design) -> str:
    return f"{count} {'cluster' if design.is_clustered else 'row'}{'s' * (count != 1)}"
