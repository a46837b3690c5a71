"""A fitted selection."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from forestry.errors import ForestryError
from forestry.forests.ensemble import Recipe
from forestry.models.forest import FittedForest, fit_forest
from forestry.models.forest_options import ForestOptions
from forestry.models.predictors import Predictor
from forestry.models.rules import covariates_alone
from forestry.responses.incidence import observed_incidence
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import run_refits
from forestry.statistics.performance import Assessment
from forestry.statistics.resampling import fold_splits, pooled_incidence
from forestry.statistics.selection.choice import Choice, Criteria
from forestry.statistics.selection.methods import METHODS
from forestry.statistics.selection.procedure import VALIDATIONS, Procedure, Validation
from forestry.study.study import Study
from forestry.study.training import Training, with_variables


@dataclass(frozen=True)
class SelectionOptions:
    method: str
    criteria: Criteria
    forest: ForestOptions

    def procedure(self, training: Training, threads: int) -> Procedure:
        choose = METHODS[self.method].choose
        plans = self._plan, self.forest.recipe, lambda rows: training.for_fold(rows).study
        return Procedure(training.study, training.varying, threads, choose, self.criteria, *plans)

    def _plan(self, study: Study, variables: Array, threads: int) -> Recipe:
        recipe = self.forest.recipe(study, variables, threads)
        if not (published_trees := METHODS[self.method].trees):
            return recipe
        mtry_for = recipe.mtry_for if self.forest.mtry else math.isqrt
        return replace(recipe, trees=self.forest.trees or published_trees, mtry_for=mtry_for).on_variables(variables)


class Scheme(NamedTuple):
    """How the rows are resampled."""

    method: str
    resamples: int | None = None
    sites: tuple[int, ...] | None = None  # each row's, if one is left out at a time


DEFAULT_SCHEME = Scheme("cv")
HALVES = "halves"
_PAIRS_OF_HALVES = 10


@dataclass(frozen=True)
class FittedSelection:
    """It is scored as a `FittedModel` is: new rows by its forest, and training rows by selecting anew in folds."""

    training: Training
    threads: int
    options: SelectionOptions
    choice: Choice
    forest: FittedForest | None  # on the selected variables, if any
    _validations: dict[Scheme, Validation] = field(default_factory=dict, init=False)
    _halves: dict[int, Array] = field(default_factory=dict, init=False)
    _curves: dict[tuple[Scheme, bytes], Array] = field(default_factory=dict, init=False)

    @property
    def procedure(self) -> Procedure:
        return self.options.procedure(self.training, self.threads)

    @property
    def predicting_forest(self) -> FittedForest:
        if self.forest is None:
            raise ForestryError("No variable was selected, so there is nothing to predict with.")
        return self.forest

    @property
    def predictor(self) -> Predictor:
        return self.predicting_forest.predictor

    @property
    def held_out(self) -> Assessment:
        return self.validation().assessment

    def held_out_at(self, time: float) -> Assessment:
        return self.held_out._replace(predictions=self.incidence(None, np.array([time]))[:, :, 0])

    def incidence(self, values: pl.DataFrame | None, times: Array) -> Array:
        return self.validated_incidence(times) if values is None else self.predicting_forest.incidence(values, times)

    def validation(self, scheme: Scheme = DEFAULT_SCHEME) -> Validation:
        make_splits, default_resamples = VALIDATIONS[scheme.method]
        scheme = scheme._replace(resamples=scheme.resamples or default_resamples)
        if scheme not in self._validations:
            procedure = self.procedure
            if scheme.sites is None:
                splits = make_splits(procedure.study, scheme.resamples or 0, procedure.criteria.seed)
            else:
                splits = fold_splits(np.array(scheme.sites))
            self._validations[scheme] = procedure.validate(splits, self.choice.selected)
        return self._validations[scheme]

    @property
    def usual_scheme(self) -> Scheme:
        """For frequencies. Folds share so many rows that noise comes back in most, unless a test keeps it out."""
        is_tested = METHODS[self.options.method].tests and self.options.criteria.size is None
        return DEFAULT_SCHEME if is_tested else Scheme(HALVES)

    def panels(self, scheme: Scheme) -> Array:
        """(resamples, variables): what each selected."""
        if scheme.method != HALVES:
            return self.validation(scheme).panels
        pairs = math.ceil((scheme.resamples or 2 * _PAIRS_OF_HALVES) / 2)
        if pairs not in self._halves:
            self._halves[pairs] = self.procedure.panels_in_halves(pairs)
        return self._halves[pairs]

    def validated_incidence(self, times: Array, scheme: Scheme = DEFAULT_SCHEME) -> Array:
        """(rows, causes, times): each fold's, by a forest on the variables that were selected without it."""
        key = scheme, times.tobytes()
        if key not in self._curves:
            validation = self.validation(scheme)
            folds = [(*split, panel) for split, panel in zip(validation.splits, validation.panels, strict=True)]
            curves = run_refits(lambda fold: self._fold_incidence(*fold, times), folds, self.threads, "Validating")
            self._curves[key] = pooled_incidence(validation.splits, curves)
        return self._curves[key].copy()

    def _fold_incidence(self, training_rows: Array, tested_rows: Array, panel: Array, times: Array) -> Array:
        whole = self.training.for_fold(training_rows)
        training = whole.take(training_rows)
        values = whole.values[tested_rows]
        if panel.any():
            training = replace(training, varying=np.flatnonzero(panel).astype(np.uint32))
            return fit_forest(training, self.options.forest, self.options.criteria.seed, 1).incidence(values, times)
        if training.design.is_adjusted:
            return covariates_alone(training, training.response.families[0]).incidence(values, times)
        overall = observed_incidence(training.response.target(training.design.weights), times)
        return np.tile(overall, (len(tested_rows), 1, 1))


def fit_selection(training: Training, options: SelectionOptions, threads: int) -> FittedSelection:
    if not METHODS[options.method].adjusts:
        training.design.refuse_covariates(f"method={options.method!r}", "method='significance' or 'backward'")
    METHODS[options.method].refuse_unsuited(training.study, training.varying)
    choice = options.procedure(training, threads).choose()
    forest = None
    if choice.selected.any():
        selected = with_variables(training, np.flatnonzero(choice.selected), threads)
        mtry = options.forest.mtry and min(options.forest.mtry, len(selected.names))
        forest_options = replace(options.forest, mtry=mtry)
        forest = fit_forest(selected, forest_options, options.criteria.seed, threads, is_selected=True)
    return FittedSelection(training, threads, options, choice, forest)
