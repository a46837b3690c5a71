"""The spread about an adjusted forest's predictions. Trees compare means, and miss a covariate that only widens."""

from dataclasses import replace

import numpy as np

from forestry.forests.ensemble import Ensemble
from forestry.regression.families import Poisson
from forestry.runtime.kernels import Array
from forestry.study.covariate_model import fit_covariates
from forestry.terms.linear_predictor import term_reader
from forestry.terms.rules import Columns


class Spreads:
    """A log-linear regression of the out-of-bag errors' size on the covariates (normalised conformal prediction)."""

    def __init__(self, forest: Ensemble, errors: Array) -> None:
        study = forest.study
        covariates = study.design.covariates
        assert covariates is not None
        sizes = replace(study.response, values=np.abs(errors) / (np.abs(errors).mean() or 1))
        design = replace(study.design, covariates=replace(covariates, offsets=covariates.offsets[:0]))
        self._model = fit_covariates(replace(study, response=sizes, design=design), Poisson, study.offered[:0])
        self.variables = covariates.predicting

    def of(self, columns: Columns, rows: int) -> Array:
        """(rows, 1), relative to the mean."""
        return Poisson.prediction(self._model.link(term_reader(columns), rows)).T


def with_response(forest: Ensemble, values: Array) -> Ensemble:
    """The same trees, with these values for a response and any covariates among the predictors."""
    study = forest.study
    response = replace(study.response, values=values)
    design = replace(study.design, covariates=None)
    plain = replace(study, predictors=study.with_covariates, response=response, design=design)
    return replace(forest, recipe=replace(forest.recipe, study=plain))
