"""scikit-learn estimators, for `Pipeline` and `GridSearchCV`."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from forestry.api.fitting import fit, rulefit, select
from forestry.data.frames import as_frame
from forestry.errors import ForestryError
from forestry.runtime.kernels import Array


class _Estimator(BaseEstimator):
    """After fitting, `model_` is the forestry model. Frames keep their categories; anything else must be numeric."""

    _fitter: ClassVar[Callable[..., Any]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        if hasattr(X, "columns"):
            if len(X.columns) == 0:
                raise ForestryError("X has no column. If a selector comes before this step, it selected nothing.")
            frame = as_frame(validate_data(self, X, reset=reset, skip_check_array=True))
        else:
            array = validate_data(self, X, reset=reset, ensure_all_finite=False, ensure_min_samples=2 if reset else 1)
            frame = pl.from_numpy(array, [f"x{j}" for j in range(array.shape[1])], orient="row")
        frame = frame.clone()
        frame.columns = frame.columns if reset else self._columns
        return frame

    def _response(self, X: Any, y: Any) -> Array:
        if y is None:
            raise ForestryError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None)
        check_consistent_length(X, y)
        return y

    def _fit(self, frame: pl.DataFrame, y: Array, **options: Any) -> Self:
        response = "y"
        while response in frame.columns:
            response += "_"
        self._columns, formula = frame.columns, f"{response} ~ ."
        self.model_ = type(self)._fitter(
            formula, frame.with_columns(pl.Series(response, y)), **self.get_params(), **options
        )
        return self


class _Classifier(ClassifierMixin, _Estimator):
    def fit(self, X: Any, y: Any) -> Self:
        frame = self._frame(X, reset=True)
        check_classification_targets(y := self._response(frame, y))
        self.classes_, indexes = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise ForestryError("y has only one class, so there is nothing to predict.")
        return self._fit(frame, indexes, task="classification")

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.model_.predict_proba(self._frame(X, reset=False)).to_numpy(writable=True)

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class _Regressor(RegressorMixin, _Estimator):
    def fit(self, X: Any, y: Any) -> Self:
        frame = self._frame(X, reset=True)
        return self._fit(frame, self._response(frame, y).astype(float), task="regression")

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.model_.predict(self._frame(X, reset=False)).to_numpy(writable=True)


class _ForestOptions(_Estimator):
    _fitter = fit

    def __init__(
        self,
        *,
        trees: int | None = None,
        mtry: int | None = None,
        min_leaf: int | None = None,
        max_depth: int | None = None,
        split: str = "unbiased",
        balance: str | None = None,
        screen: str | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.trees, self.mtry, self.min_leaf, self.max_depth = trees, mtry, min_leaf, max_depth
        self.split, self.balance, self.screen, self.seed, self.threads = split, balance, screen, seed, threads


class _RuleOptions(_Estimator):
    _fitter = rulefit

    def __init__(
        self,
        *,
        max_terms: int | None = None,
        terms: str = "both",
        family: str | None = None,
        candidates: int | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.max_terms, self.terms, self.family, self.candidates = max_terms, terms, family, candidates
        self.seed, self.threads = seed, threads


class ForestClassifier(_Classifier, _ForestOptions):
    """`forestry.fit` for classes."""


class ForestRegressor(_Regressor, _ForestOptions):
    """`forestry.fit` for numbers."""


class RuleFitClassifier(_Classifier, _RuleOptions):
    """`forestry.rulefit` for classes."""


class RuleFitRegressor(_Regressor, _RuleOptions):
    """`forestry.rulefit` for numbers."""


class ForestSelector(SelectorMixin, _Estimator):
    """`forestry.select` as a transformer. Without `task`, labels and two-valued numbers are classes."""

    _fitter = select

    def __init__(
        self,
        *,
        method: str = "significance",
        alpha: float | None = None,
        task: str | None = None,
        trees: int | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.method, self.alpha, self.task, self.trees, self.seed, self.threads = (
            method,
            alpha,
            task,
            trees,
            seed,
            threads,
        )

    def fit(self, X: Any, y: Any) -> Self:
        frame = self._frame(X, reset=True)
        self._fit(frame, np.array(self._response(frame, y).tolist()))
        self.support_ = np.isin(frame.columns, self.model_.selected)
        return self

    def transform(self, X: Any) -> Any:
        if not hasattr(X, "columns"):
            return super().transform(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return X[[name for name, kept in zip(X.columns, self.get_support(), strict=True) if kept]]

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_
