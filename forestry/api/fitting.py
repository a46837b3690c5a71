"""`fit`, `rulefit` and `select`."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from forestry import options
from forestry.api import choices
from forestry.api.forest import Forest
from forestry.api.rulefit import RuleFit
from forestry.api.selection import Selection
from forestry.errors import ForestryError
from forestry.models.forced_terms import forced_terms
from forestry.models.forest import fit_forest
from forestry.models.forest_options import ForestOptions, check_options
from forestry.models.rule_options import rule_settings, with_room_for
from forestry.models.rules import RuleOptions, fit_rulefit
from forestry.models.selection import SelectionOptions, fit_selection
from forestry.regression.names import FAMILIES
from forestry.runtime.forks import refused_after_fork
from forestry.runtime.tasks import on_cluster
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.selection.choice import Criteria
from forestry.statistics.selection.methods import METHODS
from forestry.study.observations import observe
from forestry.study.training import Training, encode


@options.known_options
def fit(
    formula: str,
    data: Any,
    *,
    task: choices.Task | None = None,
    positive: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    clusters: Any = None,
    assay: choices.Assay | None = None,
    trees: int | None = None,
    mtry: int | None = None,
    min_leaf: int | None = None,
    stretch: float | None = None,
    regression_weight: float | None = None,
    max_depth: int | None = None,
    split: choices.Split = "unbiased",
    sample_share: float | None = None,
    replace: bool | None = None,
    votes: bool = False,
    balance: bool | choices.Balance | Mapping[Any, float] | None = None,
    screen: choices.Screen | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Forest:
    """Grow a forest: by default, of conditional inference trees, blended with a regression.

    Args:
        formula: As in R: "disease ~ .", "log(price) ~ . - id", "Surv(time, status) ~ age + factor(site)".
            Covariates to adjust for follow a bar: "disease ~ . | age + factor(batch)".
        data: A polars frame, or anything that converts to one. Rows without a response are left out.
        task: "classification" or "regression". By default, labels and two-valued numbers are classes.
        positive: Which of two classes is the event. By default, the last in order, unless it is like "control".
        weights: A column's name, or a value per row. Only their ratios matter.
        frequencies: Likewise, how many like rows each row counts. The result is that of a row for each.
        clusters: Likewise, the subject or site that a row belongs to. Clusters are sampled whole.
        assay: "counts" normalises a table of sequencing counts for depth, and "raw" leaves every column as it is.
            By default such a table is recognised.
        trees: How many trees. This default, and that of `mtry`, follow from the data's shape.
        mtry: How many variables compete for each split.
        min_leaf: The fewest rows in a leaf. By default it is chosen out of bag.
        stretch: The factor by which leaves are moved away from the mean response, to calibrate the forest. By default
            it is chosen out of bag; 1 gives the plain mean of the trees.
        regression_weight: The share of a prediction that comes from a penalised spline regression on the same
            variables: 0 for the trees alone, 1 for the regression alone. By default it is chosen on held-out
            predictions; for CART, votes, `balance` and `stretch=1` it is 0.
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

    Returns:
        A `Forest`. Start with its `summary()`.

    Example:
        >>> heart = forestry.datasets.load("heart")
        >>> forest = forestry.fit("disease ~ . | age + sex", heart)
        >>> summary = forest.summary()
    """
    seed = options.seed_option(seed)
    threads = options.threads_option(threads)
    training, checked = _prepare_forest(
        formula,
        data,
        threads,
        task=task,
        positive=positive,
        weights=weights,
        frequencies=frequencies,
        clusters=clusters,
        assay=assay,
        trees=trees,
        mtry=mtry,
        min_leaf=min_leaf,
        stretch=stretch,
        regression_weight=regression_weight,
        max_depth=max_depth,
        split=split,
        sample_share=sample_share,
        replace=replace,
        votes=votes,
        balance=balance,
        screen=screen,
    )
    return Forest(fit_forest(training, checked, seed, threads))


@options.known_options
def rulefit(
    formula: str,
    data: Any,
    *,
    task: choices.Task | None = None,
    positive: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    clusters: Any = None,
    assay: choices.Assay | None = None,
    family: choices.Family | None = None,
    max_terms: int | None = None,
    terms: choices.Terms = "both",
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
        max_terms: The most terms (100, or 4 a class). Within that, the model takes as many as pay for themselves.
        terms: "both", "rules", "linear", or "leaves" for only the rules that end in a leaf.
        force: Variables, and SQL rules such as "age > 60 AND smoker", that stay in the model without penalty. A rule
            is restated with > and <=, selecting the same training rows. A category by a number, "arm:age", forces
            both, and the difference of each level's slope from the reference's.
        candidates: About how many rules the boosted trees propose; by default 450 to 1,000, by the rows.
        mean_leaves: The mean size of those trees (4).
        max_conditions: Their greatest depth (3).
        sample_share: The share of the rows that each of them sees; by default all, up to about 5,000.
        learning_rate: How much of each tree the boosting takes (0.2).

    Returns:
        A `RuleFit`, with its table in `.rules`.

    Example:
        >>> heart = forestry.datasets.load("heart")
        >>> rules = forestry.rulefit("disease ~ .", heart, max_terms=5, force="sex")
        >>> intervals = rules.significance()
    """
    settings = rule_settings(
        max_terms=max_terms,
        terms=terms,
        candidates=candidates,
        learning_rate=learning_rate,
        mean_leaves=mean_leaves,
        max_conditions=max_conditions,
        sample_share=sample_share,
    )
    seed = options.seed_option(seed)
    threads = options.threads_option(threads)
    force = options.several("force", force)
    family_name = None if family is None else options.one_of("family", family, FAMILIES)
    observed = observe(
        formula,
        data,
        task=task or (family_name and FAMILIES[family_name].task),
        positive=positive,
        weights=weights,
        frequencies=frequencies,
        clusters=clusters,
        assay=assay,
        force=force,
    )
    checked_family = observed.response.checked_family(family_name)
    training = encode(observed, threads)
    settings = with_room_for(observed.response.outputs, settings, max_terms)
    given = RuleOptions(checked_family, settings, forced_terms(training, observed.force, settings.max_terms))
    return RuleFit(fit_rulefit(training, given, seed, threads))


@refused_after_fork
def select(
    formula: str,
    data: Any,
    *,
    method: choices.SelectionMethod = "significance",
    size: int | None = None,
    alpha: float | None = None,
    adjust: Literal["bh", "holm"] | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
    **forest_options: Any,
) -> Selection:
    """Choose the variables that matter. None, and all, are both normal results.

    Any other option is one of `fit`'s.

    Args:
        formula: As for `fit`.
        data: As for `fit`.
        method: "significance": all that are related to the response. "conditional": those that add to the others.
            "boruta": those that beat shuffled copies. "backward" and "recursive": the fewest that predict as well.
            "minimal_depth" and "hunting": a quick screen.
        size: The size of a panel. By default it takes the variables that add most together.
        alpha: The largest adjusted p-value; by default 0.05.
        adjust: "bh" (a false discovery rate, the default) or "holm".
        seed: As for `fit`.
        threads: As for `fit`.
        client: A Dask client, which takes the hunts of "hunting".

    Returns:
        A `Selection`, with the names in `.selected`.

    Example:
        >>> heart = forestry.datasets.load("heart")
        >>> panel = forestry.select("disease ~ .", heart, size=3, trees=100)
        >>> len(panel.selected)
        3
    """
    known = ["method", "size", "alpha", "adjust", "client", *inspect.signature(fit).parameters]
    options.check_call("select", forest_options, known)
    method = options.one_of("method", method, METHODS)
    if not METHODS[method].tests and (alpha is not None or adjust is not None):
        raise ForestryError(
            f"alpha and adjust are for method='significance' or 'conditional'; {method!r} gives no p-values."
        )
    if size is not None and alpha is not None:
        raise ForestryError("size fixes how many variables are selected, so alpha would do nothing. Give one of them.")
    adjust = options.one_of("adjust", "bh" if adjust is None else adjust, ADJUSTMENTS)
    criteria = Criteria(options.seed_option(seed), options.optional_share("alpha", alpha) or 0.05, adjust)
    threads = options.threads_option(threads)
    client = options.client_option(client)
    training, checked = _prepare_forest(formula, data, threads, **forest_options)
    criteria = criteria._replace(size=options.optional_number("size", size, len(training.varying)))
    with on_cluster(client):
        return Selection(fit_selection(training, SelectionOptions(method, criteria, checked), threads))


def _prepare_forest(
    formula: str,
    data: Any,
    threads: int,
    *,
    task: Any = None,
    positive: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    clusters: Any = None,
    assay: choices.Assay | None = None,
    **forest_options: Any,
) -> tuple[Training, ForestOptions]:
    """The one path of `fit` and `select`. An option that it does not know is an error, so none can be dropped."""
    design = {"weights": weights, "frequencies": frequencies, "clusters": clusters}
    observed = observe(formula, data, task=task, positive=positive, assay=assay, **design)
    checked = check_options(observed, **forest_options)
    return encode(observed, threads), checked
