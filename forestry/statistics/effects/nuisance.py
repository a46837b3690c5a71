"""Each row's chance of treatment, and its mean outcome in either arm, by blends that did not see the row."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from forestry.forests.blend import blended
from forestry.forests.blend_weight import WeightChooser
from forestry.forests.ensemble import Recipe
from forestry.forests.regression import additive_matrix
from forestry.forests.tuning import fit_ensemble
from forestry.regression.additive_terms import SLOPES
from forestry.regression.families import Binomial, Family, Outcome
from forestry.regression.matrices import ModelMatrix, with_intercept
from forestry.regression.null_model import least_squares
from forestry.regression.penalised import choose_penalties, design_effects, fold_coefficients
from forestry.regression.sampling_design import SamplingDesign, members_by_group
from forestry.runtime.kernels import Array
from forestry.statistics.effects.doubly_robust import Scores
from forestry.statistics.null_models import GivenVariables
from forestry.study.roles import FEWEST_CLUSTERS
from forestry.study.study import MAX_TERMS, Study

_FOLDS = 10
_CLUSTERS_IN_LEVEL = 2
_ROWS_PER_TERM = 3
_TOLERANCE = 0.03


class NuisanceModels:
    """The study's response is the outcome as a number, and `plan` gives a forest of any such."""

    def __init__(
        self,
        study: Study,
        confounders: Array,
        arms: Array,
        family_type: type[Family],
        plan: Callable[[Study], Recipe],
        seed: int,
    ) -> None:
        study = _with_rows_apart(study, confounders)
        self._study = study
        self._arms = arms
        self._family_type = family_type
        self._plan = plan
        self._seed = seed
        self._folds = members_by_group(study.design.folds(arms, _FOLDS, seed))
        self._terms = additive_matrix(study, confounders, 1)
        self._searched = _searched_columns(study, confounders, arms, family_type)

    def propensities(self) -> Array:
        family = Binomial(Outcome(self._arms[None].astype(float), self._study.design.weights))
        matrix, groups = self._with_blocks([self._searched])
        (links,) = self._held_out(family, matrix, groups, [matrix])
        study = replace(self._study, response=replace(self._study.response, values=family.y[0]))
        return self._with_trees(study, np.arange(len(study)), family.prediction(links))

    def outcomes(self) -> Array:
        """(2, rows). One regression serves both arms, with slopes that differ between them as far as the rows show."""
        family = self._family_type(self._study.outcome)
        dense = self._terms.matrix.columns
        slopes = dense[self._terms.groups[: len(dense)] == SLOPES]

        def matrix_for(arms: Array) -> tuple[ModelMatrix, Array]:
            centred = arms - self._arms.mean()
            return self._with_blocks([self._searched, slopes * centred], free=centred)

        matrix, groups = matrix_for(self._arms)
        links = self._held_out(family, matrix, groups, [matrix_for(np.full(len(self._arms), arm))[0] for arm in (0, 1)])
        members = (np.flatnonzero(self._arms == arm) for arm in (0, 1))
        return np.array(
            [self._with_trees(self._study, *pair) for pair in zip(members, family.prediction(links), strict=True)]
        )

    def _with_blocks(self, blocks: list[Array], free: Array | None = None) -> tuple[ModelMatrix, Array]:
        """The additive terms and further columns, with the groups of all: a penalty for each block, none for `free`."""
        matrix, groups = self._terms.matrix, self._terms.groups
        added = groups.max() + 1 + np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
        if free is not None:
            blocks, added = [*blocks, free[None]], np.append(added, -1)
        return matrix.with_dense(np.vstack([matrix.columns, *blocks])), np.insert(groups, len(matrix.columns), added)

    def _held_out(self, family: Family, matrix: ModelMatrix, groups: Array, predicted: list[ModelMatrix]) -> Array:
        """(predicted, rows): links, each by the fit without the row's fold."""
        fit = choose_penalties(family, matrix, groups, _TOLERANCE, design_effects(family, matrix, self._study.design))
        links = np.empty((len(predicted), len(self._arms)))
        for rows, coefficients in zip(self._folds, fold_coefficients(family, matrix, fit, self._folds), strict=True):
            links[:, rows] = [each.take(rows).link(coefficients)[0] for each in predicted]
        return links

    def _with_trees(self, study: Study, rows: Array, regression: Array) -> Array:
        """For all rows: the regression's predictions, blended with those of trees that are grown on these."""
        part = study.take(rows)
        if np.ptp(part.response.values) == 0 or part.design.unit_count < FEWEST_CLUSTERS:
            return regression
        forest = fit_ensemble(self._plan(part), self._seed)
        trees = forest.predict(study.predictors.codes)[:, 0]
        trees[rows] = np.where(forest.out_of_bag_counts > 0, forest.out_of_bag[:, 0], regression[rows])
        if study.design.is_clustered:  # the trees have seen the other arm's rows of the same cluster
            is_seen = np.isin(study.design.units, study.design.units[rows])
            is_seen[rows] = False
            trees[is_seen] = regression[is_seen]
        return blended(trees, regression, WeightChooser(forest).best(np.arange(len(rows)), regression[rows, None]))


def _with_rows_apart(study: Study, confounders: Array) -> Study:
    """Where a confounder names the clusters, holding those out whole would hide every row's own level."""
    design = study.design
    for codes in (
        study.predictors.codes[confounders[study.predictors.nominal[confounders]]] if design.is_clustered else ()
    ):
        if np.unique([codes, design.units], axis=1).shape[1] <= _CLUSTERS_IN_LEVEL * len(np.unique(codes)):
            return replace(study, design=replace(design, clusters=None))
    return study


def unshrunken(study: Study, confounders: Array, scores: Scores) -> Scores:
    """With what least squares on the confounders' slopes and levels finds in the residuals added to the predictions.

    Both models are shrunken, and with many terms the product of their errors is no longer small.
    """
    rows = len(study)
    counts = study.basis.main_counts
    factors = confounders[study.predictors.nominal[confounders]]
    largest = factors[np.argsort(-counts[factors], kind="stable")[:1]]
    largest = largest[2 * counts[largest] <= rows]
    others = np.setdiff1d(confounders, largest)
    room = min(MAX_TERMS, (rows - counts[largest].sum()) // _ROWS_PER_TERM)
    terms = (
        [term for j in others.tolist() for term in study.basis.main_terms(j)] if counts[others].sum() <= room else []
    )
    strata = np.unique(study.predictors.codes[largest[0]], return_inverse=True)[1] if len(largest) else None
    design = SamplingDesign(study.design.weights, None, strata)
    columns = with_intercept(study.basis.columns(terms))

    arms = scores.arms.astype(float)
    residuals = scores.outcomes - scores.predictions[scores.arms, np.arange(rows)]
    fit = least_squares(residuals, design, columns)
    (own,) = fit.residualise(arms[None])
    if not own.any():
        return scores
    roots = np.sqrt(design.weights) if design.is_weighted else 1.0
    shift = own @ fit.residuals / (own @ own)
    fitted = residuals - shift * arms - (fit.residuals - shift * own) / roots

    # The estimate's weights are now those that balance the terms, and the residuals have lost their leverage.
    contrast = np.diff(scores.weights, axis=0)
    (left,) = fit.residualise(contrast)
    balancing = left + own * ((contrast[0] * roots) @ (arms * roots) - left @ own) / (own @ own)
    inflations = np.linalg.norm(balancing) / np.linalg.norm(contrast * roots) / np.sqrt(1 - fit.leverages)
    return replace(scores, predictions=scores.predictions + fitted, inflations=inflations)


def _searched_columns(study: Study, confounders: Array, arms: Array, family_type: type[Family]) -> Array:
    """The curves, products and steps that explain the outcome or the treatment, standardised."""
    given = GivenVariables(study, confounders[:0], family_type)
    tested = arms[None].astype(float)
    held = given.affordable(confounders, tested)
    return with_intercept(given.null_model(held, tested).columns[len(given.main_columns(held)) :])[1:]
