"""`select`, and the selection that it returns."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from forestry.data.design import Design, encode, with_variables
from forestry.data.observations import observe
from forestry.engine.ensemble import Recipe
from forestry.errors import ForestryError
from forestry.models import options
from forestry.models.arrays import target_of
from forestry.models.forests import defaults
from forestry.models.forests.fitting import fit
from forestry.models.forests.model import Forest
from forestry.models.forests.settings import ForestOptions, check_options
from forestry.models.model import data_facts
from forestry.models.predictor import Savable
from forestry.models.saving.records import SavedPredictor, SavedSelection
from forestry.models.tables import ranked_table, score_table
from forestry.report import sections
from forestry.report.summary import Summary
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import on_cluster
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.selection.choice import Choice, Criteria
from forestry.statistics.selection.methods import METHODS
from forestry.statistics.selection.validation import VALIDATIONS, Procedure, Validation

# These methods grow many forests, with the trees of their papers and an mtry of the root of the variables.
_PUBLISHED_TREES = {"boruta": 500, "backward": 2000, "recursive": 500, "hunting": 500}


def select(
    formula: str,
    data: Any,
    *,
    method: str = "significance",
    alpha: float | None = None,
    adjust: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
    **forest_options: Any,
) -> "Selection":
    """Choose the variables that matter. None, and all, are both normal results.

    `method` is "significance" (adjusted p at most `alpha`, by default 0.05 after "bh"), "boruta", "backward",
    "recursive", "minimal_depth" or "hunting". A Dask `client` takes the hunts of "hunting".
    Any other option is one of `fit`'s.
    """
    options.check_call(
        "select", forest_options, ["method", "alpha", "adjust", "client", *inspect.signature(fit).parameters]
    )
    method = options.one_of("method", method, METHODS)
    if method != "significance" and (alpha is not None or adjust is not None):
        raise ForestryError(f"alpha and adjust are for method='significance'; {method!r} gives no p-values.")
    adjust = options.one_of("adjust", "bh" if adjust is None else adjust, ADJUSTMENTS)
    criteria = Criteria(options.seed_option(seed), options.optional_share("alpha", alpha) or 0.05, adjust)
    threads, task = options.threads_option(threads), options.task_option(forest_options.get("task"))
    row_options = {name: forest_options.get(name) for name in ("positive", "weights", "clusters")}
    observed = observe(formula, data, task=task, **row_options)
    checked = check_options(observed, **forest_options)
    with on_cluster(options.client_option(client)):
        return Selection(encode(observed, threads), checked, method, criteria, threads)


class Selection(Savable):
    """A decision for every variable, with its evidence, and a forest on those selected."""

    def __init__(
        self,
        design: Design,
        given: ForestOptions,
        method: str,
        criteria: Criteria,
        threads: int,
        choice: Choice | None = None,
    ) -> None:
        self._design, self._options, self._criteria, self._threads = design, given, criteria, threads
        self.formula, self.method, self.seed = design.formula, method, criteria.seed
        self._choice = choice or METHODS[method](self._procedure.recipe, criteria)
        self._validations: dict[tuple[str, int], Validation] = {}

    def __repr__(self) -> str:
        return f"<Selection by {self.method}: {len(self.selected):,} of {len(self._design.names):,} variables>"

    @property
    def table(self) -> pl.DataFrame:
        """`term, selected, decision` and the method's evidence; the selected first, strongest first."""
        choice = self._choice
        decisions = np.where(choice.selected, "selected", "rejected").astype(object)
        if choice.undecided is not None:
            decisions[choice.undecided] = "undecided"
        table = ranked_table(
            self._design.names, {**choice.evidence, "selected": choice.selected, "decision": decisions.tolist()}
        )
        return table.select("term", "selected", "decision", *choice.evidence).sort(
            "selected", descending=True, maintain_order=True
        )

    @property
    def selected(self) -> list[str]:
        return self.table.filter("selected")["term"].to_list()

    @property
    def path(self) -> pl.DataFrame:
        """A row per step, for the methods that have steps."""
        return pl.DataFrame(self._choice.path)

    @property
    def history(self) -> pl.DataFrame:
        """For Boruta: `term, run, importance` of the leading variables."""
        if not self._choice.history:
            return pl.DataFrame()
        criteria = pl.Series("term", self._design.names).gather(self._choice.history["variable"])
        history = pl.DataFrame(self._choice.history).select(criteria, "run", "importance")
        return history.sort(pl.col("importance").mean().over("term"), descending=True, maintain_order=True)

    @cached_property
    def forest(self) -> Forest | None:
        """Grown on the selected variables, if any. It refuses out-of-bag figures, which would be optimistic."""
        if not self._choice.selected.any():
            return None
        design = with_variables(self._design, np.flatnonzero(self._choice.selected), self._threads)
        given = replace(self._options, mtry=self._options.mtry and min(self._options.mtry, len(design.names)))
        return Forest(design, given, given.recipe(design, self._threads).grow(self.seed), selected=True)

    @options.known_options
    def validate(self, method: str = "cv", *, resamples: int | None = None, client: Any = None) -> pl.DataFrame:
        """`metric, value, baseline`, with the whole selection repeated in each resample: "cv" (10) or "632+" (50).

        The .632+ value blends in the fit to the training rows; `left_out` is the value before that.
        """
        validation = self._validation(method, resamples, client)
        table = score_table(validation.scores)
        return table.with_columns(left_out=score_table(validation.left_out)["value"]) if validation.left_out else table

    @options.known_options
    def frequency(self, method: str = "cv", *, resamples: int | None = None, client: Any = None) -> pl.DataFrame:
        """`term, frequency`: the share of `validate`'s resamples that selected each variable."""
        return ranked_table(self._design.names, {"frequency": self._validation(method, resamples, client).frequencies})

    @options.known_options
    def summary(self) -> Summary:
        """The cross-validated performance of the whole procedure, and the evidence with each variable's frequency."""
        performance, table = self.validate(), self.table.join(self.frequency(), on="term", maintain_order="left")
        rule = f", adjusted p at most {self._criteria.alpha} ({ADJUSTMENTS[self._criteria.adjust].title})"
        settings = f"By {self.method}{rule * (self.method == 'significance')}, seed {self.seed}"
        parts = [
            sections.heading(data_facts(self._design, "Variable selection", settings, [])),
            sections.performance("Cross-validated performance, selecting anew in each fold", procedure=performance),
            sections.selection(table),
        ]
        return Summary(performance, table, pl.DataFrame(), parts)

    @property
    def _saved(self) -> SavedSelection:
        design, forest = self._design, None if self.forest is None else self.forest._saved
        return SavedSelection(
            design.observed, design.encoding, self._options, self.method, self._criteria, self._choice, forest
        )

    @property
    def _saved_predictor(self) -> SavedPredictor:
        if self.forest is None:
            raise ForestryError("No variable was selected, so there is nothing to predict with.")
        return self.forest._saved_predictor

    @cached_property
    def _procedure(self) -> Procedure:
        final = recipe = self._options.recipe(self._design, self._threads)
        if self.method in _PUBLISHED_TREES:
            mtry_for = recipe.mtry_for if self._options.mtry else math.isqrt
            recipe = replace(recipe, trees=self._options.trees or _PUBLISHED_TREES[self.method], mtry_for=mtry_for)
        regrow = partial(_regrow, self._options.trees, final.mtry_for)
        return Procedure(
            recipe.on_variables(self._design.varying),
            target_of(self._design),
            METHODS[self.method],
            self._criteria,
            regrow,
        )

    def _validation(self, method: str, resamples: int | None, client: Any) -> Validation:
        method = options.one_of("method", method.lstrip(".") if isinstance(method, str) else method, VALIDATIONS)
        validate, default = VALIDATIONS[method]
        key = method, options.whole_number("resamples", default if resamples is None else resamples, 2, 10_000)
        if key not in self._validations:
            with on_cluster(options.client_option(client)):
                self._validations[key] = validate(self._procedure, self._choice.selected, key[1])
        return self._validations[key]


def _regrow(trees: int | None, mtry_for: Callable[[int], int], training: Recipe, variables: Array) -> Recipe:
    trees = trees or defaults.default_trees(len(training.target.values), len(variables))
    return replace(training, trees=trees, mtry_for=mtry_for).on_variables(variables)
