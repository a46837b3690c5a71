"""`rulefit`."""

from collections.abc import Sequence
from typing import Any

from forestry.data.design import encode
from forestry.data.observations import observe
from forestry.models import options
from forestry.models.rules.forcing import forced_terms
from forestry.models.rules.model import RuleFit, rule_problem
from forestry.models.rules.settings import family_for, rule_settings
from forestry.statistics.rules.losses import FAMILIES


@options.known_options
def rulefit(
    formula: str,
    data: Any,
    *,
    task: str | None = None,
    positive: Any = None,
    weights: Any = None,
    clusters: Any = None,
    family: str | None = None,
    max_terms: int | None = None,
    terms: str = "both",
    force: Sequence[str] | str = (),
    candidates: int | None = None,
    mean_leaves: float | None = None,
    max_conditions: int | None = None,
    sample_share: float | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> RuleFit:
    """Fit a short list of rules and linear terms (Friedman and Popescu 2008).

    Args not listed are as for `fit`.

    Args:
        family: "gaussian", "huber", "poisson", "binomial", "multinomial" or "cox". By default, as suits the response.
        max_terms: The most terms (25). Cross-validation chooses how many.
        terms: "both", "rules", "linear", or "leaves" for only the rules that end in a leaf.
        force: Variables, and SQL rules such as "age > 60 AND smoker", that stay in the model without penalty. A rule
            is restated with > and <=, selecting the same training rows.
        candidates: About how many rules the boosted trees propose (1,400).
        mean_leaves: The mean size of those trees (4).
        max_conditions: Their greatest depth (3).
        sample_share: The share of the rows that each of them sees; by default half, and less of many rows.
        learning_rate: How much of each tree the boosting takes (0.03).
    """
    trees = {"mean_leaves": mean_leaves, "max_conditions": max_conditions, "sample_share": sample_share}
    settings = rule_settings(
        max_terms=max_terms, terms=terms, candidates=candidates, learning_rate=learning_rate, **trees
    )
    seed, threads, task = options.seed_option(seed), options.threads_option(threads), options.task_option(task)
    family = None if family is None else options.one_of("family", family, FAMILIES)
    if task is None and family not in (None, "cox"):
        task = FAMILIES[family or ""].task
    forced = options.several("force", force)
    observed = observe(formula, data, task=task, positive=positive, weights=weights, clusters=clusters)
    family, design = family_for(observed, family), encode(observed, threads)
    return RuleFit(
        design, rule_problem(design, settings, family, forced_terms(design, forced, settings.max_terms)), seed, threads
    )
