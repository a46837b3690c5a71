"""`fit`."""

from collections.abc import Mapping
from typing import Any

from forestry.data.design import encode
from forestry.data.observations import observe
from forestry.models import options
from forestry.models.forests.model import Forest
from forestry.models.forests.settings import check_options


@options.known_options
def fit(
    formula: str,
    data: Any,
    *,
    task: str | None = None,
    positive: Any = None,
    weights: Any = None,
    clusters: Any = None,
    trees: int | None = None,
    mtry: int | None = None,
    min_leaf: int | None = None,
    max_depth: int | None = None,
    split: str = "unbiased",
    sample_share: float | None = None,
    replace: bool | None = None,
    votes: bool = False,
    balance: bool | str | Mapping[Any, float] | None = None,
    screen: str | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Forest:
    """Grow a forest: by default, of conditional inference trees.

    Args:
        formula: As in R: "disease ~ .", "log(price) ~ . - id", "Surv(time, status) ~ age + factor(site)".
        data: A polars frame, or anything that converts to one. Rows without a response are left out.
        task: "classification" or "regression". By default, labels and two-valued numbers are classes.
        positive: Which of two classes is the event. By default, the last in order.
        weights: A column's name, or a value per row. Only their ratios matter.
        clusters: Likewise, the subject or site that a row belongs to. Clusters are sampled whole.
        trees: How many trees. This default, and those of the next two, follow from the data's shape.
        mtry: How many variables compete for each split.
        min_leaf: The fewest rows in a leaf.
        max_depth: The most splits from root to leaf. By default, no limit.
        split: "unbiased" picks the variable by a test, and then the cut. "gini", "entropy",
            "misclassification", "variance" and "logrank" take the best of all cuts, as CART does.
        sample_share: The size of each tree's sample, as a share of the rows.
        replace: Whether samples are bootstrapped. By default they are for CART, and only then.
        votes: Whether trees vote for a class, in place of giving class shares.
        balance: "sample" (or True) draws the classes equally, "weights" weighs them equally, and a
            mapping weighs them by label. Probabilities are then no longer calibrated.
        screen: "enriched" or "xrf": favour promising variables, for few signals among many.
        seed: The same seed gives the same result, whatever `threads` is.
        threads: By default, the cores that the process may use.
    """
    seed, threads = options.seed_option(seed), options.threads_option(threads)
    observed = observe(
        formula, data, task=options.task_option(task), positive=positive, weights=weights, clusters=clusters
    )
    sizes = {"trees": trees, "mtry": mtry, "min_leaf": min_leaf, "max_depth": max_depth, "sample_share": sample_share}
    checked = check_options(
        observed, **sizes, split=split, replace=replace, votes=votes, balance=balance, screen=screen
    )
    design = encode(observed, threads)
    return Forest(design, checked, checked.recipe(design, threads).grow(seed))
