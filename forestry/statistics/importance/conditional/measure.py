"""Permutation within the cells that related variables' splits mark out (Debeer and Strobl 2020)."""

import numpy as np

from forestry.engine.anatomy import unit_uses
from forestry.engine.perturbation import Perturbation
from forestry.engine.records import VARIABLE, Trees
from forestry.engine.routing import Visits
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.statistics.importance.conditional.cells import bin_rows, shuffle_within_cells
from forestry.statistics.importance.conditional.relations import find_related
from forestry.statistics.importance.permutation import loss_rises

# Fewer rows miss even strong relations, and leave most cells with one row. Cells see no response, so in-bag rows can
# make up the number.
_FEWEST_ROWS = 300
_COSTLY_VARIABLES = 20  # in a tree, whose pairs take about as long to test as the tree does to perturb


def conditional_importance(forest: Ensemble) -> dict[str, Array]:
    """The importance, and `permutable`: the share of a variable's trees in which it could move across a cut."""
    count = len(forest.codes)
    batches = []

    def within_cells(trees: Trees, visits: Visits) -> Perturbation:
        variables = trees.splits[:, VARIABLE].copy()
        uses = unit_uses(trees, variables)
        binned = bin_rows(trees, forest.recipe.predictors, uses, *_topped_up(trees, visits, forest.codes.shape[1]))
        donors = shuffle_within_cells(binned, find_related(binned), visits, trees.seeds)
        batches.append((uses.units, donors.could_move))
        return Perturbation(variables, donors.rows, uses.slots[uses.of_split], np.empty(0))

    variables_per_tree = min(count, len(forest.trees.splits) / len(forest.trees.seeds))
    rises = loss_rises(forest, within_cells, cost=1 + variables_per_tree / _COSTLY_VARIABLES)
    users, could_move = map(np.concatenate, zip(*batches, strict=True))
    moved = np.bincount(users, could_move, count)
    shares = np.divide(moved, rises.users, np.full(count, np.nan), where=rises.users > 0)
    return {"importance": rises.mean, "permutable": shares}


def _topped_up(trees: Trees, visits: Visits, rows: int) -> tuple[Array, Array]:
    """Where each tree's list starts, and the lists end to end: its visits' rows, then others at random."""
    sizes = np.diff(visits.starts)
    wanted = np.maximum(sizes, min(rows, _FEWEST_ROWS))
    if (wanted == sizes).all():
        return visits.starts, visits.rows
    turns = np.random.default_rng(trees.seeds).random((len(sizes), rows))
    turns[np.repeat(np.arange(len(sizes)), sizes), visits.rows] = np.arange(-len(visits.rows), 0)
    return np.append(0, np.cumsum(wanted)), turns.argsort()[np.arange(rows) < wanted[:, None]].astype(np.uint32)
