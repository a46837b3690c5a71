"""Kernels check no bounds, so whatever they index with is checked here first. A fault raises ValueError."""

from typing import Any

import numpy as np

from forestry.data.encoding.bins import MAX_BINS
from forestry.data.encoding.encoder import Encoding
from forestry.engine.anatomy import split_trees
from forestry.engine.records import LEFT, TEST, VARIABLE, Trees
from forestry.engine.splits import LEVEL_BITS, LEVEL_LIST, WORD
from forestry.models import forest_options
from forestry.models.forest_options import ForestOptions
from forestry.runtime.kernels import Array
from forestry.study.observations import Observations
from forestry.terms.linear_predictor import RuleModel


def require(condition: Any, subject: str) -> None:
    if not np.all(condition):
        raise ValueError(f"its {subject} are inconsistent")


def _within(values: Array, lowest: Any, beyond: Any) -> bool:
    return values.dtype.kind in "iu" and bool(((values >= lowest) & (values < beyond)).all())


def _are_starts(starts: Array, count: int, total: int) -> bool:
    is_shaped = starts.dtype == np.int64 and starts.shape == (count + 1,)
    return is_shaped and starts[0] == 0 and starts[-1] == total and _within(np.diff(starts), 0, total + 1)


def check_encoding(encoding: Encoding) -> None:
    count, levels, table = len(encoding.variables.names), encoding.levels, encoding.categories.levels
    require(levels.dtype == np.int32 and encoding.nominal.dtype == bool, "levels")
    require(levels.shape == encoding.nominal.shape == (count,) == (len(encoding.dtypes),), "levels")
    require(_within(levels, 0, np.where(encoding.nominal, len(table), MAX_BINS) + 1), "levels")
    require(_within(encoding.labelled, 0, count) and _within(table["variable"].to_numpy(), 0, count), "categories")
    require(_within(table["code"].to_numpy(), 0, levels[table["variable"].to_numpy()] + 1), "categories")
    require(table["variable"].is_sorted(), "categories")
    require(np.bincount(table["variable"].to_numpy(), minlength=count) <= levels, "categories")
    for block in encoding.numbers.blocks:
        require(_within(block.variables, 0, count) and block.variables.shape == (len(block.names),), "bins")
        values, starts = block.cuts
        require(values.dtype == float and values.ndim == 1, "bins")
        require(_are_starts(starts, len(block.names), len(values)), "bins")
        require(np.diff(starts) + 1 == levels[block.variables], "bins")
        require(block.ranges.dtype == float and block.ranges.shape == (5, len(block.names)), "ranges")
        require(~encoding.nominal[block.variables], "bins")


def check_observations(observed: Observations) -> None:
    rows = observed.values.height
    response = observed.response
    design = observed.design
    require(observed.values.columns == observed.variables.names, "variables")
    require(observed.used.dtype == bool and observed.used.sum() == rows > 1, "rows")
    if table := observed.frequencies:
        require(_within(table.counts, 0, len(observed.used) + 1) and table.counts.sum() == len(observed.used), "rows")
    for column in (design.weights, *(field for field in vars(response).values() if isinstance(field, np.ndarray))):
        require(column.dtype == float and column.shape == (rows,) and np.isfinite(column).all(), "rows")
    require(design.weights > 0, "weights")
    require(not response.labels or np.isin(response.values, np.arange(len(response.labels))), "classes")
    require(design.units.shape == (rows,) and _within(design.units, 0, rows), "clusters")
    require(design.sets is None or (design.sets.shape == (rows,) and _within(design.sets, 0, rows)), "sets")
    require(0 <= observed.covariate_count < observed.values.width, "covariates")


def check_options(given: ForestOptions, observed: Observations) -> None:
    public = {name: value for name, value in vars(given).items() if name != "class_weights"}
    forest_options.check_options(observed, **public)
    require(given.class_weights is None or len(given.class_weights) == len(observed.response.labels), "options")


def check_trees(trees: Trees, levels: Array, outputs: int) -> None:
    count, splits, lists = len(trees.seeds), trees.splits, trees.level_lists
    dtypes = [array.dtype for array in (trees.seeds, splits, trees.leaves, lists)]
    require(dtypes == [np.uint64, np.int32, np.float64, np.uint32] and trees.seeds.ndim == lists.ndim == 1, "trees")
    require(
        count and splits.shape == (len(splits), 4) and trees.leaves.shape == (len(splits) + count, outputs), "trees"
    )
    require(
        _are_starts(trees.split_starts, count, len(splits)) and _are_starts(trees.list_starts, count, len(lists)),
        "trees",
    )
    tree_of = split_trees(trees)
    sizes, places = np.diff(trees.split_starts)[tree_of], np.arange(len(splits)) - trees.split_starts[tree_of]
    require(_within(splits[:, VARIABLE], 0, len(levels)) and _within(splits[:, TEST], 0, 2**31), "splits")
    children, starts = splits[:, LEFT:].T, trees.split_starts[tree_of]
    require(np.where(children >= 0, (places < children) & (children < sizes), ~children <= sizes), "splits")
    require(np.bincount((starts + children)[children >= 0], minlength=len(splits)) == (places > 0), "splits")
    heads, ends = trees.list_starts[tree_of] + (splits[:, TEST] >> 2), trees.list_starts[tree_of + 1]
    listed, as_bits = splits[:, TEST] & 3 == LEVEL_LIST, splits[:, TEST] & 3 == LEVEL_BITS
    require((heads + (levels[splits[:, VARIABLE]] + 1) // WORD < ends)[as_bits], "level lists")
    heads, ends = heads[listed], ends[listed]
    require(_within(heads, 0, ends) and _within(lists[heads], 1, ends - heads), "level lists")


def check_rules(model: RuleModel, variables: int, outputs: int) -> None:
    require(
        model.intercepts.shape == (outputs,) and len(model.terms) == len(model.coefficients) == len(model.outputs),
        "terms",
    )
    require(_within(model.outputs, 0, outputs), "terms")
    require([0 <= variable < variables for term in model.terms for variable in term.variables], "terms")
