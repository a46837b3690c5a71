"""`fit`, and the forest that it returns."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forestry.data.design import Design, encode
from forestry.data.observations import observe
from forestry.engine.ensemble import Ensemble, grow_ensemble
from forestry.engine.records import UNLIMITED, Growth, Target
from forestry.engine.sampling import subsampling
from forestry.engine.streams import Purpose, spawn_seeds
from forestry.errors import ForestryError
from forestry.models import options
from forestry.models.defaults import forest_defaults
from forestry.models.model import Model, predictors_of
from forestry.models.rule_model import RuleFit
from forestry.report.summary import Summary, TestFacts
from forestry.runtime.kernels import Array
from forestry.statistics.importance import MEASURES
from forestry.statistics.significance import ADJUSTMENTS, TESTS

MAX_TREES = 1_000_000
_SUMMARY_TERMS = 10


@options.known_options
def fit(
    formula: str,
    data: Any,
    *,
    task: str | None = None,
    positive: Any = None,
    trees: int | None = None,
    mtry: int | None = None,
    min_leaf: int | None = None,
    max_depth: int | None = None,
    sample_share: float | None = None,
    split: str = "unbiased",
    seed: int = 0,
    threads: int | None = None,
) -> "Forest":
    """Grow a conditional inference forest.

    Args:
        formula: As in R: "disease ~ .", "log(price) ~ . - id", "y ~ age + factor(site)".
        data: A polars frame, or anything that converts to one. Rows without a response are left out.
        task: "classification" or "regression". By default, labels and two-valued numbers are classes.
        positive: Which of two classes is the event. By default, the last in order.
        trees: How many trees. This and the next three defaults follow from the data's shape.
        mtry: How many variables compete for each split.
        min_leaf: The fewest rows in a leaf.
        sample_share: The share of rows that each tree draws, without replacement.
        max_depth: The most splits from root to leaf. By default, no limit.
        split: How a split is chosen. "unbiased" picks the variable by a test, and then the cut.
        seed: The same seed gives the same result, whatever `threads` is.
        threads: By default, the cores that the process may use.
    """
    trees = options.optional_number("trees", trees, MAX_TREES)
    mtry = options.optional_number("mtry", mtry, UNLIMITED)
    min_leaf = options.optional_number("min_leaf", min_leaf, UNLIMITED)
    max_depth = options.optional_number("max_depth", max_depth, UNLIMITED)
    if sample_share is not None and not (
        isinstance(sample_share, float | np.floating) and 0 < sample_share < 1
    ):
        raise ForestryError(
            f"sample_share must lie between 0 and 1, to leave rows out of bag, not {sample_share!r}."
        )
    options.one_of("split", split, ["unbiased"])
    seed, threads = options.seed_option(seed), options.threads_option(threads)

    observed = observe(formula, data, task=options.task_option(task), positive=positive)
    options.optional_number("mtry", mtry, len(observed.names))
    if min_leaf is not None and 2 * min_leaf > len(observed.y) * (sample_share or 0.8):
        raise ForestryError(f"min_leaf={min_leaf} allows no split of {len(observed.y):,} rows. Lower it.")
    design = encode(observed, threads)
    rows, variables = len(design.y), design.varying
    # Drawing each class in proportion keeps a left-out row's own class from being scarce in its trees.
    strata = design.y.astype(np.uint16) if design.response.classes is not None else np.zeros(rows, np.uint16)
    default = forest_defaults(rows, len(variables), len(design.response.labels))
    sampling = subsampling(np.arange(rows), strata, sample_share or default.sample_share)
    growth = Growth(
        variables,
        min(mtry or default.mtry, len(variables)),
        min_leaf or default.min_leaf,
        2 * min_leaf if min_leaf else default.min_split,
        max_depth or UNLIMITED,
    )
    target = Target(design.y, np.ones(rows), design.response.outputs)
    seeds = spawn_seeds(seed, Purpose.TREES, trees or default.trees)
    return Forest(
        design, grow_ensemble(predictors_of(design), target, sampling, growth, seeds, threads), seed
    )


class Forest(Model):
    """A fitted forest. Without `data`, predictions and performance are out-of-bag."""

    def __init__(self, design: Design, ensemble: Ensemble, seed: int) -> None:
        super().__init__(design, seed, ensemble.threads)
        self._ensemble = ensemble
        self._importances: dict[str, Array] = {}
        self._tests: dict[tuple[str, str, str], tuple[pl.DataFrame, TestFacts]] = {}
        self.trees, self.mtry, self.min_leaf = (
            len(ensemble.trees.seeds),
            ensemble.growth.mtry,
            ensemble.growth.min_leaf,
        )

    @options.known_options
    def importance(self, measure: str = "permutation") -> pl.DataFrame:
        """`term, importance`, most important first.

        "permutation" is the rise in a tree's out-of-bag squared error (for classes, its Brier score) when
        the variable is permuted. "splits" is the number of splits on the variable, per tree.
        """
        return self._ranked(importance=self._importance(options.one_of("measure", measure, MEASURES)))

    @options.known_options
    def significance(
        self, method: str = "auto", *, measure: str = "permutation", adjust: str = "bh"
    ) -> pl.DataFrame:
        """`term, importance, p_value, p_adjusted, at_limit`, most important first.

        The null is that the variable is unrelated to the response and to the other predictors. `adjust` is
        "bh" (Benjamini-Hochberg) or "holm". `at_limit` marks p-values that are the smallest the test resolves.
        """
        method, measure = (
            options.one_of("method", method, TESTS),
            options.one_of("measure", measure, MEASURES),
        )
        return self._test(method, measure, options.one_of("adjust", adjust, ADJUSTMENTS))[0].clone()

    def summary(self) -> Summary:
        """Performance, importance with p-values, and a short rule table."""
        importance, test = self._test("auto", "permutation", "bh")
        return Summary(
            self._facts("Random forest"),
            self.performance(),
            importance.clone(),
            self._rule_model.rules,
            self._rule_model.performance(),
            test,
        )

    @property
    def _settings(self) -> str:
        return (
            f"{self.trees:,} unbiased trees, mtry {self.mtry:,}, min_leaf {self.min_leaf:,}, seed {self.seed}"
        )

    @cached_property
    def _rule_model(self) -> RuleFit:
        return RuleFit(self._design, max(_SUMMARY_TERMS, 2 * len(self.classes)), self.seed, self._threads)

    def _predict(self, values: pl.DataFrame) -> Array:
        return self._ensemble.predict(self._design.encoding.encode(values, self._threads))

    @property
    def _held_out(self) -> Array:
        return self._ensemble.out_of_bag

    def _importance(self, measure: str) -> Array:
        if measure not in self._importances:
            self._importances[measure] = MEASURES[measure](self._ensemble)
        return self._importances[measure]

    def _test(self, method: str, measure: str, adjust: str) -> tuple[pl.DataFrame, TestFacts]:
        if (method, measure, adjust) not in self._tests:
            adjustment, tested = ADJUSTMENTS[adjust], self._design.varying
            p_values, smallest = TESTS[method](
                self._ensemble, self._importance("permutation"), adjustment.family_wise, self.seed
            )
            adjusted = np.ones(len(p_values))
            adjusted[tested] = adjustment(p_values[tested])
            table = self._ranked(
                importance=self._importance(measure),
                p_value=p_values,
                p_adjusted=adjusted,
                at_limit=p_values <= smallest,
            )
            self._tests[method, measure, adjust] = table, TestFacts(smallest, adjustment.title)
        return self._tests[method, measure, adjust]
