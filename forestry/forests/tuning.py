"""A forest that fits itself to the data: the size of its leaves, and their stretch, come from the out-of-bag rows.

One pilot of deep trees is scored as if each split were shrunk by 1 / (1 + shrinkage / rows in the node), for several
shrinkages (Agarwal et al. 2022). The best says how many rows it takes to tell signal from noise. A child smaller than
that is diluted as it would be in such a leaf, so that a rare value with a large effect keeps the leaves small.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from forestry.engine.anatomy import child_sums
from forestry.engine.records import LEFT, Trees
from forestry.engine.routing import add_leaves
from forestry.engine.streams import Purpose, generator
from forestry.forests.ensemble import Ensemble, Recipe
from forestry.forests.scaling import Scaling, limits_of
from forestry.runtime.kernels import Array, kernel
from forestry.runtime.tasks import blocks, even_size, run_tasks
from forestry.study.covariate_model import best_intercepts

# These were chosen by cross-validated loss on real data, which hardly changes if any of them is halved or doubled.
_PILOT_SHARE = 0.08  # of the trees
_PILOT_TREES = 10, 48  # the fewest and the most
_SHRINKAGES = 7
_ROWS_PER_SHRINKAGE = 0.5  # leaves of this size predict as well as deep trees shrunk
_FEWEST_LEAVES = 15  # min_leaf is at most the rows over this
_FEWEST_SAMPLE_LEAVES = 8  # and a tree's sample over this, which binds only if sample_share is small
_STRETCH_PRIOR = 2.0  # in rows' worth of loss per squared log: a stretch must pay for itself
_STRETCHES = np.round(
    [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, *np.geomspace(0.8, 1.25, 11), *np.geomspace(1.35, 4, 11)], 2
)

_SCORED_CELLS = 2**21  # rows x outputs x shrinkages or stretches; beyond that, a random sample of rows
_SCORED_ROWS = 20_000
_PILOT_CELLS = 2**23  # sampled rows x outputs x trees in one task


def fit_ensemble(recipe: Recipe, seed: int) -> Ensemble:
    forest = with_chosen_size(recipe, seed).grow(seed)
    return forest.with_scaling(_chosen_scaling(forest))


def with_chosen_size(recipe: Recipe, seed: int) -> Recipe:
    """The recipe with its `min_leaf` settled, so that refits keep it."""
    if not recipe.chooses_size:
        return recipe
    largest = len(recipe.study) * min(1 / _FEWEST_LEAVES, recipe.share / _FEWEST_SAMPLE_LEAVES)
    min_leaf = recipe.growth.min_leaf
    if largest > min_leaf + 0.5:
        sizes = np.append(0, np.geomspace(min_leaf + 1, max(largest, min_leaf + 1), _SHRINKAGES)).round()
        best = sizes[_pilot_losses(recipe, sizes / _ROWS_PER_SHRINKAGE, seed).argmin()]
        min_leaf = max(min_leaf, int(best))
    growth = recipe.growth._replace(min_leaf=min_leaf, min_split=max(2 * min_leaf, recipe.growth.min_split))
    return replace(recipe, growth=growth, chooses_size=False)


def _scored_rows(recipe: Recipe, columns: int, seed: int) -> Array:
    most = min(_SCORED_ROWS, _SCORED_CELLS // (columns * recipe.response.outputs))
    return generator(seed, Purpose.FOLDS).permutation(len(recipe.study)) < most


def _pilot_losses(recipe: Recipe, shrinkages: Array, seed: int) -> Array:
    """The out-of-bag squared error that endless trees would have, under each shrinkage."""
    count = int(np.clip(_PILOT_SHARE * recipe.trees, *_PILOT_TREES))
    pilot = replace(recipe, trees=count, batch_grower=None).grow(seed)
    outputs = recipe.response.as_outputs(recipe.weights)
    outputs = recipe.response.as_errors(outputs - np.average(outputs, axis=0, weights=recipe.weights))
    by_row = np.column_stack([outputs, np.ones(len(outputs))]) * recipe.weights[:, None]
    is_scored = _scored_rows(recipe, len(shrinkages), seed)
    places = np.cumsum(is_scored) - 1
    shape = (int(is_scored.sum()), len(shrinkages), outputs.shape[1] + 1)

    def sum_batch(batch: slice) -> tuple[Array, Array]:
        trees = pilot.trees.part(batch)
        in_bag = pilot.visits(trees, in_bag=True)
        by_leaf = np.zeros((len(trees.leaves), by_row.shape[1]))
        add_leaves(by_row, in_bag.rows.view(np.int32), in_bag.leaves.view(np.uint32), by_leaf)
        leaves = np.zeros((len(trees.leaves), *shape[1:]))
        _shrink(trees, child_sums(trees, by_leaf), shrinkages, np.zeros((len(trees.splits), *shape[1:])), leaves)
        visits = pilot.visits(trees, among=None if is_scored.all() else is_scored)
        rows = places.take(visits.rows).astype(np.uint32)
        sums = np.zeros((shape[0], shape[1] * shape[2]))
        add_leaves(leaves.reshape(len(leaves), -1), visits.leaves, rows, sums)
        return sums.reshape(shape), np.bincount(rows, minlength=shape[0])

    batches = blocks(count, even_size(count, _PILOT_CELLS / (outputs.size * len(shrinkages)), threads=2))
    parts = list(run_tasks(sum_batch, batches, recipe.threads, "Choosing the trees' size"))
    sums = np.sum([part[0] for part in parts], axis=0)
    counts = np.sum([part[1] for part in parts], axis=0)[:, None]
    totals = sums[:, :, :-1]
    # Products of different trees estimate the forest's square without the noise of having few.
    squares = (np.einsum("rso,rso->rs", totals, totals) - sums[:, :, -1]) / np.maximum(counts * (counts - 1), 1)
    products = np.einsum("rso,ro->rs", totals, outputs[is_scored]) / np.maximum(counts, 1)
    return ((squares - 2 * products) * (counts > 1) * recipe.weights[is_scored, None]).sum(axis=0)


@kernel
def _shrink(trees: Trees, sums: Array, shrinkages: Array, nodes: Array, leaves: Array) -> None:
    """Fill (leaves, shrinkages, outputs + 1): the shrunk values, as distances from the root's, then their square."""
    outputs = sums.shape[2] - 1
    for tree in range(len(trees.seeds)):
        first = trees.split_starts[tree]
        for split in range(first, trees.split_starts[tree + 1]):  # parents come before their children
            weight = sums[split, 0, outputs] + sums[split, 1, outputs]
            for side in range(2):
                child = trees.splits[split, LEFT + side]
                values = nodes[first + child] if child >= 0 else leaves[first + tree + ~child]
                child_weight = sums[split, side, outputs]
                for output in range(outputs):
                    mean = (sums[split, 0, output] + sums[split, 1, output]) / weight
                    change = sums[split, side, output] / child_weight - mean
                    for k in range(len(shrinkages)):
                        divisor = max(1 + shrinkages[k] / weight, _ROWS_PER_SHRINKAGE * shrinkages[k] / child_weight)
                        values[k, output] = nodes[split, k, output] + change / divisor
                        values[k, outputs] += values[k, output] ** 2


def _chosen_scaling(forest: Ensemble) -> Scaling:
    recipe = forest.recipe
    study = recipe.study
    response = study.response
    plain = _plain_scaling(recipe)
    if recipe.stretch is not None:
        return replace(plain, stretch=recipe.stretch)
    rows = np.flatnonzero(_scored_rows(recipe, len(_STRETCHES), forest.seed) & (forest.out_of_bag_counts > 0))
    if len(rows) == 0:
        return plain
    means = forest.out_of_bag_means[rows]
    if study.covariate_model is None:
        outputs = response.as_outputs(recipe.weights)[rows]
        units = max(1, study.design.take(rows).effective_units(study.design.weights[rows]))

        def cost(stretch: float) -> float:
            errors = ((replace(plain, stretch=stretch).predictions(response, means) - outputs) ** 2).sum(axis=1)
            return recipe.weights[rows] @ errors * (1 + _STRETCH_PRIOR * np.log(stretch) ** 2 / units)

        return replace(plain, stretch=_best_stretch(cost))

    offsets = study.covariate_model.held_out_links[rows]
    family = response.take(rows).family(study.design.weights[rows])

    def centred(stretch: float) -> Scaling:
        """A link is curved, so steps that average 0 would still move the mean prediction."""
        scaling = replace(plain, stretch=stretch)
        return replace(scaling, centre=best_intercepts(family, scaling.links(response, means, offsets).T))

    def loss(stretch: float) -> float:
        return float(family.weights @ family.losses(centred(stretch).links(response, means, offsets).T))

    return centred(_best_stretch(loss))


def _plain_scaling(recipe: Recipe) -> Scaling:
    study = recipe.study
    response = study.response
    if study.covariate_model is None:
        return Scaling(response.uninformed(recipe.weights, 1)[0], limits=limits_of(response, study.design.units))
    unlimited = Scaling(np.zeros(response.outputs), gains=study.covariate_model.gains)
    if response.family_type.ratio is None and response.values.min() >= 0:  # a slope may pass any other limit
        return replace(unlimited, limits=(0.0, np.inf))
    return unlimited


def _best_stretch(cost: Callable[[float], float]) -> float:
    cost = cache(cost)
    best = 1.0
    for outward in (_STRETCHES[_STRETCHES > 1], _STRETCHES[_STRETCHES < 1][::-1]):
        for stretch in outward.tolist():
            if cost(stretch) >= cost(best):
                break
            best = stretch
    return best
