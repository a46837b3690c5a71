"""A model's scores on some rows, with intervals, and the difference between two models'."""

from functools import partial
from typing import NamedTuple

import numpy as np

from forestry.forests.blend import Blend
from forestry.forests.ensemble import Ensemble
from forestry.metrics.accuracy import called_classes
from forestry.metrics.concordance import Ordering, count_pairs
from forestry.metrics.estimate import Estimate, Metric, PairCounter, Scored
from forestry.metrics.intervals import interval, p_value, uncertainty
from forestry.regression.sampling_design import members_by_group
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.statistics.out_of_bag_pairs import OutOfBagPairs
from forestry.study.design import Design
from forestry.study.study import Study

# Held-out rows help to predict one another, so their errors are correlated (Bates et al. 2024). That doubles the
# variance of what rests on noise alone: the ranking by a model that knows nothing, or the difference between two models
# that know the same. The other two constants were set on the TUNING designs of the intervals benchmark.
_NOISE_INFLATION = 2**0.5
_LEAST_INFLATION = 1.1
_HALFWAY_Z = 3.0  # standard errors above no information, at which the factor is halfway between those
_LEAST_SHARE = 1e-6  # of the trees in a blend
_STEADY_METRICS = {
    "brier",
    "deviance",
    "rmse",
    "mae",
    "calibration_intercept",
    "observed_over_expected",
}  # noise moves them little


class Assessment(NamedTuple):
    """Predictions beside what they predict."""

    truth: Response
    design: Design
    predictions: Array  # (rows, outputs), with NaN where there is none
    folds: Array | None = None  # if they are cross-validated
    forest: Ensemble | None = None  # if they are out of bag
    rows: Array | None = None  # and then, which of the forest's rows these are
    bases: Array | None = None  # (rows, outputs): what covariates or a regression add to the leaves in ranking rows
    are_folds_alike: bool = False  # so that what differs between their predictions is an artefact

    @property
    def is_held_out(self) -> bool:
        return self.folds is not None or self.forest is not None

    def take(self, rows: Array) -> "Assessment":
        return Assessment(
            self.truth.take(rows),
            self.design.take(rows),
            self.predictions[rows],
            None if self.folds is None else self.folds[rows],
            self.forest,
            None if self.rows is None else self.rows[rows],
            None if self.bases is None else self.bases[rows],
            self.are_folds_alike,
        )

    def of_output(self, truth: Response, output: int) -> "Assessment":
        """One output, as a prediction of `truth`."""
        forest = self.forest and self.forest.with_leaves(self.forest.trees.leaves[:, [output]])
        bases = None if self.bases is None else self.bases[:, [output]]
        return self._replace(truth=truth, predictions=self.predictions[:, [output]], forest=forest, bases=bases)

    def predicted(self) -> "Assessment":
        """Only the rows that have a prediction."""
        return self.take(np.flatnonzero(~np.isnan(self.predictions[:, 0])))

    def scored(self, threshold: float = 0.5) -> Scored:
        """For the metrics. Every row must have a prediction."""
        counter: PairCounter | None = None
        groups = self.folds
        if (sets := self.design.sets) is not None:
            groups = sets if groups is None else np.unique([groups, sets], axis=1, return_inverse=True)[1].ravel()
        if self.forest is not None and self.rows is not None:
            counter = OutOfBagPairs(self.forest, self.rows, self.bases, groups)
        elif groups is not None:
            counter = partial(_count_within_groups, groups, self.predictions)
        folds = self.folds if self.are_folds_alike else None
        units_in_pair = 1 if self.design.keeps_sets_whole else 2
        return Scored(self.truth, self.predictions, self.design.weights, threshold, counter, units_in_pair, folds)


def out_of_bag(forest: Ensemble) -> Assessment:
    study = forest.study
    plain = Assessment(study.response, study.design, forest.out_of_bag, forest=forest, rows=np.arange(len(study)))
    fit = study.covariate_model
    if fit is None or forest.scaling is None:
        return plain
    steps = forest.scaling.link_steps(forest.out_of_bag_means)
    links = forest.scaling.links(study.response, forest.out_of_bag_means, fit.held_out_links)
    bases = study.response.family_type.ranking(links.T).T - steps
    in_links = forest.with_leaves(forest.scaling.link_steps(forest.trees.leaves))
    return plain._replace(forest=in_links, bases=bases, folds=fit.fits.folds)


def held_out_blend(blend: Blend) -> Assessment:
    """The trees out of bag, and the regression and its weight cross-validated."""
    forest = blend.ensemble
    assert forest.scaling is not None
    ranks = blend.held_out_regression / forest.scaling.stretch
    if (offsets := forest.held_out_offsets) is not None:
        ranks = forest.study.response.family_type.ranking((blend.held_out_links + offsets).T).T
    return ranked_as_blend(out_of_bag(forest)._replace(predictions=blend.held_out), blend, ranks)


def ranked_as_blend(trees: Assessment, blend: Blend, ranks: Array) -> Assessment:
    """`ranks` is the regression's ranking of the rows, on the scale of the leaves that rank them for the trees."""
    weights = blend.held_out_weights[:, None]
    if (weights == 1).all():
        return Assessment(trees.truth, trees.design, trees.predictions, blend.recipe.folds, are_folds_alike=True)
    bases = ranks * weights / np.maximum(1 - weights, _LEAST_SHARE)
    return trees._replace(
        bases=bases if trees.bases is None else trees.bases + bases, folds=blend.recipe.folds, are_folds_alike=True
    )


def _count_within_groups(groups: Array, predictions: Array, ordering: Ordering, output: int) -> Array:
    """Within matched sets, and within folds, since one with many cases is predicted by a fit that saw few."""
    counts = np.zeros((2, len(groups)))
    for rows in members_by_group(groups):
        weight = ordering.weights[rows].sum()  # a group counts by its rows, and not by its pairs
        counts[:, rows] = count_pairs(ordering.take(rows), predictions[rows, output]) / (weight or 1)
    return counts


class Score(NamedTuple):
    metric: str
    value: float
    baseline: float
    lower: float
    upper: float


def score(assessment: Assessment, training: Study, level: float = 0.95, threshold: float = 0.5) -> list[Score]:
    assessment = assessment.predicted()
    scored = assessment.scored(threshold)
    uninformed = training.response.uninformed(training.design.weights, len(scored.truth))
    baseline = scored._replace(predictions=uninformed, pair_counter=None, folds=None)
    metrics = assessment.truth.metrics
    estimates = {name: metric(scored) for name, metric in metrics.items()}
    baselines = {name: metric(baseline).value for name, metric in metrics.items()}
    headline = assessment.truth.headline_metric
    scores = []
    for name, estimate in estimates.items():
        inflation = _inflation(assessment, name, estimates[headline], baselines[headline])
        limits = interval(estimate, assessment.design, level, inflation)
        scores.append(Score(name, estimate.value, baselines[name], *limits))
    return scores


def _inflation(assessment: Assessment, metric: str, headline: Estimate, no_information: float) -> float:
    """The factor on a standard error. It falls as the headline estimate shows that the model knows something."""
    if not assessment.is_held_out:
        return 1.0
    if metric in _STEADY_METRICS:
        return _LEAST_INFLATION
    gain = headline.value - no_information
    noise_variance = (_HALFWAY_Z * uncertainty(headline, assessment.design, 1.0).std_error) ** 2
    noise_share = noise_variance / (noise_variance + gain**2) if gain > 0 else 1.0
    return _LEAST_INFLATION + noise_share * (_NOISE_INFLATION - _LEAST_INFLATION)


class Difference(NamedTuple):
    metric: str
    difference: float
    lower: float
    upper: float
    p_value: float


def differences(first: Assessment, second: Assessment, metrics: dict[str, Metric], level: float) -> list[Difference]:
    """The second's estimates less the first's, on the rows that both predict."""
    rows = np.flatnonzero(~np.isnan(first.predictions[:, 0] + second.predictions[:, 0]))
    design = first.design.take(rows)
    pair = first.take(rows).scored(), second.take(rows).scored()
    inflation = _NOISE_INFLATION if first.is_held_out or second.is_held_out else 1.0
    found = []
    for name, metric in metrics.items():
        before, after = map(metric, pair)
        change = after.less(before)
        limits = interval(change, design, level, inflation)
        found.append(Difference(name, change.value, *limits, p_value(change, design, inflation)))
    return found


def confusion(assessment: Assessment, threshold: float) -> Array:
    """Counts of rows by observed class (rows) and predicted class (columns)."""
    assessment = assessment.predicted()
    classes = len(assessment.truth.labels)
    cells = assessment.truth.values.astype(int) * classes + called_classes(assessment.predictions, threshold)
    return np.bincount(cells, minlength=classes**2).reshape(classes, -1)
