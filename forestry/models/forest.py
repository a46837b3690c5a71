"""A fitted forest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from forestry.engine.records import Trees
from forestry.errors import ForestryError
from forestry.forests.blend import Blend, blended, fit_and_predict, fit_blend
from forestry.forests.ensemble import Ensemble, mean_leaves
from forestry.forests.regression import Regression
from forestry.forests.scaling import Scaling
from forestry.forests.tuning import fit_ensemble
from forestry.models.fitted import FittedModel
from forestry.models.forest_options import ForestOptions
from forestry.models.predictors import TreePredictor
from forestry.runtime.kernels import Array
from forestry.statistics.partial_dependence import mean_dependence, regression_dependence
from forestry.statistics.performance import Assessment, held_out_blend, out_of_bag, ranked_as_blend
from forestry.statistics.survival_curves import ForestCurves, cox_incidence, held_out_incidence, regression_incidence
from forestry.study.training import Training
from forestry.study.values import TermColumns
from forestry.terms.linear_predictor import RuleModel


@dataclass(frozen=True)
class FittedForest(FittedModel):
    options: ForestOptions
    ensemble: Ensemble
    covariates: RuleModel | None  # their part of the link
    is_selected: bool  # did the same rows choose its variables?
    blend: Blend | None  # unless the trees were to stand alone

    @property
    def regression_weight(self) -> float:
        return 0.0 if self.blend is None else self.blend.weight

    @property
    def regression(self) -> Regression | None:
        """If it has a share in the predictions of new rows."""
        return self.blend.regression if self.blend and self.blend.weight else None

    @cached_property
    def parts(self) -> "dict[str, FittedForest]":
        """The two that a blend is made of, as models."""
        if self.blend is None:
            return {}
        regression = replace(self.blend, weight=1.0, is_chosen=False)
        return {"trees alone": replace(self, blend=None), "regression alone": replace(self, blend=regression)}

    def with_trees(self, trees: Trees) -> "FittedForest":
        ensemble = replace(self.ensemble, trees=trees)
        return replace(self, ensemble=ensemble, blend=self.blend and replace(self.blend, ensemble=ensemble))

    @cached_property
    def predictor(self) -> TreePredictor:
        training = self.training
        response = training.response.without_rows()
        parts = self.ensemble.trees, self.scaling, self.covariates, self.regression, self.regression_weight
        return TreePredictor(training.formula, response, training.encoding, *parts)

    @property
    def scaling(self) -> Scaling:
        assert self.ensemble.scaling is not None
        return self.ensemble.scaling

    @cached_property
    def held_out(self) -> Assessment:
        self.refuse_if_selected("An out-of-bag figure")
        return out_of_bag(self.ensemble) if self.blend is None else held_out_blend(self.blend)

    @property
    def settings(self) -> str:
        given = self.options
        recipe = self.ensemble.recipe
        parts = [
            f"{recipe.trees:,} {given.split} trees",
            f"mtry {recipe.growth.mtry:,}",
            f"min_leaf {recipe.growth.min_leaf:,}",
        ]
        parts += [
            f"{name} {value}"
            for name in ("max_depth", "sample_share", "balance", "screen")
            if (value := getattr(given, name))
        ]
        if given.split != "unbiased" and not given.replace:
            parts.append("replace False")
        if given.votes:
            parts.append("votes")
        return ", ".join([*parts, f"seed {self.seed}"])

    @property
    def chosen(self) -> list[str]:
        """The options that the out-of-bag rows settled."""
        if self.options.stretch == 1:  # as in files from before anything was chosen
            return []
        recipe = self.options.recipe(self.training.study, self.training.varying, self.threads)
        is_open = {"min_leaf": recipe.chooses_size, "stretch": recipe.stretch is None}
        return [name for name in is_open if is_open[name]]

    def refit_predictions(self, training_rows: Array, tested_rows: Array) -> Array:
        self.refuse_if_selected("A validated figure")
        study = self.training.study
        recipe = self.options.recipe(study.take(training_rows), self.training.varying, threads=1)
        return fit_and_predict(recipe, self.seed, study.take(tested_rows))

    def refit_incidence(self, training_rows: Array, tested_rows: Array, times: Array) -> Array:
        refit = fit_forest(self.training.take(training_rows), self.options, self.seed, threads=1)
        return refit.incidence(self.training.values[tested_rows], times)

    def mean_predictions(self, rows: Array, grid: pl.DataFrame, variables: list[int]) -> Array:
        encoding = self.training.encoding
        points = encoding.encode(grid, self.threads)
        codes = np.zeros((len(points), len(rows)), points.dtype)
        codes[: len(self.ensemble.codes)] = self.ensemble.codes.take(rows, axis=1)
        encoding.encode_labels(self.training.values[rows], codes)  # as in prediction, for levels of one row
        offsets = self.predictor.offsets(self.training.values[rows])
        weights = self.training.design.weights[rows]
        trees = mean_dependence(self.ensemble, codes, offsets, weights, points, variables)
        if self.blend is None:
            return trees
        table = TermColumns(encoding, grid, points)
        own = regression_dependence(self.blend, self.training.study.take(rows), offsets, table, len(grid), variables)
        return blended(trees, own, self.blend.weight)

    @cached_property
    def _curves(self) -> ForestCurves:
        return ForestCurves(self.ensemble)

    def incidence(self, values: pl.DataFrame | None, times: Array) -> Array:
        if values is None:
            self.refuse_if_selected("An out-of-bag prediction")
        codes = None if values is None else self.predictor.used_encoding.encode(values, self.threads)
        trees = self._trees_incidence(values, codes, times)
        if self.blend is None:
            return trees
        if values is None:
            return blended(trees, held_out_incidence(self.blend, times), self.blend.held_out_weights)
        if self.regression is None:
            return trees
        links = self.regression.links(TermColumns(self.training.encoding, values, codes), values.height)
        own = regression_incidence(self.blend, links, self.predictor.offsets(values), times)
        return blended(trees, own, self.blend.weight)

    def _trees_incidence(self, values: pl.DataFrame | None, codes: Array | None, times: Array) -> Array:
        if self.covariates is None:
            return self._curves.incidence(codes, times)
        held_out = self.ensemble.out_of_bag  # log hazard ratios
        links = held_out
        if values is not None and codes is not None:
            means = mean_leaves(self.ensemble.trees, codes, self.threads)
            links = self.ensemble.scaled(means, self.predictor.offsets(values))
        rows = np.flatnonzero(self.ensemble.out_of_bag_counts)
        target = self.training.response.take(rows).target(self.training.design.weights[rows])
        return cox_incidence(target, held_out[rows], links, times)

    def held_out_at(self, time: float) -> Assessment:
        at_time = super().held_out_at(time)
        if (covariate_model := self.training.study.covariate_model) is None:
            at_time = at_time._replace(forest=self._curves.ranking_trees(time))
            if self.blend is None:
                return at_time
            return ranked_as_blend(
                at_time._replace(bases=None), self.blend, held_out_incidence(self.blend, np.array([time]))[:, :, 0]
            )
        if self.training.response.outputs == 1:  # the hazard ranks the rows as their incidence does
            return at_time
        return at_time._replace(forest=None, rows=None, folds=covariate_model.fits.folds)

    def refit_by_cause(self) -> "dict[str, FittedForest]":
        """With competing risks: for each cause, a forest with the same options, for which the others censor."""
        training = replace(self.training, covariate_fits=None)
        options = replace(self.options, regression_weight=0.0)  # only their trees are read
        return {
            label: fit_forest(replace(training, response=cause), options, self.seed, self.threads)
            for label, cause in self.training.response.by_cause().items()
        }

    def refuse_if_selected(self, subject: str) -> None:
        if self.is_selected:
            raise ForestryError(
                f"{subject} from this forest would be optimistic, since the same rows chose its variables. "
                "Use the selection's validate(), or pass new data."
            )


def fit_forest(
    training: Training, options: ForestOptions, seed: int, threads: int, is_selected: bool = False
) -> FittedForest:
    ensemble = fit_ensemble(options.recipe(training.study, training.varying, threads), seed)
    fit = training.study.covariate_model
    return FittedForest(
        training, seed, threads, options, ensemble, fit and fit.fits.model, is_selected, fit_blend(ensemble)
    )
