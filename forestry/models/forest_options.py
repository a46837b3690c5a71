"""A forest's options: their checks, and the recipe that they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from forestry import options
from forestry.engine.records import UNBIASED, UNLIMITED, Growth
from forestry.errors import ForestryError, listing
from forestry.forests import defaults
from forestry.forests.ensemble import Recipe
from forestry.responses.kinds import KINDS
from forestry.responses.response import Response, TreeSize
from forestry.runtime.kernels import Array
from forestry.runtime.resources import usable_memory
from forestry.statistics.screens import SCREENS
from forestry.study.design import Design
from forestry.study.observations import Observations
from forestry.study.study import Study

MAX_TREES = 1_000_000
_SPLIT_BYTES = 16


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
    stretch: float | None = None
    regression_weight: float | None = None

    def recipe(self, study: Study, variables: Array, threads: int) -> Recipe:
        size = self._tree_size(study.response)
        criterion = study.response.cart_splits.get(self.split, UNBIASED)
        growth = Growth(variables, 1, size.min_leaf, size.min_split, self.max_depth or UNLIMITED, criterion=criterion)
        recipe = Recipe(
            study=study.offering(variables),
            growth=growth,
            mtry_for=partial(min, self.mtry) if self.mtry else partial(defaults.default_mtry, len(study)),
            trees=self.trees or defaults.default_trees(len(study), len(variables)),
            share=size.sample_share,
            replace=self.replace,
            balanced=self.balance == "sample",
            class_weights=self.class_weights,
            votes=self.votes,
            threads=threads,
            chooses_size=self._fits_itself and self.min_leaf is None,
            stretch=self.stretch
            or (None if self._is_calibrated and _is_stretched(study.response, study.design) else 1.0),
            regression_weight=self._regression_weight,
            batch_grower=SCREENS[self.screen] if self.screen else None,
        ).on_variables(variables)
        _refuse_beyond_memory(recipe)
        return recipe

    @property
    def _fits_itself(self) -> bool:
        """CART and votes are for reproducing other packages, and balanced samples aim at no loss that rows can show."""
        return self.split == "unbiased" and not self.votes and self.balance != "sample"

    @property
    def _is_calibrated(self) -> bool:
        return self._fits_itself and self.balance is None

    @property
    def _regression_weight(self) -> float | None:
        is_chosen = self._is_calibrated and self.stretch != 1  # which asks for the plain mean of the trees
        return None if self.regression_weight is None and is_chosen else self.regression_weight or 0.0

    def _tree_size(self, response: Response) -> TreeSize:
        if self.balance == "sample":  # such samples are small
            sizes = np.bincount(response.strata)
            response = response.take(np.arange(len(sizes) * sizes.min()))
        default = response.default_size()
        share = self.sample_share or (1.0 if self.replace else default.sample_share)
        min_leaf = self.min_leaf or default.min_leaf
        min_split = 2 * min_leaf if min_leaf < default.min_leaf else max(2 * min_leaf, default.min_split)
        return TreeSize(min_leaf, min_split, share)


def _refuse_beyond_memory(recipe: Recipe) -> None:
    growth = recipe.growth
    leaf_rows = max(1.5 * growth.min_leaf, growth.min_split / 2)  # as measured on noise
    leaves = min(recipe.share * len(recipe.study) / leaf_rows, 2 ** min(growth.max_depth, 40))
    needed = recipe.trees * leaves * (_SPLIT_BYTES + 8 * recipe.response.outputs)
    memory = usable_memory()
    if needed > memory:
        raise ForestryError(
            f"{recipe.trees:,} such trees would take about {needed / 1e9:,.1f} GB, and this process may use "
            f"{memory / 1e9:,.1f} GB. Use fewer trees, or a larger min_leaf."
        )


def check_options(
    observed: Observations,
    *,
    trees: Any = None,
    mtry: Any = None,
    min_leaf: Any = None,
    max_depth: Any = None,
    split: Any = "unbiased",
    sample_share: Any = None,
    replace: Any = None,
    votes: Any = False,
    balance: Any = None,
    screen: Any = None,
    stretch: Any = None,
    regression_weight: Any = None,
) -> ForestOptions:
    """Refuse what does not suit the data, before any kernel runs."""
    response = observed.response
    split = _check_split(split, response)
    replace = split != "unbiased" if replace is None else options.flag("replace", replace)
    if replace and split == "unbiased":
        raise ForestryError(
            "replace=True would bias the test toward variables with many levels. Use it with a CART split."
        )
    share = options.optional_share("sample_share", sample_share, whole_allowed=replace)
    drawn = len(response) * (share or (1 if replace else response.default_size().sample_share))
    min_leaf = options.optional_number("min_leaf", min_leaf, len(response))
    if min_leaf and 2 * min_leaf > drawn + 1:
        raise ForestryError(f"min_leaf={min_leaf} allows no split of the {drawn:,.0f} rows in a tree. Lower it.")
    if votes := options.flag("votes", votes):
        response.require("votes=", "classification")
    balance, class_weights = _check_balance(balance, observed)
    if observed.covariate_count and (split != "unbiased" or votes or balance):
        raise ForestryError("CART splits, votes and balance cannot honour the covariates. Use the default forest.")
    return ForestOptions(
        trees=options.optional_number("trees", trees, MAX_TREES),
        mtry=options.optional_number("mtry", mtry, len(observed.names)),
        min_leaf=min_leaf,
        max_depth=options.optional_number("max_depth", max_depth, UNLIMITED),
        split=split,
        sample_share=share,
        replace=replace,
        votes=votes,
        balance=balance,
        class_weights=class_weights,
        screen=None if screen is None else options.one_of("screen", screen, SCREENS),
        stretch=_check_stretch(stretch, observed),
        regression_weight=None
        if regression_weight is None
        else float(options.numbers("regression_weight", [regression_weight], 0, 1)[0]),
    )


def _is_stretched(response: Response, design: Design) -> bool:
    return response.is_stretched or design.is_adjusted  # then leaves hold residuals


def _check_stretch(stretch: Any, observed: Observations) -> float | None:
    response = observed.response
    if stretch is None:
        return None
    stretch = float(options.numbers("stretch", [stretch], 0.01, 100)[0])
    if stretch != 1 and not _is_stretched(response, observed.design):
        raise ForestryError(f"stretch= calibrates probabilities and amounts, not the risks of {response.name!r}.")
    return stretch


def _check_split(split: Any, response: Response) -> str:
    known = dict.fromkeys(name for kind in KINDS for name in kind.cart_splits)
    split = options.one_of("split", split, ["unbiased", *known])
    suited = ["unbiased", *response.cart_splits]
    if split not in suited:
        raise ForestryError(f"split={split!r} does not suit {response.name!r}. Choose from {listing(suited)}.")
    return split


def _check_balance(balance: Any, observed: Observations) -> tuple[str | None, tuple[float, ...] | None]:
    """How the classes are balanced, and their weights if any."""
    if balance is None or balance is False:
        return None, None
    response = observed.response
    response.require("balance=", "classification")
    if isinstance(balance, Mapping):
        classes = response.class_values
        weights = [balance.get(label, 0) for label in classes]
        if len(balance) != len(classes) or not all(options.is_number(w) and 1e-6 <= w <= 1e6 for w in weights):
            raise ForestryError(
                f"balance must give a weight from 1e-6 to 1e6 to each of {listing(classes)}, and no other."
            )
        return "weights", tuple(np.array(weights, float).tolist())
    if options.one_of("balance", "sample" if balance is True else balance, ("sample", "weights")) == "weights":
        totals = np.bincount(response.strata, observed.design.weights)
        return "weights", tuple((totals.mean() / totals).tolist())
    if not observed.design.unit_strata(response.strata).any():
        raise ForestryError(
            "balance='sample' draws whole clusters, but some hold several classes. Use balance='weights'."
        )
    return "sample", None
