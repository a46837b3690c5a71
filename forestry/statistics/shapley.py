"""Shapley values of trees, where an unknown variable's split is averaged over as the in-bag rows went.

These are the path-dependent values of Lundberg et al. (2020). By Owen (1972), a variable's value is an integral over
t from 0 to 1: of what knowing it adds, when each other variable is known with probability t. For one t, that takes
one walk over the tree. The integrand is a polynomial, so Gauss-Legendre quadrature is exact.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from forestry.engine.anatomy import child_sums, split_ancestry
from forestry.engine.records import LEFT, RIGHT, TEST, VARIABLE, Trees
from forestry.engine.sampling import sampled_rows
from forestry.engine.splits import goes_right
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array, kernel, signed, step, unsigned
from forestry.runtime.tasks import blocks, even_size, run_tasks, stop_if_abandoned
from forestry.runtime.vectors import WIDTH, load, padded_zeros, spread, store

# Each row walks every node, so with all rows the time would grow as their square.
MEAN_ROWS = 2_000  # for a mean size or a plot: the mean is then within about 2%

_WALK_ROWS = 64  # walked together: enough to share a split's own work, few enough for the processor's first cache
_MANY_OUTPUTS = 64  # beyond which the scratch is kept small
_BLOCK_CELLS = 2**21  # rows x variables x outputs in one task: 16 MB
_BLOCK_ROWS = 1_024
_BATCH_STEPS = 2**22  # rows x splits x outputs between two looks for Ctrl-C
_NO_EARLIER = -1


class Shapley(NamedTuple):
    """A row's baseline and contributions add up to its mean leaf. Both are NaN if no tree left the row out."""

    rows: Array
    baselines: Array  # (rows, outputs): the mean leaf when no variable is known
    contributions: Array  # (rows, variables in use, outputs)


class _Splits(NamedTuple):
    """What the walk needs to know of each split, whatever the row."""

    slots: Array  # its variable's place among those in use
    right_shares: Array  # of its in-bag weight
    earlier: Array  # 2 x depth + side taken, of the nearest split above it on the same variable
    path_shares: Array  # the product of the shares taken at all such splits


class _ShapleyScratch(NamedTuple):
    """Scratch for some rows' walk down one tree. A last axis runs over the rows, or over the points and the rows."""

    points: Array  # t
    point_weights: Array
    path: Array  # (depth, 2): the split, and how many of its children have been entered
    agrees: Array  # (2 x depth + side, rows): 1 if the row takes this side, and the path's at every earlier split
    shifts: Array  # (depth, rows): how knowing the variable changes the chance of going right
    posteriors: Array  # (depth, points): the chance that the variable is known, given a path that agrees with the row
    gains: Array  # (points,): the weight of each point in a split's contribution
    reaches: Array  # (depth, points x rows): the chance of coming to the split
    means: Array  # (2 x depth + side, outputs, points x rows): the mean leaf under that node
    credits: Array  # (rows,)


def rescaled(contributions: Array, totals: Array) -> Array:
    """(rows, variables, outputs) contributions to the mean leaf, made to add up to (rows, outputs) `totals`.

    All of a row's change by one factor: the stretch, or less where a bound holds the prediction back. What one factor
    cannot match among many classes is shared out by size.
    """
    sums = contributions.sum(axis=1)
    squares = (sums**2).sum(axis=1, keepdims=True)
    factors = np.divide((sums * totals).sum(axis=1, keepdims=True), squares, np.ones_like(squares), where=squares > 0)
    sizes = np.abs(contributions)
    shares = sizes / np.maximum(sizes.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return contributions * factors[:, None] + shares * (totals - factors * sums)[:, None]


class Explainer:
    """Computes a forest's Shapley values. What all rows share is worked out once, from the in-bag weights."""

    def __init__(self, forest: Ensemble) -> None:
        trees = forest.trees
        self._forest = forest
        self.variables, slots = np.unique(trees.splits[:, VARIABLE], return_inverse=True)  # those in use
        right_shares, tree_means = zip(*forest.map_trees(self._in_bag_averages, "In-bag rows"), strict=True)
        self._tree_means = np.concatenate(tree_means)

        count = len(trees.splits)
        self._splits = _Splits(
            slots.astype(np.uint32), np.concatenate(right_shares), np.empty(count, np.int32), np.empty(count)
        )
        depths, parents = split_ancestry(trees)
        variables_on_path = np.empty(count, np.int32)
        _trace_repeats(trees, depths, parents, self._splits, variables_on_path)
        self._height = int(depths.max(initial=0)) + 1

        # With d variables on a path the degree is d - 1, and k points are exact up to degree 2k - 1.
        points, weights = np.polynomial.legendre.leggauss((int(variables_on_path.max(initial=1)) + 1) // 2)
        self._points = (points + 1) / 2
        self._point_weights = weights / 2

    def of_new_rows(self, codes: Array) -> Iterator[Shapley]:
        """Shapley values by all trees, in blocks of consecutive rows. `codes` holds only the variables in use."""
        return self._in_blocks(codes, np.arange(codes.shape[1]), out_of_bag=False)

    def out_of_bag(self, rows: Array) -> Iterator[Shapley]:
        """Shapley values of distinct training rows, each by the trees that left it out; in blocks, in order."""
        return self._in_blocks(self._forest.codes, rows, out_of_bag=True)

    def _in_bag_averages(self, trees: Trees) -> tuple[Array, Array]:
        """Each split's share that goes right, and each tree's mean leaf."""
        weights = self._forest.leaf_weights(trees)
        left, right = child_sums(trees, weights[:, None])[:, :, 0].T
        first_leaves = trees.split_starts[:-1] + np.arange(len(trees.seeds))
        sums = np.add.reduceat(weights[:, None] * trees.leaves, first_leaves)
        return right / (left + right), sums / np.add.reduceat(weights, first_leaves)[:, None]

    def _in_blocks(self, codes: Array, rows: Array, out_of_bag: bool) -> Iterator[Shapley]:
        threads = self._forest.recipe.threads
        row_cells = max(1, len(self.variables)) * self._tree_means.shape[1]
        most = max(WIDTH, min(_BLOCK_ROWS, _BLOCK_CELLS // row_cells))
        # Each row adds its trees in the same order, so the blocks may follow the threads.
        parts = blocks(len(rows), max(WIDTH, even_size(len(rows), most, threads)))
        return run_tasks(lambda part: self._of_block(codes, rows[part], out_of_bag), parts, threads, "Shapley values")

    def _of_block(self, codes: Array, rows: Array, out_of_bag: bool) -> Shapley:
        trees = self._forest.trees
        tree_count, outputs = self._tree_means.shape
        block_codes = codes[np.ix_(self.variables, rows)] if out_of_bag else codes.take(rows, axis=1)
        sums = np.zeros((len(self.variables), outputs, len(rows)))
        baseline_sums = np.zeros((len(rows), outputs))
        tree_counts = np.zeros(len(rows))
        walk = self._new_scratch()

        tree_steps = max(len(rows) * outputs * len(trees.splits) / tree_count, self._forest.codes.shape[1])
        for batch in blocks(tree_count, _BATCH_STEPS / tree_steps):
            stop_if_abandoned()
            part = trees.part(batch)
            starts, visitors = self._left_out(part, rows) if out_of_bag else _every_row(part, len(rows))
            span = slice(trees.split_starts[batch.start], trees.split_starts[batch.stop])
            splits = _Splits(*(column[span] for column in self._splits))
            _add_contributions(part, splits, block_codes, starts, visitors, walk, sums)
            np.add.at(baseline_sums, visitors, np.repeat(self._tree_means[batch], np.diff(starts), axis=0))
            tree_counts += np.bincount(visitors, minlength=len(rows))

        with np.errstate(invalid="ignore"):
            sums /= tree_counts
            return Shapley(rows, baseline_sums / tree_counts[:, None], sums.transpose(2, 0, 1))

    def _left_out(self, trees: Trees, rows: Array) -> tuple[Array, Array]:
        """Where each tree's list starts, and the lists end to end: the places in `rows` of those that it left out."""
        starts, left_out = sampled_rows(self._forest.recipe.sampling, trees.seeds, in_bag=False)
        places = np.full(self._forest.codes.shape[1], -1, np.int32)
        places[rows] = np.arange(len(rows))
        visitors = places[left_out]
        wanted = np.flatnonzero(visitors >= 0)
        return np.searchsorted(wanted, starts), visitors[wanted].astype(np.uint32)

    def _new_scratch(self) -> _ShapleyScratch:
        height = self._height
        points = len(self._points)
        outputs = self._tree_means.shape[1]
        rows = _WALK_ROWS if outputs <= _MANY_OUTPUTS else WIDTH
        return _ShapleyScratch(
            self._points,
            self._point_weights,
            path=np.empty((height, 2), np.int64),
            agrees=padded_zeros(2 * height, rows),
            shifts=padded_zeros(height, rows),
            posteriors=np.empty((height, points)),
            gains=np.empty(points),
            reaches=padded_zeros(height, points * rows),
            means=padded_zeros(2 * height + 2, outputs, points * rows),
            credits=np.empty(rows),
        )


def _every_row(trees: Trees, rows: int) -> tuple[Array, Array]:
    count = len(trees.seeds)
    return np.arange(count + 1) * rows, np.tile(np.arange(rows, dtype=np.uint32), count)


@kernel
def _trace_repeats(trees: Trees, depths: Array, parents: Array, splits: _Splits, variables_on_path: Array) -> None:
    """Fill `earlier`, `path_shares`, and the number of distinct variables from the root down to each split."""
    for tree in range(len(trees.seeds)):
        first = trees.split_starts[tree]
        for split in range(first, trees.split_starts[tree + 1]):  # parents come before their children
            below = split
            above = signed(parents[split])
            variables_on_path[split] = variables_on_path[above] if above >= 0 else 0
            while above >= 0 and splits.slots[above] != splits.slots[split]:
                below = above
                above = signed(parents[above])
            if above < 0:
                splits.earlier[split] = _NO_EARLIER
                splits.path_shares[split] = 1
                variables_on_path[split] += 1
            else:
                went_right = first + trees.splits[above, RIGHT] == below and trees.splits[above, RIGHT] >= 0
                share = splits.right_shares[above] if went_right else 1 - splits.right_shares[above]
                splits.earlier[split] = 2 * depths[above] + went_right
                splits.path_shares[split] = splits.path_shares[above] * share


@kernel
def _add_contributions(
    trees: Trees, splits: _Splits, codes: Array, starts: Array, visitors: Array, walk: _ShapleyScratch, sums: Array
) -> None:
    """Add to `sums[slot, output, row]` the values by tree t of the rows `visitors[starts[t] : starts[t + 1]]`."""
    for tree in range(len(trees.seeds)):
        if trees.split_starts[tree] == trees.split_starts[tree + 1]:
            continue
        for start in range(starts[tree], starts[tree + 1], len(walk.credits)):
            end = min(start + len(walk.credits), starts[tree + 1])
            _walk_tree(trees, tree, splits, codes, visitors[start:end], walk, sums)


@step
def _walk_tree(
    trees: Trees, tree: int, splits: _Splits, codes: Array, rows: Array, walk: _ShapleyScratch, sums: Array
) -> None:
    """Depth first: chances go down to each split, and mean leaves come back up."""
    first = trees.split_starts[tree]
    level_lists = trees.level_lists[trees.list_starts[tree] :]
    vectors = (len(rows) + WIDTH - 1) // WIDTH
    for vector in range(vectors * len(walk.points)):
        store(walk.reaches[0], vector * WIDTH, spread(1.0))
    depth = signed(0)
    walk.path[0, 0] = first
    walk.path[0, 1] = 0
    while depth >= 0:
        split = unsigned(walk.path[depth, 0])
        side = walk.path[depth, 1]
        if side == 2:
            _credit_split(splits, split, trees.splits[split], depth, rows, walk, sums)
            depth -= 1
            continue
        if side == 0:
            column = codes[splits.slots[split]]
            _read_sides(trees.splits[split, TEST], level_lists, column, rows, walk.agrees[2 * depth + 1])
            _enter_split(splits, split, depth, vectors, walk)
        walk.path[depth, 1] = side + 1
        child = trees.splits[split, LEFT + side]
        if child < 0:
            leaf = trees.leaves[first + tree + ~child]
            for output in range(len(leaf)):
                store(walk.means[2 * depth + 2 + side, output], 0, spread(leaf[output]))
        else:
            _reach_child(splits.right_shares[split], side, depth, vectors, walk)
            depth += 1
            walk.path[depth, 0] = first + child
            walk.path[depth, 1] = 0


@step
def _read_sides(test: int, level_lists: Array, column: Array, rows: Array, sides: Array) -> None:
    for i in range(len(rows)):
        sides[i] = goes_right(test, column[rows[i]], level_lists)


@step
def _enter_split(splits: _Splits, split: int, depth: int, vectors: int, walk: _ShapleyScratch) -> None:
    """A row that disagrees with an earlier split on this variable can only be here if the variable is unknown."""
    earlier = splits.earlier[split]
    left = walk.agrees[2 * depth]
    right = walk.agrees[2 * depth + 1]
    for lane in range(0, vectors * WIDTH, WIDTH):
        agreed = spread(1.0) if earlier == _NO_EARLIER else load(walk.agrees[earlier], lane)
        agrees_right = agreed * load(right, lane)
        store(right, lane, agrees_right)
        store(left, lane, agreed - agrees_right)
        store(walk.shifts[depth], lane, agrees_right - agreed * splits.right_shares[split])
    for point in range(len(walk.points)):
        known = walk.points[point]
        walk.posteriors[depth, point] = known / (known + (1 - known) * splits.path_shares[split])  # Bayes' rule


@step
def _reach_child(right_share: float, side: int, depth: int, vectors: int, walk: _ShapleyScratch) -> None:
    share = right_share if side else 1 - right_share
    sign = 1.0 if side else -1.0
    posteriors = walk.posteriors[depth]
    reaches = walk.reaches[depth]
    child_reaches = walk.reaches[depth + 1]
    place = 0
    for lane in range(0, vectors * WIDTH, WIDTH):
        shift = load(walk.shifts[depth], lane) * sign
        for point in range(len(posteriors)):
            store(child_reaches, place, load(reaches, place) * (shift * posteriors[point] + share))
            place += WIDTH


@step
def _credit_split(
    splits: _Splits, split: int, node: Array, depth: int, rows: Array, walk: _ShapleyScratch, sums: Array
) -> None:
    """Mix the children's mean leaves, and credit the variable with what knowing it moves between them."""
    right_share = splits.right_shares[split]
    posteriors = walk.posteriors[depth]
    reaches = walk.reaches[depth]
    for point in range(len(posteriors)):  # the slope of the posterior in t
        ratio = posteriors[point] / walk.points[point]
        walk.gains[point] = walk.point_weights[point] * splits.path_shares[split] * ratio * ratio
    side = walk.path[depth - 1, 1] - 1 if depth else 0
    left_stride = signed(node[LEFT] >= 0)  # a leaf has one vector for all points and rows
    right_stride = signed(node[RIGHT] >= 0)
    for output in range(sums.shape[1]):
        left_means = walk.means[2 * depth + 2, output]
        right_means = walk.means[2 * depth + 3, output]
        means = walk.means[2 * depth + side, output]
        place = 0
        for lane in range(0, len(rows), WIDTH):
            shift = load(walk.shifts[depth], lane)
            credit = spread(0.0)
            for point in range(len(posteriors)):
                left = load(left_means, place * left_stride)
                difference = load(right_means, place * right_stride) - left
                store(means, place, left + difference * (shift * posteriors[point] + right_share))
                credit += difference * load(reaches, place) * walk.gains[point]
                place += WIDTH
            store(walk.credits, lane, credit * shift)
        row_sums = sums[splits.slots[split], output]
        for i in range(len(rows)):
            row_sums[rows[i]] += walk.credits[i]
