"""The error of a whole selection, from repeating it on rows that it is then not scored on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from forestry.engine.streams import Purpose, generator, spawn_seeds
from forestry.forests.ensemble import Recipe
from forestry.forests.tuning import fit_ensemble, with_chosen_size
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import run_refits
from forestry.statistics.performance import Assessment, Score, score
from forestry.statistics.selection.choice import Choice, Criteria, Method
from forestry.study.study import Study

Scores = list[Score]
Plan = Callable[[Study, Array, int], Recipe]  # for a study, these of its variables, and so many threads


class Validation(NamedTuple):
    scores: Scores  # metric, value, baseline
    frequencies: Array  # (variables,): the share of resamples that selected each
    left_out: Scores | None = None  # before the .632+ blend


class Procedure(NamedTuple):
    study: Study
    variables: Array
    threads: int
    method: Method
    criteria: Criteria
    plan_choice: Plan  # the forests that choose
    plan_final: Plan  # the forest on those chosen

    def choose(self) -> Choice:
        recipe = self.plan_choice(self.study, self.variables, self.threads)
        return self.method(with_chosen_size(recipe, self.criteria.seed), self.criteria)

    def predict(self, selected: Array, codes: Array) -> Array:
        if not selected.any():
            return self.study.response.uninformed(self.study.design.weights, codes.shape[1])
        recipe = self.plan_final(self.study, np.flatnonzero(selected), self.threads)
        return fit_ensemble(recipe, self.criteria.seed).predict(codes)

    def validate(self, trainings: list[Array]) -> Validation:
        """Each of `trainings` marks the rows to select and fit on. All the predictions of other rows are pooled."""

        def run(training: Array) -> tuple[Array, Array, Array]:
            part = self._replace(study=self.study.take(np.flatnonzero(training)), threads=1)
            rows = np.flatnonzero(~training)
            selected = part.choose().selected
            return selected, rows, part.predict(selected, self.study.predictors.codes.take(rows, axis=1))

        selections, rows, predictions = zip(*run_refits(run, trainings, self.threads, "Validating"), strict=True)
        resamples = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        study, scored = self.study, np.concatenate(rows)
        assessment = Assessment(
            study.response.take(scored), study.design.take(scored), np.vstack(predictions), resamples
        )
        scores = score(assessment, study)
        return Validation(scores, np.mean(selections, axis=0))


def cross_validate(procedure: Procedure, selected: Array, resamples: int) -> Validation:
    folds = procedure.study.folds(resamples, procedure.criteria.seed)
    return procedure.validate([folds != fold for fold in range(folds.max() + 1)])


def bootstrap_632_plus(procedure: Procedure, selected: Array, resamples: int) -> Validation:
    """Efron and Tibshirani 1997. A resample keeps each drawn row once, lest copies land both in and out of bag."""
    seed = procedure.criteria.seed
    truth, design = procedure.study.response, procedure.study.design
    seeds = spawn_seeds(seed, Purpose.FOLDS, resamples).tolist()
    left_out = procedure.validate([design.resample(generator(each, Purpose.FOLDS)) for each in seeds])

    fitted = procedure.predict(selected, procedure.study.predictors.codes)
    rng = generator(seed, Purpose.FOLDS)
    unpaired = np.concatenate([rng.permutation(len(truth)) for _ in range(1 + 20_000 // len(truth))])
    scores = []
    for name, held_out, baseline in left_out.scores:
        metric = truth.metrics[name]
        apparent = metric(truth, fitted, design.weights)
        chance = metric(truth.take(unpaired), fitted[np.arange(len(unpaired)) % len(truth)], design.weights[unpaired])
        power = 2 if name == "rmse" else 1  # the weights are for mean losses
        blend = _weigh(*np.array([apparent, held_out, chance, baseline]) ** power) ** (1 / power)
        scores.append(Score(name, blend, baseline))
    return left_out._replace(scores=scores, left_out=left_out.scores)


def _weigh(apparent: float, held_out: float, chance: float, baseline: float) -> float:
    """The more the fit falls from its apparent value toward chance, the less that value counts.

    The baseline counts as chance too. With a rare class it is the nearer, and noise would otherwise beat it.
    """
    fall = abs(held_out - apparent)
    overfitting = max(
        1 if fall >= abs(limit - apparent) else fall / abs(limit - apparent) for limit in (chance, baseline)
    )
    return apparent + (held_out - apparent) * 0.632 / (1 - 0.368 * overfitting)


VALIDATIONS = {"cv": (cross_validate, 10), "632+": (bootstrap_632_plus, 50)}  # with their default resamples
