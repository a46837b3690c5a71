"""A forest's options: their checks, and the engine's recipe that they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import psutil

from forestry.data.design import Design
from forestry.data.observations import Observations
from forestry.engine import records
from forestry.engine.ensemble import Recipe
from forestry.engine.records import UNLIMITED, Growth, Target
from forestry.engine.sampling import unit_strata
from forestry.errors import ForestryError, listing
from forestry.models import options
from forestry.models.arrays import predictors_of, target_of
from forestry.models.forests import defaults
from forestry.runtime.kernels import Array
from forestry.statistics.screens import SCREENS

MAX_TREES = 1_000_000
SPLITS = {  # the criterion, and the task that it is for
    "unbiased": (records.UNBIASED, None),
    "gini": (records.VARIANCE, "classification"),
    "entropy": (records.ENTROPY, "classification"),
    "misclassification": (records.MISCLASSIFICATION, "classification"),
    "variance": (records.VARIANCE, "regression"),
    "logrank": (records.LOGRANK, "survival"),
}


@dataclass(frozen=True)
class ForestOptions:
    """Checked options. None stands for a default that follows from the data."""

    trees: int | None = None
    mtry: int | None = None
    min_leaf: int | None = None
    max_depth: int | None = None
    split: str = "unbiased"
    sample_share: float | None = None
    replace: bool = False
    votes: bool = False
    balance: str | None = None
    class_weights: tuple[float, ...] | None = None
    screen: str | None = None

    def recipe(self, design: Design, threads: int) -> Recipe:
        target, rows, variables = target_of(design), len(design.y), design.varying
        if self.class_weights is not None:
            target = target._replace(weights=target.weights * np.array(self.class_weights)[design.y.astype(int)])
        size = defaults.default_tree_size(target)
        min_leaf, min_split = (self.min_leaf, 2 * self.min_leaf) if self.min_leaf else size[:2]
        if self.balance == "sample" and not self.min_leaf:  # such samples are small
            min_leaf, min_split, _ = defaults.default_tree_size(target.take(_balanced_rows(target)))
        growth = Growth(variables, 1, min_leaf, min_split, self.max_depth or UNLIMITED, criterion=SPLITS[self.split][0])
        recipe = Recipe(
            predictors_of(design),
            target,
            design.clusters,
            growth,
            partial(min, self.mtry) if self.mtry else partial(defaults.default_mtry, rows),
            self.trees or defaults.default_trees(rows, len(variables)),
            self.sample_share or (1.0 if self.replace else size.sample_share),
            self.replace,
            self.balance == "sample",
            self.votes,
            threads,
            SCREENS[self.screen] if self.screen else None,
        ).on_variables(variables)
        _refuse_beyond_memory(recipe)
        return recipe


def _refuse_beyond_memory(recipe: Recipe) -> None:
    growth = recipe.growth
    leaf_rows = max(1.5 * growth.min_leaf, growth.min_split / 2)  # as measured on noise
    leaves = min(recipe.share * len(recipe.target.values) / leaf_rows, 2 ** min(growth.max_depth, 40))
    needed, memory = recipe.trees * leaves * (16 + 8 * recipe.target.outputs), psutil.virtual_memory().total
    if needed > memory:
        raise ForestryError(
            f"{recipe.trees:,} such trees would take about {needed / 1e9:,.0f} GB, and the machine has "
            f"{memory / 1e9:,.0f} GB. Use fewer trees, or a larger min_leaf."
        )


def _balanced_rows(target: Target) -> Array:
    return np.arange(target.classes * np.bincount(target.values.astype(int)).min())


def check_options(observed: Observations, **given: Any) -> ForestOptions:
    """Refuse what does not suit the data, before any kernel runs."""
    task, target = observed.response.task, target_of(observed)
    split = options.one_of("split", given.get("split", "unbiased"), SPLITS)
    if SPLITS[split][1] not in (None, task):
        suited = [name for name, (_, own) in SPLITS.items() if own in (None, task)]
        raise ForestryError(f"split={split!r} is for {SPLITS[split][1]}. For {task}, choose from {listing(suited)}.")
    replace = split != "unbiased" if given.get("replace") is None else options.flag("replace", given["replace"])
    if replace and split == "unbiased":
        raise ForestryError(
            "replace=True would bias the test toward variables with many levels. Use it with a CART split."
        )
    share = options.optional_share("sample_share", given.get("sample_share"), whole_allowed=replace)
    drawn = len(observed.y) * (share or (1 if replace else defaults.default_tree_size(target).sample_share))
    min_leaf = options.optional_number("min_leaf", given.get("min_leaf"), len(observed.y))
    if min_leaf and 2 * min_leaf > drawn + 1:
        raise ForestryError(f"min_leaf={min_leaf} allows no split of the {drawn:,.0f} rows in a tree. Lower it.")
    votes, balance, screen = options.flag("votes", given.get("votes", False)), given.get("balance"), given.get("screen")
    if (votes or not (balance is None or balance is False)) and task != "classification":
        raise ForestryError(f"{'votes' if votes else 'balance'}= is for classification, not {task}.")
    return ForestOptions(
        options.optional_number("trees", given.get("trees"), MAX_TREES),
        options.optional_number("mtry", given.get("mtry"), len(observed.names)),
        min_leaf,
        options.optional_number("max_depth", given.get("max_depth"), UNLIMITED),
        split,
        share,
        replace,
        votes,
        *_check_balance(balance, observed, target),
        None if screen is None else options.one_of("screen", screen, SCREENS),
    )


def _check_balance(balance: Any, observed: Observations, target: Target) -> tuple[str | None, tuple[float, ...] | None]:
    if balance is None or balance is False:
        return None, None
    if isinstance(balance, Mapping):
        classes = observed.response.class_values
        weights = [balance.get(label, 0) for label in classes]
        if len(balance) != len(classes) or not all(options.is_number(w) and 1e-6 <= w <= 1e6 for w in weights):
            raise ForestryError(
                f"balance must give a weight from 1e-6 to 1e6 to each of {listing(classes)}, and no other."
            )
        return "weights", tuple(np.array(weights, float).tolist())
    if options.one_of("balance", "sample" if balance is True else balance, ("sample", "weights")) == "weights":
        totals = np.bincount(observed.y.astype(int), target.weights)
        return "weights", tuple((totals.mean() / totals).tolist())
    if not unit_strata(target, observed.clusters).any():
        raise ForestryError(
            "balance='sample' draws whole clusters, but some hold several classes. Use balance='weights'."
        )
    return "sample", None
