"""The error of a whole selection, from repeating it on rows that it is then not scored on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from forestry.engine.streams import Purpose, generator, spawn_seeds
from forestry.errors import ForestryError
from forestry.forests.blend import fit_and_predict, fit_blend
from forestry.forests.ensemble import Recipe
from forestry.forests.tuning import fit_ensemble, with_chosen_size
from forestry.metrics import calibration
from forestry.metrics.estimate import Scored
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import run_refits
from forestry.statistics.performance import Assessment, Score
from forestry.statistics.resampling import fold_splits, pooled
from forestry.statistics.selection.choice import Choice, Criteria, Method
from forestry.study.study import Study

_FEWEST_UNITS = 10  # for a bootstrap
_UNPAIRED_ROWS = 20_000  # pairs of a prediction and another row's response, from which chance is estimated

Plan = Callable[[Study, Array, int], Recipe]  # for a study, these of its variables, and so many threads


class Validation(NamedTuple):
    assessment: Assessment  # of the rows that each resample left out
    splits: list[tuple[Array, Array]]
    panels: Array  # (resamples, variables): what each selected
    likeness: float  # the mean overlap of a resample's panel with the reported one, as a share of the two together


class Procedure(NamedTuple):
    study: Study
    variables: Array
    threads: int
    method: Method
    criteria: Criteria
    plan_choice: Plan  # the forests that choose
    plan_final: Plan  # the forest on those chosen
    study_for_fold: Callable[[Array], Study]  # all rows, prepared by what only these teach

    def choose(self) -> Choice:
        recipe = self.plan_choice(self.study, self.variables, self.threads)
        choice = self.method(with_chosen_size(recipe, self.criteria.seed), self.criteria)
        return choice if self.criteria.size is None else choice.of_size(self.criteria.size, self.variables)

    def predict(self, selected: Array, tested: Study) -> Array:
        if not selected.any():
            return self.study.without_predictors(tested)
        return fit_and_predict(self._final_recipe(selected), self.criteria.seed, tested)

    def predict_training_rows(self, selected: Array) -> Array:
        """Out-of-bag predictions, which flatter the selection alone. In bag, a forest fits almost perfectly."""
        uninformed = self.study.response.uninformed(self.study.design.weights, len(self.study))
        if not selected.any():
            return uninformed
        ensemble = fit_ensemble(self._final_recipe(selected), self.criteria.seed)
        blend = fit_blend(ensemble)
        predictions = ensemble.out_of_bag if blend is None else blend.held_out
        return np.where(np.isnan(predictions), uninformed, predictions)

    def _final_recipe(self, selected: Array) -> Recipe:
        return self.plan_final(self.study, np.flatnonzero(selected), self.threads)

    def validate(self, splits: list[tuple[Array, Array]], reported: Array) -> Validation:
        """Repeat the selection in each split, which has the rows to select and fit on, and those to predict."""

        def run(split: tuple[Array, Array]) -> tuple[Array, Array]:
            study = self.study_for_fold(split[0])
            part = self._replace(study=study.take(split[0]), threads=1)
            selected = part.choose().selected
            return selected, part.predict(selected, study.take(split[1]))

        panels, predictions = zip(*run_refits(run, splits, self.threads, "Validating"), strict=True)
        overlaps = [
            (panel & reported).sum() / (panel | reported).sum() if (panel | reported).any() else 1 for panel in panels
        ]
        assessment = pooled(self.study, [tested for _, tested in splits], predictions)
        return Validation(assessment, splits, np.array(panels), float(np.mean(overlaps)))

    def panels_in_halves(self, pairs: int) -> Array:
        """(2 x pairs, variables): what each half selects, of so many divisions of the rows into two."""
        seeds = spawn_seeds(self.criteria.seed, Purpose.FOLDS, pairs).tolist()
        halves = [half for seed in seeds for half, _ in fold_splits(self.study.folds(2, seed))]

        def run(rows: Array) -> Array:
            return self._replace(study=self.study_for_fold(rows).take(rows), threads=1).choose().selected

        return np.array(list(run_refits(run, halves, self.threads, "Selecting in halves")))


def cross_validation_splits(study: Study, resamples: int, seed: int) -> list[tuple[Array, Array]]:
    return fold_splits(study.folds(resamples, seed))


def bootstrap_splits(study: Study, resamples: int, seed: int) -> list[tuple[Array, Array]]:
    """A resample keeps each drawn row once, lest copies land both in and out of bag."""
    if study.design.unit_count < _FEWEST_UNITS:
        raise ForestryError(
            f"'632+' needs {_FEWEST_UNITS} rows or clusters, and there are {study.design.unit_count}: a bootstrap of "
            "so few leaves too little to fit or to score on. Use validate('cv')."
        )
    seeds = spawn_seeds(seed, Purpose.FOLDS, resamples).tolist()
    draws = [study.design.resample(generator(each, Purpose.FOLDS)) for each in seeds]
    splits = [(np.flatnonzero(drawn), np.flatnonzero(~drawn)) for drawn in draws if not drawn.all()]
    if not splits:
        raise ForestryError(f"None of {resamples} resamples of so few rows left one out. Raise resamples.")
    return splits


def blend_632_plus(procedure: Procedure, selected: Array, left_out: list[Score], threshold: float) -> list[Score]:
    """The .632+ estimates (Efron and Tibshirani 1997). Calibration, which training rows cannot judge, stays as is."""
    study = procedure.study
    fitted = Scored(study.response, procedure.predict_training_rows(selected), study.design.weights, threshold)
    rng = generator(procedure.criteria.seed, Purpose.FOLDS)
    donors = np.concatenate([rng.permutation(len(study)) for _ in range(1 + _UNPAIRED_ROWS // len(study))])
    repeated = fitted.predictions[np.arange(len(donors)) % len(study)]
    unpaired = Scored(study.response.take(donors), repeated, fitted.weights[donors], threshold)

    def blended(score: Score) -> Score:
        metric = study.response.metrics[score.metric]
        apparent = metric(fitted).value
        if score.metric in calibration.METRICS or np.isnan(apparent):
            return score
        estimates = np.array([apparent, score.value, metric(unpaired).value, score.baseline])
        power = 2 if score.metric == "rmse" else 1  # the weights are for mean losses
        value = _weigh(*np.where(np.isnan(estimates), score.value, estimates) ** power) ** (1 / power)
        return score._replace(value=value, lower=min(score.lower, value), upper=max(score.upper, value))

    return [blended(score) for score in left_out]


def _weigh(apparent: float, held_out: float, chance: float, baseline: float) -> float:
    """The more the fit falls from its apparent value toward chance, the less that value counts.

    The baseline counts as chance too. With a rare class it is the nearer, and noise would otherwise beat it.
    """
    fall = abs(held_out - apparent)
    overfitting = max(
        1 if fall >= abs(limit - apparent) else fall / abs(limit - apparent) for limit in (chance, baseline)
    )
    return apparent + (held_out - apparent) * 0.632 / (1 - 0.368 * overfitting)


VALIDATIONS = {"cv": (cross_validation_splits, 10), "632+": (bootstrap_splits, 50)}  # with their default resamples
